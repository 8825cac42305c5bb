//! An agent's throttle, in a folder that all of a user's runs share.
//!
//! `throttle.json` is read and changed under its own lock. Each owner also holds a lock on a file named after it, which
//! the system frees after a crash; its places and its ticket then count for nothing.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::schedule::{Pause, Refusal, Throttle};
use super::state::now_ms;
use crate::system::{FileExt, make_private};

pub struct Account {
    folder: PathBuf,
    id: String,
    gap_ms: u64,
    file: File,
    _alive: File,
}

impl Account {
    pub fn join(folder: PathBuf, most: Option<usize>, gap_ms: u64) -> Result<Self> {
        let id = uuid::Uuid::new_v4().to_string();
        let open =
            |name: &str| File::options().read(true).write(true).create(true).truncate(false).open(folder.join(name));
        let files = make_private(&folder).and_then(|()| {
            let alive = open(&id)?;
            alive.lock()?;
            Ok((open("throttle.json")?, alive))
        });
        let (file, alive) = files.with_context(|| format!("cannot write to {}", folder.display()))?;
        let this = Self { folder, id, gap_ms, file, _alive: alive };
        this.change(|throttle, id, now| throttle.join(id, now, most))?;
        Ok(this)
    }

    pub fn enter(&self) -> Result<Result<(), Refusal>> {
        self.change(|throttle, id, now| throttle.enter(id, now, self.gap_ms))
    }

    pub fn leave(&self, succeeded: bool) -> Result<()> {
        self.change(|throttle, id, now| throttle.leave(id, now, succeeded))
    }

    pub fn pass(&self) -> Result<()> {
        self.change(Throttle::pass)
    }

    pub fn limited(&self, wait_seconds: Option<u32>) -> Result<Pause> {
        self.change(|throttle, id, now| throttle.limited(id, now, wait_seconds))
    }

    fn change<T>(&self, change: impl FnOnce(&mut Throttle, &str, u64) -> T) -> Result<T> {
        let result = self.file.lock().and_then(|()| self.change_locked(change));
        let _ = self.file.unlock();
        result.with_context(|| format!("cannot write to {}. Make room there", self.folder.display()))
    }

    fn change_locked<T>(&self, change: impl FnOnce(&mut Throttle, &str, u64) -> T) -> io::Result<T> {
        let mut bytes = Vec::new();
        (&self.file).rewind()?;
        (&self.file).read_to_end(&mut bytes)?;
        // After a power cut nothing runs, and a limit that still holds is met again.
        let before: Throttle = serde_json::from_slice(&bytes).unwrap_or_default();
        let mut throttle = before.clone();
        throttle.holders.retain(|id, _| *id == self.id || self.is_alive(id));
        let result = change(&mut throttle, &self.id, now_ms());
        if throttle != before {
            // Padded and not truncated, so that one write does it.
            let mut text = serde_json::to_vec(&throttle)?;
            text.resize(text.len().max(bytes.len()), b' ');
            self.file.write_all_at(&text, 0)?;
        }
        Ok(result)
    }

    fn is_alive(&self, id: &str) -> bool {
        let path = self.folder.join(id);
        match File::open(&path) {
            Ok(file) if file.try_lock_shared().is_ok() => {
                let _ = fs::remove_file(path);
                false
            }
            Ok(_) => true,
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.folder.join(&self.id));
    }
}
