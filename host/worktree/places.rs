//! How much of an item a place already has, after the user may have amended, rebased or squashed what we committed.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;

use super::combine::{Combiner, names};
use super::{Candidate, Delivery, Edits, History, MergeResult, MergeResults};

/// What a branch was given of an item.
#[derive(Clone, Debug)]
pub struct OnBranch {
    pub delivery: Delivery,
    /// As `History::landed` was then.
    pub landed: Vec<String>,
}

/// Where an item's work is to go.
pub(super) struct Place<'a> {
    pub commit: &'a str,
    /// That commit's, or what stands on it uncommitted.
    pub tree: &'a str,
    /// Its name, if it is a branch that exists.
    pub branch: Option<&'a str>,
}

/// The rest of an item, or the files in which that cannot be told from what the place has.
pub(super) type Rest = Result<Candidate, Vec<PathBuf>>;

impl Edits {
    /// What the checkout lacks of each, and those that cannot be given it.
    pub fn for_checkout(&self, histories: &[History]) -> Result<(Vec<Candidate>, MergeResults)> {
        let (mut candidates, mut stuck) = (Vec::new(), MergeResults::new());
        let has_any = histories.iter().any(|history| !history.on_branches.is_empty());
        let tree = if has_any { self.snapshot(&BTreeSet::new())?.tree } else { String::new() };
        for history in histories {
            let rest = if history.is_in_checkout {
                Ok(self.further(history)?)
            } else {
                self.rest(history, self.found(history, &Place { commit: "HEAD", tree: &tree, branch: None })?)?
            };
            match rest {
                Ok(candidate) => candidates.push(candidate),
                Err(files) => drop(stuck.insert(history.index, MergeResult::conflict(names(&files)))),
            }
        }
        Ok((candidates, stuck))
    }

    /// The latest delivery that the place has. Where its commit is gone, the files tell; where they have been edited past
    /// telling, a branch is taken to have what it was given, and any other place to lack it.
    pub(super) fn found<'h>(&self, history: &'h History, place: &Place) -> Result<Option<&'h OnBranch>> {
        for given in history.on_branches.iter().rev() {
            let is_own = place.branch == Some(&given.delivery.branch);
            if self.descends(place.commit, &given.delivery.commit)?
                || self.holds(place.tree, &history.as_of(&given.landed))?.unwrap_or(is_own)
            {
                return Ok(Some(given));
            }
        }
        Ok(None)
    }

    /// For a place that has this much of it.
    pub(super) fn rest(&self, history: &History, had: Option<&OnBranch>) -> Result<Rest> {
        let all = match had {
            Some(had) if had.landed == history.landed => return Ok(Ok(self.further(history)?)),
            _ => self.entire(history)?,
        };
        let (Ok(whole), Some(had)) = (&all, had) else { return Ok(all) };
        let part = match self.entire(&history.as_of(&had.landed))? {
            Ok(part) => part,
            Err(files) => return Ok(Err(files)),
        };
        let ground = self.parent(&whole.commit)?;
        match Combiner::new(self, &[], false, &|| Ok(()))?.step(&self.tree_of(&ground)?, &part)? {
            Ok(tree) => {
                Ok(Ok(Candidate { since: Some(self.git.commit(&tree, &ground, "Delivered")?), ..whole.clone() }))
            }
            Err(files) => Ok(Err(files)),
        }
    }

    /// Whether taking the item out of the tree removes all of it, or nothing. `None` for anything else.
    fn holds(&self, tree: &str, history: &History) -> Result<Option<bool>> {
        let Ok(Candidate { index, commit, .. }) = self.entire(history)? else { return Ok(None) };
        let back = Candidate { index, commit: self.parent(&commit)?, since: Some(commit.clone()) };
        let Ok(without) = Combiner::new(self, &[], true, &|| Ok(()))?.step(tree, &back)? else { return Ok(None) };
        if without == tree {
            return Ok(Some(false));
        }
        let sizes = |from, to| self.git.call(&["diff-tree", "-r", "-z", "--numstat", "--no-renames", from, to]).bytes();
        Ok((sizes(&without, tree)? == sizes(&back.commit, &commit)?).then_some(true))
    }
}
