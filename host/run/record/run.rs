//! A run as a reader sees it, whoever owns it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Deref;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::replay::Replay;
use super::{Folder, Record, Unrecorded};
use crate::run::state::{Entry, State};
use crate::system::files::identity;
use crate::system::lock;

/// For an owner whose client has gone to stop its items and save their work.
const ORPHAN_PATIENCE: Duration = Duration::from_secs(10);

pub struct Run {
    record: Record,
    reader: Mutex<Reader>,
    released: Condvar,
}

/// Follows a journal.
struct Reader {
    replay: Replay,
    /// Kept open, so that a run whose record is deleted can still be followed.
    file: Option<File>,
    /// How many owners that this process started are at work on it: one, or for a moment two.
    ours: usize,
    /// The state has entries that the file lacks, so the two part ways if the file grows.
    is_told: bool,
    horizon: Horizon,
}

/// How far a reader goes that cares for one turn alone.
#[derive(Clone, Copy, PartialEq)]
enum Horizon {
    None,
    /// To the next turn that begins after this offset.
    After(u64),
    Reached,
}

impl Deref for Run {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

impl Run {
    pub fn new(record: Record) -> Self {
        Self { reader: Mutex::new(Reader::new(record.spec.total)), record, released: Condvar::new() }
    }

    /// The state of a run whose items are of no interest.
    pub fn glance(folder: &Folder, total: usize) -> Arc<State> {
        let mut reader = Reader::new(total);
        reader.refresh_or_blame(folder);
        reader.replay.state
    }

    /// A snapshot. For a quick look while the run is going, `peek` is cheaper.
    pub fn state(&self) -> Arc<State> {
        self.refreshed().replay.state.clone()
    }

    pub fn peek<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.refreshed().replay.state)
    }

    /// Whether it has ended, after waiting at most `timeout` for that.
    pub fn wait(&self, timeout: Duration) -> bool {
        let is_over = |reader: &Reader| !reader.replay.state.is_active() && reader.ours == 0;
        let reader = self.refreshed();
        is_over(&reader) || {
            drop(self.released.wait_timeout(reader, timeout));
            is_over(&self.refreshed())
        }
    }

    /// An owner that this process started has begun. With `offset`, nothing after its turn is ever read.
    pub fn follow_own(&self, offset: Option<u64>) {
        let mut reader = lock(&self.reader);
        (reader.ours, reader.horizon) = (reader.ours + 1, offset.map_or(Horizon::None, Horizon::After));
        let _ = reader.open(&self.folder);
    }

    /// That owner has let go of the run, or died.
    pub fn released(&self, unrecorded: Option<Unrecorded>) {
        let mut reader = lock(&self.reader);
        reader.ours -= 1;
        if let Some(Err(error)) = unrecorded.map(|unrecorded| reader.take_word(unrecorded)) {
            tracing::warn!("{}: {error}", self.folder.unreadable());
        }
        self.released.notify_all();
    }

    fn refreshed(&self) -> MutexGuard<'_, Reader> {
        let mut reader = lock(&self.reader);
        reader.refresh_or_blame(&self.folder);
        reader
    }
}

impl Reader {
    fn new(total: usize) -> Self {
        Self { replay: Replay::new(total), file: None, ours: 0, is_told: false, horizon: Horizon::None }
    }

    /// A journal that cannot be read is damaged from its next line on.
    fn refresh_or_blame(&mut self, folder: &Folder) {
        if self.refresh(folder).is_err() && self.replay.state.damaged_lines.is_empty() {
            Arc::make_mut(&mut self.replay.state).damaged_lines.push(self.replay.lines + 1);
        }
    }

    /// Brings the state up to the journal's end. A run that looks active and has no owner was interrupted, and one whose
    /// client has gone is about to be.
    fn refresh(&mut self, folder: &Folder) -> io::Result<()> {
        if self.ours > 0 {
            return self.catch_up(folder);
        }
        let deadline = Instant::now() + ORPHAN_PATIENCE;
        loop {
            folder.with_ownership(|is_owned| {
                let result = self.catch_up(folder);
                if !is_owned {
                    self.abandon();
                }
                result
            })?;
            if !self.replay.state.is_attached() || folder.has_client() || Instant::now() > deadline {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn catch_up(&mut self, folder: &Folder) -> io::Result<()> {
        if self.horizon == Horizon::Reached {
            return Ok(());
        }
        self.open(folder)?;
        let Some(mut file) = self.file.as_ref() else { return Ok(()) };
        let (length, state) = (file.metadata()?.len(), &self.replay.state);
        let may_be_mended = !state.damaged_lines.is_empty() && !state.is_active();
        if length < self.replay.offset || may_be_mended || (self.is_told && length > self.replay.offset) {
            (self.replay, self.is_told) = (Replay::new(state.counts.total()), false);
        }
        if length == self.replay.offset {
            return Ok(());
        }
        let horizon = self.horizon;
        let is_beyond = |entry: &Entry, at| matches!((horizon, entry), (Horizon::After(offset), Entry::Begin(_) | Entry::Merging { .. }) if at >= offset);
        file.seek(SeekFrom::Start(self.replay.offset))?;
        if !self.replay.read(file, |entry, at| !is_beyond(entry, at))? {
            self.horizon = Horizon::Reached;
            self.abandon();
        }
        Ok(())
    }

    /// Starts afresh if another file has taken the journal's place, as in a migration.
    fn open(&mut self, folder: &Folder) -> io::Result<()> {
        let held = self.file.as_ref().map(File::metadata).transpose()?;
        let is_current = |held| folder.journal().metadata().map_or(true, |named| identity(&named) == identity(&held));
        if !held.is_some_and(is_current) {
            self.file = Some(File::open(folder.journal())?);
            if self.replay.offset > 0 {
                (self.replay, self.is_told) = (Replay::new(self.replay.state.counts.total()), false);
            }
        }
        Ok(())
    }

    /// So that replies stay true when the disk was too full for the journal.
    fn take_word(&mut self, Unrecorded { offset, entries }: Unrecorded) -> io::Result<()> {
        let Some(mut file) = self.file.as_ref() else { return Ok(()) };
        self.replay = Replay::new(self.replay.state.counts.total());
        file.rewind()?;
        self.replay.read(file.take(offset), |_, _| true)?;
        for entry in entries {
            Arc::make_mut(&mut self.replay.state).apply(entry);
        }
        (self.replay.offset, self.is_told) = (file.metadata()?.len(), true);
        Ok(())
    }

    fn abandon(&mut self) {
        if self.replay.state.is_active() {
            Arc::make_mut(&mut self.replay.state).abandon();
        }
    }
}
