//! A run's state: the fold of its journal. The owner and every reader use this one function, so they always agree.

mod clock;
mod edit;
mod entry;
mod spec;

pub use self::clock::{now_ms, seconds};
pub use self::edit::{Edit, MergeEnd};
pub use self::entry::{End, Entry, FollowUp, Halt, Problem, Report, Status, StopReason, Usage};
pub use self::spec::{Controls, FORMAT, Spec, Work};

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::worktree::{Change, Outcome};

#[derive(Debug, Clone)]
pub struct State {
    pub phase: Phase,
    pub counts: Counts,
    pub controls: Controls,
    pub slots: usize,
    /// The running items, with what each attempt has used so far.
    pub running: BTreeMap<usize, Option<Usage>>,
    /// By attempts that have ended.
    pub spent: Option<Usage>,
    /// How many of those used something, and how many did not say.
    pub metered: usize,
    pub unmetered: usize,
    /// Of the tokens in `spent`, those that came with no cost, as from a CLI that was stopped before its total.
    pub unpriced_tokens: u64,
    /// Kept as the run goes, so that no reply has to scan for them: how many items had a second attempt, how many ok
    /// items have output, and how many of those have it on both streams.
    pub retried: usize,
    pub printed: usize,
    pub printed_both: usize,
    pub paused_until: Option<u64>,
    /// What holds back every start of an active run.
    pub waiting_on: Option<String>,
    pub notes: Vec<String>,
    /// What a merge is doing. The phase stays as the run left it.
    pub merging: Option<String>,
    /// Until the next merge or resume.
    pub last_merge: Option<Arc<MergeEnd>>,
    items: Vec<Item>,
    /// The time spent under earlier owners.
    earlier_ms: u64,
    began_at: u64,
    last_at: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Phase {
    Running,
    Finished,
    Stopped(Halt),
}

/// An item, as its latest attempt left it.
#[derive(Debug, Default, Clone)]
pub struct Item {
    pub status: Status,
    pub attempts: u32,
    /// From 1.
    pub slot: u16,
    pub started_at: u64,
    pub duration_ms: Option<u32>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
    pub error: Option<Arc<Problem>>,
    /// Over all its attempts that have ended.
    pub usage: Option<Arc<Usage>>,
    pub report: Option<Arc<Report>>,
    pub edit: Option<Arc<Edit>>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Counts([usize; Status::ALL.len()]);

impl Counts {
    pub fn of(&self, status: Status) -> usize {
        self.0[status as usize]
    }

    pub fn total(&self) -> usize {
        self.0.iter().sum()
    }

    pub fn failures(&self) -> usize {
        self.of(Status::Failed) + self.of(Status::TimedOut)
    }

    pub fn ended(&self) -> usize {
        self.of(Status::Ok) + self.failures()
    }
}

impl State {
    pub fn new(total: usize) -> Self {
        let mut counts = Counts::default();
        counts.0[Status::Pending as usize] = total;
        Self {
            phase: Phase::Stopped(StopReason::Interrupted.halt()),
            counts,
            controls: Controls::default(),
            slots: 0,
            running: BTreeMap::new(),
            spent: None,
            metered: 0,
            unmetered: 0,
            unpriced_tokens: 0,
            retried: 0,
            printed: 0,
            printed_both: 0,
            paused_until: None,
            waiting_on: None,
            notes: Vec::new(),
            merging: None,
            last_merge: None,
            items: vec![Item::default(); total],
            earlier_ms: 0,
            began_at: 0,
            last_at: 0,
        }
    }

    /// Indexes start at 1.
    pub fn item(&self, index: usize) -> &Item {
        &self.items[index - 1]
    }

    pub fn items(&self) -> impl Iterator<Item = (usize, &Item)> {
        (1..).zip(&self.items)
    }

    /// Whether an owner is at work on it.
    pub fn is_active(&self) -> bool {
        self.phase == Phase::Running || self.merging.is_some()
    }

    pub fn merge_error(&self) -> Option<&str> {
        self.last_merge.as_ref()?.error.as_deref()
    }

    /// Everything used, running attempts too.
    pub fn usage(&self) -> Option<Usage> {
        self.running.values().copied().fold(self.spent, Usage::sum)
    }

    pub fn usage_of(&self, index: usize) -> Option<Usage> {
        Usage::sum(self.item(index).usage.as_deref().copied(), self.running.get(&index).copied().flatten())
    }

    /// The time that it has had an owner.
    pub fn elapsed(&self, now: u64) -> Duration {
        let current = if self.phase == Phase::Running { now.saturating_sub(self.began_at) } else { 0 };
        Duration::from_millis(self.earlier_ms + current)
    }

    /// When a rate limit that holds the run back lifts.
    pub fn retry_at(&self, now: u64) -> Option<u64> {
        self.paused_until.filter(|until| *until > now && self.phase != Phase::Finished)
    }

    pub fn apply(&mut self, entry: Entry) {
        let known = 1..=self.items.len();
        match entry {
            Entry::Begin { at, controls, slots, retry_failed } => {
                self.abandon();
                for index in known {
                    if retry_failed && self.item(index).status.is_failure() {
                        self.set_status(index, Status::Pending);
                    }
                }
                (self.phase, self.controls, self.slots) = (Phase::Running, controls, slots);
                (self.began_at, self.last_at, self.paused_until) = (at, at, None);
                self.notes.clear();
                self.last_merge = None;
            }
            Entry::Start { at, index, slot } if known.contains(&index) => {
                self.set_status(index, Status::Running);
                self.running.insert(index, None);
                self.last_at = at;
                let item = &mut self.items[index - 1];
                *item = Item {
                    status: Status::Running,
                    attempts: item.attempts + 1,
                    slot: slot as u16,
                    started_at: at,
                    usage: item.usage.take(),
                    // The feedback must outlive a crash of the attempt that it is for.
                    report: (item.report.take().and_then(|report| report.follow_up.clone()))
                        .map(|follow_up| Arc::new(Report { follow_up: Some(follow_up), ..Report::default() })),
                    edit: item.edit.take(),
                    ..Item::default()
                };
                item.edit.iter_mut().for_each(|edit| Arc::make_mut(edit).reopen());
            }
            Entry::Usage { index, usage } => {
                self.running.entry(index).and_modify(|so_far| *so_far = Some(usage));
            }
            Entry::End(end) if known.contains(&end.index) => self.end(end),
            Entry::Change { index, change } if known.contains(&index) => self.edit(index).change = change,
            Entry::Merging { step } => {
                self.abandon();
                (self.merging, self.last_merge) = (Some(step), None);
            }
            Entry::Merge { index, outcome } if known.contains(&index) => self.edit(index).merge = Some(outcome),
            Entry::MergeEnd(end) => (self.merging, self.last_merge) = (None, Some(end)),
            Entry::Pause { until } => self.paused_until = Some(until),
            Entry::Waiting { on } => self.waiting_on = on,
            Entry::Note { text } if !self.notes.contains(&text) => self.notes.push(text),
            Entry::Stop { at, halt } => self.stop(at, halt),
            Entry::Start { .. } | Entry::End(_) | Entry::Note { .. } | Entry::Change { .. } | Entry::Merge { .. } => {}
        }
    }

    /// For a run whose owner has gone without a word.
    pub fn abandon(&mut self) {
        if self.phase == Phase::Running {
            self.stop(self.last_at, StopReason::Interrupted.halt());
        }
        if self.merging.take().is_some() {
            self.last_merge = Some(Arc::new(MergeEnd::interrupted()));
        }
    }

    fn edit(&mut self, index: usize) -> &mut Edit {
        Arc::make_mut(self.items[index - 1].edit.get_or_insert_default())
    }

    fn stop(&mut self, at: u64, halt: Halt) {
        while let Some((index, usage)) = self.running.pop_first() {
            self.set_status(index, Status::Interrupted);
            self.charge(index, usage);
        }
        self.waiting_on = None;
        self.earlier_ms = self.elapsed(at).as_millis() as u64;
        let complete = self.counts.ended() == self.counts.total();
        self.phase = if complete { Phase::Finished } else { Phase::Stopped(halt) };
    }

    fn end(&mut self, end: End) {
        self.running.remove(&end.index);
        self.set_status(end.index, end.status);
        self.last_at = end.at;
        if !end.unstarted {
            self.charge(end.index, end.usage);
        }
        let item = &mut self.items[end.index - 1];
        // An item that can never start has had its attempt; one that will start later has not.
        item.attempts = item.attempts.saturating_sub((end.unstarted && end.status == Status::Pending).into());
        item.duration_ms = Some(end.at.saturating_sub(item.started_at).try_into().unwrap_or(u32::MAX));
        (item.exit_code, item.signal, item.error) = (end.exit_code, end.signal, end.error);
        (item.stdout_bytes, item.stderr_bytes) = (end.stdout_bytes, end.stderr_bytes);
        if end.report.is_some() || !end.unstarted {
            item.report = end.report;
        }
        self.retried += usize::from(item.attempts == 2 && !end.unstarted);
        if item.status == Status::Ok {
            self.printed += usize::from(item.has_output());
            self.printed_both += usize::from(item.stdout_bytes > 0 && item.stderr_bytes > 0);
        }
    }

    fn charge(&mut self, index: usize, usage: Option<Usage>) {
        let Some(used) = usage else { return self.unmetered += 1 };
        self.metered += usize::from(used.tokens() > 0 || used.cost_usd.is_some_and(|cost| cost > 0.0));
        if used.cost_usd.is_none() {
            self.unpriced_tokens = self.unpriced_tokens.saturating_add(used.tokens());
        }
        self.spent = Usage::sum(self.spent, usage);
        let total = &mut self.items[index - 1].usage;
        *total = Usage::sum(total.as_deref().copied(), usage).map(Arc::new);
    }

    fn set_status(&mut self, index: usize, status: Status) {
        let before = std::mem::replace(&mut self.items[index - 1].status, status);
        self.counts.0[before as usize] -= 1;
        self.counts.0[status as usize] += 1;
    }
}

impl Item {
    /// Whether that names its status, or what a merge made of it.
    pub fn is(&self, status: &str) -> bool {
        status == self.status.name() || self.merge().is_some_and(|merge| status == merge.name())
    }

    pub fn was_refused(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.cause == Problem::AUTH)
    }

    /// An agent's final answer.
    pub fn answer(&self) -> Option<&str> {
        self.report.as_ref()?.answer.as_deref()
    }

    /// The answer as compact JSON, if it matched the run's schema.
    pub fn structured_answer(&self) -> Option<&str> {
        self.report.as_ref().filter(|report| report.value.is_some())?.answer.as_deref()
    }

    pub fn has_output(&self) -> bool {
        self.answer().map_or(self.stdout_bytes + self.stderr_bytes > 0, |answer| !answer.is_empty())
    }

    pub fn change(&self) -> Option<&Change> {
        self.edit.as_ref()?.change.as_ref()
    }

    pub fn unmerged(&self) -> Option<&Change> {
        self.edit.as_ref()?.unmerged()
    }

    pub fn merge(&self) -> Option<&Outcome> {
        self.edit.as_ref()?.merge.as_ref()
    }

    pub fn denied(&self) -> &[String] {
        self.report.as_ref().map_or(&[], |report| &report.denied)
    }
}
