//! What starts next, and in which slot.

use std::time::Duration;

use super::{Action, Held, Place, Schedule, Task};
use crate::run::state::{Entry, Start, Step};

/// Under a cap, how many attempts may be paid for before one says what it used.
const UNMEASURED: usize = 3;

impl Schedule {
    /// Starts all that may start. Checks go on under a halt, since their work has been paid for.
    pub(super) fn fill(&mut self) {
        while self.busy.len() + self.preparing.len() < self.ceiling
            && (self.start_check()
                || self.take_up_doubt()
                || (!self.is_halted() && (self.take_up_check() || self.start_work())))
        {}
    }

    fn start_check(&mut self) -> bool {
        let Some(position) = self.next_held(Step::Check) else { return false };
        let checking = self.busy.values().filter(|task| task.step == Step::Check).count();
        if self.rules.checks.is_some_and(|most| checking >= most) || !self.has_seat(self.held[position].slot) {
            return false;
        }
        self.start_held(position)
    }

    /// Gives a slot to an item whose work was done in an earlier turn.
    fn take_up_check(&mut self) -> bool {
        let Some(&index) = self.queue.checks.front() else { return false };
        let Some(slot) = self.free.pop_first() else { return self.prepare() };
        self.queue.checks.pop_front();
        self.held.push_back(Held { slot, index, step: Step::Check, time_used: Duration::ZERO, due: 0 });
        true
    }

    fn start_work(&mut self) -> bool {
        let held = self.next_held(Step::Work);
        let has_no_new_item = self.queue.is_empty() || !self.queue.checks.is_empty() || self.is_in_doubt();
        if self.doubts.is_settling() || (held.is_none() && has_no_new_item) {
            return false;
        }
        let (budget, state) = (&self.rules.budget, &self.state);
        let unmeasured = || budget.unmeasured(state).filter(|_| self.worked >= UNMEASURED);
        if let Some(halt) = budget.exhausted(state).or_else(unmeasured) {
            self.halt(halt);
            return false;
        }
        if budget.is_committed(state) || (held.is_none() && !self.queue.has_more_than(0, self.now)) {
            return false;
        }
        let Some(slot) = held.map(|position| self.held[position].slot).or(self.free.first().copied()) else {
            return self.prepare();
        };
        if !self.has_seat(slot) || !self.has_place() {
            return false;
        }
        if let Some(position) = held {
            return self.start_held(position);
        }
        let Some(index) = self.queue.pop_work(self.now) else { return false };
        self.free.remove(&slot);
        self.start(slot, index, Step::Work, Duration::ZERO);
        true
    }

    /// Has one more worktree made, if an item would be left without one.
    fn prepare(&mut self) -> bool {
        let Some(&slot) = self.unprepared.first() else { return false };
        if !self.queue.has_more_than(self.preparing.len(), self.now) || !self.has_seat(slot) {
            return false;
        }
        self.unprepared.remove(&slot);
        self.preparing.insert(slot);
        self.actions.push(Action::Prepare(slot, self.seats.take(slot)));
        true
    }

    fn next_held(&self, step: Step) -> Option<usize> {
        self.held.iter().position(|held| held.step == step && held.due <= self.now)
    }

    /// Asks for an allocation when no seat is left.
    fn has_seat(&mut self, slot: usize) -> bool {
        let has_seat = !self.rules.workplace.seat || self.seats.has_one_for(slot);
        if !has_seat && !self.is_halted() {
            self.actions.extend(self.seats.ask().map(Action::AskSeats));
        }
        has_seat
    }

    /// Uses up the place that was granted, or asks for one.
    fn has_place(&mut self) -> bool {
        match self.place {
            _ if self.rules.agent.is_none() => return true,
            Place::Granted => {
                self.place = Place::None(0);
                return true;
            }
            Place::None(ask_at) if ask_at <= self.now => {
                self.place = Place::Asked;
                self.actions.push(Action::AskPlace);
            }
            Place::None(_) | Place::Asked => {}
        }
        false
    }

    fn start_held(&mut self, position: usize) -> bool {
        let Some(Held { slot, index, step, time_used, .. }) = self.held.remove(position) else { return false };
        self.start(slot, index, step, time_used);
        true
    }

    fn start(&mut self, slot: usize, index: usize, step: Step, time_used: Duration) {
        let worker = self.rules.agent.as_ref().filter(|_| step == Step::Work);
        let (agent, model) = (worker.map(|it| it.name.clone()), worker.and_then(|it| it.model.clone()));
        self.append(Entry::Start(Start { at: self.now, index, slot, step, agent, model }));
        let item = self.state.item(index);
        let task = Task {
            slot,
            index,
            step,
            attempt: item.attempts,
            seat: self.seats.take(slot),
            time_used,
            budget_usd: self.rules.budget.cost_left(&self.state),
            feedback: item.feedback.clone(),
            conversation: item.conversation.clone().filter(|_| item.feedback.is_some()),
            change: item.change().cloned(),
        };
        self.busy.insert(slot, task.clone());
        self.note_neighbours(slot);
        self.actions.push(Action::Start(task));
    }
}
