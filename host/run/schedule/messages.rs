//! What the schedule is told, and what it asks for. Slots are numbered from 1.

use std::sync::Arc;
use std::time::Duration;

use super::Budget;
use super::throttle::{Pause, Refusal};
use crate::run::state::{Conversation, End, Entry, Halt, Redo, Report, Steer, Step, Usage};
use crate::worktree::{Change, Tally};

/// Fixed for one turn.
#[derive(Debug, Default, Clone)]
pub struct Rules {
    pub slots: usize,
    pub retries: u32,
    pub max_failures: Option<usize>,
    /// How many checks may run at once, if the run has one.
    pub checks: Option<usize>,
    /// Every agent that works or judges. A member is a position in this.
    pub crew: Vec<Worker>,
    /// How many of the first members work: the run's agent, and then its fallbacks.
    pub workers: usize,
    /// The members of which the first that can is the judge, if the run has one.
    pub judges: Vec<usize>,
    /// The most items for one process.
    pub batch: usize,
    pub budget: Budget,
    pub workplace: Workplace,
    pub is_detached: bool,
}

/// What a turn is to run.
#[derive(Debug, Default)]
pub struct Round {
    pub indexes: Vec<usize>,
    pub redo: Option<Redo>,
}

/// An agent with its model.
#[derive(Debug, Default, Clone)]
pub struct Worker {
    pub name: String,
    pub model: Option<String>,
    /// Only then does silence about tokens show that none were used.
    pub reports_tokens: bool,
    pub has_prices: bool,
}

impl Worker {
    /// As a caller names it.
    pub fn label(&self) -> String {
        self.model.as_ref().map_or_else(|| self.name.clone(), |model| format!("{}:{model}", self.name))
    }
}

/// Where the slots work.
#[derive(Debug, Default, Clone, Copy)]
pub struct Workplace {
    pub worktree: bool,
    /// On a cluster.
    pub seat: bool,
    /// Agents that may write work side by side in one checkout.
    pub shared: bool,
}

#[derive(Debug)]
pub enum Event {
    /// Nothing has happened, but that it is later.
    Time,
    Prepared(usize, Outcome),
    /// A running step's total so far.
    Used(usize, Usage),
    /// The CLI is waiting that out by itself.
    Trouble(usize, Trouble),
    Ended(usize, Box<Facts>),
    /// An item's work in a worktree has been saved.
    Changed(usize, Option<Change>),
    /// What the agents have done to the checkout that they share.
    Tallied(Arc<Tally>),
    Note(String),
    /// The answer to `Action::AskPlace`.
    Place(usize, Result<(), Refusal>),
    /// The answer to `Action::Limit`.
    Paused(Pause),
    /// Slurm has the request, and has said this.
    Queued(Vec<String>),
    /// The answer to `Action::AskSeats`: how many there are. It is 0 if the request failed or was withdrawn.
    Seats(usize),
    /// Start nothing new, and end what runs with this grace.
    Cancel(Halt, Duration),
    /// Start nothing new, and let what runs finish.
    Halt(Halt),
    /// All that `Action::Finish` asked for is done.
    Closed,
}

#[derive(Debug)]
pub enum Action {
    Append(Entry),
    /// What has been appended must be on the disk itself before the next `Start`.
    Flush,
    /// Make the slot's worktree, from this seat.
    Prepare(usize, Option<usize>),
    /// Not if an `Append` before it has failed: what cannot be recorded must not run, or a resume would run it again.
    Start(Task),
    /// The CLI in this slot is waiting for nothing.
    GiveUp(usize),
    StopAll(Duration),
    /// A place is the right to run one of a member's processes.
    AskPlace(usize),
    ReleasePlace {
        member: usize,
        succeeded: bool,
    },
    /// Tell the other runs of a member's agent of a rate limit, with the seconds that the CLI gave.
    Limit(usize, Option<u32>),
    /// Let the member try one item through its agent's lasting limit.
    Pass(usize),
    /// With why the last allocation's seats were given up.
    AskSeats(String),
    WithdrawSeats,
    /// No step runs, and none will. With `sweep`, what is left in the background may be a part of one that was cut short.
    Finish {
        sweep: bool,
    },
}

/// One step of one item, or the work of a batch.
#[derive(Debug, Clone)]
pub struct Task {
    pub slot: usize,
    pub index: usize,
    pub step: Step,
    /// Who does it, unless it is a command.
    pub member: Option<usize>,
    /// From 1.
    pub attempt: u32,
    /// The other items of its batch, each with its attempt.
    pub mates: Vec<(usize, u32)>,
    pub seat: Option<usize>,
    /// How much of the attempt's time its earlier steps have taken.
    pub time_used: Duration,
    /// What is left under `max_cost_usd`.
    pub budget_usd: Option<f64>,
    pub feedback: Option<Arc<String>>,
    /// To continue, if the task is in its folder.
    pub conversation: Option<Arc<Conversation>>,
    pub steer: Option<Arc<Steer>>,
    /// Its prompt, if that is not the run's first.
    pub template: Option<Arc<String>>,
    /// Of the work, for its judge.
    pub report: Option<Arc<Report>>,
    /// What the item's worktree starts from.
    pub change: Option<Change>,
}

impl Task {
    /// Each index with its attempt.
    pub fn items(&self) -> impl Iterator<Item = (usize, u32)> {
        [(self.index, self.attempt)].into_iter().chain(self.mates.iter().copied())
    }
}

#[derive(Debug, Clone)]
pub enum Trouble {
    Auth(String),
    RateLimit(Option<u32>, String),
}

/// How a step went, with no word on what follows.
#[derive(Debug, Default, Clone)]
pub struct Facts {
    pub outcome: Outcome,
    /// All but the time, the item, the step and what comes next.
    pub end: End,
    /// For a batch whose process was planned, the same for each of its items.
    pub parts: Vec<End>,
    pub took: Duration,
    /// Whether anything came on the process's own stdout.
    pub has_printed: bool,
    /// Whether it went on with an earlier conversation.
    pub has_continued: bool,
}

#[derive(Debug, Default, Clone, PartialEq)]
pub enum Outcome {
    Passed,
    /// The end's `error` says how.
    Failed,
    /// With the seconds to wait, if the CLI said.
    Limited(Option<u32>),
    /// We ended it, or kept it from starting.
    #[default]
    Stopped,
    /// No descriptor or process was to be had.
    Shortage(String),
    /// Its node went silent, before or after it had started there.
    Stranded {
        started: bool,
        why: String,
        /// Whether `why` says more than that it failed.
        has_cause: bool,
    },
    /// What went wrong would go wrong for every item.
    Broken(Halt),
}

impl Facts {
    pub fn unstarted(outcome: Outcome) -> Self {
        Self { outcome, end: End { unstarted: true, ..End::default() }, ..Self::default() }
    }
}
