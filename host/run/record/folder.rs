//! A run's folder in the state folder: its files and its locks.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::replay::header;
use crate::lists::{List, MAX_ITEMS};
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

/// Held by the server or terminal that an attached owner depends on.
const CLIENT_LOCK: &str = "client.lock";
/// For the last owner's processes to go.
pub const GUARD_PATIENCE: Duration = Duration::from_secs(10);

/// What another process asks of the owner, by making a file.
#[derive(Clone, Copy)]
pub enum Request {
    Cancel,
    Drain,
}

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

    /// For the snapshots of a run of agents without worktrees.
    pub fn checkout_folder(&self) -> PathBuf {
        self.dir.join("checkout")
    }

    pub fn answers(&self) -> PathBuf {
        self.dir.join("answers")
    }

    /// A detached owner's stderr.
    pub fn log(&self) -> PathBuf {
        self.dir.join("owner.log")
    }

    pub fn request(&self, request: Request) -> PathBuf {
        self.dir.join(match request {
            Request::Cancel => "cancel",
            Request::Drain => "drain",
        })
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
        fs::write(self.journal(), header())
    }

    /// Makes the run visible, in one step.
    pub fn publish(&self, spec: &Spec, durable: bool) -> io::Result<()> {
        self.replace("run.json", &serde_json::to_vec_pretty(spec)?, durable)
    }

    pub fn replace(&self, name: &str, bytes: &[u8], durable: bool) -> io::Result<()> {
        let draft = self.dir.join(name).with_added_extension("draft");
        fs::write(&draft, bytes)?;
        let flush = |path: &PathBuf| if durable { File::open(path)?.sync_all() } else { Ok(()) };
        flush(&draft)?;
        fs::rename(draft, self.dir.join(name))?;
        flush(&self.dir)
    }

    pub fn is_published(&self) -> bool {
        self.dir.join("run.json").exists()
    }

    pub fn spec(&self) -> Result<Spec> {
        let unreadable = || format!("cannot read {}", self.dir.join("run.json").display());
        let text = fs::read(self.dir.join("run.json")).with_context(unreadable)?;
        let json: serde_json::Value = serde_json::from_slice(&text).with_context(unreadable)?;
        let version = json["version"].as_u64().unwrap_or_default();
        ensure!(
            version <= FORMAT.into(),
            "the record in {} has format {version}, and this par5-mcp reads up to {FORMAT}. Upgrade par5-mcp.",
            self.dir.display()
        );
        let spec: Spec = serde_json::from_slice(&text).with_context(unreadable)?;
        let impossible =
            [("total", spec.total > MAX_ITEMS), ("item_column", spec.item_column >= spec.columns.len().max(1))];
        let Some((key, _)) = impossible.into_iter().find(|(_, is_impossible)| *is_impossible) else { return Ok(spec) };
        let line = String::from_utf8_lossy(&text).lines().position(|line| line.contains(&format!("\"{key}\"")));
        bail!("{}: `{key}` is impossible, at line {}", unreadable(), line.unwrap_or(0) + 1)
    }

    pub fn list(&self, spec: &Spec) -> Result<List> {
        let read = || {
            let mut list = List::table(spec.columns.clone(), spec.item_column);
            for (line, number) in BufReader::new(File::open(self.dir.join("items.jsonl"))?).split(b'\n').zip(1..) {
                let cells = serde_json::from_slice::<Vec<Cell<String, Vec<u8>>>>(&line?).ok();
                let cells = cells.filter(|cells| cells.len() == spec.columns.len().max(1));
                let cells = cells.with_context(|| format!("line {number} of items.jsonl is damaged"))?.into_iter();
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

    pub fn become_client(&self) -> Result<Lock> {
        // Readers hold it for a moment, and so does the last client until it has heard that its owner is done.
        let lock = self.lock(CLIENT_LOCK, Duration::from_secs(2)).map_err(|error| self.unwritable(&error))?;
        lock.ok_or_else(|| self.still_going())
    }

    /// With no such file, the owner is its own client.
    pub fn has_client(&self) -> bool {
        !File::open(self.dir.join(CLIENT_LOCK)).is_ok_and(|probe| Lock(probe).0.try_lock_shared().is_ok())
    }

    pub fn wait_for_guard(&self) {
        drop(self.lock(GUARD_LOCK, GUARD_PATIENCE));
    }

    pub fn still_going(&self) -> anyhow::Error {
        anyhow!("run {} is still going. Wait for it, or cancel it.", self.short_id())
    }

    /// Another process may prune a run at any moment, and whatever then fails has that for its cause.
    pub fn unless_pruned<T>(&self, result: Result<T>) -> Result<T> {
        let pruned = || anyhow!("run {} has been pruned. Start a new run.", self.short_id());
        result.map_err(|error| if self.is_published() { error } else { pruned() })
    }

    /// What to tell the user about these lines of the journal, if there are any.
    pub fn damage(&self, lines: &[u64]) -> Option<String> {
        let numbers = lines.iter().map(u64::to_string).reduce(|all, line| format!("{all}, {line}"))?;
        Some(format!(
            "The record of run {} is damaged, at line {numbers} of {}, so items may show as unfinished that are not. \
             To go on, mend or delete what is there; such items then run again.",
            self.short_id(),
            self.journal().display()
        ))
    }

    fn short_id(&self) -> String {
        self.dir.file_name().unwrap_or_default().to_string_lossy().chars().take(8).collect()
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
