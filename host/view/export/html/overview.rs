//! What the page says of the run as a whole.

use serde_json::{Value, json};

use crate::run::{Aim, MergeEnd};
use crate::view::text::{capital, plural};
use crate::view::{View, run_json};
use crate::worktree::MergeResult;

impl View<'_> {
    pub(super) fn overview(&self, fields: &[String]) -> Value {
        let (spec, state, run) = (&self.spec, &self.state, run_json(&self.spec, &self.state, self.now));
        let notes = [&run["message"]].into_iter().chain(run["notes"].as_array().into_iter().flatten());
        let notes = notes.filter_map(Value::as_str).map(capital).chain(self.uncounted());
        let schema = self.schema().unwrap_or_default();
        let field = |name: &String| {
            let values = schema["properties"][name]["enum"].as_array().into_iter().flatten();
            let order = values.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
            json!({"name": name, "order": order.collect::<Vec<_>>()})
        };
        json!({
            "id": spec.short_id(),
            "folder": spec.cwd.file_name().map(|name| name.to_string_lossy()),
            // Only there can earlier attempts' output be searched.
            "output_dir": state.items().any(|(_, item)| item.attempts > 1).then(|| spec.output_dir.to_string_lossy()),
            "created_at": spec.created_at,
            "agent": spec.agent(),
            "model": state.controls.model,
            "asked": self.asked(),
            "columns": spec.columns,
            "fields": fields.iter().map(field).collect::<Vec<_>>(),
            "state": run["state"],
            "stop_reason": run["stop_reason"],
            "notes": notes.collect::<Vec<_>>(),
            "counts": run["counts"],
            "usage": state.usage(),
            "elapsed_ms": state.elapsed(self.now).as_millis() as u64,
            "merge_notes": state.last_merge.as_deref().map(merge_notes),
        })
    }

    /// Each option that says what an item is to do, under its label.
    fn asked(&self) -> Vec<(&'static str, String)> {
        let spec = &self.spec;
        let options = [
            (if spec.agent().is_some() { "Prompt" } else { "Command" }, Some(spec.template().to_owned())),
            ("Check", spec.check.clone()),
            ("Setup", spec.setup.clone()),
            ("Base", spec.from.clone()),
        ];
        options.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
    }

    /// What the totals of tokens and cost leave out.
    fn uncounted(&self) -> impl Iterator<Item = String> {
        let (usage, silent, unpriced) = (self.state.usage(), self.state.unmetered, self.state.unpriced_tokens);
        let has_cost = usage.is_some_and(|usage| usage.cost_usd.is_some());
        let notes = [
            (usage.is_some() && silent > 0).then(|| format!("{} reported no usage.", plural(silent, "attempt"))),
            (has_cost && unpriced > 0).then(|| format!("The cost leaves out {unpriced} tokens that came with none.")),
        ];
        notes.into_iter().flatten()
    }
}

/// What the items' own outcomes do not say of the latest merge.
fn merge_notes(end: &MergeEnd) -> Vec<String> {
    let has_merged = end.aim == Aim::Merge && end.outcomes.iter().any(|(_, outcome)| *outcome == MergeResult::Merged);
    let notes = [
        end.dry_run.then(|| "The latest merge was a dry run, and changed nothing.".to_owned()),
        (has_merged && end.checked).then(|| "The latest merge passed its check.".to_owned()),
        end.together.as_ref().map(|why| format!("Those left out may need each other. With all applied: {why}")),
    ];
    notes.into_iter().flatten().collect()
}
