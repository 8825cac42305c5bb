//! One owner's turn at a run, from its `Begin` to its `Stop`: a thread for each slot, all asking one scheduler.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, Once, PoisonError};
use std::thread;
use std::time::Duration;

use crate::process::{GRACE, Guard, end_marked};
use crate::run::attempt::Attempt;
use crate::run::attempt::workspace::{Workspace, pointed_row};
use crate::run::owner::edits::drop_spent_refs;
use crate::run::plan::Plan;
use crate::run::record::{Owner, Run};
use crate::run::schedule::{Next, Outcome, Scheduler};
use crate::run::state::{End, Entry, Halt, Problem, StopReason, now_ms};
use crate::system::lock;

pub const RUN_ID: &str = "PAR5_RUN_ID";
/// Between two looks for another process's request to cancel.
const PACE: Duration = Duration::from_millis(100);

pub struct Session {
    pub job: Plan,
    pub guard: Arc<Guard>,
    pub owner: Owner,
    /// One example of what checks leave in worktrees is enough.
    pub noted_leftovers: Once,
    scheduler: Mutex<Scheduler>,
    changed: Condvar,
    /// Its processes have been told to end.
    stopping: AtomicBool,
    /// Something was cut short, so whatever is left in the background at the end may be a part of it.
    untidy: AtomicBool,
}

impl Session {
    /// The run's `Begin` must be in the journal.
    pub fn new(owner: Owner, job: Plan, guard: Arc<Guard>) -> Self {
        let scheduler = owner.run.peek(|state| Scheduler::new(state, job.rules.clone(), fastrand::u64(..)));
        let (stopping, untidy) = (AtomicBool::new(false), AtomicBool::new(false));
        let (scheduler, changed) = (Mutex::new(scheduler), Condvar::new());
        Self { job, guard, owner, noted_leftovers: Once::new(), scheduler, changed, stopping, untidy }
    }

    pub fn run(&self) -> &Run {
        &self.owner.run
    }

    /// Whether what an item leaves in the background ends with it. A command may mean to start a daemon; what an agent
    /// leaves is a stray, and in a worktree it would write into the next item's work.
    pub fn sweeps(&self) -> bool {
        self.job.agent().is_some() || self.run().spec.base.is_some()
    }

    /// Starts nothing new, and lets running items finish.
    pub fn halt(&self, halt: Halt) {
        lock(&self.scheduler).halt(halt);
        self.changed.notify_all();
    }

    /// Starts nothing new, and ends running items.
    pub fn stop(&self, reason: StopReason, grace: Duration) {
        self.halt(reason.halt());
        self.stopping.store(true, Ordering::Relaxed);
        self.guard.stop_all(grace);
    }

    pub fn is_halted(&self) -> bool {
        lock(&self.scheduler).is_halted()
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    pub fn lose_guard(&self) {
        self.halt(StopReason::Error.because("The process that watched the items was killed."));
        if !self.stopping.swap(true, Ordering::Relaxed) {
            end_marked(RUN_ID, &self.run().spec.id);
        }
    }

    /// Journals an entry, and halts the run if that fails.
    pub fn record(&self, entry: Entry) {
        if let Err(error) = self.owner.append(entry) {
            self.halt(self.unrecorded(&error));
        }
    }

    /// Runs to the end, on the calling thread.
    pub fn drive(&self) {
        let (working, all_done) = mpsc::channel::<()>();
        let slots = lock(&self.scheduler).slots_needed();
        thread::scope(|scope| {
            for slot in 1..=slots {
                let working = working.clone();
                let spawned = thread::Builder::new().spawn_scoped(scope, move || {
                    self.work(slot, slots);
                    drop(working);
                });
                if let Err(error) = spawned {
                    let text = format!("Only {} of {slots} slots could start: {error}. Raise `ulimit -u`.", slot - 1);
                    if slot == 1 {
                        self.halt(StopReason::Error.because(text));
                    } else {
                        self.record(Entry::Note { text });
                    }
                    break;
                }
            }
            drop(working);
            while all_done.recv_timeout(PACE) == Err(RecvTimeoutError::Timeout) {
                if !self.is_stopping() && self.run().record.cancel_request().exists() {
                    self.stop(StopReason::Cancelled, GRACE);
                }
            }
        });
        if self.is_stopping() || self.sweeps() || self.untidy.load(Ordering::Relaxed) {
            self.guard.close(GRACE);
        } else {
            self.guard.release();
        }
        self.job.launcher.close();
        let halt = lock(&self.scheduler).verdict();
        self.record(Entry::Stop { at: now_ms(), halt });
        if let Some(Err(error)) = self.job.worktrees.as_ref().map(|store| drop_spent_refs(self.run(), store, false)) {
            tracing::warn!("cannot drop the run's refs: {error:#}");
        }
    }

    fn work(&self, slot: usize, slots: usize) {
        let mut workspace = Workspace::new(self, slot);
        while let Some(_place) = self.job.launcher.enter(self, slot, slots)
            && let Some(index) = self.take(slot)
        {
            let attempt = catch_unwind(AssertUnwindSafe(|| self.attempt(&mut workspace, slot, index)));
            let bug = "par5-mcp met a bug, which its stderr describes.";
            let (outcome, end) = attempt.unwrap_or_else(|_| {
                self.halt(StopReason::Error.because(bug));
                (Outcome::Interrupted, End::default())
            });
            self.settle(slot, outcome, End { index, at: now_ms(), ..end });
        }
    }

    /// Waits for this slot's next item, and journals its start.
    fn take(&self, slot: usize) -> Option<usize> {
        let mut scheduler = lock(&self.scheduler);
        loop {
            let now = now_ms();
            let admit = || {
                let Some(agent) = self.job.agent() else { return Ok(()) };
                let gap_ms = agent.adapter.manifest.start_gap_ms.into();
                lock(&self.job.throttle).enter(now, agent.config.max_concurrency, gap_ms)
            };
            match self.run().peek(|state| scheduler.next(slot, state, now, admit)) {
                Next::Start(index) => {
                    self.note_crowding(false);
                    let Err(error) = self.owner.append(Entry::Start { at: now, index, slot }) else {
                        return Some(index);
                    };
                    // What cannot be recorded must not run, or a resume would run it again.
                    scheduler.halt(self.unrecorded(&error));
                    drop(scheduler);
                    self.settle(slot, Outcome::Withdrawn, End { index, at: now, unstarted: true, ..End::default() });
                    return None;
                }
                Next::Wait(until) => {
                    self.share_pause(&mut scheduler, now);
                    self.note_crowding(true);
                    let left = until.map_or(PACE, |until| Duration::from_millis(until.saturating_sub(now)).min(PACE));
                    scheduler = self.changed.wait_timeout(scheduler, left).unwrap_or_else(PoisonError::into_inner).0;
                }
                Next::Done => return None,
            }
        }
    }

    fn attempt(&self, workspace: &mut Workspace, slot: usize, index: usize) -> (Outcome, End) {
        let run = self.run();
        let (attempts, report) = run.peek(|state| (state.item(index).attempts, state.item(index).report.clone()));
        if attempts > 1 {
            run.outputs.shelve(index, attempts - 1);
        }
        let trouble = |error: anyhow::Error| self.halt(StopReason::Error.because(format!("{error:#}")));
        let Ok(Some((folder, pointed))) = workspace.enter(index).map_err(trouble) else {
            return (Outcome::Withdrawn, End { unstarted: true, ..End::default() });
        };
        let row = pointed_row(&run.list, index, &pointed);
        let follow_up = report.and_then(|report| report.follow_up.clone());
        let (outcome, end) = Attempt::new(self, slot, row, &folder, follow_up).run(workspace);
        match workspace.leave(index).map_err(trouble) {
            Ok(true) => (outcome, end),
            Ok(false) => {
                let problem = Problem { cause: "deleted its worktree".into(), line: "its edits went with it".into() };
                (Outcome::Unfit, End { error: Some(Arc::new(problem)), ..end })
            }
            Err(()) => (Outcome::Interrupted, end),
        }
    }

    fn settle(&self, slot: usize, outcome: Outcome, mut end: End) {
        let succeeded = matches!(outcome, Outcome::Ok | Outcome::Rejected | Outcome::Uncheckable);
        if matches!(outcome, Outcome::TimedOut { .. } | Outcome::Interrupted) {
            self.untidy.store(true, Ordering::Relaxed);
        }
        let mut scheduler = lock(&self.scheduler);
        end.status = scheduler.settle(slot, end.index, outcome, end.at);
        let mut written = self.owner.append(Entry::End(end));
        drop(scheduler);
        if self.job.agent().is_some() {
            lock(&self.job.throttle).leave(succeeded);
            written = written.and(self.owner.flush_to_disk());
        }
        match written {
            Ok(()) => self.changed.notify_all(),
            Err(error) => self.halt(self.unrecorded(&error)),
        }
    }

    fn unrecorded(&self, error: &std::io::Error) -> Halt {
        StopReason::Error.because(self.run().record.unwritable(error).to_string())
    }
}
