//! The folders that hold records and output: choosing them, and finding a run in them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Folder;
use crate::config::{Environment, Settings};
use crate::system::{is_ours, make_private, user_id};

pub struct Store {
    home: Option<PathBuf>,
    temp: PathBuf,
}

impl Store {
    pub fn new(env: &Environment) -> Self {
        Self { home: env.state_dir().map(|dir| dir.join("runs")), temp: env.temp_dir() }
    }

    /// Makes the folder for a new run's record: in the temp folder, with a note, if the state folder will not do.
    pub fn new_record(&self, id: &str, notes: &mut Vec<String>) -> Result<Folder> {
        let why = match self.home.as_ref().map(|runs| (runs, make_private(&runs.join(id)))) {
            Some((runs, Ok(()))) => return Ok(Folder { dir: runs.join(id) }),
            Some((runs, Err(error))) => format!("cannot write to {}: {error}", runs.display()),
            None => "HOME is not set".to_owned(),
        };
        let (spare, dir) = (self.spare(), self.spare().join(id));
        (make_private(&spare).and_then(|()| make_private(&dir))).with_context(|| {
            format!("{why}. Set XDG_STATE_HOME to a writable folder. Nor will {} do", spare.display())
        })?;
        notes
            .push(format!("The record is in {} ({why}). Set XDG_STATE_HOME to keep runs for longer.", spare.display()));
        Ok(Folder { dir })
    }

    /// The folder that holds each run's output folder.
    pub fn results_root(&self, settings: &Settings, notes: &mut Vec<String>) -> PathBuf {
        if let Some(chosen) = &settings.results_dir {
            return chosen.clone();
        }
        let usual = self.temp.join("par5-mcp-results");
        if is_ours(&usual) || usual.symlink_metadata().is_err() {
            return usual;
        }
        notes.push(format!("Another user owns {}, so the output is elsewhere. results_dir chooses.", usual.display()));
        self.temp.join(format!("par5-mcp-results-{}", user_id()))
    }

    pub fn make_output_dir(&self, dir: &Path) -> Result<()> {
        // Whoever owns a folder can swap what is in it, and in the temp folder anyone may have made it.
        let root = dir.parent().filter(|root| root.parent() == Some(&self.temp) && is_default_root(root));
        root.map_or(Ok(()), make_private).and_then(|()| make_private(dir)).map_err(|error| {
            anyhow::anyhow!(
                "cannot make the output folder {}: {error}. Make room there, or set TMPDIR or results_dir to a folder \
                 that you can write.",
                dir.display()
            )
        })
    }

    pub fn records(&self) -> impl Iterator<Item = Folder> {
        self.folders().filter(Folder::is_published)
    }

    pub fn find(&self, prefix: &str) -> Result<Folder> {
        let wanted = prefix.trim().to_ascii_lowercase();
        ensure!(!wanted.is_empty(), "the run id is empty. List the runs to find it.");
        let id = |record: &Folder| record.dir.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let found: Vec<_> = self.folders().filter(|run| id(run).starts_with(&wanted) && run.is_published()).collect();
        match found.as_slice() {
            [record] => Ok(record.clone()),
            [] => bail!(
                "no run has the id {prefix:?}, or it has been pruned. list_runs (or `par5-mcp runs`) shows those that are kept."
            ),
            [first, second, ..] => {
                bail!(
                    "{prefix:?} begins {} ids, such as {} and {}. Give more of it.",
                    found.len(),
                    id(first),
                    id(second)
                )
            }
        }
    }

    /// The folder that all of the user's runs of this agent share.
    pub fn account(&self, record: &Folder, agent: &str) -> PathBuf {
        let beside_runs = self.home.as_ref().filter(|runs| record.dir.starts_with(runs)).and_then(|runs| runs.parent());
        let safe =
            |c: char| if c.is_ascii_alphanumeric() || "-_".contains(c) { c.into() } else { format!("%{:x}", c as u32) };
        beside_runs
            .map_or_else(|| self.spare(), Path::to_owned)
            .join("accounts")
            .join(agent.chars().map(safe).collect::<String>())
    }

    fn spare(&self) -> PathBuf {
        self.temp.join(format!("par5-mcp-state-{}", user_id()))
    }

    /// Those of runs that never began too.
    pub fn folders(&self) -> impl Iterator<Item = Folder> {
        // A record names commands to run, so one from a stranger's folder must never be resumed.
        let roots = self.home.clone().into_iter().chain(Some(self.spare()).filter(|spare| is_ours(spare)));
        let entries = roots.filter_map(|root| fs::read_dir(root).ok()).flatten().flatten();
        let is_run =
            |entry: &fs::DirEntry| entry.file_name().to_str().is_some_and(|id| uuid::Uuid::try_parse(id).is_ok());
        entries.filter(is_run).map(|entry| Folder { dir: entry.path() })
    }
}

fn is_default_root(root: &Path) -> bool {
    root.file_name().is_some_and(|name| name.to_string_lossy().starts_with("par5-mcp-results"))
}
