//! Runs at a glance, and one that has not started.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::text::{clip, fit, labelled, line, plural, printable};
use super::verdict::progress;
use crate::run::{Phase, Preview, Spec, State, now_ms, seconds};

/// `all_hint` says how to see the runs of other folders, if they were left out.
pub fn runs_text(
    runs: impl ExactSizeIterator<Item = (Spec, Arc<State>)>,
    budget: Option<usize>,
    all_hint: Option<&str>,
) -> String {
    let (total, now) = (runs.len(), now_ms());
    let mut text = match (total, all_hint) {
        (0, Some(hint)) => return format!("No runs in this folder; {hint} shows those of others."),
        (0, None) => return "No runs.".into(),
        _ => format!("{}, newest first:\n", plural(total, "run")),
    };
    for (position, (spec, state)) in runs.enumerate() {
        let phase = match &state.phase {
            _ if state.merging.is_some() => "merging".into(),
            Phase::Running => "running".into(),
            Phase::Finished => "finished".into(),
            Phase::Stopped(halt) => format!("stopped ({})", halt.reason.name()),
        };
        let age = seconds(Duration::from_secs(now.saturating_sub(spec.created_at) / 1000));
        let place = if all_hint.is_some() { String::new() } else { format!(" in {}", spec.cwd.display()) };
        let (who, what) = (spec.agent().unwrap_or("shell"), line(spec.template().as_bytes(), 80));
        let entry =
            format!("{} {phase}, {age} ago{place}: {}. {who}: {what}\n", spec.short_id(), progress(&state, now));
        if budget.is_some_and(|budget| text.len() + entry.len() + 60 > budget) {
            text += &format!("{} older ones; format=\"json\" has all.", total - position);
            break;
        }
        text += &entry;
    }
    fit(text, budget)
}

pub fn preview_text(preview: &Preview, budget: Option<usize>) -> String {
    let Preview { spec, count, slots, notes, items } = preview;
    let what = plural(*count, if spec.agent().is_some() { "agent" } else { "command" });
    let place = format!("{}{}", if spec.base.is_some() { "worktrees of " } else { "" }, spec.cwd.display());
    let through = spec.launcher.as_ref().map(|name| format!(" through the launcher {name}")).unwrap_or_default();
    let mut text = format!("Dry run, nothing started: {what} would run in {place}{through}, {slots} at once.\n");
    text.extend(notes.iter().map(|note| format!("{note}\n")));
    let most = budget.map_or(usize::MAX, |budget| (budget / 16).max(100));
    for planned in items {
        text += &format!("{} {}\n", planned.index, line(planned.item.as_bytes(), 200));
        let parts = [
            ("runs", &planned.command),
            ("stdin", &planned.stdin),
            ("check", &planned.check),
            ("fails", &planned.error),
        ];
        for (label, part) in parts {
            text.extend(part.as_ref().map(|part| labelled(label, &clip(&printable(part.as_bytes()), most))));
        }
    }
    if *count > items.len() {
        text += &format!("and {} more", count - items.len());
    }
    fit(text, budget)
}

pub fn preview_json(preview: &Preview) -> Value {
    json!({ "dry_run": true, "cwd": preview.spec.cwd, "total": preview.count, "items": preview.items })
}
