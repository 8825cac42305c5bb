//! Merges the chosen items, with the processes that a check of the result needs.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Merger;
use super::request::choose;
use crate::config;
use crate::process::{Ending, Launch};
use crate::run::attempt::{failure, run_setup, script};
use crate::run::options::MergeOptions;
use crate::run::state::{Item, seconds};
use crate::template::{Role, without_items};
use crate::worktree::{Check, Edits, Findings, Mapping, Merge, MergeResult, Preparation, Recorder, Worktree};

impl Merger<'_> {
    /// A repair's `wave` takes the place of the items that the caller chose.
    pub(super) fn merge(&self, store: &Edits, wave: Option<&BTreeSet<usize>>, record: Recorder) -> Result<Findings> {
        let options = MergeOptions { indexes: wave.or(self.options.indexes.as_ref()).cloned(), ..self.options.clone() };
        let (histories, mut decided) = choose(self.journal.borrow().state, &options);
        let (mut candidates, mut parcels) = (Vec::new(), Vec::new());
        if let Some(targets) = &self.targets {
            for history in histories {
                let edit = self.journal.borrow().state.item(history.index).edit.clone().unwrap_or_default();
                ensure!(
                    edit.in_checkout().is_none(),
                    "item {} is merged into your files, so nothing was committed. Take it out with revert first, or \
                     leave it out with indexes.",
                    history.index
                );
                parcels.push(targets.parcel(&self.record, history, edit.is_settled())?);
            }
        } else {
            let (able, stuck) = store.for_checkout(&histories)?;
            candidates = able;
            decided.extend(stuck);
        }
        if candidates.is_empty() && parcels.is_empty() {
            return record(&decided).map(|()| Findings::default());
        }
        let setup = |text: &str, mapping: &Mapping| {
            self.announce("setting up a worktree for the check".into());
            let output = self.new_output("setup");
            run_setup(&self.shell, text, mapping, &output, self.owner.settings.agent_idle, &|launch| self.run(launch))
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
        // Each wave starts from a tree that the one before has checked.
        let session = wave.map(|_| self.session.to_string());
        let key = serde_json::json!([
            self.check,
            options.timeout_seconds,
            preparation.setup,
            options.branch.is_some(),
            session
        ]);
        let has_begun = || {
            let has_begun = |item: &Item| item.is_repaired() || item.merge().is_some_and(MergeResult::is_merged);
            self.journal.borrow().state.items().any(|(_, item)| has_begun(item))
        };
        let may_blame_all = parcels.iter().any(|it| it.branch != parcels[0].branch) || (options.repair && has_begun());
        let is_kept = options.dry_run || wave.is_some();
        let check = Check { preparation, key: key.to_string(), run: &check, is_kept, may_blame_all };
        let merge = Merge {
            candidates: &candidates,
            union: &options.union,
            check: self.check.is_some().then_some(check),
            dry_run: options.dry_run,
            proceed: &|| self.proceed(),
        };
        let findings =
            if parcels.is_empty() { store.merge(&merge, record) } else { store.deliver(&parcels, &merge, record) }?;
        record(&decided).map(|()| findings)
    }

    /// Why it failed, if it did.
    fn check(&self, slot: &Worktree, timeout: Option<Duration>) -> Result<Option<String>> {
        let (text, output) = (self.check.as_deref().unwrap_or_default(), self.new_output("check"));
        let mapping = slot.mapping();
        let launch = mapping.apply(script(&self.shell, &without_items(text, Role::Check), &mapping.cwd, &output))?;
        let how = self.run(Launch { sweep: true, timeout, ..launch })?;
        mapping.restore_file(&output);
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

    /// An earlier merge's reply may name any that exists.
    fn new_output(&self, kind: &str) -> PathBuf {
        let path = |number| self.record.spec.output_dir.join(format!("merge-{kind}-{number}.txt"));
        (1..u32::MAX).map(path).find(|path| !path.exists()).unwrap_or_else(|| path(0))
    }
}

/// An item may make the tests loop for ever. Until the check has passed once, nothing says how long it should take.
fn time_limit(asked_seconds: Option<f64>, slowest_pass: Option<Duration>) -> Option<Duration> {
    match asked_seconds {
        Some(seconds) => config::unless_zero(seconds),
        None => slowest_pass.map(|pass| (pass * 10).max(Duration::from_mins(5))),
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
