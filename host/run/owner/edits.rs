//! A run's changes, as its owner looks after them: what git holds is kept in step with the journal.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;

use crate::process::Runner;
use crate::run::record::{Record, Writer};
use crate::run::state::{Entry, Item, State, Status};
use crate::worktree::{Edits, MergeResult, MergeResults, Source};

/// However short an item's time limit, git may be silent for this long.
const LEAST_GIT_LIMIT: Duration = Duration::from_secs(10);
const NAMED_ITEMS: usize = 10;

/// The journal and its fold, while no schedule has them.
pub struct Journal<'a> {
    pub writer: &'a mut Writer,
    pub state: &'a mut State,
}

/// What sets a repair's turn apart.
pub struct Repair<'a> {
    pub stage: String,
    /// The items that start from each branch, or from the checkout.
    pub starts: BTreeMap<Option<String>, Vec<usize>>,
    pub union: &'a [String],
}

impl Journal<'_> {
    pub fn append(&mut self, entries: Vec<Entry>) -> Result<()> {
        let written = self.writer.append(&entries);
        for entry in entries {
            self.state.apply(entry);
        }
        written
    }

    /// An item that was merged in several parts is one change again once it is reverted.
    pub fn outcomes(&mut self, store: Option<&Edits>, outcomes: &MergeResults) -> Result<()> {
        let mut entries = Vec::new();
        for (index, outcome) in outcomes.clone() {
            let item = self.state.item(index);
            if let (MergeResult::Reverted, Some(store)) = (&outcome, store)
                && let Some(history) = item.edit.as_ref().and_then(|edit| edit.history(index))
                && let Some(change) = store.reunite(&history, item.change())?
            {
                entries.push(Entry::Change { index, change: Some(change) });
            }
            entries.push(Entry::Merge { index, outcome });
        }
        self.append(entries)?;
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
    store.finish_merge(&mut |outcomes| journal.outcomes(Some(&store), outcomes))?;
    Ok(Some(store))
}

/// Takes the base for a turn after the first. The `carried` items go on from their own work. Gives notes for the reply.
pub fn renew(store: &mut Edits, carried: &[usize], journal: &mut Journal) -> Result<Vec<String>> {
    store.take_base()?;
    let carried: BTreeSet<_> = carried.iter().copied().collect();
    let (mut histories, mut restarted) = (Vec::new(), Vec::new());
    for (index, item) in journal.state.items() {
        let Some(history) = item.edit.as_ref().and_then(|edit| edit.history(index)) else { continue };
        store.stay(&history, carried.contains(&index));
        if carried.contains(&index) {
            histories.push(history);
        } else if item.status != Status::Ok && !history.landed.is_empty() {
            restarted.push(index);
        }
    }
    let is_checkout = match store.renew_base(Source::Run) {
        Ok(is_checkout) => is_checkout,
        Err(error) => {
            let why = format!("{error:#}");
            return Ok(vec![format!(
                "The old base stays, as {}.",
                why.split(". ").next().unwrap_or(&why).trim_end_matches('.')
            )]);
        }
    };
    let union = journal.state.last_merge.as_ref().map(|end| end.union.clone()).unwrap_or_default();
    let record = &mut |index, change| journal.append(vec![Entry::Change { index, change }]);
    let left = store.carry(&histories, is_checkout, &union, record)?;
    let clash = left.first().map(|(_, files)| {
        let indexes: Vec<_> = left.iter().map(|(index, _)| *index).collect();
        let file = files.first().map(|file| format!(", as in {}", file.to_string_lossy().escape_debug()));
        let (items, file) = (named(&indexes), file.unwrap_or_default());
        format!("The old base stays for {items}, whose earlier work clashes with what has changed since{file}.")
    });
    let merged = (!restarted.is_empty())
        .then(|| format!("The old base stays for {}, whose merged work would else be done twice.", named(&restarted)));
    Ok(clash.into_iter().chain(merged).collect())
}

/// The same for a repair, whose items start from what has been merged.
pub fn renew_merged(store: &mut Edits, repair: &Repair, carried: &[usize], journal: &mut Journal) -> Result<()> {
    store.take_base()?;
    for (branch, indexes) in &repair.starts {
        let is_checkout = store.renew_base(branch.as_deref().map_or(Source::Checkout, Source::Branch))?;
        store.start_here(indexes);
        let history = |index: &usize| journal.state.item(*index).edit.as_ref()?.history(*index);
        let histories: Vec<_> = indexes.iter().filter(|index| carried.contains(index)).filter_map(history).collect();
        let record = &mut |index, change| journal.append(vec![Entry::Change { index, change }]);
        store.carry(&histories, is_checkout, repair.union, record)?;
    }
    Ok(())
}

fn named(indexes: &[usize]) -> String {
    let first: Vec<_> = indexes.iter().take(NAMED_ITEMS).map(usize::to_string).collect();
    let more =
        if indexes.len() > first.len() { format!(" and {} more", indexes.len() - first.len()) } else { String::new() };
    format!("item{} {}{more}", if indexes.len() > 1 { "s" } else { "" }, first.join(", "))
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
