//! What the host tells an adapter, under `par5.` in its settings, of the machine that the sandbox hides from it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::adapters::Declared;
use crate::config::{self, Environment};

const MAX_FILE_MIB: u64 = 4;

pub struct Briefing {
    fixed: Vec<(String, String)>,
    /// For an agent with less than full access.
    sources: Option<Sources>,
    /// The one in which the CLI prints times.
    zone: TimeZone,
}

/// Where the files are that the adapter reads.
struct Sources {
    cwd: PathBuf,
    home: Option<PathBuf>,
    /// Their names, in the agent's folder and those above it.
    project: Vec<String>,
    /// The key and the path of each of the user's.
    config: Vec<(String, PathBuf)>,
}

impl Briefing {
    pub fn new(declared: &Declared, agent: &config::Agent, env: &Environment, cwd: &Path, is_limited: bool) -> Self {
        let variable = |name: &str| agent.env.get(name).cloned().or_else(|| env.text(name));
        let told = declared.reads_env.iter().filter_map(|name| Some((format!("par5.env.{name}"), variable(name)?)));
        let sources = is_limited.then(|| {
            let home = variable("HOME").map(|home| real(home.as_ref()));
            let config =
                variable("XDG_CONFIG_HOME").map(PathBuf::from).or(home.as_ref().map(|home| home.join(".config")));
            let mut config = config.map(|folder| named("config", &folder, &declared.reads_config)).unwrap_or_default();
            config.extend(declared.reads_home.iter().filter_map(|wanted| {
                Some((format!("par5.home.{wanted}"), in_home(wanted, home.as_deref(), variable)?))
            }));
            Sources { cwd: cwd.into(), home, project: declared.reads_project.clone(), config }
        });
        let own_zone = agent.env.get("TZ").and_then(|name| TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok());
        Self { fixed: told.collect(), sources, zone: own_zone.or(TimeZone::try_system().ok()).unwrap_or(TimeZone::UTC) }
    }

    /// As things are now: an earlier item may have written one of the files. `slot` is the folder in which the
    /// agent runs, if that is not the run's.
    pub fn settings(&self, slot: Option<&Path>) -> Result<Vec<(String, String)>> {
        let now = Timestamp::now();
        let change = self.zone.following(now).next();
        let change = change.map(|it| format!(" {} {}", it.timestamp().as_second(), it.offset().seconds()));
        let offset = format!("{}{}", self.zone.to_offset(now).seconds(), change.unwrap_or_default());
        let mut settings = [self.fixed.clone(), vec![("par5.utc_offset".into(), offset)]].concat();
        let Some(Sources { cwd, home, project, config }) = &self.sources else { return Ok(settings) };
        let cwd = real(slot.unwrap_or(cwd));
        settings.push(("par5.cwd".into(), cwd.display().to_string()));
        let folders: Vec<_> = cwd.ancestors().filter(|folder| Some(*folder) != home.as_deref()).collect();
        let files = folders.into_iter().rev().flat_map(|folder| named("project", folder, project));
        for (key, path) in files.chain(config.iter().cloned()) {
            settings.extend(text_of(&path)?.map(|text| (key, text)));
        }
        Ok(settings)
    }
}

/// A CLI sees its folder by its real path.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// In `VARIABLE=PATH`, the variable stands for the path's first folder if it is set.
fn in_home(wanted: &str, home: Option<&Path>, variable: impl Fn(&str) -> Option<String>) -> Option<PathBuf> {
    let (moved, path) = wanted.split_once('=').map_or((None, wanted), |(name, path)| (variable(name), path));
    match moved.zip(path.split_once('/')) {
        Some((folder, (_, rest))) => Some(Path::new(&folder).join(rest)),
        None => Some(home?.join(path)),
    }
}

fn named(kind: &str, folder: &Path, names: &[String]) -> Vec<(String, PathBuf)> {
    let paths = names.iter().map(|name| (name, folder.join(name)));
    paths.map(|(name, path)| (format!("par5.{kind}.{name}:{}", path.display()), path)).collect()
}

/// What we cannot read, the CLI cannot either.
fn text_of(path: &Path) -> Result<Option<String>> {
    if let Ok(entries) = fs::read_dir(path) {
        return Ok(Some(
            entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned() + "\n").collect(),
        ));
    }
    let Some(file) = path.metadata().ok().filter(fs::Metadata::is_file) else { return Ok(None) };
    ensure!(
        file.len() <= MAX_FILE_MIB << 20,
        "{} is over the limit of {MAX_FILE_MIB} MiB for an agent's settings. Shorten it, or use access \"full\".",
        path.display()
    );
    Ok(fs::read(path).ok().map(|bytes| encoding_rs::UTF_8.decode_with_bom_removal(&bytes).0.into_owned()))
}
