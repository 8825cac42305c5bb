//! One owner's turn at merging a run, from its `Merging` to its `MergeEnd`.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use crate::config::{self, Settings};
use crate::process::{Ending, GRACE, Guard, Launch, Shell, end_marked};
use crate::run::engine::Engine;
use crate::run::engine::options::MergeOptions;
use crate::run::launcher::Launcher;
use crate::run::owner::edits as worktrees;
use crate::run::owner::session::RUN_ID;
use crate::run::record::{Owner, Run};
use crate::run::state::{Entry, Item, MergeEnd, State, Status, seconds};
use crate::system::start_thread;
use crate::template::{Role, without_items};
use crate::worktree::{Candidate, Check, Merge, Outcome, Outcomes, Preparation, Store};

/// Between two looks for a request to cancel.
const PACE: Duration = Duration::from_millis(100);

struct Merger {
    engine: Arc<Engine>,
    owner: Owner,
    guard: Arc<Guard>,
    /// A check runs the items' code, so it gets the wrapper that they had. It needs no cluster.
    launcher: Launcher,
    shell: Shell,
    worktree: config::Worktree,
    options: MergeOptions,
}

impl Engine {
    /// Starts the merge. `Run::wait` says when it has ended, and `State::last_merge` how.
    pub fn merge(self: &Arc<Self>, settings: &Settings, run: &Arc<Run>, options: MergeOptions) -> Result<()> {
        settings.check()?;
        let id = run.spec.short_id();
        ensure!(run.spec.base.is_some(), "run {id} had no worktrees, so its edits are already in place.");
        ensure!(
            !options.discard || (options.check.is_none() && options.union.is_empty()),
            "discard merges nothing, so it takes no check or union. Merge first, then discard the rest."
        );
        ensure!(
            !options.check.as_deref().is_some_and(wants_an_item),
            "a merge's check runs on all items together, so it has no item. Check the whole project."
        );
        let is_cluster = |name: &str| {
            settings.launchers.get(name).is_some_and(|it| matches!(it.kind, config::LauncherKind::Slurm(_)))
        };
        let launcher = run.spec.launcher.as_deref().filter(|name| options.check.is_some() && !is_cluster(name));
        let shell = Launcher::shell(&self.env, settings, launcher)?;
        let launcher = Launcher::prepare(&self.env, settings, launcher)?;
        let owner = run.claim()?;
        run.peek(|state| check_indexes(state, &options))?;
        if owner.after_crash {
            end_marked(RUN_ID, &run.spec.id);
        }
        let guard = Arc::new(Guard::start(&[(RUN_ID, run.spec.id.clone())], Some(&owner.guard_lock.0))?);
        self.enlist(&guard)?;
        owner.append(Entry::Merging { step: "merging".into() }).map_err(|error| run.record.unwritable(&error))?;
        let worktree = settings.worktree.clone();
        let merger = Merger { engine: self.clone(), owner, guard, launcher, shell, worktree, options };
        start_thread("merge", move || merger.drive())
    }
}

/// `$item` may also be a variable of the check's own, as in `for item in`.
fn wants_an_item(check: &str) -> bool {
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
    }
    Ok(())
}

impl Merger {
    fn drive(self) {
        let end = RefCell::new(MergeEnd { dry_run: self.options.dry_run, ..MergeEnd::default() });
        let result = catch_unwind(AssertUnwindSafe(|| self.work(&end)))
            .unwrap_or_else(|_| Err(anyhow!("par5-mcp met a bug, which its stderr describes.")));
        let end = MergeEnd { error: result.err().map(|error| format!("{error:#}")), ..end.into_inner() };
        // In this order, a server that is shutting down waits for the entry. Without it, the merge reads as interrupted.
        self.guard.stop_all(GRACE);
        let _ = self.owner.append(Entry::MergeEnd(Arc::new(end)));
        self.guard.close(GRACE);
    }

    fn work(&self, end: &RefCell<MergeEnd>) -> Result<()> {
        let MergeOptions { dry_run, discard, .. } = self.options;
        let record = &mut |outcomes: &Outcomes| {
            end.borrow_mut().add(outcomes);
            if dry_run { Ok(()) } else { worktrees::record_outcomes(&self.owner, outcomes) }
        };
        let run = &self.owner.run;
        // Discarding is the one way to be rid of a run whose repository has been deleted.
        let is_gone = run.spec.base.as_ref().is_some_and(|base| !base.git_dir.is_dir());
        let store = if discard && is_gone { None } else { worktrees::open(&self.owner)? };
        if let Some(store) = store.as_ref().filter(|_| !dry_run) {
            store.finish_merge(record)?;
        }
        let (candidates, mut decided) = run.peek(|state| self.choose(state));
        if discard {
            decided.extend(candidates.iter().map(|candidate| (candidate.index, Outcome::Discarded)));
        } else if let Some(store) = store.as_ref().filter(|_| !candidates.is_empty()) {
            self.merge(store, &candidates, record)?;
            end.borrow_mut().checked = self.options.check.is_some();
        }
        record(&decided)?;
        let abandoned = discard && self.options.indexes.is_none();
        store.filter(|_| !dry_run).map_or(Ok(()), |store| worktrees::drop_spent_refs(run, &store, abandoned))
    }

    /// The changes to deal with, in list order, and the chosen items that have none.
    fn choose(&self, state: &State) -> (Vec<Candidate>, Outcomes) {
        let MergeOptions { indexes, check, discard, .. } = &self.options;
        let is_chosen = |index: usize, item: &Item| match (indexes, item.merge()) {
            (Some(indexes), _) => indexes.contains(&index),
            _ if *discard => item.change().is_some(),
            // What broke one check must not slip in with the next call that has none.
            (None, Some(Outcome::MergeCheckFailed { .. })) if check.is_none() => false,
            (None, _) => item.status == Status::Ok,
        };
        let (mut candidates, mut unchanged) = (Vec::new(), Outcomes::new());
        for (index, item) in state.items().filter(|(index, item)| is_chosen(*index, item)) {
            let edit = item.edit.as_deref().cloned().unwrap_or_default();
            match edit.change {
                _ if edit.is_settled() => {}
                Some(change) => candidates.push(Candidate { index, commit: change.commit, since: edit.landed }),
                None => drop(unchanged.insert(index, Outcome::Unchanged)),
            }
        }
        (candidates, unchanged)
    }

    fn merge(
        &self,
        store: &Store,
        candidates: &[Candidate],
        record: &mut dyn FnMut(&Outcomes) -> Result<()>,
    ) -> Result<()> {
        let setup = |text: &str, root: &Path| {
            self.announce("setting up a worktree for the check".into());
            let output = self.new_output("setup");
            worktrees::require_setup(self.run(worktrees::script(&self.shell, text, root, &output))?, &output)
        };
        let (checks, slowest_pass) = (Cell::new(0), Cell::new(None));
        let check = |folder: &Path| {
            checks.set(checks.get() + 1);
            self.announce(format!("merging, check {}", checks.get()));
            let began = Instant::now();
            let failure = self.check(folder, time_limit(self.options.timeout_seconds, slowest_pass.get()))?;
            slowest_pass.set(slowest_pass.get().max(failure.is_none().then(|| began.elapsed())));
            Ok(failure)
        };
        let preparation = Preparation { copy: &self.worktree.copy, setup: self.worktree.setup.as_deref(), run: &setup };
        let merge = Merge {
            candidates,
            union: &self.options.union,
            check: self.options.check.is_some().then_some(Check { preparation, run: &check }),
            dry_run: self.options.dry_run,
            proceed: &|| self.proceed(),
        };
        store.merge(&merge, record)
    }

    /// Why it failed, if it did.
    fn check(&self, folder: &Path, timeout: Option<Duration>) -> Result<Option<String>> {
        let (text, output) = (self.options.check.as_deref().unwrap_or_default(), self.new_output("check"));
        match self.run(Launch {
            sweep: true,
            timeout,
            ..worktrees::script(&self.shell, &without_items(text, Role::Check), folder, &output)
        })? {
            Ending::TimedOut => {
                let limit = seconds(timeout.unwrap_or_default());
                Ok(Some(format!("timed out after {limit} (timeout_seconds sets that; output in {})", output.display())))
            }
            how => worktrees::failure(how, &output),
        }
    }

    fn run(&self, launch: Launch) -> Result<Ending> {
        let running = self.guard.launch(self.launcher.wrap(1, launch));
        loop {
            if let Some(ended) = running.wait(PACE) {
                return self.proceed().map(|()| ended.how);
            }
            if self.proceed().is_err() {
                running.stop();
            }
        }
    }

    fn proceed(&self) -> Result<()> {
        ensure!(!self.engine.is_closed(), MergeEnd::INTERRUPTED);
        ensure!(!self.owner.run.record.cancel_request().exists(), MergeEnd::CANCELLED);
        Ok(())
    }

    fn announce(&self, step: String) {
        let _ = self.owner.append(Entry::Merging { step });
    }

    /// An earlier merge's reply may name any that exists.
    fn new_output(&self, kind: &str) -> PathBuf {
        let path = |number| self.owner.run.spec.output_dir.join(format!("merge-{kind}-{number}.txt"));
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
