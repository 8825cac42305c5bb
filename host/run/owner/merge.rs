//! One merge, from its `Merging` to its `MergeEnd`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::edits::{self, Journal};
use super::link::Word;
use super::{Owner, Parting, RUN_ID, checkout};
use crate::config::{self, LauncherKind};
use crate::process::{Ending, GRACE, Guard, Launch, Shell, end_marked};
use crate::run::attempt::{BUG, failure, run_setup, script};
use crate::run::launcher::Launcher;
use crate::run::options::MergeOptions;
use crate::run::record::Record;
use crate::run::state::{Aim, Entry, Halt, Item, MergeEnd, MergeFailure, Spec, State, Status, seconds};
use crate::template::{Role, without_items};
use crate::worktree::{
    Candidate, Check, Edits, Findings, Merge, MergeResult, MergeResults, Place, Preparation, Recorder, Reverted,
    Worktree,
};

struct Merger<'a> {
    owner: &'a Owner,
    record: Record,
    journal: RefCell<Journal<'a>>,
    guard: Arc<Guard>,
    /// A check runs the items' code, so it gets the wrapper that they had. It needs no cluster.
    launcher: Launcher,
    shell: Shell,
    options: &'a MergeOptions,
    check: Option<String>,
}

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
    ensure!(
        !options.check.as_deref().is_some_and(wants_an_item),
        "a merge's check runs on all items together, so it has no item. Check the whole project."
    );
    if state.is_active() { Ok(()) } else { check_indexes(state, options) }
}

pub fn merge(owner: &Owner, options: &MergeOptions) -> Result<Parting> {
    let (spec, Owner { env, settings, .. }) = (owner.folder.spec()?, owner);
    let is_cluster =
        |name: &str| settings.launchers.get(name).is_some_and(|it| matches!(it.kind, LauncherKind::Slurm(_)));
    let check = check_of(&spec, options);
    let name = spec.launcher.as_deref().filter(|name| check.is_some() && !is_cluster(name));
    let (launcher, shell) = (Launcher::prepare(env, settings, name)?, Launcher::shell(env, settings, name)?);
    let (mut writer, mut state) = owner.claim(&spec)?;
    let guard = owner.start_guard(&spec, &writer, None, 1)?;
    let record = Record::read(owner.folder.clone(), spec)?;
    let mut journal = Journal { writer: &mut writer, state: &mut state };
    journal.append(vec![Entry::Merging { stage: "merging".into() }])?;
    owner.say(&Word::Begun { offset: journal.writer.length });
    let journal = RefCell::new(journal);
    Merger { owner, record, journal, guard: guard.clone(), launcher, shell, options, check }.drive();
    Ok(owner.release(writer, guard))
}

/// The run's own will do if it is about the whole project. `true` needs no running.
fn check_of(spec: &Spec, options: &MergeOptions) -> Option<String> {
    let is_general = |check: &&String| !wants_an_item(check) && !check.contains("PAR5_INDEX");
    let check = options.check.as_ref().or(spec.check.as_ref().filter(is_general));
    check.filter(|check| aim(options) == Aim::Merge && check.trim() != "true").cloned()
}

fn aim(options: &MergeOptions) -> Aim {
    match options {
        MergeOptions { revert: true, .. } => Aim::Revert,
        MergeOptions { discard: true, .. } => Aim::Discard,
        _ => Aim::Merge,
    }
}

/// `$item` may also be a variable of the check's own, as in `for item in`.
fn wants_an_item(check: &str) -> bool {
    let check = check.replace('$', " $");
    let has =
        |wanted: &str| check.split(|c: char| !c.is_alphanumeric() && !"_${".contains(c)).any(|word| word == wanted);
    has("{{item") || check.contains("${item.") || ((has("$item") || has("${item")) && !has("item"))
}

/// An item may make the tests loop for ever. Until the check has passed once, nothing says how long it should take.
fn time_limit(asked_seconds: Option<f64>, slowest_pass: Option<Duration>) -> Option<Duration> {
    match asked_seconds {
        Some(seconds) => config::unless_zero(seconds),
        None => slowest_pass.map(|pass| (pass * 10).max(Duration::from_mins(5))),
    }
}

fn check_indexes(state: &State, options: &MergeOptions) -> Result<()> {
    let total = state.counts.total();
    for &index in options.indexes.iter().flatten() {
        ensure!(index <= total, "the run has no item {index}. Give indexes from 1 to {total}.");
        ensure!(state.item(index).attempts > 0, "item {index} has not run yet. Resume the run, or leave it out.");
        ensure!(
            !options.discard || state.item(index).merge() != Some(&MergeResult::Merged),
            "item {index} is merged, and discard leaves your files alone. Take it out with revert first."
        );
    }
    Ok(())
}

impl Merger<'_> {
    fn drive(self) {
        let MergeOptions { indexes, check, union, dry_run, .. } = self.options;
        let (indexes, check, union, aim) = (indexes.clone(), check.clone(), union.clone(), aim(self.options));
        let end = RefCell::new(MergeEnd { dry_run: *dry_run, aim, indexes, check, union, ..MergeEnd::default() });
        let result = catch_unwind(AssertUnwindSafe(|| self.work(&end))).unwrap_or_else(|_| Err(anyhow!(BUG)));
        let failure = result.err().map(|error| match self.owner.steering.stop.get() {
            Some(Halt::Cancelled) if !self.record.has_loose_ends() => MergeFailure::Cancelled,
            Some(_) => MergeFailure::Interrupted,
            None => MergeFailure::Error(format!("{error:#}")),
        });
        self.guard.close(GRACE);
        if self.guard.was_killed() {
            end_marked(RUN_ID, &self.record.spec.id);
        }
        self.append(Entry::MergeEnd(Arc::new(MergeEnd { failure, ..end.into_inner() })));
    }

    fn work(&self, end: &RefCell<MergeEnd>) -> Result<()> {
        let MergeOptions { dry_run, discard, .. } = *self.options;
        if self.record.spec.base.is_none() {
            end.borrow_mut().reverted = Some(self.revert_in_place()?);
            return Ok(());
        }
        let record = &mut |outcomes: &MergeResults| {
            let outcomes = &end.borrow_mut().add(outcomes);
            if dry_run { Ok(()) } else { self.journal.borrow_mut().outcomes(outcomes) }
        };
        let run = &self.record;
        // Discarding is the one way to be rid of a run whose repository has been deleted.
        let is_gone = run.spec.base.as_ref().is_some_and(|base| !base.git_dir.is_dir());
        let runner = self.guard.chores(edits::git_limit(self.options.timeout_seconds.and_then(config::unless_zero)));
        let store = if discard && is_gone { None } else { edits::open(run, runner, &mut self.journal.borrow_mut())? };
        match (aim(self.options), &store) {
            (Aim::Discard, store) => {
                let written = self.discard(store.as_ref().filter(|_| !dry_run), record)?;
                end.borrow_mut().written = written;
            }
            (aim, Some(store)) => {
                let _turn = self.take_turn(store)?;
                if !dry_run {
                    store.complete(record)?;
                }
                if aim == Aim::Revert {
                    self.revert(store, record)?;
                } else {
                    let Findings { has_passed, together } = self.merge(store, record)?;
                    let mut end = end.borrow_mut();
                    (end.checked, end.together) = (has_passed, together);
                }
                if !dry_run {
                    self.follow_up(store, &mut end.borrow_mut())?;
                }
            }
            (_, None) => {}
        }
        let abandoned = discard && self.options.indexes.is_none();
        store
            .filter(|_| !dry_run)
            .map_or(Ok(()), |store| edits::drop_spent_refs(run, self.journal.borrow().state, &store, abandoned))
    }

    /// Sees to what the outcomes leave open: a reverted item's ref, and the ignored files that are not where they seem.
    fn follow_up(&self, store: &Edits, end: &mut MergeEnd) -> Result<()> {
        let journal = self.journal.borrow();
        for (index, _) in end.outcomes.iter().filter(|(_, outcome)| outcome.is_done()) {
            if let Some(change) = journal.state.item(*index).unmerged() {
                store.remember(*index, &change.commit)?;
                end.output_stays |= store.has_output(*index);
            } else {
                end.output_left.extend(Edits::output_left(&self.record.folder.git_folder(), *index));
            }
        }
        Ok(())
    }

    /// The changes to deal with, in list order, and the chosen items that have none.
    fn choose(&self, state: &State) -> (Vec<Candidate>, MergeResults) {
        let MergeOptions { indexes, check, discard, .. } = self.options;
        let is_chosen = |index: usize, item: &Item| match (indexes, item.merge()) {
            (Some(indexes), _) => indexes.contains(&index),
            _ if *discard => item.change().is_some(),
            // What broke one check must not slip in with the next call, which has none or only the run's.
            (None, Some(MergeResult::MergeCheckFailed { .. })) if check.is_none() => false,
            (None, _) => item.status == Status::Ok,
        };
        let (mut candidates, mut unchanged) = (Vec::new(), MergeResults::new());
        for (index, item) in state.items().filter(|(index, item)| is_chosen(*index, item)) {
            let edit = item.edit.as_deref().cloned().unwrap_or_default();
            match edit.change {
                _ if edit.is_settled() => {}
                Some(change) => candidates.push(Candidate { index, commit: change.commit, since: edit.landed }),
                None => drop(unchanged.insert(index, MergeResult::Unchanged)),
            }
        }
        (candidates, unchanged)
    }

    fn take_turn(&self, store: &Edits) -> Result<impl Sized + use<>> {
        let has_waited = Cell::new(false);
        let turn = store.take_turn(&|| {
            if !has_waited.replace(true) {
                self.announce("waiting for another merge into this checkout".into());
            }
            self.proceed()
        })?;
        if has_waited.get() {
            self.announce("merging".into());
        }
        Ok(turn)
    }

    /// Gives the files that an interrupted merge had written.
    fn discard(&self, store: Option<&Edits>, record: Recorder) -> Result<Vec<String>> {
        store.map_or(Ok(()), |store| store.acknowledge(record))?;
        check_indexes(self.journal.borrow().state, self.options)?;
        let (candidates, mut decided) = self.choose(self.journal.borrow().state);
        let indexes = candidates.iter().map(|candidate| candidate.index).collect();
        let written = store.map(|store| store.give_up(&indexes)).transpose()?;
        decided.extend(indexes.into_iter().map(|index| (index, MergeResult::Discarded)));
        record(&decided).map(|()| written.unwrap_or_default())
    }

    fn revert_in_place(&self) -> Result<Reverted> {
        let checkout = checkout::recover(&self.record, &self.guard, &mut self.journal.borrow_mut())?.context(
            "the run has no snapshots to go back to. Only agents that may write get them, in a repository, until it is pruned.",
        )?;
        let _turn = self.take_turn(checkout.edits())?;
        let reverted = checkout.revert(self.options.dry_run, &|| self.proceed())?;
        if !self.options.dry_run {
            self.append(Entry::Checkout(Arc::new(checkout.tally()?)));
        }
        Ok(reverted)
    }

    fn revert(&self, store: &Edits, record: Recorder) -> Result<()> {
        let MergeOptions { indexes, dry_run, .. } = self.options;
        let commit = |(index, item): (usize, &Item)| Some((index, item.edit.as_ref()?.in_checkout()?.clone()));
        let merged: BTreeMap<_, _> = self.journal.borrow().state.items().filter_map(commit).collect();
        let candidates =
            store.ways_back(&merged, &indexes.clone().unwrap_or_else(|| merged.keys().copied().collect()))?;
        if candidates.is_empty() {
            return Ok(());
        }
        let proceed = &|| self.proceed();
        store.revert(&Merge { candidates: &candidates, union: &[], check: None, dry_run: *dry_run, proceed }, record)
    }

    fn merge(&self, store: &Edits, record: Recorder) -> Result<Findings> {
        let (candidates, unchanged) = self.choose(self.journal.borrow().state);
        if candidates.is_empty() {
            return record(&unchanged).map(|()| Findings::default());
        }
        let setup = |text: &str, place: &Place| {
            self.announce("setting up a worktree for the check".into());
            let output = self.new_output("setup");
            run_setup(&self.shell, text, place, &output, self.owner.settings.agent_idle, &|launch| self.run(launch))
        };
        let checks = Cell::new(0);
        let check = |slot: &Worktree, slowest_pass| {
            checks.set(checks.get() + 1);
            self.announce(format!("merging, check {}", checks.get()));
            self.check(slot, time_limit(self.options.timeout_seconds, slowest_pass))
        };
        let preparation = Preparation {
            copy: &self.owner.settings.worktree.copy,
            setup: self.record.spec.setup.as_deref().or(self.owner.settings.worktree.setup.as_deref()),
            env: &self.owner.env,
            proceed: &|| self.proceed(),
            run: &setup,
        };
        let key = serde_json::json!([self.check, self.options.timeout_seconds, preparation.setup]).to_string();
        let merge = Merge {
            candidates: &candidates,
            union: &self.options.union,
            check: self.check.is_some().then_some(Check { preparation, key, run: &check }),
            dry_run: self.options.dry_run,
            proceed: &|| self.proceed(),
        };
        let findings = store.merge(&merge, record)?;
        record(&unchanged).map(|()| findings)
    }

    /// Why it failed, if it did.
    fn check(&self, slot: &Worktree, timeout: Option<Duration>) -> Result<Option<String>> {
        let (text, output) = (self.check.as_deref().unwrap_or_default(), self.new_output("check"));
        let place = slot.place();
        let launch = place.apply(script(&self.shell, &without_items(text, Role::Check), &place.cwd, &output))?;
        let how = self.run(Launch { sweep: true, timeout, ..launch })?;
        place.restore_file(&output);
        match how {
            Ending::TimedOut => {
                let limit = seconds(timeout.unwrap_or_default());
                Ok(Some(format!("timed out after {limit} (timeout_seconds sets that; output in {})", output.display())))
            }
            how => failure(how, &output),
        }
    }

    fn run(&self, launch: Launch) -> Result<Ending> {
        let how = self.guard.run(self.launcher.wrap(None, launch)).how;
        self.proceed().map(|()| how)
    }

    fn proceed(&self) -> Result<()> {
        ensure!(self.owner.steering.stop.get().is_none(), "the merge was stopped.");
        Ok(())
    }

    fn announce(&self, stage: String) {
        self.append(Entry::Merging { stage });
    }

    /// The front end is told what the disk refuses.
    fn append(&self, entry: Entry) {
        let _ = self.journal.borrow_mut().append(vec![entry]);
    }

    /// An earlier merge's reply may name any that exists.
    fn new_output(&self, kind: &str) -> PathBuf {
        let path = |number| self.record.spec.output_dir.join(format!("merge-{kind}-{number}.txt"));
        (1..u32::MAX).map(path).find(|path| !path.exists()).unwrap_or_else(|| path(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checks_time_limit_follows_from_a_passing_one_unless_it_is_given() {
        let minutes = |count| Some(Duration::from_mins(count));
        assert_eq!(time_limit(None, None), None);
        assert_eq!(time_limit(None, Some(Duration::from_secs(1))), minutes(5));
        assert_eq!(time_limit(None, minutes(3)), minutes(30));
        assert_eq!(time_limit(Some(60.0), minutes(3)), minutes(1));
        assert_eq!(time_limit(Some(0.0), minutes(3)), None);
    }
}
