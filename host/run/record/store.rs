//! The folders that hold records and output: choosing them, finding a run in them, and pruning them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::config::{Environment, Settings};
use crate::run::owner::edits as worktrees;
use crate::run::record::{Folder, GUARD_LOCK, OWNER_LOCK};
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
            [] => bail!("no run has the id {prefix:?}. list_runs (or `par5-mcp runs`) shows those that are kept."),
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

    /// Deletes the runs that nobody has worked on for `keep`, with their output, unless they hold unmerged work.
    pub fn prune(&self, keep: Duration) {
        for record in self.folders() {
            let touched = fs::metadata(record.journal()).or_else(|_| fs::metadata(&record.dir));
            let age = touched.and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
            if age.is_some_and(|age| age > keep)
                && let Err(error) = delete(&record)
            {
                tracing::warn!("cannot prune {}: {error:#}", record.dir.display());
            }
        }
    }

    fn spare(&self) -> PathBuf {
        self.temp.join(format!("par5-mcp-state-{}", user_id()))
    }

    fn folders(&self) -> impl Iterator<Item = Folder> {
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

fn delete(record: &Folder) -> Result<()> {
    let is_owned = || record.with_ownership(|owned| owned);
    if record.is_published() && (is_owned() || !worktrees::release(record, record.spec()?)?) {
        return Ok(());
    }
    let locks = [record.lock(OWNER_LOCK, Duration::ZERO)?, record.lock(GUARD_LOCK, Duration::ZERO)?];
    if locks.iter().any(Option::is_none) {
        return Ok(());
    }
    if record.is_published() {
        let spec = record.spec()?;
        if spec.output_dir.ends_with(&spec.id) && spec.output_dir.exists() {
            fs::remove_dir_all(&spec.output_dir)?;
        }
        fs::remove_file(record.dir.join("run.json"))?;
    }
    Ok(fs::remove_dir_all(&record.dir)?)
}
