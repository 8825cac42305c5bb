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
    /// The key and the path of each file that the adapter reads.
    files: Vec<(String, PathBuf)>,
    /// The one in which the CLI prints times.
    zone: TimeZone,
}

impl Briefing {
    pub fn new(declared: &Declared, agent: &config::Agent, env: &Environment, cwd: &Path, is_limited: bool) -> Self {
        let variable = |name: &str| agent.env.get(name).cloned().or_else(|| env.text(name));
        let told = declared.reads_env.iter().filter_map(|name| Some((format!("par5.env.{name}"), variable(name)?)));
        let mut fixed: Vec<_> = told.collect();
        let mut files = Vec::new();
        if is_limited {
            // A CLI sees its folder by its real path.
            let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
            let (cwd, home) = (real(cwd), variable("HOME").map(|home| real(home.as_ref())));
            let mut read = |kind: &str, folder: &Path, names: &[String]| {
                let paths = names.iter().map(|name| (name, folder.join(name)));
                files.extend(paths.map(|(name, path)| (format!("par5.{kind}.{name}:{}", path.display()), path)));
            };
            let folders: Vec<_> = cwd.ancestors().filter(|folder| Some(*folder) != home.as_deref()).collect();
            folders.into_iter().rev().for_each(|folder| read("project", folder, &declared.reads_project));
            let config = variable("XDG_CONFIG_HOME").map(PathBuf::from).or(home.map(|home| home.join(".config")));
            config.inspect(|folder| read("config", folder, &declared.reads_config));
            fixed.push(("par5.cwd".into(), cwd.display().to_string()));
        }
        let own_zone = agent.env.get("TZ").and_then(|name| TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok());
        Self { fixed, files, zone: own_zone.or(TimeZone::try_system().ok()).unwrap_or(TimeZone::UTC) }
    }

    /// As things are now: an earlier item may have written one of the files.
    pub fn settings(&self) -> Result<Vec<(String, String)>> {
        let now = Timestamp::now();
        let change = self.zone.following(now).next();
        let change = change.map(|it| format!(" {} {}", it.timestamp().as_second(), it.offset().seconds()));
        let offset = format!("{}{}", self.zone.to_offset(now).seconds(), change.unwrap_or_default());
        let mut settings = [self.fixed.clone(), vec![("par5.utc_offset".into(), offset)]].concat();
        for (key, path) in &self.files {
            settings.extend(text_of(path)?.map(|text| (key.clone(), text)));
        }
        Ok(settings)
    }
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
