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
mod slot;
#[cfg(test)]
mod tests;
mod union;

pub use base::Base;
pub use change::{Change, ChangedFile};
pub use combine::{Candidate, MergeResult, MergeResults};
pub use edits::Edits;
pub use git::REPOSITORY_VARIABLES;
pub use merge::{Check, Merge};
pub use slot::{Preparation, Worktree};
