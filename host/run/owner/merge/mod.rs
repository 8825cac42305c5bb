//! One merge, from its `Merging` to its `MergeEnd`.

mod check;
mod repair;
mod request;
mod target;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};

pub use self::request::check_merge;
use self::request::{aim, check_indexes, check_of, choose};
use self::target::Targets;
use super::edits::{self, Journal};
use super::link::Word;
use super::{Owner, Parting, RUN_ID, checkout};
use crate::config::{self, LauncherKind};
use crate::process::{GRACE, Guard, Shell, end_marked};
use crate::run::attempt::BUG;
use crate::run::launcher::Launcher;
use crate::run::options::MergeOptions;
use crate::run::record::Record;
use crate::run::state::{Aim, Entry, Halt, Item, MergeEnd, MergeFailure};
use crate::worktree::{Edits, Findings, Merge, MergeResult, MergeResults, Recorder, Reverted};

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
    /// None for a merge into the files.
    targets: Option<Targets>,
    /// Tells this call's verdicts from another's.
    session: uuid::Uuid,
}

pub fn merge(owner: &Owner, options: &MergeOptions) -> Result<Parting> {
    let (spec, Owner { env, settings, .. }) = (owner.folder.spec()?, owner);
    let (mut writer, mut state) = owner.claim(&spec)?;
    let spec = spec.revised(&state.controls);
    let is_cluster =
        |name: &str| settings.launchers.get(name).is_some_and(|it| matches!(it.kind, LauncherKind::Slurm(_)));
    let (check, targets) = (check_of(&spec, options), Targets::parse(&spec, options)?);
    let name = spec.launcher.as_deref().filter(|name| check.is_some() && !is_cluster(name));
    let (launcher, shell) = (Launcher::prepare(env, settings, name)?, Launcher::shell(env, settings, name)?);
    let guard = owner.start_guard(&spec, &writer, None, 1)?;
    let record = Record::read(owner.folder.clone(), spec)?;
    let mut journal = Journal { writer: &mut writer, state: &mut state };
    journal.append(vec![Entry::Merging { stage: "merging".into() }])?;
    owner.say(&Word::Begun { offset: journal.writer.length });
    let journal = RefCell::new(journal);
    let session = uuid::Uuid::new_v4();
    Merger { owner, record, journal, guard: guard.clone(), launcher, shell, options, check, targets, session }.drive();
    Ok(owner.release(writer, guard))
}

impl Merger<'_> {
    fn drive(self) {
        let MergeOptions { indexes, check, timeout_seconds, union, branch, message, dry_run, .. } =
            self.options.clone();
        let aim = aim(self.options);
        let mut end =
            MergeEnd { dry_run, aim, indexes, check, timeout_seconds, union, branch, message, ..MergeEnd::default() };
        let result = catch_unwind(AssertUnwindSafe(|| self.work(&mut end))).unwrap_or_else(|_| Err(anyhow!(BUG)));
        let failure = result.err().map(|error| match self.owner.steering.stop.get() {
            Some(Halt::Cancelled) if self.options.repair => MergeFailure::RepairCancelled,
            Some(Halt::Cancelled) if !self.record.has_loose_ends() => MergeFailure::Cancelled,
            Some(_) => MergeFailure::Interrupted,
            None => MergeFailure::Error(format!("{error:#}")),
        });
        self.guard.close(GRACE);
        if self.guard.was_killed() {
            end_marked(RUN_ID, &self.record.spec.id);
        }
        self.append(Entry::MergeEnd(Arc::new(MergeEnd { failure, ..end })));
    }

    fn work(&self, end: &mut MergeEnd) -> Result<()> {
        if self.record.spec.base.is_none() {
            end.reverted = Some(self.revert_in_place()?);
            return Ok(());
        }
        self.pass(None, end)?;
        if self.options.repair { self.repair(end) } else { Ok(()) }
    }

    /// Anew for each pass, since a repair's turns take new bases.
    fn open(&self) -> Result<Option<Edits>> {
        let runner = self.guard.chores(edits::git_limit(self.options.timeout_seconds.and_then(config::unless_zero)));
        let mut store = edits::open(&self.record, runner, &mut self.journal.borrow_mut())?;
        store.as_mut().filter(|_| self.targets.is_some()).map_or(Ok(()), Edits::know_base)?;
        Ok(store)
    }

    /// Deals with the items that the caller chose, or with a `wave` of a repair.
    fn pass(&self, wave: Option<&BTreeSet<usize>>, end: &mut MergeEnd) -> Result<()> {
        let (MergeOptions { dry_run, discard, .. }, run) = (self.options.clone(), &self.record);
        // Discarding is the one way to be rid of a run whose repository has been deleted.
        let is_gone = run.spec.base.as_ref().is_some_and(|base| !base.git_dir.is_dir());
        let store = if discard && is_gone { None } else { self.open()? };
        let mut done = BTreeSet::new();
        let record = &mut |outcomes: &MergeResults| {
            let outcomes = &end.add(outcomes);
            done.extend(outcomes.iter().filter(|(_, outcome)| outcome.is_done()).map(|(index, _)| *index));
            if dry_run { Ok(()) } else { self.journal.borrow_mut().outcomes(store.as_ref(), outcomes) }
        };
        match (aim(self.options), &store) {
            (Aim::Discard, store) => end.written = self.discard(store.as_ref().filter(|_| !dry_run), record)?,
            (aim, Some(store)) => {
                let _turn = self.take_turn(store)?;
                if !dry_run {
                    store.complete(record)?;
                }
                if aim == Aim::Revert {
                    self.revert(store, record)?;
                } else {
                    let Findings { has_passed, together, dependent } = self.merge(store, wave, record)?;
                    end.checked = if done.is_empty() { end.checked } else { has_passed };
                    end.together = together;
                    end.dependent.extend(dependent);
                }
                if !dry_run {
                    self.follow_up(store, &done, end)?;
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
    fn follow_up(&self, store: &Edits, done: &BTreeSet<usize>, end: &mut MergeEnd) -> Result<()> {
        let journal = self.journal.borrow();
        for index in done {
            if let Some(change) = journal.state.item(*index).unmerged() {
                store.remember(*index, &change.commit)?;
                end.output_stays |= store.has_output(*index);
            } else {
                end.output_left.extend(Edits::output_left(&self.record.folder.git_folder(), *index));
            }
        }
        Ok(())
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
        let (candidates, mut decided) = choose(self.journal.borrow().state, self.options);
        let indexes = candidates.iter().map(|candidate| candidate.index).collect();
        let written = store.map(|store| store.give_up(&indexes)).transpose()?;
        decided.extend(indexes.into_iter().map(|index| (index, MergeResult::Discarded)));
        record(&decided).map(|()| written.unwrap_or_default())
    }

    fn revert_in_place(&self) -> Result<Reverted> {
        let checkout = checkout::recover(&self.record, &self.guard, &mut self.journal.borrow_mut())?.context(
            "the run has no snapshots to go back to. Only agents that may write get them, in a repository, \
             until it is pruned.",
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
        let history =
            |(index, item): (usize, &Item)| item.edit.as_ref().filter(|it| it.in_checkout().is_some())?.history(index);
        let merged: Vec<_> = self.journal.borrow().state.items().filter_map(history).collect();
        let chosen = indexes.clone().unwrap_or_else(|| merged.iter().map(|history| history.index).collect());
        let (candidates, stuck) = store.ways_back(&merged, &chosen)?;
        record(&stuck)?;
        if candidates.is_empty() {
            return Ok(());
        }
        let proceed = &|| self.proceed();
        store.revert(&Merge { candidates: &candidates, union: &[], check: None, dry_run: *dry_run, proceed }, record)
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
}
