//! What the page holds of one item: how it stands, what a merge made of it, and each attempt.

use anyhow::Result;
use serde_json::{Value, json};

use crate::run::{Attempt, Item, Span};
use crate::view::rows::{Cell, Column};
use crate::view::text::{clip, printable};
use crate::view::{View, causes, changes, merge};
use crate::worktree::MergeResult;

impl View<'_> {
    /// With up to `most` bytes of each stream, and of each field of its answer.
    pub(super) fn page_item(
        &self,
        index: usize,
        attempts: &[Attempt],
        fields: &[String],
        most: usize,
    ) -> Result<Value> {
        let item = self.state.item(index);
        let fields = self.row(index, &fields.iter().cloned().map(Column::Answer).collect::<Vec<_>>())?;
        let field = |cell: &Cell| cell.as_ref().map(|text| clip(&printable(text), most));
        let change =
            item.change().map(|it| json!({"added": it.added, "removed": it.removed, "files": changes::files(it)}));
        let delivery = item.edit.as_ref().and_then(|edit| edit.delivery());
        Ok(json!({
            "index": index,
            "item": printable(self.run.list.item(index)),
            "cells": (!self.spec.columns.is_empty()).then(|| self.cells(index)),
            "status": item.status,
            "duration_ms": item.duration_ms.filter(|_| item.attempts > 0),
            "cause": item.error.as_ref().map(|error| causes::cause(error)),
            "line": item.error.as_ref().map(|error| &error.line),
            "usage": self.state.usage_of(index),
            "fields": fields.iter().any(Option::is_some).then(|| fields.iter().map(field).collect::<Vec<_>>()),
            "change": change,
            "diff": self.diff(index, most),
            "merge": self.page_merge(index, item),
            "branch": delivery.map(|(branch, _)| branch),
            "commit": delivery.map(|(_, commit)| commit),
            "attempts": attempts.iter().map(|attempt| self.page_attempt(index, attempt, most)).collect::<Vec<_>>(),
        }))
    }

    fn page_merge(&self, index: usize, item: &Item) -> Option<Value> {
        let forecast = self.state.last_merge.as_ref().and_then(|end| end.forecast(index));
        let forecast = forecast.filter(|it| !matches!(it, MergeResult::Stays { .. }) && Some(*it) != item.merge());
        let outcome = forecast.or(item.merge())?;
        Some(json!({
            "name": outcome.name(),
            "is_forecast": forecast.is_some(),
            "cause": outcome.is_left_out().then(|| merge::describe(outcome)),
        }))
    }

    fn page_attempt(&self, index: usize, attempt: &Attempt, most: usize) -> Value {
        let (item, work) = (&attempt.item, &attempt.spans[0].start);
        let since = |time: u64| time.saturating_sub(self.spec.created_at);
        let spans = attempt.spans.iter();
        let spans = spans.map(|it| json!([it.start.step, it.start.slot, since(it.start.at), since(it.end), it.status]));
        let judgings: Vec<_> = attempt.judgings().map(judging).collect();
        json!({
            "status": attempt.status(),
            "cause": item.error.as_ref().map(|error| causes::cause(error)),
            "line": item.error.as_ref().map(|error| &error.line),
            "agent": work.agent.as_deref().or(self.run.spec.agent()),
            "model": work.model,
            "is_fallback": (work.fallback > 0).then_some(true),
            "is_batched": work.with.map(|_| true),
            "turn": attempt.turn,
            "redo": attempt.redo,
            "usage": attempt.usage(),
            "spans": spans.collect::<Vec<_>>(),
            "judgings": (!judgings.is_empty()).then_some(judgings),
            "outputs": self.page_outputs(index, attempt, most),
        })
    }
}

/// One call of a judge. Its `pass` is missing if it gave no verdict.
fn judging(span: &Span) -> Value {
    let failure = span.error.as_ref().map(|error| causes::problem(error));
    json!({
        "agent": span.start.agent,
        "model": span.start.model,
        "status": span.status,
        "usage": span.usage,
        "pass": span.verdict.as_ref().map(|_| span.error.is_none()),
        "reason": span.verdict.as_ref().map(|reason| printable(reason.as_bytes())).or(failure),
    })
}
