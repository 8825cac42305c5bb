//! Why a step did not pass. `view/` has the words.

use serde::{Deserialize, Serialize};

use super::{Step, is_default};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    #[serde(flatten)]
    pub kind: ProblemKind,
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Step,
    /// The line that explains it, or nothing.
    pub line: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ProblemKind {
    Exit {
        code: i32,
    },
    Signal {
        signal: i32,
    },
    TimedOut {
        ms: u64,
    },
    /// It printed nothing for that long.
    Silent {
        ms: u64,
    },
    TooMuchOutput,
    /// The item cannot stand in the command or the prompt.
    Unfit,
    NotSpawned,
    LostNode,
    DeletedWorktree,
    /// No change can hold a part of its work.
    Unsavable,
    /// The adapter broke.
    Adapter,
    Auth,
    RateLimit,
    /// The CLI met another instance of itself as it started.
    Collision,
    /// Any other failure that the CLI reported.
    Agent,
    Schema,
    /// It changed files that `may_change` does not cover.
    OutOfBounds,
    /// The judge turned it down.
    Refused,
    /// Its batch's answer had none that is surely its own.
    Unanswered,
    /// A cause that is known only by its words.
    Worded {
        words: String,
    },
}

impl ProblemKind {
    /// Whether it says nothing about the item.
    pub fn is_setback(&self) -> bool {
        matches!(self, Self::Auth | Self::RateLimit | Self::Collision | Self::LostNode)
    }
}
