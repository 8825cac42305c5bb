//! The right to append to a run's journal. There is at most one, across all processes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use super::folder::{GUARD_LOCK, GUARD_PATIENCE, OWNER_LOCK};
use super::replay::{Replay, header};
use super::{Folder, Lock, Request};
use crate::run::state::{Entry, FORMAT, Spec, State};

/// Disk space set aside while a run is going, so that the items that end after the disk fills can still be recorded.
const RESERVE_BYTES: usize = 128 << 10;

pub struct Writer {
    pub length: u64,
    pub unrecorded: Option<Unrecorded>,
    folder: Folder,
    file: File,
    pub guard_lock: Lock,
    _lock: Lock,
}

/// What a journal lacks: every entry from the first that the disk refused, which belonged at `offset`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unrecorded {
    pub offset: u64,
    pub entries: Vec<Entry>,
}

impl Writer {
    /// Also gives the run's state. What follows the journal's last whole line is dropped.
    pub fn claim(folder: &Folder, spec: &Spec, patience: Duration) -> Result<(Self, State)> {
        let (id, path) = (spec.short_id(), folder.journal());
        let unwritable = || format!("cannot write to the record in {}", folder.dir.display());
        let lock = folder.lock(OWNER_LOCK, patience).with_context(unwritable)?.ok_or_else(|| folder.still_going())?;
        let guard_lock = (folder.lock(GUARD_LOCK, GUARD_PATIENCE).with_context(unwritable)?)
            .ok_or_else(|| anyhow!("the processes of run {id} are still being ended. Try again in a moment."))?;
        for request in [Request::Cancel, Request::Drain] {
            let _ = fs::remove_file(folder.request(request));
        }

        let mut replay = Replay::new(spec.total);
        File::open(&path).and_then(|file| replay.read(file, |_, _| true)).with_context(|| folder.unreadable())?;
        if let Some(damage) = folder.damage(&replay.state.damaged_lines) {
            bail!("nothing was done. {damage}");
        }
        let length =
            if replay.format < FORMAT { migrate(folder, spec).with_context(unwritable)? } else { replay.offset };
        let file = File::options().append(true).open(&path).with_context(unwritable)?;
        if file.metadata()?.len() > length {
            file.set_len(length).with_context(unwritable)?;
        }
        let _ = fs::write(folder.dir.join("reserve"), vec![0; RESERVE_BYTES]);
        let mut state = Arc::unwrap_or_clone(replay.state);
        state.abandon();
        Ok((Self { length, unrecorded: None, folder: folder.clone(), file, guard_lock, _lock: lock }, state))
    }

    /// An error means that the run must stop, even if the entries then fitted into the reserve.
    pub fn append(&mut self, entries: &[Entry]) -> Result<()> {
        let result =
            if self.unrecorded.is_some() { Err(io::ErrorKind::StorageFull.into()) } else { self.write(entries) };
        let Err(error) = result else { return Ok(()) };
        let _ = fs::remove_file(self.folder.dir.join("reserve"));
        for entry in entries {
            let offset = self.length;
            if self.write(std::slice::from_ref(entry)).is_err() || self.unrecorded.is_some() {
                self.unrecorded.get_or_insert(Unrecorded { offset, entries: Vec::new() }).entries.push(entry.clone());
            }
        }
        Err(self.folder.unwritable(&error))
    }

    pub fn flush_to_disk(&self) -> Result<()> {
        self.file.sync_data().map_err(|error| self.folder.unwritable(&error))
    }

    fn write(&mut self, entries: &[Entry]) -> io::Result<()> {
        let mut lines = Vec::new();
        entries.iter().try_for_each(|entry| write_line(&mut lines, entry))?;
        // Half a line would spoil the next one.
        self.file.write_all(&lines).inspect_err(|_| drop(self.file.set_len(self.length)))?;
        self.length += lines.len() as u64;
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.folder.dir.join("reserve"));
    }
}

fn write_line(out: &mut Vec<u8>, entry: &Entry) -> io::Result<()> {
    serde_json::to_writer(&mut *out, entry)?;
    writeln!(out)
}

/// Rewrites a record in today's format, and gives the journal's length. Each file says its own format and is replaced in
/// one step. `run.json` goes first, so that no older release opens the new journal.
fn migrate(folder: &Folder, spec: &Spec) -> io::Result<u64> {
    let (old, mut lines) = (File::open(folder.journal())?, header().into_bytes());
    Replay::new(spec.total).read(&old, |entry, _| write_line(&mut lines, entry).is_ok())?;
    folder.publish(&Spec { version: FORMAT, ..spec.clone() }, true)?;
    folder.replace("journal.jsonl", &lines, true)?;
    // Its age is the time since anyone worked on the run.
    File::open(folder.journal())?.set_modified(old.metadata()?.modified()?)?;
    Ok(lines.len() as u64)
}
