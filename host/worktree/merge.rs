//! Decides which items go into the user's checkout: those that merge cleanly and, together, pass the check.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail};

use super::combine::Combiner;
use super::ledger::Ledger;
use super::{Candidate, Edits, MergeResult, MergeResults, Preparation, Worktree, index, landing};

pub struct Merge<'a> {
    /// In the order in which they are merged.
    pub candidates: &'a [Candidate],
    /// Globs, as in `.gitattributes`, of files in which both sides' lines are kept.
    pub union: &'a [String],
    pub check: Option<Check<'a>>,
    pub dry_run: bool,
    /// Asked between steps, though never between two writes to the user's files. An error ends the merge.
    pub proceed: &'a dyn Fn() -> Result<()>,
}

pub struct Check<'a> {
    pub preparation: Preparation<'a>,
    /// Runs in the given folder, and returns the reason if the check fails.
    pub run: &'a dyn Fn(&Path) -> Result<Option<String>>,
}

impl Edits {
    /// Completes a merge that was interrupted while writing. Call it before choosing the candidates of another.
    pub fn finish_merge(&self, record: &mut dyn FnMut(&MergeResults) -> Result<()>) -> Result<()> {
        let Some(mut ledger) = Ledger::read(self)? else { return Ok(()) };
        let outcomes = if let Some(outcomes) = ledger.outcomes {
            outcomes
        } else {
            let union = ledger.union.clone();
            landing::land(self, &Combiner::new(self, &union, &|| Ok(()))?, &mut ledger)?
        };
        record(&outcomes)?;
        Ledger::remove(self)
    }

    /// `record` has to make the outcomes durable: if it is cut short, `finish_merge` offers them again.
    pub fn merge(&self, merge: &Merge, record: &mut dyn FnMut(&MergeResults) -> Result<()>) -> Result<()> {
        let combiner = Combiner::new(self, merge.union, merge.proceed)?;
        let mut outcomes = MergeResults::new();
        let mut candidates = merge.candidates.to_vec();
        if merge.dry_run || merge.check.is_some() {
            let now = self.snapshot(&combiner.in_the_way(&candidates)?)?;
            let start = Ledger::read(self)?.unwrap_or_default().undo(self, &now.tree)?.tree;
            outcomes = match &merge.check {
                Some(check) => self.checked(&combiner, check, &start, &candidates)?,
                None => combiner.combine(&start, &candidates)?.1,
            };
            candidates.retain(|candidate| outcomes[&candidate.index] == MergeResult::Merged);
            if merge.dry_run {
                let writes = index::differences(&self.git, &now.tree, &combiner.combine(&start, &candidates)?.0)?;
                return landing::spare_filtered(self, &now, &writes).and_then(|()| record(&outcomes));
            }
        }
        // The user may have gone on working during the check, so landing merges afresh.
        let mut ledger = Ledger::new(self, candidates, merge.union)?;
        outcomes.extend(landing::land(self, &combiner, &mut ledger)?);
        record(&outcomes)?;
        Ledger::remove(self)
    }

    fn checked(
        &self,
        combiner: &Combiner,
        check: &Check,
        start: &str,
        candidates: &[Candidate],
    ) -> Result<MergeResults> {
        let slot = Worktree::create(self, "merge", &check.preparation)?;
        let mut search =
            Search { combiner, check, slot: &slot, failures: HashMap::new(), outcomes: MergeResults::new() };
        let outcomes = search.run(start, candidates).map(|()| search.outcomes);
        slot.remove()?;
        outcomes
    }
}

/// Finds the items that break the check, by halving.
struct Search<'a> {
    combiner: &'a Combiner<'a>,
    check: &'a Check<'a>,
    slot: &'a Worktree<'a>,
    /// By tree, so that none is checked twice.
    failures: HashMap<String, Option<String>>,
    outcomes: MergeResults,
}

impl Search<'_> {
    fn run(&mut self, start: &str, candidates: &[Candidate]) -> Result<()> {
        // The items may be the very repair of a failing check. If they are not, none of them can be blamed.
        if let Some(reason) = self.failure(start)?
            && self.failure(&self.combiner.combine(start, candidates)?.0)?.is_some()
        {
            bail!("nothing was merged, as the check fails on the base, without any item: {reason}. Fix that first.");
        }
        let mut good = self.sift(start.into(), candidates)?;
        // An item that was blamed may only have lacked one that comes after it.
        for candidate in candidates {
            if matches!(self.outcomes[&candidate.index], MergeResult::MergeCheckFailed { .. }) {
                let (tree, outcomes) = self.combiner.combine(&good, std::slice::from_ref(candidate))?;
                if outcomes[&candidate.index] == MergeResult::Merged && self.failure(&tree)?.is_none() {
                    self.outcomes.extend(outcomes);
                    good = tree;
                }
            }
        }
        Ok(())
    }

    /// Adds to the tree `good` those candidates with which it still passes.
    fn sift(&mut self, good: String, candidates: &[Candidate]) -> Result<String> {
        let (tree, outcomes) = self.combiner.combine(&good, candidates)?;
        match (self.failure(&tree)?, candidates) {
            (None, _) | (_, []) => {
                self.outcomes.extend(outcomes);
                Ok(tree)
            }
            (Some(reason), [culprit]) => {
                self.outcomes.insert(culprit.index, MergeResult::MergeCheckFailed { reason });
                Ok(good)
            }
            (Some(_), _) => {
                let (first, second) = candidates.split_at(candidates.len() / 2);
                let good = self.sift(good, first)?;
                self.sift(good, second)
            }
        }
    }

    fn failure(&mut self, tree: &str) -> Result<Option<String>> {
        if !self.failures.contains_key(tree) {
            self.slot.reset(tree)?;
            self.failures.insert(tree.into(), (self.check.run)(&self.slot.cwd())?);
        }
        Ok(self.failures[tree].clone())
    }
}
