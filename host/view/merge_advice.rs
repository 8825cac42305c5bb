//! What to do about the items that a merge left out.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::View;
use super::groups::group;
use super::merge::named;
use super::text::line;
use crate::run::{Halt, MergeEnd};
use crate::worktree::MergeResult;

/// A longer call is not repeated: the caller has it.
const LONGEST_REPEATED: usize = 800;
const MOST_ITEMS_REPEATED: usize = 20;

type Outcomes<'a> = [(usize, &'a MergeResult)];

impl View<'_> {
    pub(super) fn merge_advice(&self, end: &MergeEnd, left_out: &Outcomes) -> String {
        let together = end.together.as_ref().map(|why| format!("They may need each other. With all applied: {why}"));
        let dependent = (!end.dependent.is_empty()).then(|| {
            format!(
                "{} cannot do without your uncommitted work, which goes in no commit. Merge them with no branch, or \
                 commit that work and redo them for a new branch.",
                named(&end.dependent.iter().copied().collect::<Vec<_>>())
            )
        });
        let others: Vec<_> = left_out.iter().copied().filter(|(index, _)| !end.dependent.contains(index)).collect();
        let mut lines = vec![together, dependent, self.union_advice(end, &others)];
        if !end.dry_run {
            // One that was on its way to a second place is still in the first.
            let is_loose = |index: &usize| !self.state.item(*index).merge().is_some_and(MergeResult::is_merged);
            let loose: Vec<_> = left_out.iter().map(|(index, _)| *index).filter(is_loose).collect();
            let discard = (!loose.is_empty()).then(|| {
                let arguments: Vec<_> = [("discard", true.into())].into_iter().chain(few(loose)).collect();
                format!("To drop them: {}", self.merge_call(&arguments))
            });
            // A repair is the better way for as long as there is one.
            let redo = self.repair_advice(end, &others).or_else(|| self.redo_advice(end, &others));
            lines.extend([redo, discard]);
        }
        lines.into_iter().flatten().map(|line| line + "\n").collect()
    }

    /// With the file in which most items conflict.
    fn union_advice(&self, end: &MergeEnd, left_out: &Outcomes) -> Option<String> {
        let mut conflicts = Vec::new();
        for (index, outcome) in left_out {
            if let MergeResult::Conflict { files, .. } = outcome {
                conflicts.extend(files.iter().map(|file| (file, *index)));
            }
        }
        let untried = conflicts.into_iter().filter(|(file, _)| !end.union.contains(&glob(file)));
        let (file, _) = group(untried).into_iter().rev().max_by_key(|(_, indexes)| indexes.len())?;
        let call = self.merge_again(end, &("union", json!([end.union.clone(), vec![glob(file)]].concat())));
        let call = call.unwrap_or_else(|| "merge again with it in union.".into());
        Some(format!("If {} should keep both sides' lines, as a changelog does: {call}", line(file.as_bytes(), 200)))
    }

    fn repair_advice(&self, end: &MergeEnd, left_out: &Outcomes) -> Option<String> {
        let call = self.merge_again(end, &("repair", true.into()));
        let (what, call) = match end.repair_halt() {
            Some(Halt::AtCap { .. }) => (
                "go on, once more spending is allowed",
                call.map(|call| self.voice.raising(call, &self.state.controls)),
            ),
            Some(_) => ("go on", call),
            None => {
                left_out.iter().find(|(index, outcome)| self.state.item(*index).is_repairable(Some(outcome)))?;
                ("redo them on the merged result, and merge that", call)
            }
        };
        Some(format!("To {what}: {}", call.unwrap_or_else(|| "merge again with repair.".into())))
    }

    fn redo_advice(&self, end: &MergeEnd, left_out: &Outcomes) -> Option<String> {
        let all: BTreeSet<_> = left_out.iter().map(|(index, _)| *index).chain(self.failed_repairs(end)).collect();
        let able = all.into_iter().filter(|index| self.state.item(*index).can_start_again());
        let able = Some(able.collect::<Vec<_>>()).filter(|able| !able.is_empty())?;
        let call = self.voice.call(("redo_items", "redo"), self.id(), few(able).as_slice());
        let template = if self.spec.agent().is_some() { "prompt or model" } else { "command" };
        Some(format!("To redo them with a new {template}, add that to: {call}"))
    }

    /// The same call with this argument, unless that is too long.
    fn merge_again(&self, end: &MergeEnd, new: &(&'static str, Value)) -> Option<String> {
        let given = [
            ("union", json!(Some(&end.union).filter(|union| !union.is_empty()))),
            ("indexes", json!(end.indexes)),
            ("check", json!(end.check)),
            ("timeout_seconds", json!(end.timeout_seconds)),
            ("branch", json!(end.branch)),
            ("message", json!(end.message)),
            ("dry_run", json!(end.dry_run.then_some(true))),
        ];
        let kept = given.into_iter().filter(|(name, value)| *name != new.0 && !value.is_null());
        let arguments: Vec<_> = [new.clone()].into_iter().chain(kept).collect();
        Some(self.merge_call(&arguments)).filter(|call| call.len() <= LONGEST_REPEATED)
    }
}

fn few(indexes: Vec<usize>) -> Option<(&'static str, Value)> {
    (indexes.len() <= MOST_ITEMS_REPEATED).then(|| ("indexes", indexes.into()))
}

/// A comma would part the values of a flag.
fn glob(file: &str) -> String {
    file.replace(['*', '[', '\\', '!', ',', '\n'], "?")
}
