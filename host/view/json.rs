//! Runs for programs. These fields are a promise: one may be added, never changed or removed.

use serde::ser::{Error as _, Serialize, SerializeMap, SerializeSeq, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::options::options_json;
use super::page::Page;
use super::spending::{agents_json, retired};
use super::text::timestamp;
use super::verdict::{deleted, waiting};
use super::{View, causes};
use crate::run::{Phase, Spec, State, Status, Stream, Usage};
use crate::worktree::{Change, Edits, MergeResult};

pub const JSON_PAGE: usize = 100;
const EXCERPT: usize = 2000;

/// A run without its items.
pub fn run_json(spec: &Spec, state: &State, now: u64) -> Value {
    let (name, halt) = match &state.phase {
        _ if state.merging.is_some() => ("merging", None),
        Phase::Running => ("running", None),
        Phase::Finished => ("finished", None),
        Phase::Stopped(halt) => ("stopped", Some(halt)),
    };
    let message = state.merge_failure().map(|it| causes::merge_failure(it).to_owned()).or(halt.and_then(causes::halt));
    let counts = Status::ALL.map(|status| (status.name(), state.counts.of(status)));
    let counts = [("total", spec.total)].into_iter().chain(counts).map(|(name, count)| (name.to_owned(), count.into()));
    let notes = retired(state).chain(state.notes.iter().cloned()).chain(super::checkout::checkout_notes(state));
    json!({
        "run_id": spec.id,
        "output_dir": spec.output_dir,
        "next_offset": null,
        "state": name,
        "detached": state.is_detached,
        "retry_at": state.retry_at(now).map(timestamp),
        "stop_reason": halt.map(|halt| halt.reason().name()),
        "message": message.or_else(|| waiting(state)),
        "notes": notes.chain(deleted(spec)).chain(causes::damage(spec, state)).collect::<Vec<_>>(),
        "counts": counts.collect::<Map<_, _>>(),
        "usage": usage_json(state.usage()),
        "agents": agents_json(state, spec.agent()),
        "options": options_json(spec, &state.controls),
    })
}

/// An item's fields. Its answer stays text, because a `Value` would round long numbers.
pub struct ItemJson {
    pub fields: Value,
    pub answer: Option<String>,
}

impl Serialize for ItemJson {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let answer =
            self.answer.as_deref().map(serde_json::from_str::<&RawValue>).transpose().map_err(S::Error::custom)?;
        let mut map = out.serialize_map(None)?;
        for (name, value) in self.fields.as_object().into_iter().flatten() {
            if name == "answer" { map.serialize_entry(name, &answer) } else { map.serialize_entry(name, value) }?;
        }
        map.end()
    }
}

impl View<'_> {
    /// Serialises item by item, so a page of any size takes little memory.
    pub fn json<'a>(&'a self, page: &'a Page) -> impl Serialize + 'a {
        Document(self, page)
    }

    /// With up to `most` bytes of output.
    pub fn item_json(&self, index: usize, most: usize) -> anyhow::Result<ItemJson> {
        let item = self.state.item(index);
        let last_merge = self.state.last_merge.as_ref().filter(|_| self.forecast);
        let merge = last_merge.and_then(|end| end.forecast(index)).or(item.merge());
        let path = |stream| (item.attempts > 0).then(|| self.run.outputs.path(index, stream));
        let delivery = match merge {
            Some(MergeResult::Delivered(delivery)) => Some((&*delivery.branch, &*delivery.commit)),
            _ => item.edit.as_ref().and_then(|edit| edit.delivery()),
        };
        let output = self.output(index, most).1;
        let fields = json!({
            "index": index,
            "item": String::from_utf8_lossy(self.run.list.item(index)),
            "status": item.status,
            "exit_code": item.exit_code,
            "signal": item.signal,
            "attempts": item.attempts,
            "duration_ms": item.duration_ms.filter(|_| item.attempts > 0),
            "error": item.error.as_ref().map(|error| causes::problem(error)),
            "output": (!output.is_gone).then_some(output.text),
            "stdout_path": path(Stream::Stdout),
            "stderr_path": path(Stream::Stderr),
            "usage": usage_json(self.state.usage_of(index)),
            "answer": null,
            "agent": self.agent_of(index),
            "model": item.model,
            "judge_reason": item.verdict,
            "denied": item.denied(),
            "changes": item.change().map(change_json),
            "ref": item.unmerged().map(|_| Edits::ref_name(&self.run.spec.id, index)),
            "merge": merge.map(MergeResult::name),
            "branch": delivery.map(|(branch, _)| branch),
            "commit": delivery.map(|(_, commit)| commit).filter(|commit| !commit.is_empty()),
            "merge_error": merge.filter(|merge| merge.is_left_out()).map(super::merge::describe),
        });
        Ok(ItemJson { fields, answer: self.structured_answer(index)? })
    }

    /// Who made the item's latest attempt. A record of format 1 has one agent, and does not say so each time.
    pub fn agent_of(&self, index: usize) -> Option<&str> {
        let item = self.state.item(index);
        item.agent.as_deref().map(String::as_str).or(self.run.spec.agent()).filter(|_| item.attempts > 0)
    }

    /// The item's answer as compact JSON, if it matched the run's schema.
    pub fn structured_answer(&self, index: usize) -> anyhow::Result<Option<String>> {
        let answer = self.state.item(index).answer().filter(|answer| answer.structured);
        answer.map(|answer| self.run.whole_answer(answer)).transpose()
    }
}

struct Document<'a>(&'a View<'a>, &'a Page);
struct Items<'a>(&'a View<'a>, &'a Page);

impl Serialize for Document<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(view, page) = *self;
        let mut head = run_json(&view.run.spec, &view.state, view.now);
        head["next_offset"] = page.offset_after(page.items.len()).into();
        if deleted(&view.run.spec).is_none() && page.items.iter().any(|(index, _)| view.lost_output(*index).is_some()) {
            let note = "Some output files have been deleted since; `output` is null for those.";
            head["notes"].as_array_mut().into_iter().for_each(|notes| notes.push(note.into()));
        }
        let mut map = out.serialize_map(None)?;
        head.as_object().into_iter().flatten().try_for_each(|(name, value)| map.serialize_entry(name, value))?;
        map.serialize_entry("items", &Items(view, page))?;
        map.end()
    }
}

impl Serialize for Items<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut items = out.serialize_seq(None)?;
        for (index, _) in &self.1.items {
            items.serialize_element(&self.0.item_json(*index, EXCERPT).map_err(S::Error::custom)?)?;
        }
        items.end()
    }
}

fn change_json(change: &Change) -> Value {
    let paths: Vec<_> = change.files.iter().map(|file| &file.path).collect();
    json!({ "files": change.file_count, "added": change.added, "removed": change.removed, "paths": paths })
}

pub fn usage_json(usage: Option<Usage>) -> Value {
    json!({
        "input_tokens": usage.map(|usage| usage.input_tokens),
        "output_tokens": usage.map(|usage| usage.output_tokens),
        "cached_tokens": usage.map(|usage| usage.cached_tokens),
        // Without the noise that summing fractions leaves.
        "cost_usd": usage.and_then(|usage| usage.cost_usd).map(|cost| (cost * 1e9).round() / 1e9),
    })
}
