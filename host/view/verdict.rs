//! The top of every reply about a run: how it stands, what it cost, and what to do next.

use std::time::Duration;

use super::text::{capital, dollars, plural, timestamp};
use super::{View, causes};
use crate::run::{Counts, Halt, Item, Phase, Spec, State, Status, Step, StopReason, Usage, seconds};

impl View<'_> {
    pub fn verdict(&self) -> String {
        let (spec, state) = (&self.run.spec, &self.state);
        let what = match (spec.agent(), spec.batch) {
            (Some(_), Some(_)) => "item",
            (Some(_), None) => "agent",
            (None, _) => "command",
        };
        let what = plural(spec.total, what);
        let (time, counts) = (seconds(state.elapsed(self.now)), counts(&state.counts));
        let mut text = match &state.phase {
            _ if state.merging.is_some() => format!("Still merging {what}: {counts}."),
            Phase::Finished => format!("Completed {what} in {time}: {counts}."),
            Phase::Running => format!("Still running {what} after {time}: {counts}."),
            Phase::Stopped(halt) => format!("Stopped ({}) after {time}, of {what}: {counts}.", halt.reason().name()),
        };
        text += self.overwritten();
        text += &format!(" Run {}, output in {}/\n", self.id(), spec.output_dir.display());
        let message =
            if let Phase::Stopped(halt) = &state.phase { causes::halt(halt).as_deref().map(capital) } else { None };
        let message = message.or_else(|| waiting(state));
        let lines = [
            message,
            pause(state, self.now),
            self.spending(),
            self.estimate(),
            self.retried(),
            deleted(spec),
            causes::damage(spec, state),
            self.detached(),
            self.preparing(),
        ];
        let retired: Vec<_> = super::spending::retired(state).collect();
        for line in
            lines.iter().flatten().chain(&retired).chain(&state.notes).chain(&self.unmerged()).chain(&self.next_step())
        {
            text += &format!("{line}\n");
        }
        text
    }

    /// For a resume that found no item to run.
    pub fn nothing_to_resume(&self) -> String {
        if self.state.counts.failures() == 0 {
            return "Nothing to resume.\n".into();
        }
        let call = self.voice.call(("resume_run", "resume"), self.id(), &[("retry_failed", true.into())]);
        format!("Nothing to resume. To run the failures again: {call}\n")
    }

    /// For a cancel, which may have met a run or its merge.
    pub fn after_cancel(&self) -> String {
        let failure = self.state.merge_failure().map(|it| format!("{}\n", capital(causes::merge_failure(it))));
        failure.unwrap_or_default() + &self.verdict()
    }

    /// After a pilot or at a cap: what the rest would take at the same rate.
    fn estimate(&self) -> Option<String> {
        let (state, Phase::Stopped(halt)) = (&self.state, &self.state.phase) else { return None };
        let (ended, left) = (state.counts.ended(), state.counts.total() - state.counts.ended());
        if ended == 0 || !matches!(halt.reason(), StopReason::MaxItems | StopReason::Budget) {
            return None;
        }
        let sample = || state.items().filter(|(_, item)| !item.status.is_waiting());
        let mean_ms = sample().filter_map(|(_, item)| item.duration_ms).map(u64::from).sum::<u64>() / ended as u64;
        let waves = left.div_ceil(state.slots.max(1) * self.spec.batch.unwrap_or(1)) as u64;
        let mut parts = vec![seconds(Duration::from_millis(mean_ms * waves))];
        // Neither a pilot before it was tuned nor a follow-up says what a task will take.
        let to_come = |follow_up: bool| {
            let is_due = |(_, item): &(usize, &Item)| item.status.is_waiting() && item.is_followed_up() == follow_up;
            let metered: Vec<_> = sample().filter_map(|(_, item)| item.usage_for(follow_up)).collect();
            let scale = match state.items().filter(is_due).count() {
                0 => return Some((0.0, Some(0.0))),
                due => due as f64 / metered.len() as f64,
            };
            let usage = metered.into_iter().map(Some).fold(None, Usage::sum)?;
            Some((usage.tokens() as f64 * scale, usage.cost_usd.map(|cost| cost * scale)))
        };
        if let Some((tasks, follow_ups)) = to_come(false).zip(to_come(true)) {
            parts.push(format!("{:.0} tokens", tasks.0 + follow_ups.0));
            parts.extend(tasks.1.zip(follow_ups.1).map(|(tasks, follow_ups)| dollars(tasks + follow_ups)));
        }
        Some(format!("Estimate for the other {left}: about {}.", parts.join(", ")))
    }

    fn detached(&self) -> Option<String> {
        let is_going = self.state.phase == Phase::Running && self.state.is_detached;
        is_going.then(|| "It is detached, and goes on until it ends or is cancelled.".into())
    }

    fn retried(&self) -> Option<String> {
        let count = self.state.retried;
        (count > 0).then(|| format!("{} took more than one attempt.", plural(count, "item")))
    }

    fn next_step(&self) -> Option<String> {
        match &self.state.phase {
            _ if self.state.is_active() => Some(format!("To wait for it: {}", self.voice.wait(self.id()))),
            // A resume would redo them on the run's base, and not on what has been merged.
            Phase::Stopped(_) if self.state.items().any(|(_, it)| it.is_repaired() && it.status.is_waiting()) => {
                Some("To go on with the repair, merge again with the same arguments.".into())
            }
            Phase::Stopped(Halt::AtCap { .. }) => {
                let call = self.voice.raising(self.voice.resume(self.id()), &self.state.controls);
                Some(format!("To run the rest, once more spending is allowed: {call}"))
            }
            Phase::Stopped(_) => Some(format!("To run the rest: {}", self.voice.resume(self.id()))),
            Phase::Finished if self.state.counts.failures() > 0 && self.spec.judge.is_some() => {
                let is_unjudged = self.state.items().any(|(_, item)| item.step == Step::Judge);
                let call = self.voice.call(("resume_run", "resume"), self.id(), &[("retry_failed", true.into())]);
                is_unjudged
                    .then(|| format!("To go on with the failures, and only judge those that have no verdict: {call}"))
            }
            Phase::Running | Phase::Finished => None,
        }
    }
}

/// `292 ok, 8 failed`.
pub fn counts(counts: &Counts) -> String {
    let others = [Status::Failed, Status::TimedOut, Status::Interrupted, Status::Running, Status::Pending];
    let shown = [Status::Ok].into_iter().chain(others.into_iter().filter(|status| counts.of(*status) > 0));
    shown.map(|status| format!("{} {}", counts.of(status), status.words())).collect::<Vec<_>>().join(", ")
}

/// How a run stands, in one line.
pub fn progress(state: &State, now: u64) -> String {
    [counts(&state.counts)].into_iter().chain(remarks(state, now)).collect::<Vec<_>>().join("; ")
}

/// The same beside a progress bar, where the edge of the screen may cut it: what matters most comes first.
pub fn brief(state: &State, now: u64) -> String {
    let count = |count: usize, what: &str| (count > 0).then(|| format!("{count} {what}"));
    let (failed, running) = (count(state.counts.failures(), "failed"), count(state.running.len(), "running"));
    failed.into_iter().chain(remarks(state, now)).chain(running).collect::<Vec<_>>().join("; ")
}

fn remarks(state: &State, now: u64) -> impl Iterator<Item = String> {
    let spent = state.usage().map(|usage| usage.cost_usd.map_or(format!("{} tokens", usage.tokens()), dollars));
    let paused = state.retry_at(now).map(|until| format!("rate limit, paused for {}", from_now(until, now)));
    let waiting = state.waiting_on.as_ref().map(|what| format!("waiting for {}", causes::holdup(what)));
    let draining = state.is_draining.then(|| "draining".into());
    [spent, paused, waiting, draining, state.merging.clone()].into_iter().flatten()
}

pub fn waiting(state: &State) -> Option<String> {
    let draining = state.is_draining.then(|| "Draining: nothing new starts, and the running items finish.".into());
    draining.or_else(|| state.waiting_on.as_ref().map(|what| format!("Waiting for {}.", causes::holdup(what))))
}

pub fn deleted(spec: &Spec) -> Option<String> {
    (!spec.output_dir.exists()).then(|| "The output files have been deleted since.".into())
}

fn pause(state: &State, now: u64) -> Option<String> {
    let until = state.retry_at(now)?;
    Some(format!("A rate limit holds back new starts for {}, until {}.", from_now(until, now), timestamp(until)))
}

fn from_now(until: u64, now: u64) -> String {
    seconds(Duration::from_secs((until - now).div_ceil(1000)))
}
