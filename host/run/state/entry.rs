//! The lines of a journal. They are stored, so a new field needs a default. Times are milliseconds since 1970.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::run::state::{Controls, MergeEnd};
use crate::worktree::{Change, Outcome};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Entry {
    /// An owner starts or resumes the run.
    Begin {
        at: u64,
        controls: Controls,
        slots: usize,
        retry_failed: bool,
    },
    /// Written before the attempt does anything.
    Start {
        at: u64,
        index: usize,
        slot: usize,
    },
    /// What a running attempt has used so far, so that a crash hides no spending.
    Usage {
        index: usize,
        usage: Usage,
    },
    End(End),
    /// All that the item has changed in a worktree, over every attempt so far.
    Change {
        index: usize,
        change: Option<Change>,
    },
    /// An owner starts a merge, or its next step.
    Merging {
        step: String,
    },
    Merge {
        index: usize,
        outcome: Outcome,
    },
    MergeEnd(Arc<MergeEnd>),
    /// A rate limit holds back new starts.
    Pause {
        until: u64,
    },
    /// What holds back every start, such as "a Slurm allocation", or `None` once nothing does.
    Waiting {
        on: Option<String>,
    },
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

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct End {
    pub at: u64,
    pub index: usize,
    /// `Pending` if the item is to run again.
    pub status: Status,
    /// No process started, so it does not count as an attempt.
    #[serde(skip_serializing_if = "is_default")]
    pub unstarted: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub signal: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub stdout_bytes: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub stderr_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Arc<Problem>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Arc<Report>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// What replies group by, such as "failed with exit 1".
    pub cause: String,
    /// The line that explains it, or nothing.
    pub line: String,
}

/// What an agent's attempt left.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    #[serde(skip_serializing_if = "is_default")]
    pub answer: Option<String>,
    /// The answer, parsed and valid under the run's schema.
    #[serde(skip_serializing_if = "is_default")]
    pub value: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub denied: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub follow_up: Option<FollowUp>,
}

/// What the next attempt is told, after a failed check or schema.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FollowUp {
    pub feedback: String,
    pub conversation: Option<String>,
    /// A CLI may find a conversation only from the folder where it began.
    pub folder: std::path::PathBuf,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Includes the cached ones.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_tokens: u64,
    pub cost_usd: Option<f64>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Pending,
    Running,
    Ok,
    Failed,
    TimedOut,
    Interrupted,
}

/// Why nothing new starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    pub reason: StopReason,
    /// The cause and the fix, where the reason alone does not say.
    pub message: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Cancelled,
    Interrupted,
    MaxItems,
    MaxFailures,
    Budget,
    Auth,
    RateLimit,
    Error,
    /// Nothing was left to run.
    Done,
}

impl Halt {
    pub const AT_CAP: &str = "Spending reached";

    /// A run also stops with `Budget` when a cap cannot be measured, and then a higher one is no help.
    pub fn is_at_cap(&self) -> bool {
        self.reason == StopReason::Budget && self.message.as_ref().is_some_and(|why| why.starts_with(Self::AT_CAP))
    }
}

impl StopReason {
    pub fn because(self, message: impl Into<String>) -> Halt {
        Halt { reason: self, message: Some(message.into()) }
    }

    pub fn halt(self) -> Halt {
        Halt { reason: self, message: None }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Cancelled => "cancelled",
            Self::Interrupted => "interrupted",
            Self::MaxItems => "max_items",
            Self::MaxFailures => "max_failures",
            Self::Budget => "budget",
            Self::Auth => "auth",
            Self::RateLimit => "rate_limit",
            Self::Error => "error",
            Self::Done => "done",
        }
    }
}

impl Status {
    pub const ALL: [Self; 6] =
        [Self::Pending, Self::Running, Self::Ok, Self::Failed, Self::TimedOut, Self::Interrupted];
    pub const NAMES: [&str; 6] = ["pending", "running", "ok", "failed", "timed_out", "interrupted"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Its name in a sentence.
    pub fn words(self) -> &'static str {
        if self == Self::TimedOut { "timed out" } else { self.name() }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut)
    }

    /// Whether a resume would run it.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Pending | Self::Interrupted)
    }
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// `None` stands for "not reported", and stays so only if both are.
    pub fn sum(left: Option<Self>, right: Option<Self>) -> Option<Self> {
        left.into_iter().chain(right).reduce(|a, b| Self {
            input_tokens: a.input_tokens.saturating_add(b.input_tokens),
            output_tokens: a.output_tokens.saturating_add(b.output_tokens),
            cached_tokens: a.cached_tokens.saturating_add(b.cached_tokens),
            cost_usd: a.cost_usd.into_iter().chain(b.cost_usd).reduce(|a, b| a + b),
        })
    }
}

impl Problem {
    pub const AUTH: &str = "could not sign in";
}

impl std::fmt::Display for Problem {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}{}{}", self.cause, if self.line.is_empty() { "" } else { ": " }, self.line)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
