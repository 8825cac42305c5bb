//! The reply to a merge: what landed, what did not and why, and how to redo that.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::causes::merge_failure;
use super::changes::totals;
use super::groups::group;
use super::text::{capital, fit, line, plural, ranges};
use super::{View, Voice};
use crate::run::{Aim, Item, MergeEnd, Work};
use crate::template::quote;
use crate::worktree::MergeResult;

/// A longer command or prompt is not repeated: the caller has it.
const LONGEST_REPEATED: usize = 400;
const MOST_ITEMS_REPEATED: usize = 20;

type Outcomes<'a> = [(usize, &'a MergeResult)];

impl View<'_> {
    pub fn merge_reply(&self) -> String {
        fit(if self.state.last_merge.is_some() { self.merge_report(self.room(0)) } else { self.verdict() }, self.budget)
    }

    /// The latest merge, unless the run has gone on since.
    pub fn merge_report(&self, room: usize) -> String {
        let Some(end) = &self.state.last_merge else { return String::new() };
        if let Some(failure) = &end.failure {
            return format!("{}\n", capital(merge_failure(failure)));
        }
        if let Some(reverted) = &end.reverted {
            return super::checkout::revert_report(end, reverted);
        }
        let left_out = self.left_out(end);
        let mut text = self.headline(end) + "\n";
        if left_out.is_empty() {
            return text;
        }
        let count = plural(left_out.len(), "item");
        text += &match end.aim {
            Aim::Revert => format!("Still merged, {count}:\n"),
            _ if left_out.iter().any(|(_, outcome)| outcome.is_partial()) => format!("Left out, {count}:\n"),
            _ => format!("Left out whole, {count}:\n"),
        };
        let advice = if end.aim == Aim::Revert { String::new() } else { self.advice(end, &left_out) };
        let causes = group(left_out.iter().map(|(index, outcome)| (describe(outcome), *index)));
        let mut rest = left_out.len();
        for (cause, indexes) in causes {
            let entry = format!("  {}: {cause}\n", self.several(&indexes));
            if text.len() + entry.len() + advice.len() > room {
                let status = self.state.item(indexes[0]).merge().filter(|_| !end.dry_run).map(MergeResult::name);
                let call = status.map(|status| format!(": {}", self.voice.page(self.id(), Some(status), None, 0)));
                text += &format!("  and {rest} more{}\n", call.unwrap_or_default());
                break;
            }
            text += &entry;
            rest -= indexes.len();
        }
        text + &advice
    }

    /// Whether the latest merge did all that it was asked for.
    pub fn merged_everything(&self) -> bool {
        let is_whole = |end: &MergeEnd| {
            let is_reverted = end.reverted.as_ref().is_none_or(|reverted| reverted.left.count == 0);
            end.failure.is_none()
                && is_reverted
                && self.left_out(end).is_empty()
                && self.missing(end, has_failed).is_empty()
        };
        self.state.last_merge.as_deref().is_some_and(is_whole)
    }

    /// For a merge of the whole run, also those that an earlier merge left out and this one did not try.
    fn left_out<'a>(&'a self, end: &'a MergeEnd) -> Vec<(usize, &'a MergeResult)> {
        let mut outcomes: BTreeMap<_, _> = BTreeMap::new();
        if is_of_all(end) {
            outcomes.extend(self.state.items().filter_map(|(index, item)| Some((index, item.merge()?))));
        }
        for (index, outcome) in &end.outcomes {
            let partial = self.state.item(*index).merge().filter(|it| it.is_partial() && outcome.is_left_out());
            outcomes.insert(*index, partial.unwrap_or(outcome));
        }
        outcomes.into_iter().filter(|(_, it)| it.is_left_out() || matches!(it, MergeResult::Stays { .. })).collect()
    }

    /// The items of this kind that a merge of the whole run had to pass over.
    fn missing(&self, end: &MergeEnd, is_of_kind: fn(&Item) -> bool) -> Vec<usize> {
        let is_open = |item: &Item| matches!(item.merge(), None | Some(MergeResult::Reverted | MergeResult::Unchanged));
        let missing = self.state.items().filter(|(_, item)| is_of_all(end) && is_of_kind(item) && is_open(item));
        missing.map(|(index, _)| index).collect()
    }

    fn headline(&self, end: &MergeEnd) -> String {
        let with = |wanted: MergeResult| -> Vec<usize> {
            end.outcomes.iter().filter(|(_, outcome)| *outcome == wanted).map(|(index, _)| *index).collect()
        };
        let named = |indexes: &[usize]| format!("{} ({})", plural(indexes.len(), "item"), ranges(indexes, 200));
        let [merged, unchanged, discarded, reverted] =
            [MergeResult::Merged, MergeResult::Unchanged, MergeResult::Discarded, MergeResult::Reverted].map(with);
        let tense = |did: &'static str, would: &'static str| if end.dry_run { would } else { did };
        let root = self.run.spec.base.as_ref().map(|base| base.root.display().to_string()).unwrap_or_default();
        let mut sentences = Vec::from_iter(end.dry_run.then(|| "Dry run, nothing changed.".to_owned()));
        if !merged.is_empty() {
            let (verb, totals) = (tense("Merged", "Would merge"), totals(merged.iter().map(|it| self.state.item(*it))));
            sentences.push(format!("{verb} {} into {root} as uncommitted changes, {totals}.", named(&merged)));
            sentences.extend(end.checked.then(|| "The check passes.".into()));
        }
        if !reverted.is_empty() {
            let verb = tense("Reverted", "Would revert");
            sentences.push(format!("{verb} {} in {root}.", named(&reverted)));
            sentences
                .extend((!end.dry_run).then(|| "The next merge takes them again, unless you discard them.".into()));
        }
        if !discarded.is_empty() {
            sentences.push(format!("{} {}.", tense("Discarded", "Would discard"), named(&discarded)));
        }
        if merged.is_empty() && reverted.is_empty() && discarded.is_empty() {
            sentences.push(self.nothing_done(end));
        }
        sentences.extend(end.output_stays.then(|| "The ignored files that they wrote stay.".into()));
        let folder = match &end.output_left[..] {
            [only] => Some(only.as_path()),
            folders => folders.first().and_then(|first| first.parent()),
        };
        sentences.extend(folder.map(|folder| {
            format!("Ignored files whose paths something else has written stay in {}.", folder.display())
        }));
        if !end.written.is_empty() {
            sentences.push(format!("What an interrupted merge wrote stays, in files such as {}.", paths(&end.written)));
        }
        sentences.extend((!unchanged.is_empty()).then(|| format!("{} changed no file.", named(&unchanged))));
        let missing = [(self.missing(end, has_failed), "failed"), (self.missing(end, is_unfinished), "did not finish")];
        for (indexes, why) in missing.iter().filter(|(indexes, _)| !indexes.is_empty()) {
            sentences.push(format!("Missing: {} that {why}.", named(indexes)));
        }
        sentences.join(" ")
    }

    fn nothing_done(&self, end: &MergeEnd) -> String {
        let tense = if end.dry_run { "would be" } else { "was" };
        let count = |wanted: MergeResult| self.state.items().filter(|(_, item)| item.merge() == Some(&wanted)).count();
        match end.aim {
            Aim::Revert if end.outcomes.is_empty() => format!("Nothing {tense} reverted: no such item is merged."),
            Aim::Revert => format!("Nothing {tense} reverted."),
            Aim::Discard => format!("Nothing {tense} discarded: no such item has an unmerged change."),
            Aim::Merge => {
                let earlier = [(count(MergeResult::Merged), "already"), (count(MergeResult::Discarded), "discarded")];
                let earlier = earlier.iter().filter(|(count, _)| *count > 0);
                let earlier: Vec<_> =
                    earlier.map(|(count, how)| format!("{} had been {how}", plural(*count, "item"))).collect();
                let earlier = if earlier.is_empty() { String::new() } else { format!(": {}", earlier.join(", ")) };
                format!("Nothing {tense} merged{earlier}.")
            }
        }
    }

    fn advice(&self, end: &MergeEnd, left_out: &Outcomes) -> String {
        let together = end.together.iter().map(|why| format!("They may need each other. With all applied: {why}\n"));
        let redo = (!end.dry_run).then(|| self.redo(left_out));
        together.chain(self.union_advice(end, left_out)).chain(redo).collect::<Vec<_>>().concat()
    }

    /// The same merge again, with the file in which most items conflict.
    fn union_advice(&self, end: &MergeEnd, left_out: &Outcomes) -> Option<String> {
        let mut conflicts = Vec::new();
        for (index, outcome) in left_out {
            if let MergeResult::Conflict { files, .. } = outcome {
                conflicts.extend(files.iter().map(|file| (file, *index)));
            }
        }
        let untried = conflicts.into_iter().filter(|(file, _)| !end.union.contains(&glob(file)));
        let (file, _) = group(untried).into_iter().rev().max_by_key(|(_, indexes)| indexes.len())?;
        let mut arguments = vec![("union", json!([end.union.clone(), vec![glob(file)]].concat()))];
        arguments.extend(end.indexes.as_ref().map(|indexes| ("indexes", json!(indexes))));
        arguments.extend(end.check.as_ref().map(|check| ("check", json!(check))));
        arguments.extend(end.dry_run.then_some(("dry_run", Value::Bool(true))));
        let mut call = self.merge_call(&arguments);
        if call.len() > 2 * LONGEST_REPEATED {
            call = "merge again with it in union.".into();
        }
        Some(format!("If {} should keep both sides' lines, as a changelog does: {call}\n", line(file.as_bytes(), 200)))
    }

    fn redo(&self, left_out: &Outcomes) -> String {
        let indexes: Vec<_> = left_out.iter().map(|(index, _)| *index).collect();
        let mut statuses: Vec<_> = left_out.iter().map(|(_, outcome)| outcome.name()).collect();
        statuses.sort_unstable();
        statuses.dedup();
        let calls = match self.voice {
            Voice::Tools(_) => self.redo_calls(&statuses),
            Voice::Terminal => self.redo_command(&statuses),
        };
        let mut discard = vec![("discard", true.into())];
        discard.extend((indexes.len() <= MOST_ITEMS_REPEATED).then(|| ("indexes", json!(indexes))));
        format!(
            "To redo them on the merged files:\n  {calls}\nTo drop the old changes: {}\n",
            self.merge_call(&discard)
        )
    }

    /// The options that decide what an item does, and what it may spend.
    fn redo_options(&self) -> Vec<(&'static str, serde_json::Value)> {
        let (spec, mut options) = (&self.run.spec, vec![("worktree", true.into())]);
        if let Work::Agent { agent, access, output_schema, .. } = &spec.work {
            options.extend([("agent", json!(agent)), ("access", json!(access))]);
            options.extend(output_schema.as_ref().map(|schema| ("output_schema", json!(schema))));
        }
        let controls = &self.state.controls;
        let given = [
            ("model", json!(controls.model)),
            ("max_cost_usd", json!(controls.max_cost_usd)),
            ("max_total_tokens", json!(controls.max_total_tokens)),
            ("timeout_seconds", json!(controls.timeout_seconds)),
            ("concurrency", json!(controls.concurrency)),
        ];
        options.extend(given.into_iter().filter(|(_, value)| !value.is_null()));
        options.extend(spec.check.as_ref().map(|check| ("check", json!(check))));
        options.extend(spec.setup.as_ref().map(|setup| ("setup", json!(setup))));
        options.extend((spec.retries > 0).then(|| ("retries", spec.retries.into())));
        options.extend(spec.launcher.as_ref().map(|launcher| ("launcher", json!(launcher))));
        options
    }

    fn redo_calls(&self, statuses: &[&str]) -> String {
        let list = |status| format!("create_list_from_run(run_id=\"{}\", status=\"{status}\")\n  ", self.id());
        let spec = &self.run.spec;
        let (tool, name) = if spec.agent().is_some() {
            ("run_agent_across_list", "prompt")
        } else {
            ("run_shell_across_list", "command")
        };
        let template = Some(spec.template()).filter(|text| text.len() <= LONGEST_REPEATED);
        let template = template.map_or("<the same>".into(), |text| json!(text).to_string());
        let options = self.redo_options().into_iter().map(|(name, value)| format!(", {name}={value}"));
        let (lists, options) = (statuses.iter().map(list).collect::<String>(), options.collect::<String>());
        format!("{lists}{tool}(list_id=<the new list>, {name}={template}{options})")
    }

    fn redo_command(&self, statuses: &[&str]) -> String {
        let spec = &self.run.spec;
        let source = [("from_run", json!(self.id())), ("status", json!(statuses.join(","))), ("cwd", json!(spec.cwd))];
        let options = source.into_iter().chain(self.redo_options());
        let flags: String = options.map(|(name, value)| super::voice::flag(name, &value)).collect();
        format!("par5-mcp run{flags} -- {}", quote(spec.template().as_bytes()))
    }
}

pub fn describe(outcome: &MergeResult) -> String {
    let part = |how: &str, files: &[String]| match files {
        [] => String::new(),
        files => format!("; an interrupted call put a part of it {how} {}, which you have edited since", paths(files)),
    };
    match outcome {
        MergeResult::Conflict { files, partly_in } => format!("conflict in {}{}", paths(files), part("in", partly_in)),
        MergeResult::Stays { files, partly_out } => {
            format!("clashes with later edits to {}{}", paths(files), part("back in", partly_out))
        }
        MergeResult::MergeCheckFailed { reason } => format!("fails the merge's check: {reason}"),
        other => other.name().into(),
    }
}

pub fn paths(files: &[String]) -> String {
    files.iter().map(|file| line(file.as_bytes(), 200)).collect::<Vec<_>>().join(", ")
}

/// A comma would part the values of a flag.
fn glob(file: &str) -> String {
    file.replace(['*', '[', '\\', '!', ',', '\n'], "?")
}

fn is_of_all(end: &MergeEnd) -> bool {
    end.aim == Aim::Merge && end.indexes.is_none()
}

fn has_failed(item: &Item) -> bool {
    item.status.is_failure()
}

fn is_unfinished(item: &Item) -> bool {
    item.status.is_waiting()
}
