//! Items that work in git worktrees, and the merge of what they changed. This module knows git and nothing of runs.
//!
//! The user's index, stash and worktrees are never written, their files only by `landing` and `output`, and a branch
//! that exists only by `branch`, if it made it.

mod base;
mod bases;
mod branch;
mod change;
mod checkout;
mod combine;
mod edits;
mod files;
mod git;
mod history;
mod index;
mod landing;
mod ledger;
mod mapping;
mod merge;
mod objects;
mod outcome;
mod output;
mod places;
mod revert;
mod search;
mod slot;
mod spelling;
#[cfg(test)]
mod tests;
mod union;
mod unpick;

pub use base::Base;
pub use bases::Source;
pub use branch::Parcel;
pub use change::{Change, ChangedFile};
pub use checkout::{Checkout, Files, Losses, Reverted, Tally};
pub use combine::Candidate;
pub use edits::Edits;
pub use git::REPOSITORY_VARIABLES;
pub use history::History;
pub use mapping::Mapping;
pub use merge::{Findings, Merge, Recorder};
pub use outcome::{Delivery, MergeResult, MergeResults};
pub use places::OnBranch;
pub use search::Check;
pub use slot::{Preparation, Saved, Worktree};
