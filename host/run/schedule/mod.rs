//! Decides which item starts next, and what becomes of one that has ended. It has no clock and does no I/O.

mod budget;
#[cfg(test)]
mod tests;
mod throttle;

use std::collections::{BTreeSet, HashMap, VecDeque};

pub use budget::Budget;
pub use throttle::Throttle;

use crate::run::state::{Halt, Item, State, Status, StopReason};

/// Further tries of a CLI that collided with another instance of itself, which cost nothing.
const FREE_RETRIES: u32 = 6;
const SILENT_IN_A_ROW: usize = 5;
const UNCHECKABLE_IN_A_ROW: usize = 3;
/// Under a cap, how many attempts may be paid for before one says what it used.
const UNMEASURED: usize = 3;
/// How long even a single process may fail to start for want of resources.
const STARVED_MS: u64 = 30_000;

#[derive(Debug, Default, Clone)]
pub struct Rules {
    pub slots: usize,
    pub retries: u32,
    pub max_failures: Option<usize>,
    pub max_items: Option<usize>,
    pub budget: Budget,
}

/// How an attempt went.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Ok,
    Failed,
    /// Its work did not pass the check or the schema.
    Rejected,
    /// The same, because the check's program was not found. The agent may have been meant to write it.
    Uncheckable,
    /// It cannot run as it is, so another attempt is pointless.
    Unfit,
    /// `silent` for an agent that had stopped printing.
    TimedOut {
        silent: bool,
    },
    Interrupted,
    /// The run was stopping, and it never started.
    Withdrawn,
    /// No descriptor or process was to be had.
    Shortage(String),
    Collision,
    /// It is not to blame, as under a rate limit, and goes to the back of the queue.
    Deferred,
    /// What went wrong would go wrong for every item.
    Halted(Halt),
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Start(usize),
    /// Until an attempt ends, or at the latest until this time.
    Wait(Option<u64>),
    /// This slot is not needed again.
    Done,
}

#[derive(Debug)]
pub struct Scheduler {
    rules: Rules,
    queue: VecDeque<usize>,
    /// Items that wait out a backoff, by when they are due.
    delayed: BTreeSet<(u64, usize)>,
    /// Rejected items by slot: each goes again where its work and its conversation are.
    held: HashMap<usize, usize>,
    /// Retries used by each item: counted ones, and free ones.
    tries: HashMap<usize, (u32, u32)>,
    running: usize,
    /// Below `rules.slots` after a shortage.
    ceiling: usize,
    starved_since: Option<u64>,
    failures: usize,
    silent: usize,
    uncheckable: usize,
    /// Attempts that got as far as a result or a time limit.
    worked: usize,
    left_out: bool,
    halt: Option<Halt>,
    random: fastrand::Rng,
}

impl Scheduler {
    pub fn new(state: &State, rules: Rules, seed: u64) -> Self {
        // An item that is itself the cause of a refusal would otherwise stop every resume before the others had run.
        let waiting = |refused: bool| {
            let is_chosen = move |item: &Item| item.status.is_waiting() && item.was_refused() == refused;
            state.items().filter(move |(_, item)| is_chosen(item)).map(|(index, _)| index)
        };
        let mut waiting = waiting(false).chain(waiting(true));
        Self {
            queue: waiting.by_ref().take(rules.max_items.unwrap_or(usize::MAX)).collect(),
            left_out: waiting.next().is_some(),
            delayed: BTreeSet::new(),
            held: HashMap::new(),
            tries: HashMap::new(),
            running: 0,
            ceiling: rules.slots,
            starved_since: None,
            failures: 0,
            silent: 0,
            uncheckable: 0,
            worked: 0,
            halt: None,
            random: fastrand::Rng::with_seed(seed),
            rules,
        }
    }

    pub fn slots_needed(&self) -> usize {
        self.rules.slots.min(self.queue.len())
    }

    /// What the free `slot` should do. `admit` is asked last, and only if an item is ready: it allows the start, or
    /// says when to ask again.
    pub fn next(&mut self, slot: usize, state: &State, now: u64, admit: impl FnOnce() -> Result<(), u64>) -> Next {
        let due = self.delayed.first().map(|(at, _)| *at);
        let has_work = self.held.contains_key(&slot) || !self.queue.is_empty();
        if has_work || due.is_some() {
            self.halt = self.halt.take().or_else(|| self.rules.budget.exhausted(state));
            if self.halt.is_none() && self.worked >= UNMEASURED {
                self.halt = self.rules.budget.unmeasured(state);
            }
        }
        // A slot may leave an empty queue, because an item that comes back to it brings its own slot along.
        if self.halt.is_some() || (!has_work && due.is_none()) {
            return Next::Done;
        }
        if self.running >= self.ceiling || self.rules.budget.is_committed(state) {
            return Next::Wait(None);
        }
        let is_due = due.is_some_and(|at| at <= now);
        if !has_work && !is_due {
            return Next::Wait(due);
        }
        if let Err(at) = admit() {
            return Next::Wait(Some(at));
        }
        let index = (self.held.remove(&slot))
            .or_else(|| if is_due { self.delayed.pop_first().map(|(_, index)| index) } else { self.queue.pop_front() });
        self.running += usize::from(index.is_some());
        index.map_or(Next::Done, Next::Start)
    }

    /// Takes an attempt's outcome, and gives the item's new status.
    pub fn settle(&mut self, slot: usize, index: usize, outcome: Outcome, now: u64) -> Status {
        self.running -= 1;
        if !matches!(outcome, Outcome::Shortage(_)) {
            self.ceiling = self.rules.slots.min(self.ceiling + 1);
            self.starved_since = None;
        }
        let has_worked = matches!(
            outcome,
            Outcome::Ok | Outcome::Failed | Outcome::Rejected | Outcome::Uncheckable | Outcome::TimedOut { .. }
        );
        self.worked += usize::from(has_worked);
        let (counted, free) = self.tries.get(&index).copied().unwrap_or_default();
        match outcome {
            Outcome::Ok => {
                (self.silent, self.uncheckable) = (0, 0);
                return Status::Ok;
            }
            Outcome::Interrupted => return Status::Interrupted,
            Outcome::Withdrawn | Outcome::Deferred => self.queue.push_back(index),
            Outcome::Halted(halt) => self.halt(halt),
            Outcome::Shortage(why) => self.slow_down(index, &why, now),
            Outcome::Collision if free < FREE_RETRIES => {
                self.tries.insert(index, (counted, free + 1));
                self.back_off(index, free, now);
            }
            Outcome::Unfit => return self.fail(&outcome),
            _ if counted >= self.rules.retries => return self.fail(&outcome),
            _ => {
                self.tries.insert(index, (counted + 1, free));
                if matches!(outcome, Outcome::Rejected | Outcome::Uncheckable) {
                    self.held.insert(slot, index);
                } else {
                    self.back_off(index, counted, now);
                }
            }
        }
        Status::Pending
    }

    /// The first reason stands, except that a cancel or a shutdown overrides one that lets running items finish.
    pub fn halt(&mut self, halt: Halt) {
        let is_hard = |halt: &Halt| matches!(halt.reason, StopReason::Cancelled | StopReason::Interrupted);
        if self.halt.as_ref().is_none_or(|earlier| is_hard(&halt) && !is_hard(earlier)) {
            self.halt = Some(halt);
        }
    }

    pub fn is_halted(&self) -> bool {
        self.halt.is_some()
    }

    /// Why the run ended, once every slot is done.
    pub fn verdict(&self) -> Halt {
        self.halt.clone().unwrap_or(if self.left_out { StopReason::MaxItems } else { StopReason::Done }.halt())
    }

    fn fail(&mut self, outcome: &Outcome) -> Status {
        self.failures += 1;
        self.silent = if *outcome == (Outcome::TimedOut { silent: true }) { self.silent + 1 } else { 0 };
        self.uncheckable = if *outcome == Outcome::Uncheckable { self.uncheckable + 1 } else { 0 };
        if self.uncheckable >= UNCHECKABLE_IN_A_ROW {
            let why = "The check's program was not found for three items in a row. Install it, or correct the check in a \
                       new run.";
            self.halt(StopReason::MaxFailures.because(why));
        } else if self.silent >= SILENT_IN_A_ROW {
            let why = "Five items in a row timed out in silence. Check the agent and its network.";
            self.halt(StopReason::MaxFailures.because(why));
        } else if self.rules.max_failures.is_some_and(|most| self.failures >= most) {
            self.halt(StopReason::MaxFailures.halt());
        }
        if matches!(outcome, Outcome::TimedOut { .. }) { Status::TimedOut } else { Status::Failed }
    }

    /// Half a second, doubling up to 32, less up to half of that by chance.
    fn back_off(&mut self, index: usize, earlier: u32, now: u64) {
        let longest = 500 << earlier.min(6);
        self.delayed.insert((now + self.random.u64(longest / 2..=longest), index));
    }

    fn slow_down(&mut self, index: usize, why: &str, now: u64) {
        self.ceiling = self.running.max(1);
        self.delayed.insert((now + 100, index));
        if self.running == 0 && now.saturating_sub(*self.starved_since.get_or_insert(now)) >= STARVED_MS {
            self.halt(
                StopReason::Error.because(format!("{why}. Raise `ulimit -n` or `ulimit -u`, or end other work.")),
            );
        }
    }
}
