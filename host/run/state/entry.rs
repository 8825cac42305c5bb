//! The lines of a journal. They are stored, so a new field needs a default. Times are milliseconds since 1970.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Controls, Halt, MergeEnd, Problem, Status, Step, Usage, is_default};
use crate::worktree::{Change, MergeResult, Tally};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Entry {
    Begin(Begin),
    /// Written before the step does anything.
    Start(Start),
    /// What a running step has used so far, so that a crash hides no spending.
    Usage {
        index: usize,
        usage: Usage,
    },
    End(End),
    /// These failed for a fault of the account or the set-up, and are pending again.
    Spared {
        indexes: Vec<usize>,
    },
    /// All that the item has changed in a worktree, over every attempt so far.
    Change {
        index: usize,
        change: Option<Change>,
    },
    /// All that agents have done to the checkout itself, over every turn so far.
    Checkout(Arc<Tally>),
    /// An owner starts a merge, or its next stage.
    Merging {
        stage: String,
    },
    /// The turn that has just begun is a part of the merge, and does these items again on its result.
    Repairing {
        indexes: Vec<usize>,
        stage: String,
    },
    Merge {
        index: usize,
        outcome: MergeResult,
    },
    MergeEnd(Arc<MergeEnd>),
    /// A rate limit holds back new starts.
    Pause {
        until: u64,
    },
    /// What holds back every start, or `None` once nothing does.
    Waiting {
        on: Option<Holdup>,
    },
    /// The agent cannot go on, and those after it take its items.
    Retired {
        agent: String,
        why: Halt,
    },
    /// The owner has heard that it is to start nothing new.
    Draining,
    /// Something that the caller should know, until the next `Begin`.
    Note {
        text: String,
    },
    /// The owner has finished, and nothing of the run is still working.
    Stop {
        at: u64,
        halt: Halt,
    },
}

/// An owner starts or resumes the run.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Begin {
    pub at: u64,
    pub controls: Controls,
    pub slots: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub detached: bool,
    /// Items that had ended, and are pending again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub again: Vec<usize>,
    /// Without it, they carry on from their failures.
    #[serde(skip_serializing_if = "is_default")]
    pub redo: Option<Redo>,
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Redo {
    /// Without it, the items start from nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub follow_up: Option<Arc<String>>,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Start {
    pub at: u64,
    pub index: usize,
    pub slot: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Step,
    /// Who does the step, if it is not a command.
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// For work by a fallback, its number from 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fallback: u8,
    /// The first item of the batch whose one process does this work.
    #[serde(skip_serializing_if = "is_default")]
    pub with: Option<usize>,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct End {
    pub at: u64,
    pub index: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Step,
    /// `Running` if it goes on to its next step, and `Pending` if it is to run again.
    pub status: Status,
    /// The step with which the item goes on, now or after a resume.
    #[serde(default, skip_serializing_if = "is_default")]
    pub next: Step,
    /// The work is only in the slot's worktree, until the item's next `Change`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unsaved: bool,
    /// No process started, so it does not count as an attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unstarted: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub signal: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stdout_bytes: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stderr_bytes: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<Arc<Problem>>,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "is_default")]
    pub report: Option<Arc<Report>>,
    #[serde(skip_serializing_if = "is_default")]
    pub conversation: Option<Arc<Conversation>>,
    /// What the agent's next attempt is told, after a failed check or schema.
    #[serde(skip_serializing_if = "is_default")]
    pub feedback: Option<Arc<String>>,
    /// The reason that a judge gave, for a pass or a refusal.
    #[serde(skip_serializing_if = "is_default")]
    pub verdict: Option<Arc<String>>,
    /// The number of the fallback to which the item goes, if its agent has failed for good.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fallback: u8,
}

impl End {
    pub fn has_answer(&self) -> bool {
        self.verdict.is_some() || self.report.as_ref().is_some_and(|report| report.answer.is_some())
    }
}

/// What an agent's work left.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Report {
    #[serde(skip_serializing_if = "is_default")]
    pub answer: Option<Answer>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub denied: Vec<String>,
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// All of it, or its start if it has a file.
    pub text: String,
    /// The name of the file in the record's `answers/` that has all of a long one.
    #[serde(skip_serializing_if = "is_default")]
    pub file: Option<String>,
    /// It is JSON that matched the run's schema.
    #[serde(default, skip_serializing_if = "is_default")]
    pub structured: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    /// The adapter's own word for it.
    pub id: String,
    /// A CLI may find a conversation only from the folder where it began.
    pub folder: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Holdup {
    /// Other runs have all that the agent's `max_concurrency` allows.
    Places,
    /// With what Slurm has said.
    Allocation { said: Vec<String> },
}

impl Entry {
    /// Whether it can belong to a run of `total` items.
    pub fn fits(&self, total: usize) -> bool {
        let is_item = |index: &usize| (1..=total).contains(index);
        match self {
            Self::Start(Start { index, .. })
            | Self::End(End { index, .. })
            | Self::Usage { index, .. }
            | Self::Change { index, .. }
            | Self::Merge { index, .. } => is_item(index),
            Self::Begin(Begin { again: indexes, .. }) | Self::Spared { indexes } | Self::Repairing { indexes, .. } => {
                indexes.iter().all(is_item)
            }
            Self::MergeEnd(end) => end.outcomes.iter().all(|(index, _)| is_item(index)),
            _ => true,
        }
    }
}
