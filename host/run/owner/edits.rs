//! A run's changes, as its owner looks after them: what git holds is kept in step with the journal.

use std::time::Duration;

use anyhow::Result;

use crate::process::Runner;
use crate::run::record::{Record, Writer};
use crate::run::state::{Entry, Item, State};
use crate::worktree::{Edits, MergeResults};

/// However short an item's time limit, git may be silent for this long.
const LEAST_GIT_LIMIT: Duration = Duration::from_secs(10);

/// The journal and its fold, while no schedule has them.
pub struct Journal<'a> {
    pub writer: &'a mut Writer,
    pub state: &'a mut State,
}

impl Journal<'_> {
    pub fn append(&mut self, entries: Vec<Entry>) -> Result<()> {
        let written = self.writer.append(&entries);
        for entry in entries {
            self.state.apply(entry);
        }
        written
    }

    pub fn outcomes(&mut self, outcomes: &MergeResults) -> Result<()> {
        self.append(outcomes.clone().into_iter().map(|(index, outcome)| Entry::Merge { index, outcome }).collect())?;
        self.writer.flush_to_disk()
    }
}

pub fn git_limit(limit: Option<Duration>) -> Option<Duration> {
    limit.map(|limit| limit.max(LEAST_GIT_LIMIT))
}

/// `None` for a run without worktrees. Whatever a killed owner's items had done is saved first.
pub fn open(record: &Record, runner: Runner, journal: &mut Journal) -> Result<Option<Edits>> {
    let Some(base) = &record.spec.base else { return Ok(None) };
    let store = Edits::open(base, &record.spec.id, &record.folder.git_folder(), runner)?;
    store.salvage(&mut |index, change| journal.append(vec![Entry::Change { index, change }]))?;
    Ok(Some(store))
}

/// The same, for items that are about to run: none may change again while half of it is merged.
pub fn recover(record: &Record, runner: Runner, journal: &mut Journal) -> Result<Option<Edits>> {
    let Some(store) = open(record, runner, journal)? else { return Ok(None) };
    store.finish_merge(&mut |outcomes| journal.outcomes(outcomes))?;
    Ok(Some(store))
}

/// Takes the base for a turn after the first. The `carried` items go on from their own work. Gives notes for the reply.
pub fn renew(_record: &Record, store: &mut Edits, _carried: &[usize], _journal: &mut Journal) -> Result<Vec<String>> {
    store.take_base().map(|()| Vec::new())
}

/// Drops the refs that nothing needs any more. A resume makes the base's again.
pub fn drop_spent_refs(record: &Record, state: &State, store: &Edits, abandoned: bool) -> Result<()> {
    if !has_unmerged_work(record, state) && (abandoned || state.is_complete()) {
        return store.forget_all();
    }
    let spent = state.items().filter(|(_, item)| item.change().is_some() && item.unmerged().is_none());
    store.forget(spent.map(|(index, _)| index))
}

pub fn has_unmerged_work(record: &Record, state: &State) -> bool {
    state.items().any(|(_, item): (usize, &Item)| item.unmerged().is_some()) || record.has_loose_ends()
}
