//! All of a run's policy, as one function from an event to actions. It has no clock, thread or lock, and does no I/O.
//!
//! `starts` decides what a free slot does, and `steps` what follows from an outcome, and `crew` who does it.

mod batches;
mod budget;
mod crew;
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

pub use self::budget::{Allowance, Budget};
use self::crew::{Member, Place};
use self::doubts::Doubts;
use self::halts::Halts;
pub use self::messages::{Action, Event, Facts, Outcome, Round, Rules, Task, Trouble, Worker, Workplace};
use self::queue::Queue;
use self::seats::Seats;
pub use self::throttle::{Pause, Refusal, Throttle};
use crate::run::state::{Begin, Controls, Entry, Halt, Holdup, State, Step};

#[derive(Debug)]
pub struct Schedule {
    rules: Rules,
    state: State,
    queue: Queue,
    halts: Halts,
    doubts: Doubts,
    seats: Seats,
    crew: Vec<Member>,
    /// Each slot is in one of these five.
    unprepared: BTreeSet<usize>,
    preparing: BTreeSet<usize>,
    free: BTreeSet<usize>,
    busy: BTreeMap<usize, Task>,
    /// An item keeps its slot for its check, and for the retry after it: its work and its conversation are there.
    held: VecDeque<Held>,
    tries: HashMap<usize, Tries>,
    /// By item, the limits that may be its own, and how many items were ok at its last limit.
    limited: HashMap<usize, (u32, usize)>,
    /// For each `Action::Limit` that has no answer yet, the member, the CLI's words, and the slot if it is still waiting in
    /// there.
    limits: VecDeque<(usize, String, Option<usize>)>,
    /// No more than the turn has items.
    slots_wanted: usize,
    /// Below `rules.slots` after a shortage.
    ceiling: usize,
    starved_since: Option<u64>,
    /// Items wait that are no part of this turn.
    is_partial: bool,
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

/// What an item has used up in this turn, with its present agent.
#[derive(Debug, Default, Clone, Copy)]
struct Tries {
    counted: u32,
    /// Those that cost nothing.
    free: u32,
    /// Its judges that gave no verdict.
    unjudged: u32,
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
        round: Round,
        now: u64,
        seed: u64,
    ) -> (Self, Entry) {
        let Round { indexes, redo } = round;
        let is_again = |index: &usize| redo.is_some() || state.item(*index).status.is_failure();
        let again = indexes.iter().copied().filter(is_again).collect();
        let (slots, detached) = (rules.slots, rules.is_detached);
        let begin = Entry::Begin(Begin { at: now, controls, slots, detached, again, redo });
        state.apply(begin.clone());
        let (queue, slots_wanted) = (Queue::new(&state, &rules, &indexes, seed), slots.min(indexes.len()));
        let is_partial = state.counts.total() - state.counts.ended() > indexes.len();
        let slots = (1..=slots_wanted).chain(queue.lanes().filter_map(|lane| lane.home)).collect();
        let (unprepared, free) =
            if rules.workplace.worktree { (slots, BTreeSet::new()) } else { (BTreeSet::new(), slots) };
        let this = Self {
            state,
            queue,
            halts: Halts::default(),
            doubts: Doubts::default(),
            seats: Seats::default(),
            crew: vec![Member::default(); rules.crew.len()],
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
            slots_wanted,
            is_partial,
            is_untidy: false,
            stage: Stage::Going,
            now,
            actions: Vec::new(),
            rules,
        };
        (this, begin)
    }

    pub fn into_state(self) -> State {
        self.state
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn slots_wanted(&self) -> usize {
        self.slots_wanted
    }

    pub fn handle(&mut self, now: u64, event: Event) -> Vec<Action> {
        self.now = now;
        match event {
            Event::Time => {}
            Event::Prepared(slot, outcome) => self.prepared(slot, outcome),
            Event::Used(slot, usage) => self.used(slot, usage),
            Event::Trouble(slot, trouble) => self.trouble(slot, trouble),
            Event::Ended(slot, facts) => self.ended(slot, *facts),
            Event::Changed(index, change) => {
                if change.is_some() || self.state.item(index).is_unsaved || self.state.item(index).change().is_some() {
                    self.append(Entry::Change { index, change });
                }
            }
            Event::Tallied(tally) => self.append(Entry::Checkout(tally)),
            Event::Note(text) => self.append(Entry::Note { text }),
            Event::Place(member, answer) => self.answered(member, answer),
            Event::Paused(pause) => {
                let (member, words, slot) = self.limits.pop_front().unwrap_or_default();
                self.pause(member, pause, Some(words));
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
                let spent = self.rules.crew.first().and_then(|worker| self.rules.budget.exhausted(&self.state, worker));
                let spent = spent.filter(|_| self.state.controls.max_items.is_none());
                let unhalted = if self.is_partial { spent.unwrap_or(Halt::MaxItems) } else { Halt::Done };
                let halt = self.halts.standing.clone().or(self.halts.deferred.clone()).unwrap_or(unhalted);
                self.append(Entry::Stop { at: now, halt });
            }
        }
        if self.stage == Stage::Going {
            self.fill();
        }
        if let Some(member) = self.crew.iter().position(|member| member.place == Place::Granted) {
            self.release_place(member, false);
        }
        if self.stage != Stage::Finished && self.is_over() {
            self.actions.push(Action::Finish { sweep: self.is_untidy || self.stage == Stage::Stopping });
            self.stage = Stage::Finished;
        }
        std::mem::take(&mut self.actions)
    }

    /// When `Event::Time` is next of any use.
    pub fn wake_at(&self) -> Option<u64> {
        let ask_at = self.crew.iter().flat_map(Member::times);
        let times = self.held.iter().map(|held| held.due).chain(ask_at).chain(self.queue.next_due(self.now));
        times.filter(|at| *at > self.now).min()
    }

    fn is_over(&self) -> bool {
        let is_at_rest = self.busy.is_empty() && self.preparing.is_empty();
        let is_answered = !self.is_asking() && self.limits.is_empty() && !self.seats.is_asking;
        let is_all_done = self.queue.is_empty() && self.held.is_empty() && self.doubts.is_empty();
        // Under a halt, a check that could start has started by now.
        is_at_rest && is_answered && ((self.is_halted() && !self.awaits_judge()) || is_all_done)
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

    fn wait_on(&mut self, on: Option<Holdup>) {
        if self.state.waiting_on != on {
            self.append(Entry::Waiting { on });
        }
    }

    fn append(&mut self, entry: Entry) {
        self.state.apply(entry.clone());
        self.actions.push(Action::Append(entry));
    }
}
