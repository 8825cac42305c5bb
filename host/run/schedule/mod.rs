//! All of a run's policy, as one function from an event to actions. It has no clock, thread or lock, and does no I/O.
//!
//! `starts` decides what a free slot does, and `steps` what follows from an outcome.

mod budget;
mod doubts;
mod halts;
mod messages;
mod queue;
mod seats;
mod starts;
mod steps;
#[cfg(test)]
mod tests;
mod throttle;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Duration;

pub use self::budget::Budget;
use self::doubts::Doubts;
use self::halts::Halts;
pub use self::messages::{Action, Event, Facts, Outcome, Rules, Task, Trouble, Worker, Workplace};
use self::queue::Queue;
use self::seats::Seats;
pub use self::throttle::{Pause, Refusal, Throttle};
use crate::run::state::{Begin, Controls, Entry, Halt, Holdup, State, Step};

/// How often a paused run looks whether another has found the limit lifted.
const PAUSE_RECHECK_MS: u64 = 1000;

#[derive(Debug)]
pub struct Schedule {
    rules: Rules,
    state: State,
    queue: Queue,
    halts: Halts,
    doubts: Doubts,
    seats: Seats,
    place: Place,
    /// Each slot is in one of these five.
    unprepared: BTreeSet<usize>,
    preparing: BTreeSet<usize>,
    free: BTreeSet<usize>,
    busy: BTreeMap<usize, Task>,
    /// An item keeps its slot for its check, and for the retry after it: its work and its conversation are there.
    held: VecDeque<Held>,
    /// Retries used by each item: counted ones, and free ones.
    tries: HashMap<usize, (u32, u32)>,
    /// By item, the limits that may be its own, and how many items were ok at its last limit.
    limited: HashMap<usize, (u32, usize)>,
    /// For each `Action::Limit` that has no answer yet, the CLI's words, and the slot if it is still waiting in there.
    limits: VecDeque<(String, Option<usize>)>,
    /// Below `rules.slots` after a shortage.
    ceiling: usize,
    starved_since: Option<u64>,
    /// Attempts that got as far as a result or a time limit.
    worked: usize,
    /// Something was cut short.
    is_untidy: bool,
    stage: Stage,
    /// Of the event in hand.
    now: u64,
    actions: Vec<Action>,
}

#[derive(Debug)]
struct Held {
    slot: usize,
    index: usize,
    step: Step,
    time_used: Duration,
    due: u64,
}

/// Our standing with the agent's account, for the next start.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Place {
    /// Not to be asked for before this time.
    None(u64),
    Asked,
    Granted,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Stage {
    Going,
    /// What runs has been told to end.
    Stopping,
    Finished,
}

impl Schedule {
    /// Begins a turn, and gives the entry that says so. Nothing starts until the first event.
    pub fn begin(
        mut state: State,
        rules: Rules,
        controls: Controls,
        retry_failed: bool,
        now: u64,
        seed: u64,
    ) -> (Self, Entry) {
        let queue = Queue::new(&state, retry_failed, rules.max_items, seed);
        let again = queue.work().filter(|index| state.item(*index).status.is_failure()).collect();
        let begin = Entry::Begin(Begin { at: now, controls, slots: rules.slots, detached: rules.is_detached, again });
        state.apply(begin.clone());
        let rules = Rules { slots: rules.slots.min(queue.checks.len() + queue.work().count()), ..rules };
        let slots = (1..=rules.slots).collect();
        let (unprepared, free) =
            if rules.workplace.worktree { (slots, BTreeSet::new()) } else { (BTreeSet::new(), slots) };
        let this = Self {
            state,
            queue,
            halts: Halts::default(),
            doubts: Doubts::default(),
            seats: Seats::default(),
            place: Place::None(0),
            unprepared,
            preparing: BTreeSet::new(),
            free,
            busy: BTreeMap::new(),
            held: VecDeque::new(),
            tries: HashMap::new(),
            limited: HashMap::new(),
            limits: VecDeque::new(),
            ceiling: rules.slots,
            starved_since: None,
            worked: 0,
            is_untidy: false,
            stage: Stage::Going,
            now,
            actions: Vec::new(),
            rules,
        };
        (this, begin)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// No more than the turn has items.
    pub fn slots_wanted(&self) -> usize {
        self.rules.slots
    }

    pub fn handle(&mut self, now: u64, event: Event) -> Vec<Action> {
        self.now = now;
        match event {
            Event::Time => {}
            Event::Prepared(slot, outcome) => self.prepared(slot, outcome),
            Event::Used(slot, usage) => self.append(Entry::Usage { index: self.busy[&slot].index, usage }),
            Event::Trouble(slot, trouble) => self.trouble(slot, trouble),
            Event::Ended(slot, facts) => self.ended(slot, *facts),
            Event::Changed(index, change) => {
                if change.is_some() || self.state.item(index).is_unsaved || self.state.item(index).change().is_some() {
                    self.append(Entry::Change { index, change });
                }
            }
            Event::Tallied(tally) => self.append(Entry::Checkout(tally)),
            Event::Note(text) => self.append(Entry::Note { text }),
            Event::Place(answer) => self.answered(answer),
            Event::Paused(pause) => {
                let (words, slot) = self.limits.pop_front().unwrap_or_default();
                self.pause(pause, Some(words));
                self.actions.extend(slot.filter(|_| pause.is_lasting).map(Action::GiveUp));
            }
            Event::Queued(said) => self.wait_on(Some(Holdup::Allocation { said })),
            Event::Seats(count) => {
                self.seats.granted(count);
                self.wait_on(None);
            }
            Event::Cancel(halt, grace) => self.cancel(halt, grace),
            Event::Halt(halt) => {
                if halt == Halt::Drained && !self.state.is_draining {
                    self.append(Entry::Draining);
                }
                self.halt(halt);
            }
            Event::Closed => {
                let unhalted = if self.queue.is_partial { Halt::MaxItems } else { Halt::Done };
                self.append(Entry::Stop { at: now, halt: self.halts.standing.clone().unwrap_or(unhalted) });
            }
        }
        if self.stage == Stage::Going {
            self.fill();
        }
        if self.place == Place::Granted {
            self.release_place(false);
        }
        if self.stage != Stage::Finished && self.is_over() {
            self.actions.push(Action::Finish { sweep: self.is_untidy || self.stage == Stage::Stopping });
            self.stage = Stage::Finished;
        }
        std::mem::take(&mut self.actions)
    }

    /// When `Event::Time` is next of any use.
    pub fn wake_at(&self) -> Option<u64> {
        let ask_at = if let Place::None(at) = self.place { Some(at) } else { None };
        let times = self.held.iter().map(|held| held.due).chain(ask_at).chain(self.queue.next_due(self.now));
        times.filter(|at| *at > self.now).min()
    }

    fn is_over(&self) -> bool {
        let is_at_rest = self.busy.is_empty() && self.preparing.is_empty();
        let is_answered = self.place != Place::Asked && self.limits.is_empty() && !self.seats.is_asking;
        let is_all_done = self.queue.is_empty() && self.held.is_empty() && self.doubts.is_empty();
        // Under a halt, a check that could start has started by now.
        is_at_rest && is_answered && (self.is_halted() || is_all_done)
    }

    fn is_halted(&self) -> bool {
        self.halts.standing.is_some()
    }

    fn halt(&mut self, halt: Halt) {
        self.halts.halt(halt);
        if self.seats.is_asking {
            self.actions.push(Action::WithdrawSeats);
        }
    }

    fn cancel(&mut self, halt: Halt, grace: Duration) {
        self.halt(halt);
        self.actions.push(Action::StopAll(grace));
        if self.stage == Stage::Going {
            self.stage = Stage::Stopping;
        }
    }

    fn answered(&mut self, answer: Result<(), Refusal>) {
        match answer {
            Ok(()) => {
                self.place = Place::Granted;
                if self.state.retry_at(self.now).is_some() {
                    self.append(Entry::Pause { until: self.now });
                }
            }
            Err(Refusal::Paused(pause)) => {
                self.place = Place::None(pause.until.min(self.now + PAUSE_RECHECK_MS));
                self.pause(pause, None);
            }
            Err(Refusal::Wait { until, .. }) => self.place = Place::None(until),
        }
        let is_full = matches!(answer, Err(Refusal::Wait { is_full: true, .. }));
        self.wait_on((is_full && self.busy.is_empty()).then_some(Holdup::Places));
    }

    fn pause(&mut self, Pause { until, is_lasting }: Pause, words: Option<String>) {
        if self.state.paused_until != Some(until) {
            self.append(Entry::Pause { until });
        }
        if is_lasting && !self.rules.is_detached {
            self.halt(Halt::RateLimit { agent: self.agent_name(), words });
        }
    }

    fn release_place(&mut self, succeeded: bool) {
        self.actions.push(Action::ReleasePlace { succeeded });
        if self.place != Place::Asked {
            self.place = Place::None(0);
        }
    }

    fn wait_on(&mut self, on: Option<Holdup>) {
        if self.state.waiting_on != on {
            self.append(Entry::Waiting { on });
        }
    }

    fn agent_name(&self) -> String {
        self.rules.agent.as_ref().map(|agent| agent.name.clone()).unwrap_or_default()
    }

    fn append(&mut self, entry: Entry) {
        self.state.apply(entry.clone());
        self.actions.push(Action::Append(entry));
    }
}
