//! A run's state: the fold of its journal. The owner and every reader use this one function, so they always agree.

mod clock;
mod edit;
mod entry;
mod halt;
mod item;
mod problem;
mod spec;
mod spending;
mod status;
mod steer;
mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub use self::clock::{now_ms, seconds};
pub use self::edit::{Aim, Edit, MergeEnd, MergeFailure, Repaired};
pub use self::entry::{Answer, Begin, Conversation, End, Entry, Holdup, Redo, Report, Start};
pub use self::halt::{Cap, Halt, StopReason};
pub use self::item::{Item, Step};
pub use self::problem::{Problem, ProblemKind};
pub use self::spec::{Controls, FORMAT, Spec, Work};
pub use self::spending::{Account, Role};
pub use self::status::{Counts, Status};
pub use self::steer::Steer;
pub use self::usage::Usage;
use crate::worktree::Tally;

#[derive(Debug, Clone)]
pub struct State {
    pub phase: Phase,
    pub counts: Counts,
    pub controls: Controls,
    pub slots: usize,
    pub is_detached: bool,
    pub is_draining: bool,
    /// The last owner went without a word, so processes of the run may be left.
    pub is_abandoned: bool,
    /// The items that hold a slot, with what each one's step has used so far.
    pub running: BTreeMap<usize, Option<Usage>>,
    /// In the order of their first steps.
    pub accounts: Vec<Account>,
    /// Why agents have had to leave their items to others in this turn.
    pub retired: Vec<(String, Halt)>,
    /// Kept as the run goes, so that no reply has to scan for them: how many items had a second attempt, how many ok
    /// items have output, and how many of those have it on both streams.
    pub retried: usize,
    pub printed: usize,
    pub printed_both: usize,
    pub paused_until: Option<u64>,
    /// What holds back every start of an active run.
    pub waiting_on: Option<Holdup>,
    pub notes: Vec<String>,
    /// What a merge is doing. The phase stays as the run left it, but for the turns of a repair.
    pub merging: Option<String>,
    /// Until the next merge or resume.
    pub last_merge: Option<Arc<MergeEnd>>,
    /// What agents without worktrees have changed.
    pub checkout: Option<Arc<Tally>>,
    /// The numbers of the journal's first few lines that could not be read.
    pub damaged_lines: Vec<u64>,
    /// The items that the latest turn did again, if it was a caller's redo.
    pub redone: Option<BTreeSet<usize>>,
    /// That of `controls`, to share.
    template: Option<Arc<String>>,
    /// A turn lasts from a `Begin` to its `Stop`. These are the present one, and the last in which any work succeeded.
    turn: u16,
    worked_in: u16,
    items: Vec<Item>,
    /// The time spent in earlier turns.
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

impl State {
    pub fn new(total: usize) -> Self {
        Self {
            phase: Phase::Stopped(Halt::Interrupted),
            counts: Counts::pending(total),
            controls: Controls::default(),
            slots: 0,
            is_detached: false,
            is_draining: false,
            is_abandoned: false,
            running: BTreeMap::new(),
            accounts: Vec::new(),
            retired: Vec::new(),
            retried: 0,
            printed: 0,
            printed_both: 0,
            paused_until: None,
            waiting_on: None,
            notes: Vec::new(),
            merging: None,
            last_merge: None,
            checkout: None,
            damaged_lines: Vec::new(),
            redone: None,
            template: None,
            turn: 0,
            worked_in: 0,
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

    /// The items that a turn would run, in its order. One that is itself the cause of a halt comes last, or it would stop
    /// every resume before the others had run.
    pub fn due(&self, retry_failed: bool) -> impl Iterator<Item = usize> {
        let due = move |are_suspect: bool| {
            let is_due = move |item: &Item| item.status.is_waiting() || (retry_failed && item.status.is_failure());
            self.items()
                .filter(move |(_, item)| is_due(item) && item.is_suspect() == are_suspect)
                .map(|(index, _)| index)
        };
        due(false).chain(due(true))
    }

    /// Whether an owner is at work on it.
    pub fn is_active(&self) -> bool {
        self.phase == Phase::Running || self.merging.is_some()
    }

    /// Whether that owner stops when its client goes.
    pub fn is_attached(&self) -> bool {
        self.merging.is_some() || (self.phase == Phase::Running && !self.is_detached)
    }

    pub fn is_complete(&self) -> bool {
        self.counts.ended() == self.counts.total()
    }

    pub fn merge_failure(&self) -> Option<&MergeFailure> {
        self.last_merge.as_ref()?.failure.as_ref()
    }

    /// For each item whose work or judge is under way, the position of its account, and what it has used so far.
    pub fn paying(&self) -> impl Iterator<Item = (usize, Option<Usage>)> {
        let items = self.running.iter().map(|(index, usage)| (self.item(*index), *usage));
        items.filter(|(item, _)| item.is_paying()).map(|(item, usage)| (item.account.into(), usage))
    }

    /// Everything used, running steps too.
    pub fn usage(&self) -> Option<Usage> {
        let spent = self.accounts.iter().map(|account| account.spent);
        spent.chain(self.paying().map(|(_, usage)| usage)).fold(None, Usage::sum)
    }

    pub fn usage_of(&self, index: usize) -> Option<Usage> {
        Usage::sum(self.item(index).usage.as_deref().copied(), self.running.get(&index).copied().flatten())
    }

    /// Whether the item was once spared, and other work has succeeded in a later turn.
    pub fn has_no_excuse(&self, index: usize) -> bool {
        (1..self.worked_in).contains(&self.item(index).spared_in)
    }

    /// The time that it has had an owner.
    pub fn elapsed(&self, now: u64) -> Duration {
        let current = if self.phase == Phase::Running { now.saturating_sub(self.began_at) } else { 0 };
        Duration::from_millis(self.earlier_ms.saturating_add(current))
    }

    /// When a rate limit that holds the run back lifts.
    pub fn retry_at(&self, now: u64) -> Option<u64> {
        self.paused_until.filter(|until| *until > now && self.phase != Phase::Finished)
    }

    /// The entry must fit the run.
    pub fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Begin(begin) => self.begin(begin),
            Entry::Start(start) => {
                self.set_status(start.index, Status::Running);
                self.running.insert(start.index, None);
                self.last_at = start.at;
                let (item, template) = (&mut self.items[start.index - 1], self.template.clone());
                let account = (start.step != Step::Check)
                    .then(|| Account::open(&mut self.accounts, &start, item, template.as_ref()));
                item.start(&start, account.map(|at| (at, &self.accounts[at])), template);
            }
            Entry::Usage { index, usage } => {
                self.running.entry(index).and_modify(|so_far| *so_far = Some(usage));
            }
            Entry::End(end) => self.end(end),
            Entry::Spared { indexes } => {
                for index in indexes {
                    self.set_status(index, Status::Pending);
                    self.items[index - 1].spared_in = self.turn;
                }
            }
            Entry::Change { index, change } => self.items[index - 1].keep(change),
            Entry::Checkout(tally) => self.checkout = Some(tally),
            Entry::Merging { stage } => {
                self.abandon();
                (self.merging, self.last_merge, self.is_abandoned) = (Some(stage), None, false);
            }
            Entry::Repairing { indexes, stage } => {
                (self.merging, self.redone) = (Some(stage), None);
                for index in indexes {
                    Arc::make_mut(self.items[index - 1].steer.get_or_insert_default()).is_repaired = true;
                }
            }
            Entry::Merge { index, outcome } => self.items[index - 1].merged(outcome),
            Entry::MergeEnd(end) => (self.merging, self.last_merge) = (None, Some(end)),
            Entry::Pause { until } => self.paused_until = Some(until),
            Entry::Waiting { on } => self.waiting_on = on,
            Entry::Retired { agent, why } => {
                self.retired.retain(|(earlier, _)| *earlier != agent);
                self.retired.push((agent, why));
            }
            Entry::Draining => self.is_draining = true,
            Entry::Note { text } if !self.notes.contains(&text) => self.notes.push(text),
            Entry::Note { .. } => {}
            Entry::Stop { at, halt } => self.stop(at, halt),
        }
    }

    /// For a run whose owner has gone without a word.
    pub fn abandon(&mut self) {
        self.is_abandoned |= self.is_active();
        if self.phase == Phase::Running {
            self.stop(self.last_at, Halt::Interrupted);
        }
        if self.merging.take().is_some() {
            self.last_merge =
                Some(Arc::new(MergeEnd { failure: Some(MergeFailure::Interrupted), ..MergeEnd::default() }));
        }
    }

    fn begin(&mut self, Begin { at, controls, slots, detached, again, redo }: Begin) {
        self.abandon();
        let has_new_agent = (&controls.agent, &controls.model) != (&self.controls.agent, &self.controls.model);
        let has_new_prompt = controls.template != self.controls.template;
        for &index in &again {
            self.count_output(index, usize::saturating_sub);
            if let Some(redo) = &redo {
                self.retried = self.retried.saturating_sub((self.item(index).tries() > 1).into());
                self.items[index - 1].redo(redo, has_new_agent, has_new_prompt);
            }
            self.set_status(index, Status::Pending);
        }
        self.redone = redo.map(|_| again.into_iter().collect());
        self.template = controls.template.clone().map(Arc::new);
        (self.phase, self.controls, self.slots, self.is_detached) = (Phase::Running, controls, slots, detached);
        (self.began_at, self.last_at, self.turn) = (at, at, self.turn.saturating_add(1));
        (self.paused_until, self.last_merge, self.is_abandoned) = (None, None, false);
        self.notes.clear();
        self.retired.clear();
    }

    fn stop(&mut self, at: u64, halt: Halt) {
        while let Some((index, usage)) = self.running.pop_first() {
            let item = self.item(index);
            let (is_paying, awaits_judge) = (item.is_paying(), item.step == Step::Judge && item.is_between_steps);
            self.set_status(index, if awaits_judge { Status::Pending } else { Status::Interrupted });
            if is_paying {
                self.charge(index, usage);
            }
        }
        (self.waiting_on, self.is_draining) = (None, false);
        self.earlier_ms = self.elapsed(at).as_millis() as u64;
        self.phase = if self.is_complete() { Phase::Finished } else { Phase::Stopped(halt) };
    }

    fn end(&mut self, end: End) {
        let (index, is_attempt) = (end.index, end.step == Step::Work && !end.unstarted);
        if end.status == Status::Running {
            self.running.insert(index, None);
        } else {
            self.running.remove(&index);
        }
        self.set_status(index, end.status);
        self.last_at = end.at;
        if end.step != Step::Check && !end.unstarted {
            self.charge(index, end.usage);
        }
        if let Some(account) = self.accounts.get_mut(usize::from(self.items[index - 1].account)) {
            account.has_answered |= end.has_answer();
        }
        if is_attempt && end.has_answer() {
            self.worked_in = self.turn;
        }
        let item = &mut self.items[index - 1];
        item.end(end);
        self.retried += usize::from(is_attempt && item.tries() == 2);
        self.count_output(index, usize::saturating_add);
    }

    fn count_output(&mut self, index: usize, shift: fn(usize, usize) -> usize) {
        let item = &self.items[index - 1];
        if item.status == Status::Ok {
            self.printed = shift(self.printed, item.has_output().into());
            self.printed_both = shift(self.printed_both, (item.stdout_bytes > 0 && item.stderr_bytes > 0).into());
        }
    }

    fn charge(&mut self, index: usize, usage: Option<Usage>) {
        let item = &mut self.items[index - 1];
        // The line that opened it may be damaged.
        if let Some(account) = self.accounts.get_mut(usize::from(item.account)) {
            account.charge(usage);
        }
        item.usage = Usage::sum(item.usage.as_deref().copied(), usage).map(Arc::new);
    }

    fn set_status(&mut self, index: usize, status: Status) {
        let before = std::mem::replace(&mut self.items[index - 1].status, status);
        self.counts.shift(before, status);
    }
}

/// What a line of the journal may leave out.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
