//! What a merge or a revert makes of an item. It is stored, so a new field needs a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeResult {
    Merged,
    /// Merged, but into a branch.
    Delivered(Delivery),
    Unchanged,
    Conflict {
        files: Vec<String>,
        /// Files to which an interrupted merge wrote a part of the item, and which the user has edited since.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        partly_in: Vec<String>,
    },
    MergeCheckFailed {
        reason: String,
    },
    Discarded,
    Reverted,
    /// A revert would clash with later edits to these files, so the item is as merged as it was.
    Stays {
        files: Vec<String>,
        /// As `partly_in`, for an interrupted revert.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        partly_out: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub branch: String,
    /// Empty in a dry run.
    pub commit: String,
}

impl MergeResult {
    pub const NAMES: [&str; 6] = ["merged", "unchanged", "conflict", "merge_check_failed", "discarded", "reverted"];

    pub fn conflict(files: Vec<String>) -> Self {
        Self::Conflict { files, partly_in: Vec::new() }
    }

    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::Merged | Self::Delivered(_) | Self::Stays { .. } => 0,
            Self::Unchanged => 1,
            Self::Conflict { .. } => 2,
            Self::MergeCheckFailed { .. } => 3,
            Self::Discarded => 4,
            Self::Reverted => 5,
        }]
    }

    /// Into the checkout or a branch.
    pub fn is_merged(&self) -> bool {
        matches!(self, Self::Merged | Self::Delivered(_))
    }

    pub fn is_left_out(&self) -> bool {
        matches!(self, Self::Conflict { .. } | Self::MergeCheckFailed { .. })
    }

    pub fn is_partial(&self) -> bool {
        matches!(self, Self::Conflict { partly_in: part, .. } | Self::Stays { partly_out: part, .. } if !part.is_empty())
    }

    /// Whether the files, or the branch, have become what was asked for.
    pub fn is_done(&self) -> bool {
        self.is_merged() || *self == Self::Reverted
    }
}

/// By the item's index.
pub type MergeResults = BTreeMap<usize, MergeResult>;
