//! The reply to a merge: what landed, what did not and why, and how to redo that.

use std::collections::BTreeSet;

use serde_json::json;

use super::causes::merge_failure;
use super::changes::totals;
use super::text::{capital, fit, line, plural, ranges};
use super::{View, Voice};
use crate::run::{MergeEnd, Work};
use crate::template::quote;
use crate::worktree::MergeResult;

/// A longer command or prompt is not repeated: the caller has it.
const LONGEST_REPEATED: usize = 400;
const MOST_ITEMS_REPEATED: usize = 20;

impl View<'_> {
    pub fn merge_reply(&self) -> String {
        let text = match &self.state.last_merge {
            Some(_) => self.merge_report(self.room(400)) + &self.after_merge().unwrap_or_default(),
            None => self.verdict(),
        };
        fit(text, self.budget)
    }

    /// The latest merge, unless the run has gone on since.
    pub fn merge_report(&self, room: usize) -> String {
        let Some(end) = &self.state.last_merge else { return String::new() };
        if let Some(failure) = &end.failure {
            return format!("{}\n", capital(merge_failure(failure)));
        }
        let left_out = self.left_out(end);
        let mut text = self.headline(end, &left_out);
        let mut redo = String::new();
        if !end.dry_run && !left_out.is_empty() {
            redo = self.redo(&left_out);
        }
        for (position, (index, outcome)) in left_out.iter().enumerate() {
            let entry = format!("  {index} {}: {}\n", self.name(*index), describe(outcome));
            if text.len() + entry.len() + redo.len() > room {
                text += &format!("  and {} more", left_out.len() - position);
                if !end.dry_run {
                    text += &format!(": {}", self.voice.page(self.id(), Some(outcome.name()), None, 0));
                }
                text += "\n";
                break;
            }
            text += &entry;
        }
        text + &redo
    }

    /// Whether the latest merge left out none of the items that it was asked for.
    pub fn merged_everything(&self, indexes: Option<&BTreeSet<usize>>) -> bool {
        let was_asked_for = |(index, _): &(usize, &MergeResult)| indexes.is_none_or(|indexes| indexes.contains(index));
        let is_whole = |end: &MergeEnd| end.failure.is_none() && !self.left_out(end).iter().any(was_asked_for);
        self.state.last_merge.as_deref().is_some_and(is_whole)
    }

    fn after_merge(&self) -> Option<String> {
        self.unmerged().filter(|_| self.state.last_merge.as_ref().is_some_and(|end| !end.dry_run))
    }

    /// Also those that an earlier merge left out and this one did not try.
    fn left_out<'a>(&'a self, end: &'a MergeEnd) -> Vec<(usize, &'a MergeResult)> {
        let outcomes =
            self.state.items().filter_map(|(index, item)| Some((index, end.forecast(index).or(item.merge())?)));
        outcomes.filter(|(_, outcome)| outcome.is_left_out()).collect()
    }

    fn headline(&self, end: &MergeEnd, left_out: &[(usize, &MergeResult)]) -> String {
        let with = |wanted: MergeResult| -> Vec<usize> {
            end.outcomes.iter().filter(|(_, outcome)| *outcome == wanted).map(|(index, _)| *index).collect()
        };
        let named = |indexes: &[usize]| format!("{} ({})", plural(indexes.len(), "item"), ranges(indexes, 200));
        let (merged, unchanged, discarded) =
            (with(MergeResult::Merged), with(MergeResult::Unchanged), with(MergeResult::Discarded));
        let mut sentences = Vec::new();
        if end.dry_run {
            sentences.push("Dry run, nothing changed.".to_owned());
        }
        if !merged.is_empty() {
            let root = self.run.spec.base.as_ref().map(|base| base.root.display().to_string()).unwrap_or_default();
            let verb = if end.dry_run { "Would merge" } else { "Merged" };
            let totals = totals(merged.iter().map(|index| self.state.item(*index)));
            sentences.push(format!("{verb} {} into {root} as uncommitted changes, {totals}.", named(&merged)));
            sentences.extend(end.checked.then(|| "The check passes.".into()));
        } else if discarded.is_empty() {
            let count =
                |wanted: MergeResult| self.state.items().filter(|(_, item)| item.merge() == Some(&wanted)).count();
            let earlier = [(count(MergeResult::Merged), "already"), (count(MergeResult::Discarded), "discarded")];
            let earlier = earlier.iter().filter(|(count, _)| *count > 0);
            let earlier: Vec<_> =
                earlier.map(|(count, how)| format!("{} had been {how}", plural(*count, "item"))).collect();
            let earlier = if earlier.is_empty() { String::new() } else { format!(": {}", earlier.join(", ")) };
            sentences.push(format!("Nothing {} merged{earlier}.", if end.dry_run { "would be" } else { "was" }));
        }
        if !discarded.is_empty() {
            sentences.push(format!(
                "{} {}.",
                if end.dry_run { "Would discard" } else { "Discarded" },
                named(&discarded)
            ));
        }
        sentences.extend((!unchanged.is_empty()).then(|| format!("{} changed no file.", named(&unchanged))));
        let left = if left_out.is_empty() {
            String::new()
        } else {
            format!("Left out whole, {}:\n", plural(left_out.len(), "item"))
        };
        format!("{}\n{left}", sentences.join(" "))
    }

    fn redo(&self, left_out: &[(usize, &MergeResult)]) -> String {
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
        let has_conflict = left_out.iter().any(|(_, outcome)| matches!(outcome, MergeResult::Conflict { .. }));
        let union = if has_conflict {
            "If a file should keep both sides' lines, as a changelog does, merge again with it in union.\n"
        } else {
            ""
        };
        format!(
            "{union}To redo them on the merged files:\n  {calls}\nTo drop the old changes: {}\n",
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
    match outcome {
        MergeResult::Conflict { files } => {
            format!(
                "conflict in {}",
                files.iter().map(|file| line(file.as_bytes(), 200)).collect::<Vec<_>>().join(", ")
            )
        }
        MergeResult::MergeCheckFailed { reason } => format!("fails the merge's check: {reason}"),
        other => other.name().into(),
    }
}
