//! Why a run starts nothing new. `view/` has the words.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Halt {
    /// Nothing was left to run.
    Done,
    Cancelled,
    Drained,
    Interrupted,
    MaxItems,
    MaxFailures,
    /// Several agents in a row timed out in silence.
    Silence,
    /// The check's program was not found for several items in a row.
    Uncheckable,
    /// The judge gave no verdict for several items in a row.
    Unjudgeable,
    /// Several items in a row failed in these words, and none had used a token.
    SameFailure {
        words: String,
    },
    AtCap {
        cap: Cap,
        amount: f64,
        is_ceiling: bool,
    },
    /// The agent reports tokens and no cost.
    Unpriced,
    /// Several attempts have ended, and the cap has nothing to go by.
    Unmeasured {
        cap: Cap,
        lacks_prices: bool,
    },
    Auth {
        agent: String,
        index: usize,
        words: String,
    },
    /// With the CLI's words, if this run met the limit itself.
    RateLimit {
        agent: String,
        words: Option<String>,
    },
    /// Not even one process could be started.
    Starved {
        why: String,
    },
    GuardLost,
    /// A cause that is known only by its words, such as an error from git or the disk.
    Worded {
        reason: StopReason,
        words: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cap {
    MaxCostUsd,
    MaxTotalTokens,
}

/// The `stop_reason` of replies.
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
    Done,
}

impl Halt {
    pub fn error(error: impl std::fmt::Display) -> Self {
        Self::Worded { reason: StopReason::Error, words: format!("{error:#}") }
    }

    pub fn reason(&self) -> StopReason {
        match self {
            Self::Done => StopReason::Done,
            Self::Cancelled | Self::Drained => StopReason::Cancelled,
            Self::Interrupted => StopReason::Interrupted,
            Self::MaxItems => StopReason::MaxItems,
            Self::MaxFailures | Self::Silence | Self::Uncheckable | Self::Unjudgeable => StopReason::MaxFailures,
            Self::AtCap { .. } | Self::Unpriced | Self::Unmeasured { .. } => StopReason::Budget,
            Self::Auth { .. } => StopReason::Auth,
            Self::RateLimit { .. } => StopReason::RateLimit,
            Self::SameFailure { .. } | Self::Starved { .. } | Self::GuardLost => StopReason::Error,
            Self::Worded { reason, .. } => *reason,
        }
    }
}

impl Cap {
    pub const ALL: [Self; 2] = [Self::MaxCostUsd, Self::MaxTotalTokens];

    pub fn name(self) -> &'static str {
        match self {
            Self::MaxCostUsd => "max_cost_usd",
            Self::MaxTotalTokens => "max_total_tokens",
        }
    }
}

impl StopReason {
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
