//! What the journal says of an item's work in a worktree, and of the latest merge.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Halt, Item};
use crate::worktree::{Change, Delivery, History, MergeResult, MergeResults, OnBranch, Reverted};

#[derive(Debug, Default, Clone)]
pub struct Edit {
    pub change: Option<Change>,
    pub merge: Option<MergeResult>,
    /// The commits that have been merged, oldest first. Only what the item did since is left to merge.
    pub landed: Vec<String>,
    /// Where the last of them went, if not into the checkout.
    pub delivered: Option<Delivery>,
    /// The latest delivery to each branch, oldest first. No revert takes these back.
    pub on_branches: Vec<OnBranch>,
}

/// How a merge ended. Its outcomes are entries of their own, unless it was a dry run.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct MergeEnd {
    pub dry_run: bool,
    pub aim: Aim,
    /// As the caller gave them.
    pub indexes: Option<BTreeSet<usize>>,
    pub check: Option<String>,
    pub timeout_seconds: Option<f64>,
    pub union: Vec<String>,
    pub branch: Option<String>,
    pub message: Option<String>,
    /// The items that it decided on.
    pub outcomes: Vec<(usize, MergeResult)>,
    /// Whether there was a check, which what it merged has passed.
    pub checked: bool,
    /// How the check fails with every item, if several are blamed.
    pub together: Option<String>,
    /// The items whose conflict is with the lack of the user's uncommitted work.
    pub dependent: BTreeSet<usize>,
    pub repaired: Option<Repaired>,
    /// Files that an interrupted merge had written before its items were discarded.
    pub written: Vec<String>,
    /// The folders in the record with merged items' ignored files, whose paths something else had written.
    pub output_left: Vec<PathBuf>,
    /// Whether a reverted item had written ignored files, which stay.
    pub output_stays: bool,
    /// Of a run without worktrees.
    pub reverted: Option<Reverted>,
    pub failure: Option<MergeFailure>,
}

/// What a repair did.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Repaired {
    /// The items that it redid, or in a dry run would redo.
    pub indexes: BTreeSet<usize>,
    /// Why it did not get to the rest.
    pub halt: Option<Halt>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aim {
    #[default]
    Merge,
    Discard,
    Revert,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeFailure {
    Cancelled,
    RepairCancelled,
    Interrupted,
    Error(String),
}

impl Edit {
    /// The change, if it is neither merged nor discarded.
    pub fn unmerged(&self) -> Option<&Change> {
        self.change.as_ref().filter(|_| !self.is_settled())
    }

    pub fn is_settled(&self) -> bool {
        let settles =
            |it: &MergeResult| it.is_merged() || matches!(it, MergeResult::Unchanged | MergeResult::Discarded);
        self.merge.as_ref().is_some_and(settles)
    }

    /// The last commit whose change is in the user's files.
    pub fn in_checkout(&self) -> Option<&String> {
        self.landed.last().filter(|_| self.delivered.is_none())
    }

    /// The branch that has the change, and its commit there.
    pub fn delivery(&self) -> Option<(&str, &str)> {
        self.delivered.as_ref().map(|delivery| (&*delivery.branch, &*delivery.commit))
    }

    /// All of its work that has not been discarded, if there is any.
    pub fn history(&self, index: usize) -> Option<History> {
        let change = self.change.as_ref().filter(|_| self.merge != Some(MergeResult::Discarded));
        let commit = change.map(|change| &change.commit).or(self.landed.last())?.clone();
        Some(History {
            index,
            commit,
            landed: self.landed.clone(),
            is_in_checkout: self.in_checkout().is_some(),
            on_branches: self.on_branches.clone(),
        })
    }

    pub fn settle(&mut self, outcome: MergeResult) {
        self.merge = Some(match outcome {
            MergeResult::Stays { .. } => return,
            MergeResult::Conflict { .. } if self.merge.as_ref().is_some_and(MergeResult::is_partial) => return,
            // It was to go to a second place, and is still in the first.
            _ if outcome.is_left_out() && self.merge.as_ref().is_some_and(MergeResult::is_merged) => return,
            MergeResult::Unchanged if !self.landed.is_empty() => {
                self.delivered.clone().map_or(MergeResult::Merged, MergeResult::Delivered)
            }
            MergeResult::Reverted => {
                (self.landed, self.delivered) = Default::default();
                outcome
            }
            MergeResult::Merged | MergeResult::Delivered(_) => {
                let commit = self.change.as_ref().map(|change| change.commit.clone());
                self.landed.extend(commit.filter(|commit| self.landed.last() != Some(commit)));
                self.delivered = if let MergeResult::Delivered(it) = &outcome { Some(it.clone()) } else { None };
                if let Some(delivery) = self.delivered.clone() {
                    self.on_branches.retain(|earlier| earlier.delivery.branch != delivery.branch);
                    self.on_branches.push(OnBranch { delivery, landed: self.landed.clone() });
                }
                outcome
            }
            _ => outcome,
        });
    }

    /// For a new attempt, which carries on from the change unless that was discarded.
    pub fn reopen(&mut self) {
        if self.merge.take() == Some(MergeResult::Discarded) {
            self.change = None;
        }
    }
}

impl Item {
    /// From nothing, which no item may that has a part of its work merged.
    pub fn can_start_again(&self) -> bool {
        self.edit.as_ref().is_none_or(|edit| edit.landed.is_empty() && edit.on_branches.is_empty())
            && !self.merge().is_some_and(MergeResult::is_partial)
    }

    /// Whether a repair would redo it, after a merge with this outcome.
    pub fn is_repairable(&self, outcome: Option<&MergeResult>) -> bool {
        outcome.is_some_and(MergeResult::is_left_out)
            && self.can_start_again()
            && !self.is_repaired()
            && !self.status.is_waiting()
    }
}

impl MergeEnd {
    pub fn repair_halt(&self) -> Option<&Halt> {
        self.repaired.as_ref()?.halt.as_ref()
    }

    /// Gives those that are news. Only the completion of an interrupted call knows what part of an item it has left, so
    /// the next try's conflict does not replace that.
    pub fn add(&mut self, outcomes: &MergeResults) -> MergeResults {
        let (mut all, mut news): (MergeResults, _) = (self.outcomes.drain(..).collect(), outcomes.clone());
        news.retain(|index, outcome| outcome.is_done() || !all.get(index).is_some_and(MergeResult::is_partial));
        all.extend(news.clone());
        self.outcomes = all.into_iter().collect();
        news
    }

    /// What a dry run found for the item.
    pub fn forecast(&self, index: usize) -> Option<&MergeResult> {
        let position = self.outcomes.binary_search_by_key(&index, |(index, _)| *index).ok();
        position.filter(|_| self.dry_run).map(|position| &self.outcomes[position].1)
    }
}
