//! Has what a merge left out done again on the merged result, in waves of items that share no file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use anyhow::Result;

use super::Merger;
use crate::run::owner::edits::Repair;
use crate::run::owner::turn;
use crate::run::schedule::Round;
use crate::run::state::{Halt, Item, MergeEnd, Redo, Repaired, Status};
use crate::worktree::MergeResult;

/// An item, and the files in which it would meet another, each with its branch.
type Footprint = (usize, BTreeSet<(Option<String>, PathBuf)>);

impl Merger<'_> {
    /// What has been merged stays so, and an error is therefore a part of the report.
    pub(super) fn repair(&self, end: &mut MergeEnd) -> Result<()> {
        let unfinished = self.chosen(|_, item| item.is_repaired() && item.status.is_waiting());
        let due = self.chosen(|index, item| {
            let outcome = end.forecast(index).or(item.merge());
            item.is_repairable(outcome) && !end.dependent.contains(&index)
        });
        let mut repaired = Repaired::default();
        let result = if self.options.dry_run {
            repaired.indexes.extend(unfinished.into_iter().chain(due));
            Ok(None)
        } else {
            self.waves(unfinished, &due, end, &mut repaired.indexes)
        };
        repaired.halt = result.or_else(|error| self.proceed().map(|()| Some(Halt::error(error))))?;
        end.repaired = Some(repaired);
        Ok(())
    }

    fn chosen(&self, is_wanted: impl Fn(usize, &Item) -> bool) -> Vec<usize> {
        let is_named = |index: &usize| self.options.indexes.as_ref().is_none_or(|indexes| indexes.contains(index));
        let journal = self.journal.borrow();
        let wanted = journal.state.items().filter(|(index, item)| is_wanted(*index, item));
        wanted.map(|(index, _)| index).filter(is_named).collect()
    }

    /// Those that an interrupted repair had begun go on first, as in a resume.
    fn waves(
        &self,
        unfinished: Vec<usize>,
        due: &[usize],
        end: &mut MergeEnd,
        redone: &mut BTreeSet<usize>,
    ) -> Result<Option<Halt>> {
        let (total, mut waiting) = (unfinished.len() + due.len(), self.footprints(due)?);
        let first = Some(Round { indexes: unfinished, redo: None }).filter(|round| !round.indexes.is_empty());
        let later =
            std::iter::from_fn(|| Some(Round { indexes: next_wave(&mut waiting)?, redo: Some(Redo::default()) }));
        for round in first.into_iter().chain(later) {
            self.proceed()?;
            let failures = self.chosen(|index, item| redone.contains(&index) && item.status.is_failure()).len();
            if self.owner.steering.is_drained.load(Ordering::Relaxed) {
                return Ok(Some(Halt::Drained));
            } else if self.record.spec.max_failures.is_some_and(|most| failures >= most) {
                return Ok(Some(Halt::MaxFailures));
            }
            let (wave, mut starts) = (round.indexes.iter().copied().collect::<BTreeSet<_>>(), BTreeMap::new());
            for &index in &wave {
                starts.entry(self.branch(index)?).or_insert_with(Vec::new).push(index);
            }
            let stage = format!("repairing, {} of {total} redone", redone.len());
            let repair = Repair { stage, starts, union: &self.options.union };
            let halt = turn::repair(self.owner, &mut self.journal.borrow_mut(), round, self.options.caps(), &repair);
            self.owner.steering.reach(&self.guard);
            let halt = halt?;
            self.proceed()?;

            let begun = self.chosen(|index, item| wave.contains(&index) && item.is_repaired() && !item.is_fresh());
            end.outcomes.retain(|(index, _)| !begun.contains(index));
            redone.extend(self.chosen(|index, item| begun.contains(&index) && !item.status.is_waiting()));
            let passed = self.chosen(|index, item| begun.contains(&index) && item.status == Status::Ok);
            self.pass(Some(&passed.into_iter().collect()), end)?;
            if halt.is_some() {
                return Ok(halt);
            }
        }
        Ok(None)
    }

    /// Items cannot clash in a file that keeps both sides' lines.
    fn footprints(&self, indexes: &[usize]) -> Result<Vec<Footprint>> {
        let store = if indexes.is_empty() { None } else { self.open()? };
        let Some(store) = store else { return Ok(Vec::new()) };
        let (unions, journal) = (store.union_files(&self.options.union)?, self.journal.borrow());
        let footprint = |&index: &usize| {
            let (item, branch) = (journal.state.item(index), self.branch(index)?);
            let mut paths = item.change().map_or(Ok(Vec::new()), |change| store.touched(index, change))?;
            paths.retain(|path| !unions.contains(path));
            if let Some(MergeResult::Conflict { files, .. }) = item.merge() {
                paths.extend(files.iter().map(PathBuf::from));
            }
            Ok((index, paths.into_iter().map(|path| (branch.clone(), path)).collect()))
        };
        indexes.iter().map(footprint).collect()
    }

    fn branch(&self, index: usize) -> Result<Option<String>> {
        self.targets.as_ref().map(|targets| targets.branch(&self.record, index)).transpose()
    }
}

/// Takes out each item that shares no file with one before it.
fn next_wave(waiting: &mut Vec<Footprint>) -> Option<Vec<usize>> {
    let mut seen = BTreeSet::new();
    let wave = waiting.extract_if(.., |(_, files)| {
        let is_free = files.is_disjoint(&seen);
        seen.extend(files.iter().cloned());
        is_free
    });
    Some(wave.map(|(index, _)| index).collect::<Vec<_>>()).filter(|wave| !wave.is_empty())
}
