//! Runs at a glance, and one that has not started.

use std::time::Duration;

use serde_json::{Value, json};

use super::text::{clip, fit, labelled, line, plural, printable};
use super::verdict::progress;
use super::{Filter, Voice, causes, run_json};
use crate::run::{Listing, Phase, Preview, now_ms, seconds};

const MOST_DAMAGED: usize = 5;

/// `all` is whether the runs are those of every folder.
pub fn runs_text(runs: &Listing, page: &Filter, budget: Option<usize>, all: bool, voice: Voice) -> String {
    let (total, now, offset) = (runs.total(), now_ms(), page.offset.unwrap_or(0));
    let unread =
        runs.damaged.iter().take(MOST_DAMAGED).map(|why| format!("A record is left out: {}.\n", clip(why, 400)));
    let unread: String = unread.collect();
    let mut text = unread.clone()
        + &match total {
            0 if all => return unread + "No runs.",
            0 => return unread + &format!("No runs in this folder; {} shows those of others.", voice.runs(true, 0)),
            _ if offset >= total => return format!("The offset is past the last of {}.", plural(total, "run")),
            _ => format!("{}, newest first:\n", plural(total, "run")),
        };
    let mut next = offset;
    for (spec, state) in runs.from(offset).take(page.limit.unwrap_or(usize::MAX)) {
        let phase = match &state.phase {
            _ if state.merging.is_some() => "merging".into(),
            Phase::Running if state.is_detached => "running (detached)".into(),
            Phase::Running => "running".into(),
            Phase::Finished => "finished".into(),
            Phase::Stopped(halt) => format!("stopped ({})", halt.reason().name()),
        };
        let age = seconds(Duration::from_secs(now.saturating_sub(spec.created_at) / 1000));
        let place =
            if all { format!(" in {}", line(spec.cwd.as_os_str().as_encoded_bytes(), 300)) } else { String::new() };
        let revised = spec.clone().revised(&state.controls);
        let (who, what) = (revised.agent().unwrap_or("shell"), line(revised.template().as_bytes(), 80));
        let entry =
            format!("{} {phase}, {age} ago{place}: {}. {who}: {what}\n", spec.short_id(), progress(&state, now));
        let entry = entry + &causes::damage(spec, &state).map(|damage| format!("  {damage}\n")).unwrap_or_default();
        if next > offset && budget.is_some_and(|budget| text.len() + entry.len() + 60 > budget) {
            break;
        }
        text += &entry;
        next += 1;
    }
    if next < total {
        text += &format!("{} older: {}", total - next, voice.runs(all, next));
    }
    fit(text, budget)
}

/// At most `most` runs, whatever the page's limit.
pub fn runs_json(runs: &Listing, page: &Filter, most: usize) -> Value {
    let (total, now, offset) = (runs.total(), now_ms(), page.offset.unwrap_or(0));
    let shown = runs.from(offset).take(page.limit.unwrap_or(most).min(most));
    let shown: Vec<_> = shown.map(|(spec, state)| run_json(spec, &state, now)).collect();
    let next = Some(offset + shown.len()).filter(|next| *next < total);
    json!({ "runs": shown, "total": total, "next_offset": next, "damaged": runs.damaged.iter().take(most).collect::<Vec<_>>() })
}

pub fn preview_text(preview: &Preview, budget: Option<usize>) -> String {
    let Preview { spec, count, slots, checks, is_detached, setup, agents, judge_agent, notes, items } = preview;
    let what = match spec.batch {
        Some(batch) => format!("{} for {}", plural(count.div_ceil(batch), "agent"), plural(*count, "item")),
        None => plural(*count, if spec.agent().is_some() { "agent" } else { "command" }),
    };
    let from = spec.from.as_ref().map(|from| format!(" at {}", line(from.as_bytes(), 100))).unwrap_or_default();
    let place = format!("{}{}", if spec.base.is_some() { "worktrees of " } else { "" }, spec.cwd.display());
    let through = spec.launcher.as_ref().map(|name| format!(" through the launcher {name}")).unwrap_or_default();
    let checks = checks.map(|checks| format!(" with {} at once", plural(checks, "check"))).unwrap_or_default();
    let detached = if *is_detached { ", detached" } else { "" };
    let mut text = format!(
        "Dry run, nothing started: {what} would run in {place}{from}{through}, {slots} at once{checks}{detached}.\n"
    );
    if agents.len() > 1 {
        text += &format!("Agents, in turn: {}.\n", agents.join(", "));
    }
    text.extend(judge_agent.iter().map(|judge| format!("The judge is {judge}.\n")));
    text.extend(notes.iter().map(|note| format!("{note}\n")));
    let most = budget.map_or(usize::MAX, |budget| (budget / 16).max(100));
    if let Some(setup) = setup {
        text += &format!("Each worktree is set up with: {}\n", line(setup.as_bytes(), most));
    }
    for planned in items {
        text += &format!("{} {}\n", planned.index, line(planned.item.as_bytes(), 200));
        let parts = [
            ("runs", &planned.command),
            ("stdin", &planned.stdin),
            ("check", &planned.check),
            ("may change", &planned.may_change),
            ("judge", &planned.judge),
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
    json!({ "dry_run": true, "cwd": preview.spec.cwd, "total": preview.count, "detached": preview.is_detached, "setup": preview.setup, "base": preview.spec.from, "batch": preview.spec.batch, "agents": preview.agents, "judge_agent": preview.judge_agent, "items": preview.items })
}
