//! Snapshots of a checkout that agents share. They have a thread, so neither the call nor the dispatcher waits for git.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::edits::Journal;
use crate::config::Access;
use crate::process::Guard;
use crate::run::attempt::{BUG, Message, Site};
use crate::run::record::Record;
use crate::run::schedule::Event;
use crate::run::state::{Entry, Spec, State, Status, Work};
use crate::system::start_thread;
use crate::worktree::Checkout;

/// Agents wait for a snapshot, so a git command that takes longer is given up.
const GIT_PATIENCE: Duration = Duration::from_secs(30);
/// Between two signs of life. After a crash, only what was written before the last is known to be the run's.
const PULSE: Duration = Duration::from_millis(200);

/// Dropping it ends the turn's snapshots. The thread then reports its tally, and leaves as a worker does.
pub struct Watcher(Sender<Job>);

enum Job {
    Ended(usize),
    Start(usize, Box<dyn FnOnce() + Send>),
}

/// Whether agents that may write work side by side in a repository, given that the run has no worktrees.
pub fn is_shared(spec: &Spec) -> bool {
    matches!(spec.work, Work::Agent { access, .. } if access > Access::ReadOnly) && Checkout::is_repository(&spec.cwd)
}

pub fn open(record: &Record, guard: &Arc<Guard>) -> Result<Checkout> {
    let (spec, dir) = (&record.spec, &record.folder.dir);
    // Two levels up is the state folder, with other runs and the accounts.
    let own = [dir.ancestors().nth(2).unwrap_or(dir), spec.output_dir.parent().unwrap_or(&spec.output_dir)];
    let runner = guard.chores(Some(GIT_PATIENCE));
    Checkout::open(&spec.cwd, &record.list, &spec.id, &record.folder.checkout_folder(), &own, runner)
}

/// For an owner that runs no item: ends the snapshots of one that was killed.
pub fn recover(record: &Record, guard: &Arc<Guard>, journal: &mut Journal) -> Result<Option<Checkout>> {
    if !Checkout::has_snapshots(&record.folder.checkout_folder()) {
        return Ok(None);
    }
    let checkout = open(record, guard)?;
    if let Some(tally) = checkout.recover(&interrupted(journal.state))? {
        journal.append(vec![Entry::Checkout(Arc::new(tally))])?;
    }
    Ok(Some(checkout))
}

fn interrupted(state: &State) -> BTreeSet<usize> {
    state.items().filter(|(_, item)| item.status == Status::Interrupted).map(|(index, _)| index).collect()
}

impl Watcher {
    pub fn start(site: &Arc<Site>, state: &State) -> Result<Self> {
        let ((jobs, received), site, interrupted) = (mpsc::channel(), site.clone(), interrupted(state));
        start_thread("snapshots", move || {
            let watched = catch_unwind(AssertUnwindSafe(|| watch(&site, &interrupted, &received)));
            if let Err(error) = watched.unwrap_or_else(|_| Err(anyhow!(BUG))) {
                site.report(Event::Note(no_snapshot(&error)));
            }
            for job in received {
                if let Job::Start(_, start) = job {
                    start();
                }
            }
            let _ = site.reports.send(Message::Left);
        })?;
        Ok(Self(jobs))
    }

    pub fn ended(&self, index: usize) {
        let _ = self.0.send(Job::Ended(index));
    }

    /// Does `start` once all that has ended is in a snapshot, or the item could wipe work that none has seen.
    pub fn then(&self, index: usize, start: impl FnOnce() + Send + 'static) {
        let _ = self.0.send(Job::Start(index, Box::new(start)));
    }
}

pub fn no_snapshot(error: &anyhow::Error) -> String {
    let why = format!("{error:#}");
    format!(
        "There is no snapshot, so changes to the checkout are not listed or guarded: {}.",
        why.trim_end_matches('.')
    )
}

fn watch(site: &Site, interrupted: &BTreeSet<usize>, jobs: &Receiver<Job>) -> Result<()> {
    let checkout = open(&site.record, &site.guard)?;
    let report = |tally| site.report(Event::Tallied(Arc::new(tally)));
    checkout.recover(interrupted)?.into_iter().for_each(report);
    let (mut watch, mut is_failing) = (checkout.watch()?, false);
    loop {
        let first = match jobs.recv_timeout(PULSE) {
            Err(RecvTimeoutError::Disconnected) => break,
            first => first.ok(),
        };
        let mut starts = Starts(Vec::new());
        for job in first.into_iter().chain(jobs.try_iter()) {
            match job {
                Job::Ended(index) => watch.ended(index),
                Job::Start(index, start) => starts.0.push((index, start)),
            }
        }
        // One that hangs must not hold up every item in turn. The last is tried all the same.
        if !is_failing && let Err(error) = watch.catch_up() {
            tracing::warn!("cannot take a snapshot: {error:#}");
            site.report(Event::Note("A snapshot failed, so work that was lost after it may go unnoticed.".into()));
            is_failing = true;
        }
        starts.0.iter().for_each(|(index, _)| watch.started(*index));
    }
    if let Err(error) = watch.finish().map(report) {
        let why = format!("{error:#}");
        let text = "The last snapshot failed, so nothing is listed or put back before a resume or revert";
        site.report(Event::Note(format!("{text}: {}.", why.trim_end_matches('.'))));
    }
    Ok(())
}

/// They are done when it is dropped, so that not even a bug leaves the run waiting for one.
struct Starts(Vec<(usize, Box<dyn FnOnce() + Send>)>);

impl Drop for Starts {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|(_, start)| start());
    }
}
