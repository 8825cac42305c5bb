//! Items that work in git worktrees, and the merge of what they changed. This module knows git and nothing of runs.
//!
//! The user's index, stash, branches and worktrees are never written, and their files only by `landing`.

mod base;
mod change;
mod combine;
mod edits;
mod files;
mod git;
mod index;
mod landing;
mod ledger;
mod merge;
mod outcome;
mod revert;
mod search;
mod slot;
mod spelling;
#[cfg(test)]
mod tests;
mod union;
mod unpick;

pub use base::Base;
pub use change::{Change, ChangedFile};
pub use combine::Candidate;
pub use edits::Edits;
pub use git::REPOSITORY_VARIABLES;
pub use merge::{Findings, Merge, Recorder};
pub use outcome::{MergeResult, MergeResults};
pub use search::Check;
pub use slot::{Preparation, Worktree};
