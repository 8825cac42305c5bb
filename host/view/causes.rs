//! The words for why an item failed, why a run stopped, and what it waits for.

use std::time::Duration;

use crate::run::{Cap, Halt, Holdup, MergeFailure, Problem, ProblemKind, Spec, State, Step, seconds};

/// What replies group by, such as "failed with exit 1".
pub fn cause(problem: &Problem) -> String {
    let time = |ms: u64| seconds(Duration::from_millis(ms));
    let (verb, how) = match &problem.kind {
        ProblemKind::Exit { code } => ("failed", format!("with exit {code}")),
        ProblemKind::Signal { signal } => ("failed", format!("with signal {signal}")),
        ProblemKind::TimedOut { ms } => ("timed out", format!("after {}", time(*ms))),
        ProblemKind::Silent { ms } => ("timed out", format!("after {} without output", time(*ms))),
        ProblemKind::TooMuchOutput => ("failed", "with too much output".into()),
        ProblemKind::Unfit | ProblemKind::NotSpawned => ("failed", "to start".into()),
        ProblemKind::LostNode => ("lost", "its step".into()),
        ProblemKind::DeletedWorktree => return "deleted its worktree".into(),
        ProblemKind::Unsavable => return "made a change that git cannot save".into(),
        ProblemKind::Adapter => ("failed", "in the adapter".into()),
        ProblemKind::Auth => ("could not", "sign in".into()),
        ProblemKind::RateLimit => ("met", "a rate limit".into()),
        ProblemKind::Collision => ("failed", "at start-up".into()),
        ProblemKind::Agent => ("failed", "in the agent".into()),
        ProblemKind::Schema => ("failed", "the schema".into()),
        ProblemKind::OutOfBounds => return "changed files outside may_change".into(),
        ProblemKind::Refused => return "refused by the judge".into(),
        ProblemKind::Unanswered => return "got no answer in its batch".into(),
        ProblemKind::Worded { words } => return words.clone(),
    };
    match (problem.step, &problem.kind) {
        (Step::Work, _) => format!("{verb} {how}"),
        (Step::Check, ProblemKind::Exit { .. } | ProblemKind::Signal { .. } | ProblemKind::TooMuchOutput) => {
            format!("{verb} the check {how}")
        }
        (Step::Check, _) => format!("{verb} {how} in the check"),
        (Step::Judge, _) => format!("not judged, as the judge {verb} {how}"),
    }
}

/// The cause, and the line that explains it.
pub fn problem(problem: &Problem) -> String {
    if problem.line.is_empty() { cause(problem) } else { format!("{}: {}", cause(problem), problem.line) }
}

/// The cause and the fix, where the stop reason alone does not say.
pub fn halt(halt: &Halt) -> Option<String> {
    Some(match halt {
        Halt::Done | Halt::Cancelled | Halt::Interrupted | Halt::MaxItems | Halt::MaxFailures => return None,
        Halt::Drained => "It was drained, so no item was cut short.".into(),
        Halt::Silence => "Five items in a row timed out in silence. Check the agent and its network.".into(),
        Halt::Uncheckable => {
            "The check's program was not found for three items in a row. Install it, or redo them with another check."
                .into()
        }
        Halt::Unjudgeable => {
            "The judge gave no verdict for three items in a row. Mend it or name another judge_agent; with \
             retry_failed, only their judging is repeated."
                .into()
        }
        Halt::SameFailure { words } => format!(
            "Three items in a row failed alike with no token used, so they are pending again: {}\nMend the agent's \
             account or set-up.",
            if words.is_empty() { "it gave no reason" } else { words }
        ),
        Halt::AtCap { cap, amount, is_ceiling } => {
            let whose = if *is_ceiling { ", a ceiling that only par5.toml can raise" } else { "" };
            format!("Spending reached {} ({amount}){whose}.", cap.name())
        }
        Halt::Unpriced => {
            "The agent reported no cost for this model, so max_cost_usd cannot be kept. Set its `prices` in par5.toml."
                .into()
        }
        Halt::Unmeasured { cap, lacks_prices } => format!(
            "No attempt has reported {}, so {} cannot be kept. If they failed or timed out, mend the cause. If not, {}.",
            if *cap == Cap::MaxCostUsd { "its cost" } else { "tokens" },
            cap.name(),
            if *lacks_prices { "set the agent's `prices` in par5.toml" } else { "use max_items in a new run" }
        ),
        Halt::Auth { agent, index, words } => format!(
            "{agent} could not sign in, at item {index}: {words}\nMend its login or API key. Some clients give this server \
             no keys unless they are told to."
        ),
        Halt::RateLimit { agent, words: Some(words) } => format!("{agent} met a lasting limit: {words}"),
        Halt::RateLimit { agent, words: None } => format!("{agent} met a lasting limit."),
        Halt::Starved { why } => format!("{why}. Raise `ulimit -n` or `ulimit -u`, or end other work."),
        Halt::GuardLost => "The process that watched the items was killed.".into(),
        Halt::Worded { words, .. } => words.clone(),
    })
}

/// Why an agent could not go on, to follow "as".
pub fn retirement(why: &Halt) -> String {
    match why {
        Halt::Auth { words, .. } => format!("it could not sign in: {words}"),
        Halt::RateLimit { words: Some(words), .. } => format!("it met a lasting limit: {words}"),
        Halt::SameFailure { words } => format!("three items in a row failed with no token used: {words}"),
        _ => "it met a lasting limit.".into(),
    }
}

/// For a resume that left the failures as they were.
pub fn capped(at_cap: &Halt) -> anyhow::Error {
    anyhow::anyhow!("nothing can run again until more spending is allowed. {}", halt(at_cap).unwrap_or_default())
}

pub fn holdup(holdup: &Holdup) -> String {
    match holdup {
        Holdup::Places => "other runs, which hold all the places that the agent's max_concurrency allows".into(),
        Holdup::Allocation { said } if said.is_empty() => "a Slurm allocation".into(),
        Holdup::Allocation { said } => format!("a Slurm allocation ({})", said.join("; ")),
    }
}

pub fn merge_failure(failure: &MergeFailure) -> &str {
    match failure {
        MergeFailure::Cancelled => "the merge was cancelled.",
        MergeFailure::RepairCancelled => {
            "the merge was cancelled. What it had merged stays, and the same call goes on."
        }
        MergeFailure::Interrupted => "the merge was interrupted. Merge again to complete it.",
        MergeFailure::Error(words) => words,
    }
}

pub fn damage(spec: &Spec, state: &State) -> Option<String> {
    let lines = state.damaged_lines.iter().map(u64::to_string).reduce(|all, line| format!("{all}, {line}"))?;
    Some(format!(
        "The record of run {} is damaged, at line {lines} of its journal, so items may show as unfinished that are not.",
        spec.short_id()
    ))
}
