//! One page that needs nothing else. The run goes into it as JSON, and `page.js` draws a hundred rows at a time.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::{Value, json};

use crate::run::Stream;
use crate::view::text::printable;
use crate::view::{View, causes, merge, run_json};
use crate::worktree::MergeResult;

const PAGE: &str = include_str!("page.html");
/// All items' output shares this, so that a browser opens the page quickly.
const OUTPUT_BYTES: u64 = 24 << 20;
const LONGEST_OUTPUT: u64 = 256 << 10;
const SHORTEST_OUTPUT: u64 = 200;

impl View<'_> {
    pub(super) fn html(&self, out: &mut impl Write) -> Result<()> {
        let history = self.run.history(self.now)?;
        let page = PAGE.replace("/*STYLE*/", include_str!("page.css")).replace("/*SCRIPT*/", include_str!("page.js"));
        let (before, after) = page.split_once("/*DATA*/").expect("the page has a place for its data");
        write!(out, "{before}{{\"run\":{},\"attempts\":", embedded(&self.overview()))?;
        let began = history.first().map_or(0, |span| span.start);
        let since = |time: u64| time.saturating_sub(began);
        write_array(
            out,
            history.iter().map(|it| json!([it.index, it.slot, since(it.start), since(it.end), it.status])),
        )?;
        write!(out, ",\"items\":")?;
        let most = self.share_of_output();
        write_array(out, self.state.items().map(|(index, _)| self.page_item(index, most)))?;
        Ok(write!(out, "}}{after}")?)
    }

    fn overview(&self) -> Value {
        let (spec, run) = (&self.run.spec, run_json(&self.run.spec, &self.state, self.now));
        let notes = [&run["message"]].into_iter().chain(run["notes"].as_array().into_iter().flatten());
        json!({
            "id": spec.short_id(),
            "folder": spec.cwd.file_name().map(|name| name.to_string_lossy()),
            "created_at": spec.created_at,
            "agent": spec.agent(),
            "model": self.state.controls.model,
            "template": spec.template(),
            "check": spec.check,
            "setup": spec.setup,
            "columns": spec.columns,
            "state": run["state"],
            "stop_reason": run["stop_reason"],
            "notes": notes.filter(|note| note.is_string()).collect::<Vec<_>>(),
            "counts": run["counts"],
            "usage": self.state.usage(),
            "elapsed_ms": self.state.elapsed(self.now).as_millis() as u64,
        })
    }

    fn page_item(&self, index: usize, most: usize) -> Value {
        let item = self.state.item(index);
        let outputs = self.streams(index).map(|(name, stream)| match self.excerpt(index, stream, most) {
            excerpt if excerpt.is_gone => ("note", format!("The {name} file has been deleted.")),
            excerpt => (name, excerpt.text),
        });
        let left_out = item.merge().filter(|merge| merge.is_left_out()).map(merge::describe).unwrap_or_default();
        let outputs = outputs
            .chain([("denied", item.denied().join("\n")), ("merge", left_out)])
            .filter(|(_, text)| !text.is_empty());
        let mut json = json!({
            "index": index,
            "item": printable(self.run.list.item(index)),
            "cells": (!self.run.spec.columns.is_empty()).then(|| self.cells(index)),
            "status": item.status,
            "attempts": item.attempts,
            "duration_ms": item.duration_ms.filter(|_| item.attempts > 0),
            "cause": item.error.as_ref().map(|error| causes::cause(error)),
            "line": item.error.as_ref().map(|error| &error.line),
            "usage": self.state.usage_of(index),
            "change": item.change().map(|change| json!({"added": change.added, "removed": change.removed})),
            "merge": item.merge().map(MergeResult::name),
            "outputs": outputs.map(|(name, text)| json!({"name": name, "text": text})).collect::<Vec<_>>(),
        });
        json.as_object_mut().expect("built as an object").retain(|_, value| !value.is_null());
        json
    }

    /// Those worth showing, under the names that the page gives them.
    fn streams(&self, index: usize) -> impl Iterator<Item = (&'static str, Stream)> {
        let (spec, item) = (&self.run.spec, self.state.item(index));
        let streams = [
            (true, if item.answer().is_some() { "answer" } else { "stdout" }, Stream::Stdout),
            (self.shows_stderr(index), "stderr", Stream::Stderr),
            (spec.base.is_some(), "diff", Stream::Patch),
            (spec.check.is_some(), "check", Stream::Check),
        ];
        streams.into_iter().filter(|(is_shown, ..)| *is_shown).map(|(_, name, stream)| (name, stream))
    }

    /// The most bytes that one stream may have. What the short ones leave goes to the long ones.
    fn share_of_output(&self) -> usize {
        let size = |index: usize, stream: Stream| match (stream, self.state.item(index).answer()) {
            (Stream::Stdout, Some(answer)) if answer.file.is_none() => answer.text.len() as u64,
            (Stream::Stdout, Some(_)) => LONGEST_OUTPUT,
            _ if !self.may_have(index, stream) => 0,
            _ => self.run.outputs.path(index, stream).metadata().map_or(0, |metadata| metadata.len()),
        };
        let sizes = self.state.items().flat_map(|(index, _)| self.streams(index).map(move |(_, it)| size(index, it)));
        let sizes: Vec<u64> = sizes.filter(|size| *size > 0).collect();
        let mut most = LONGEST_OUTPUT;
        while most > SHORTEST_OUTPUT && sizes.iter().map(|size| most.min(*size)).sum::<u64>() > OUTPUT_BYTES {
            most = most * 4 / 5;
        }
        most as usize
    }
}

fn write_array(out: &mut impl Write, values: impl Iterator<Item = Value>) -> io::Result<()> {
    write!(out, "[")?;
    for (at, value) in values.enumerate() {
        write!(out, "{}{}", if at > 0 { ",\n" } else { "" }, embedded(&value))?;
    }
    write!(out, "]")
}

/// With no `<`, nothing can end the script element or open a comment in it.
fn embedded(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}
