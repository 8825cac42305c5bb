//! What a call to merge asks for: whether it can work, with which check, and on which items.

use anyhow::{Result, bail, ensure};

use super::target::Targets;
use crate::run::options::MergeOptions;
use crate::run::state::{Aim, Controls, Item, Spec, State, Status};
use crate::template::{Command, Role};
use crate::worktree::{History, MergeResult, MergeResults};

/// Refuses what cannot work, before an owner is started for it.
pub fn check_merge(spec: &Spec, state: &State, options: &MergeOptions) -> Result<()> {
    let id = spec.short_id();
    ensure!(spec.base.is_some() || options.revert, "run {id} had no worktrees, so its edits are already in place.");
    ensure!(
        spec.base.is_some() || options.indexes.is_none(),
        "run {id} had no worktrees, so nothing says which item made which change. Revert it without indexes."
    );
    ensure!(
        !options.discard || (options.check.is_none() && options.union.is_empty()),
        "discard merges nothing, so it takes no check or union. Merge first, then discard the rest."
    );
    ensure!(
        !options.revert || (!options.discard && options.check.is_none() && options.union.is_empty()),
        "revert only takes changes out, so it takes no check, union or discard. Revert first, then do the rest."
    );
    let delivering =
        [("branch", options.branch.is_some()), ("message", options.message.is_some()), ("repair", options.repair)];
    if let Some((name, _)) = delivering.iter().find(|(_, is_given)| *is_given && aim(options) != Aim::Merge) {
        let other = if options.revert { "revert" } else { "discard" };
        bail!("{other} merges nothing, so it takes no {name}. Leave one of them out.");
    }
    ensure!(
        options.message.is_none() || options.branch.is_some(),
        "message is for commits. Give a branch, or leave it out."
    );
    ensure!(
        options.caps() == Controls::default() || (options.repair && spec.agent().is_some()),
        "a cap on spending is for a repair by agents. Set repair in a run of agents, or leave the cap out."
    );
    Targets::parse(spec, options)?;
    if options.repair && options.check.is_none() && check_of(&spec.clone().revised(&state.controls), options).is_none()
    {
        let is_named = |index: usize| options.indexes.as_ref().is_none_or(|indexes| indexes.contains(&index));
        let broke = |item: &Item| {
            matches!(item.merge(), Some(MergeResult::MergeCheckFailed { .. })) && item.is_repairable(item.merge())
        };
        if let Some((index, _)) = state.items().find(|(index, item)| is_named(*index) && broke(item)) {
            bail!("item {index} failed an earlier merge's check, which its repair should pass. Give that check again.");
        }
    }
    ensure!(
        !options.check.as_deref().is_some_and(|check| wants_an_item(spec, check) && !has_own_item(check)),
        "a merge's check runs on all items together, so it has no item. Check the whole project."
    );
    if state.is_active() { Ok(()) } else { check_indexes(state, options) }
}

pub fn check_indexes(state: &State, options: &MergeOptions) -> Result<()> {
    let total = state.counts.total();
    for &index in options.indexes.iter().flatten() {
        ensure!(index <= total, "the run has no item {index}. Give indexes from 1 to {total}.");
        ensure!(state.item(index).attempts > 0, "item {index} has not run yet. Resume the run, or leave it out.");
        ensure!(
            !options.discard || state.item(index).merge() != Some(&MergeResult::Merged),
            "item {index} is merged, and discard leaves your files alone. Take it out with revert first."
        );
        ensure!(
            aim(options) == Aim::Merge || !matches!(state.item(index).merge(), Some(MergeResult::Delivered(_))),
            "item {index} is on a branch, from which only git takes commits. Use git revert there, and leave it out here."
        );
    }
    Ok(())
}

/// The run's own will do if it is about the whole project. `true` needs no running.
pub fn check_of(spec: &Spec, options: &MergeOptions) -> Option<String> {
    let is_general = |check: &&String| !wants_an_item(spec, check);
    let check = options.check.as_ref().or(spec.check.as_ref().filter(is_general));
    check.filter(|check| aim(options) == Aim::Merge && check.trim() != "true").cloned()
}

pub fn aim(options: &MergeOptions) -> Aim {
    match options {
        MergeOptions { revert: true, .. } => Aim::Revert,
        MergeOptions { discard: true, .. } => Aim::Discard,
        _ => Aim::Merge,
    }
}

/// The work to deal with, in list order, and the chosen items that have none.
pub fn choose(state: &State, options: &MergeOptions) -> (Vec<History>, MergeResults) {
    let MergeOptions { indexes, check, discard, repair, .. } = options;
    let is_chosen = |index: usize, item: &Item| match (indexes, item.merge()) {
        // Its work is no longer what the caller named.
        _ if *repair && item.is_repaired() && item.status != Status::Ok => false,
        (Some(indexes), _) => indexes.contains(&index),
        _ if *discard => item.change().is_some(),
        // What broke one check must not slip in with the next call, which has none or only the run's.
        (None, Some(MergeResult::MergeCheckFailed { .. })) if check.is_none() => false,
        (None, _) => item.status == Status::Ok,
    };
    let (mut histories, mut unchanged) = (Vec::new(), MergeResults::new());
    let goes_further = |outcome: &MergeResult| match outcome {
        MergeResult::Delivered(_) => true,
        outcome => *outcome == MergeResult::Merged && options.branch.is_some(),
    };
    for (index, item) in state.items().filter(|(index, item)| is_chosen(*index, item)) {
        let edit = item.edit.as_deref().cloned().unwrap_or_default();
        match edit.change {
            // What is named may go from a branch to another place too, or is refused by name.
            _ if indexes.is_some() && !discard && item.merge().is_some_and(goes_further) => {
                histories.extend(edit.history(index));
            }
            _ if edit.is_settled() => {}
            Some(_) => histories.extend(edit.history(index)),
            None => drop(unchanged.insert(index, MergeResult::Unchanged)),
        }
    }
    (histories, unchanged)
}

/// What else is wrong with a check is for the shell to say.
fn wants_an_item(spec: &Spec, check: &str) -> bool {
    let parsed = Command::parse(check, Role::Check, &spec.columns, &|_| true);
    parsed.map_or_else(|_| check.contains("$item") || check.contains("{item"), |command| !command.is_constant)
}

/// As `for item in` gives it.
fn has_own_item(check: &str) -> bool {
    check.split([' ', '\t', '\n', ';', '=', '(']).any(|word| word == "item")
}
