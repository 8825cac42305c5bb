//! A run as this process sees it, whoever owns it.

use std::fs::File;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use crate::lists::List;
use crate::run::record::journal::{self, Journal};
use crate::run::record::{Folder, GUARD_LOCK, Lock, OWNER_LOCK, Outputs};
use crate::run::state::{Entry, Item, Spec, State};
use crate::system::lock;

pub struct Run {
    pub spec: Spec,
    pub list: Arc<List>,
    pub outputs: Outputs,
    pub record: Folder,
    inner: Mutex<Inner>,
    released: Condvar,
}

struct Inner {
    /// Copied on write, so a reader's snapshot costs nothing unless the run moves on meanwhile.
    state: Arc<State>,
    /// How much of the journal `state` holds.
    offset: u64,
    /// While this process owns the run.
    journal: Option<Journal>,
}

/// The right to write to a run's journal. There is at most one, across all processes.
pub struct Owner {
    pub run: Arc<Run>,
    pub guard_lock: Lock,
    /// Whether the last owner died without closing the journal.
    pub after_crash: bool,
    lock: Lock,
}

impl Run {
    pub fn new(record: Folder, spec: Spec, list: Arc<List>) -> Self {
        let inner = Mutex::new(Inner { state: Arc::new(State::new(spec.total)), offset: 0, journal: None });
        Self {
            outputs: Outputs::new(&spec.output_dir, record.git_folder(), list.clone()),
            spec,
            list,
            record,
            inner,
            released: Condvar::new(),
        }
    }

    /// A snapshot. For a quick look while the run is going, `peek` is cheaper.
    pub fn state(&self) -> Arc<State> {
        self.refreshed().state.clone()
    }

    pub fn peek<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.refreshed().state)
    }

    /// Whether it has ended, after waiting at most `timeout` for that.
    pub fn wait(&self, timeout: Duration) -> bool {
        let inner = self.refreshed();
        if inner.state.is_active() || inner.journal.is_some() {
            drop(self.released.wait_timeout(inner, timeout));
            let inner = self.refreshed();
            return !inner.state.is_active() && inner.journal.is_none();
        }
        true
    }

    /// A list of the chosen items, with their columns.
    pub fn items_where(&self, is_chosen: impl Fn(&Item) -> bool) -> Result<List> {
        let mut list = List::table(self.list.columns().to_vec(), self.list.item_column());
        for (index, _) in self.state().items().filter(|(_, item)| is_chosen(item)) {
            list.push(&self.list.row(index).cells)?;
        }
        Ok(list)
    }

    /// Whether a crash left edits that only a resume or a merge will bring to light.
    pub fn has_loose_ends(&self) -> bool {
        crate::worktree::Store::has_loose_ends(&self.record.git_folder())
    }

    pub fn is_owned_here(&self) -> bool {
        lock(&self.inner).journal.is_some()
    }

    pub fn claim(self: &Arc<Self>) -> Result<Owner> {
        let id = self.spec.short_id();
        let unwritable = || format!("cannot write to the record in {}", self.record.dir.display());
        // Readers hold this lock for a moment, to see whether there is an owner.
        let patience = Duration::from_secs(if self.peek(State::is_active) { 0 } else { 2 });
        let owner_lock = (self.record.lock(OWNER_LOCK, patience).with_context(unwritable)?)
            .ok_or_else(|| anyhow!("run {id} is still going. Wait for it, or cancel it."))?;
        let guard_lock = (self.record.lock(GUARD_LOCK, Duration::from_secs(10)).with_context(unwritable)?)
            .ok_or_else(|| anyhow!("the processes of run {id} are still being ended. Try again in a moment."))?;
        let _ = std::fs::remove_file(self.record.cancel_request());

        // From the top, since what we hold may have entries that a full disk refused.
        let mut state = State::new(self.spec.total);
        let path = self.record.journal();
        let replayed = File::open(&path).and_then(|file| journal::replay(file, 0, &mut state));
        let offset = replayed.with_context(|| self.record.unreadable())?;
        let after_crash = state.is_active();
        state.abandon();
        let journal = Some(Journal::open(&path, offset).with_context(unwritable)?);
        *lock(&self.inner) = Inner { state: Arc::new(state), offset, journal };
        Ok(Owner { run: self.clone(), guard_lock, after_crash, lock: owner_lock })
    }

    fn refreshed(&self) -> MutexGuard<'_, Inner> {
        let mut inner = lock(&self.inner);
        if inner.journal.is_none() {
            let Inner { state, offset, .. } = &mut *inner;
            if let Err(error) = catch_up(&self.record, state, offset) {
                tracing::warn!("{}: {error}", self.record.unreadable());
            }
        }
        inner
    }
}

/// Brings `state` up to the journal's end. A run that looks active and has no owner was interrupted.
pub fn catch_up(record: &Folder, state: &mut Arc<State>, offset: &mut u64) -> io::Result<()> {
    record.with_ownership(|owned| {
        let result = File::open(record.journal()).and_then(|file| {
            if file.metadata()?.len() > *offset {
                *offset = journal::replay(file, *offset, Arc::make_mut(state))?;
            }
            Ok(())
        });
        if !owned && state.is_active() {
            Arc::make_mut(state).abandon();
        }
        result
    })
}

impl Owner {
    /// The state takes the entry even if the disk does not, so that this process's replies stay true.
    pub fn append(&self, entry: Entry) -> io::Result<()> {
        let mut inner = lock(&self.run.inner);
        let written = inner.journal.as_mut().map_or(Ok(()), |journal| journal.append(&entry));
        Arc::make_mut(&mut inner.state).apply(entry);
        written
    }

    pub fn flush_to_disk(&self) -> io::Result<()> {
        let file = lock(&self.run.inner).journal.as_ref().map(Journal::file);
        file.map_or(Ok(()), |file| file.sync_data())
    }
}

impl Drop for Owner {
    /// The locks go before anyone is woken, so a call that follows at once finds the run free.
    fn drop(&mut self) {
        let mut inner = lock(&self.run.inner);
        if let Some(journal) = inner.journal.take() {
            inner.offset = journal.length;
        }
        let _ = self.guard_lock.0.unlock();
        let _ = self.lock.0.unlock();
        self.run.released.notify_all();
    }
}
