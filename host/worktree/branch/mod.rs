//! Makes items into commits on branches. The user's files and index have no part in it.

mod refs;
mod uncommitted;

use std::collections::HashMap;

use anyhow::{Context, Result};

use self::refs::Move;
use self::uncommitted::Sieve;
use super::combine::{Combiner, names};
use super::places::Place;
use super::search::Search;
use super::{Candidate, Delivery, Edits, Findings, History, Merge, MergeResult, MergeResults, Recorder};

/// An item on its way to a branch.
pub struct Parcel {
    pub history: History,
    pub branch: String,
    pub message: String,
    /// It has an outcome, which stands if the branch has all of it.
    pub is_settled: bool,
}

/// One branch, as it is worked out.
struct Branch<'a> {
    name: &'a str,
    /// None for a new one.
    tip: Option<String>,
    /// The items of each commit, with its message.
    commits: Vec<(&'a str, Vec<&'a Parcel>)>,
    /// What is left of them to commit, in the same order.
    candidates: Vec<Candidate>,
}

impl Edits {
    /// `merge` has no candidates of its own. Every branch moves, or none does.
    pub fn deliver(&self, parcels: &[Parcel], merge: &Merge, record: Recorder) -> Result<Findings> {
        let mut branches = sort(parcels);
        self.require_identity()?;
        for branch in &branches {
            (merge.proceed)()?;
            self.require_name(branch.name, branch.commits[0].1[0].history.index)?;
        }
        let tips = self.free_tips(&branches.iter().map(|branch| branch.name).collect::<Vec<_>>())?;
        let (mut outcomes, mut findings) = (MergeResults::new(), Findings::default());
        let mut sieve = Sieve::new(self)?;
        for (branch, tip) in branches.iter_mut().zip(tips) {
            branch.tip = tip;
            let candidates = self.news(branch, &mut outcomes)?;
            for (index, sifted) in sieve.sift(candidates, merge.proceed)? {
                match sifted {
                    Ok(candidate) => branch.candidates.push(candidate),
                    Err(files) => {
                        findings.dependent.insert(index);
                        outcomes.insert(index, MergeResult::conflict(names(&files)));
                    }
                }
            }
        }

        let combiner = Combiner::new(self, merge.union, false, merge.proceed)?;
        if let Some(check) = &merge.check {
            let mut search = Search::open(self, &combiner, check, false)?;
            let checked = branches.iter_mut().try_for_each(|branch| {
                let together = self.check(&mut search, branch, &mut outcomes);
                findings.together = findings.together.take().or(together.context(format!("on {}", branch.name))?);
                Ok(())
            });
            search.close::<()>(checked)?;
            findings.has_passed = true;
        }
        let mut moves = Vec::new();
        for branch in &branches {
            moves.extend(self.commit_all(&combiner, branch, merge.dry_run, &mut outcomes)?);
        }
        if merge.dry_run {
            return record(&outcomes).map(|()| findings);
        }
        (merge.proceed)()?;
        self.move_branches(&moves)?;
        record(&outcomes)?;
        self.forget_moves().map(|()| findings)
    }

    /// What the branch lacks of each of its items.
    fn news(&self, branch: &Branch, outcomes: &mut MergeResults) -> Result<Vec<Candidate>> {
        let (mut candidates, commit) = (Vec::new(), branch.tip.as_ref().unwrap_or(&self.head));
        let place = Place { commit, tree: &self.tree_of(commit)?, branch: branch.tip.as_ref().map(|_| branch.name) };
        for Parcel { history, is_settled, .. } in branch.commits.iter().flat_map(|(_, parcels)| parcels) {
            let had = self.found(history, &place)?;
            if let Some(had) = had.filter(|had| place.branch.is_some() && had.landed.last() == Some(&history.commit)) {
                outcomes.extend((!is_settled).then(|| (history.index, branch.delivered(had.delivery.commit.clone()))));
                continue;
            }
            match self.rest(history, had)? {
                Ok(candidate) => candidates.push(candidate),
                Err(files) => drop(outcomes.insert(history.index, MergeResult::conflict(names(&files)))),
            }
        }
        Ok(candidates)
    }

    /// Keeps the candidates with which the check passes. A search may take them out of order, so it is repeated until it
    /// has seen the very tree that the commits will give.
    fn check(&self, search: &mut Search, branch: &mut Branch, outcomes: &mut MergeResults) -> Result<Option<String>> {
        let (start, mut together) = (self.tree_of(branch.tip.as_ref().unwrap_or(&self.head))?, None);
        loop {
            let (mut left_out, failure) = search.run(&start, &branch.candidates)?;
            left_out.retain(|_, outcome| !outcome.is_done());
            if left_out.is_empty() {
                return Ok(together);
            }
            branch.candidates.retain(|candidate| !left_out.contains_key(&candidate.index));
            outcomes.extend(left_out);
            together = together.or(failure);
        }
    }

    /// Items that add nothing, as when another has made the same edit, get the commit before.
    fn commit_all(
        &self,
        combiner: &Combiner,
        branch: &Branch,
        dry_run: bool,
        outcomes: &mut MergeResults,
    ) -> Result<Option<Move>> {
        let mut tip = branch.tip.clone().unwrap_or_else(|| self.head.clone());
        let (mut tree, mut rest, mut landed) = (self.tree_of(&tip)?, &branch.candidates[..], MergeResults::new());
        for (message, parcels) in &branch.commits {
            let is_own = |candidate: &&Candidate| parcels.iter().any(|it| it.history.index == candidate.index);
            let own = rest.split_off(..rest.iter().take_while(is_own).count()).unwrap_or_default();
            let (merged, found) = combiner.combine(&tree, own)?;
            if merged != tree && !dry_run {
                let commit = self.git.as_user();
                tip = commit.call(&["commit-tree", "--no-gpg-sign", "-p", &tip, &merged]).input(*message).text()?;
            }
            tree = merged;
            for (index, outcome) in found {
                if outcome.is_done() {
                    landed.insert(index, branch.delivered(if dry_run { String::new() } else { tip.clone() }));
                } else {
                    outcomes.insert(index, outcome);
                }
            }
        }
        outcomes.extend(landed.clone());
        let (branch, from) = (branch.name.to_owned(), branch.tip.clone());
        Ok((!landed.is_empty()).then_some(Move { branch, from, to: tip, outcomes: landed }))
    }
}

impl Branch<'_> {
    fn delivered(&self, commit: String) -> MergeResult {
        MergeResult::Delivered(Delivery { branch: self.name.into(), commit })
    }
}

/// Branches, and each one's commits, in the order of their first items.
fn sort(parcels: &[Parcel]) -> Vec<Branch<'_>> {
    let (mut branches, mut by_name, mut by_message) = (Vec::new(), HashMap::new(), HashMap::new());
    for parcel @ Parcel { branch: name, message, .. } in parcels {
        let at = *by_name.entry(name).or_insert_with(|| {
            branches.push(Branch { name, tip: None, commits: Vec::new(), candidates: Vec::new() });
            branches.len() - 1
        });
        let commits = &mut branches[at].commits;
        let at = *by_message.entry((name, message)).or_insert_with(|| {
            commits.push((message, Vec::new()));
            commits.len() - 1
        });
        commits[at].1.push(parcel);
    }
    branches
}
