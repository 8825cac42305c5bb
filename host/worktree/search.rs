//! Finds the items that break a merge's check, by halving.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::combine::Combiner;
use super::{Candidate, Edits, MergeResult, MergeResults, Preparation, Worktree, files};

pub struct Check<'a> {
    pub preparation: Preparation<'a>,
    /// All but the tree on which its verdict depends. Verdicts that are kept hold for the same key.
    pub key: String,
    pub run: RunCheck<'a>,
    /// Its verdicts are kept for the next merge, as a dry run's are.
    pub is_kept: bool,
    /// Other items have passed, or are checked apart, so it is no cause for doubt if none of these does.
    pub may_blame_all: bool,
}

/// Is given the worktree and the time of the slowest pass so far, and returns the reason if the check fails.
type RunCheck<'a> = &'a dyn Fn(&Worktree, Option<Duration>) -> Result<Option<String>>;

#[derive(Default, Serialize, Deserialize)]
struct Verdicts {
    key: String,
    /// By trial, so that none is checked twice.
    failures: BTreeMap<String, Option<String>>,
    slowest_pass: Option<Duration>,
}

/// What the check is run on.
#[derive(Clone, PartialEq)]
struct Trial {
    tree: String,
    /// The items in it that wrote ignored files, which no tree shows.
    outputs: BTreeSet<usize>,
}

pub struct Search<'a> {
    store: &'a Edits,
    combiner: &'a Combiner<'a>,
    check: &'a Check<'a>,
    /// Whether the ignored files that items wrote go where their changes go.
    has_outputs: bool,
    /// Made when a tree first needs it.
    slot: Option<Worktree<'a>>,
    verdicts: Verdicts,
    outcomes: MergeResults,
}

impl<'a> Search<'a> {
    pub fn open(store: &'a Edits, combiner: &'a Combiner, check: &'a Check, has_outputs: bool) -> Result<Self> {
        let path = verdicts_path(store);
        let earlier = files::read_json::<Verdicts>(&path).ok().flatten().filter(|earlier| earlier.key == check.key);
        let verdicts = earlier.unwrap_or_else(|| Verdicts { key: check.key.clone(), ..Verdicts::default() });
        // What follows a merge or a refusal is often a repair that no tree shows, such as an install.
        files::remove(&path)?;
        Ok(Self { store, combiner, check, has_outputs, slot: None, verdicts, outcomes: MergeResults::new() })
    }

    /// Each candidate's outcome, and how the check fails with all of them if several are blamed.
    pub fn run(&mut self, start: &str, candidates: &[Candidate]) -> Result<(MergeResults, Option<String>)> {
        let together = self.judge(&Trial { tree: start.into(), outputs: BTreeSet::new() }, candidates)?;
        Ok((std::mem::take(&mut self.outcomes), together))
    }

    /// Clears up, whatever came of its runs, and passes that on.
    pub fn close<T>(self, result: Result<T>) -> Result<T> {
        self.slot.map_or(Ok(()), Worktree::remove)?;
        if result.is_ok() && self.check.is_kept {
            files::write_json(&verdicts_path(self.store), &self.verdicts, false)?;
        }
        result
    }

    fn judge(&mut self, start: &Trial, candidates: &[Candidate]) -> Result<Option<String>> {
        let (all, outcomes) = self.combine(start, candidates)?;
        if !outcomes.values().any(MergeResult::is_done) {
            self.outcomes = outcomes;
            return Ok(None);
        }
        // The items may be the very repair of a failing check.
        let is_broken = self.failure(start)?.is_some();
        let Some(together) = self.failure(&all)? else {
            self.outcomes = outcomes;
            return Ok(None);
        };
        let together = together + &lacking(&outcomes).unwrap_or_default();
        let refuse = |why: &str| {
            bail!(
                "nothing was merged, and no item is blamed, as the check {why}. With all of them applied: {together}. \
                 Mend that, or merge with `true` as the check and mend it afterwards."
            )
        };
        if is_broken {
            return refuse("also fails without any");
        }
        let mut good = self.sift(start.clone(), candidates)?;
        // An item that was blamed may only have lacked one that comes after it.
        for candidate in candidates {
            if is_blamed(&self.outcomes[&candidate.index]) {
                let (trial, outcomes) = self.combine(&good, std::slice::from_ref(candidate))?;
                if outcomes[&candidate.index].is_done() && self.failure(&trial)?.is_none() {
                    self.outcomes.extend(outcomes);
                    good = trial;
                }
            }
        }
        let are_several = self.outcomes.values().filter(|outcome| is_blamed(outcome)).count() > 1;
        if are_several && good == *start && !self.check.may_blame_all {
            return refuse("passes with none of them by itself");
        }
        Ok(are_several.then_some(together))
    }

    /// Adds to `good` those candidates with which it still passes.
    fn sift(&mut self, good: Trial, candidates: &[Candidate]) -> Result<Trial> {
        let (trial, outcomes) = self.combine(&good, candidates)?;
        match (self.failure(&trial)?, candidates) {
            (None, _) | (_, []) => {
                self.outcomes.extend(outcomes);
                Ok(trial)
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

    fn combine(&self, trial: &Trial, candidates: &[Candidate]) -> Result<(Trial, MergeResults)> {
        let (tree, outcomes) = self.combiner.combine(&trial.tree, candidates)?;
        let merged = outcomes.iter().filter(|(_, outcome)| outcome.is_done()).map(|(index, _)| *index);
        let outputs =
            merged.filter(|index| self.has_outputs && Edits::output_left(&self.store.folder, *index).is_some());
        Ok((Trial { tree, outputs: outputs.chain(trial.outputs.iter().copied()).collect() }, outcomes))
    }

    fn failure(&mut self, Trial { tree, outputs }: &Trial) -> Result<Option<String>> {
        let key = format!("{tree} {outputs:?}");
        if let Some(known) = self.verdicts.failures.get(&key) {
            return Ok(known.clone());
        }
        let made = || Worktree::create(self.store, "merge", &self.check.preparation);
        let slot = self.slot.take().map_or_else(made, Ok)?;
        let slot = self.slot.insert(slot);
        slot.reset(tree)?;
        outputs.iter().try_for_each(|index| slot.add_output(*index))?;
        let (began, slowest) = (Instant::now(), self.verdicts.slowest_pass);
        let failure = (self.check.run)(slot, slowest)?;
        self.verdicts.slowest_pass = slowest.max(failure.is_none().then(|| began.elapsed()));
        self.verdicts.failures.insert(key, failure.clone());
        Ok(failure)
    }
}

fn verdicts_path(store: &Edits) -> PathBuf {
    store.folder.join("merge.checked")
}

/// The check may fail for want of the items that could not be applied.
fn lacking(outcomes: &MergeResults) -> Option<String> {
    let mut conflicts = outcomes.iter().filter_map(|(index, outcome)| match outcome {
        MergeResult::Conflict { files, .. } => Some((index, files.first()?)),
        _ => None,
    });
    let (index, file) = conflicts.next()?;
    let more = Some(conflicts.count()).filter(|more| *more > 0).map(|more| format!(", and {more} more that conflict"));
    Some(format!(". That lacks item {index}, which conflicts in {file}{}", more.unwrap_or_default()))
}

fn is_blamed(outcome: &MergeResult) -> bool {
    matches!(outcome, MergeResult::MergeCheckFailed { .. })
}
