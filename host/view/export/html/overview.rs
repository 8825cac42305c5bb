//! What the page says of the run as a whole.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::run::{Aim, Begin, Controls, Item, MergeEnd, Stream};
use crate::view::options::options_json;
use crate::view::text::{capital, plural};
use crate::view::{View, run_json};

/// The texts that a redo can replace.
const REPLACEABLE: [&str; 4] = ["prompt", "command", "check", "judge"];

impl View<'_> {
    pub(super) fn overview(&self, turns: &[Begin], fields: &[String]) -> Value {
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
            "shelves": self.shelves().iter().map(|folder| folder.to_string_lossy()).collect::<Vec<_>>(),
            "created_at": spec.created_at,
            "options": self.options(&state.controls),
            "turns": turns.iter().map(|turn| self.page_turn(turn)).collect::<Vec<_>>(),
            "agents": run["agents"],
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

    /// The page may be passed on, so it has only the name of the folder.
    fn options(&self, controls: &Controls) -> Map<String, Value> {
        let mut options = options_json(&self.run.spec, controls);
        options.shift_remove("cwd");
        options
    }

    /// What a turn said to its items, where that is not what the run now says.
    fn page_turn(&self, turn: &Begin) -> Value {
        let (mut then, now) = (self.options(&turn.controls), self.options(&self.state.controls));
        then.retain(|name, text| REPLACEABLE.contains(&name.as_str()) && now.get(name) != Some(text));
        json!({"options": then, "follow_up": turn.redo.as_ref().and_then(|redo| redo.follow_up.as_ref())})
    }

    /// The folders with what `show` does not search: the files of judges and of earlier attempts.
    fn shelves(&self) -> Vec<PathBuf> {
        let outputs = &self.run.outputs;
        let is_redone = |(_, item): &(usize, &Item)| item.tries() < item.attempts && self.spec.base.is_some();
        let patch = self.state.items().find(is_redone).map(|(index, _)| outputs.path(index, Stream::Patch));
        let has_any = self.spec.judge.is_some() || self.state.items().any(|(_, item)| item.attempts > 1);
        let folders = [has_any.then_some(&*self.spec.output_dir), patch.as_deref().and_then(Path::parent)];
        folders.into_iter().flatten().map(Path::to_owned).collect()
    }

    /// What the totals of tokens and cost leave out.
    fn uncounted(&self) -> impl Iterator<Item = String> {
        let (usage, accounts) = (self.state.usage(), &self.state.accounts);
        let silent: usize = accounts.iter().map(|account| account.unmetered).sum();
        let unpriced = accounts.iter().map(|account| account.unpriced_tokens).fold(0, u64::saturating_add);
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
    let has_merged = end.aim == Aim::Merge && end.outcomes.iter().any(|(_, outcome)| outcome.is_done());
    let notes = [
        end.dry_run.then(|| "The latest merge was a dry run, and changed nothing.".to_owned()),
        (has_merged && end.checked).then(|| "The latest merge passed its check.".to_owned()),
        end.together.as_ref().map(|why| format!("Those left out may need each other. With all applied: {why}")),
    ];
    notes.into_iter().flatten().collect()
}
