//! A run's folder in the state folder: its files and its locks. `docs/runs.md` has the format.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use crate::lists::List;
use crate::run::state::{FORMAT, Spec};
use crate::system::make_private;

#[derive(Debug, Clone)]
pub struct Folder {
    pub dir: PathBuf,
}

/// Held by whoever works on the run.
pub const OWNER_LOCK: &str = "owner.lock";
/// Held by the owner and its guard, so it outlasts a killed owner until the run's processes are gone.
pub const GUARD_LOCK: &str = "guard.lock";

/// A line of `items.jsonl` is an array of these.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Cell<T, B> {
    Text(T),
    Bytes(B),
}

impl Folder {
    pub fn journal(&self) -> PathBuf {
        self.dir.join("journal.jsonl")
    }

    /// Holds the worktrees and the patches.
    pub fn git_folder(&self) -> PathBuf {
        self.dir.join("git")
    }

    /// While this file exists, the owner is asked to cancel.
    pub fn cancel_request(&self) -> PathBuf {
        self.dir.join("cancel")
    }

    /// Writes all but `run.json`, so that nobody sees the run yet.
    pub fn create(&self, list: &List, durable: bool) -> io::Result<()> {
        make_private(&self.dir)?;
        let mut out = BufWriter::new(File::create(self.dir.join("items.jsonl"))?);
        for index in 1..=list.len() {
            let cells = list.row(index).cells.into_iter();
            let cells: Vec<_> = cells.map(|cell| str::from_utf8(cell).map_or(Cell::Bytes(cell), Cell::Text)).collect();
            serde_json::to_writer(&mut out, &cells)?;
            out.write_all(b"\n")?;
        }
        out.flush()?;
        if durable {
            out.get_ref().sync_all()?;
        }
        fs::write(self.journal(), format!("{{\"version\":{FORMAT}}}\n"))
    }

    /// Makes the run visible, in one step.
    pub fn publish(&self, spec: &Spec, durable: bool) -> io::Result<()> {
        let draft = self.dir.join("run.json.draft");
        fs::write(&draft, serde_json::to_vec_pretty(spec)?)?;
        let flush = |path: &PathBuf| if durable { File::open(path)?.sync_all() } else { Ok(()) };
        flush(&draft)?;
        fs::rename(draft, self.dir.join("run.json"))?;
        flush(&self.dir)
    }

    pub fn is_published(&self) -> bool {
        self.dir.join("run.json").exists()
    }

    pub fn spec(&self) -> Result<Spec> {
        let text = fs::read(self.dir.join("run.json")).with_context(|| self.unreadable())?;
        let json: serde_json::Value = serde_json::from_slice(&text).with_context(|| self.unreadable())?;
        let version = json["version"].as_u64().unwrap_or_default();
        ensure!(
            version <= FORMAT.into(),
            "the record in {} has format {version}, and this par5-mcp reads up to {FORMAT}. Upgrade par5-mcp.",
            self.dir.display()
        );
        serde_json::from_value(json).with_context(|| self.unreadable())
    }

    pub fn list(&self, spec: &Spec) -> Result<List> {
        let read = || {
            let mut list = List::table(spec.columns.clone(), spec.item_column);
            for line in BufReader::new(File::open(self.dir.join("items.jsonl"))?).lines() {
                let cells = serde_json::from_str::<Vec<Cell<String, Vec<u8>>>>(&line?)?.into_iter();
                let bytes = |cell| match cell {
                    Cell::Text(text) => String::into_bytes(text),
                    Cell::Bytes(bytes) => bytes,
                };
                list.push(&cells.map(bytes).collect::<Vec<_>>())?;
            }
            ensure!(list.len() == spec.total, "items.jsonl has {} of {} items", list.len(), spec.total);
            Ok(list)
        };
        read().with_context(|| self.unreadable())
    }

    /// `None` if someone else still holds it after `patience`.
    pub fn lock(&self, name: &str, patience: Duration) -> io::Result<Option<Lock>> {
        let file = File::options().write(true).create(true).truncate(false).open(self.dir.join(name))?;
        let deadline = Instant::now() + patience;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Lock(file))),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => return Ok(None),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    /// Calls `read` with whether the run has an owner. If it has none, it gets none meanwhile.
    pub fn with_ownership<T>(&self, read: impl FnOnce(bool) -> T) -> T {
        match File::open(self.dir.join(OWNER_LOCK)).map(Lock) {
            Ok(probe) => read(probe.0.try_lock_shared().is_err()),
            Err(error) => read(error.kind() != io::ErrorKind::NotFound),
        }
    }

    pub fn unwritable(&self, error: &io::Error) -> anyhow::Error {
        anyhow!("cannot write to {}: {error}. Make room there.", self.dir.display())
    }

    pub fn unreadable(&self) -> String {
        format!("cannot read the record in {}", self.dir.display())
    }
}

pub struct Lock(pub File);

impl Drop for Lock {
    /// Closing would not do: a guard that stays on for what items left in the background has a copy.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
