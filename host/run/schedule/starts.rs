//! What starts next, and in which slot.

use std::time::Duration;

use super::queue::Lane;
use super::{Action, Held, Schedule, Stage, Task};
use crate::run::state::{Entry, Halt, Start, Step};

/// Under a cap, how many attempts may be paid for before one says what it used.
const UNMEASURED: usize = 3;

impl Schedule {
    /// Starts all that may start. Checks and judges go on under a halt, since their work has been paid for.
    pub(super) fn fill(&mut self) {
        self.queue.ripen(self.now);
        self.set_aside();
        while self.busy.len() + self.preparing.len() < self.ceiling
            && (self.start_check()
                || self.start_judge()
                || self.take_up_doubt()
                || self.take_up_worked()
                || (!self.is_halted() && self.start_work()))
        {}
    }

    /// Leaves the items for which no agent is left to a resume.
    fn set_aside(&mut self) {
        for rank in 1..self.rules.workers {
            let Some(why) = self.lost(rank) else { continue };
            let lanes: Vec<_> = self.queue.lanes().filter(|lane| lane.rank == rank).collect();
            let mut count: usize = lanes.into_iter().map(|lane| self.queue.take(lane, usize::MAX).len()).sum();
            let is_lost =
                |held: &Held| held.step == Step::Work && usize::from(self.state.item(held.index).rank) == rank;
            let (lost, held) = self.held.drain(..).partition::<Vec<_>, _>(is_lost);
            self.held = held.into();
            count += lost.len();
            self.free.extend(lost.iter().map(|held| held.slot));
            if count > 0 {
                self.halts.set_aside(count, why, self.rules.max_failures);
            }
        }
    }

    fn start_check(&mut self) -> bool {
        if self.due_held(Step::Check).next().is_none() {
            return false;
        }
        let checking = self.busy.values().filter(|task| task.step == Step::Check).count();
        self.rules.checks.is_none_or(|most| checking < most)
            && self.seated(Step::Check).is_some_and(|position| self.start_held(position, None))
    }

    fn start_judge(&mut self) -> bool {
        let Some(judge) = self.due_held(Step::Judge).next().and(self.judge()) else { return false };
        self.may_spend(judge, Step::Judge)
            && self.seated(Step::Judge).is_some_and(|at| self.has_place(judge) && self.start_held(at, Some(judge)))
    }

    /// The first item that is due for this step and has a seat. One without may be waiting for a later one's.
    fn seated(&mut self, step: Step) -> Option<usize> {
        self.due_held(step).collect::<Vec<_>>().into_iter().find(|position| self.has_seat(self.held[*position].slot))
    }

    /// Whether a halted run has an item whose judge will start before long.
    pub(super) fn awaits_judge(&self) -> bool {
        let is_able = |judge: usize| self.is_prompt(judge) && self.unaffordable(judge).is_none();
        let is_seated = |slot: usize| !self.rules.workplace.seat || self.seats.has_one_for(slot);
        let is_waiting = |held: &Held| held.step == Step::Judge && is_seated(held.slot);
        self.stage == Stage::Going && self.held.iter().any(is_waiting) && self.judge().is_some_and(is_able)
    }

    /// Gives a slot to an item whose work was done in an earlier turn, or in a batch.
    fn take_up_worked(&mut self) -> bool {
        let is_allowed = !self.is_halted() || self.rules.batch > 1;
        let Some(&index) = self.queue.worked.front().filter(|_| is_allowed) else { return false };
        let Some(slot) = self.free.pop_first() else { return self.prepare(None) };
        self.queue.worked.pop_front();
        self.held.push_back(Held { slot, index, step: self.state.item(index).step, time_used: Duration::ZERO, due: 0 });
        true
    }

    fn start_work(&mut self) -> bool {
        if self.doubts.is_settling() {
            return false;
        }
        for position in self.due_held(Step::Work).collect::<Vec<_>>() {
            let Held { slot, index, .. } = self.held[position];
            if let Some(member) = self.hire(self.state.item(index).rank.into())
                && self.is_ready(slot, member)
            {
                return self.start_held(position, member);
            }
        }
        let takes_new = self.queue.worked.is_empty() && !self.is_in_doubt();
        takes_new && self.queue.lanes().collect::<Vec<_>>().into_iter().any(|lane| self.start_from(lane))
    }

    fn start_from(&mut self, lane: Lane) -> bool {
        let Some(member) = self.hire(lane.rank) else { return false };
        let slot = lane.home.map_or(self.free.first(), |home| self.free.get(&home)).copied();
        let Some(slot) = slot else {
            if lane.home.is_some_and(|home| !self.has_slot(home)) {
                self.queue.evict(lane);
                return true;
            }
            return self.prepare(lane.home);
        };
        if !self.is_ready(slot, member) {
            return false;
        }
        let batcher = member.filter(|_| !lane.is_alone && self.rules.batch > 1).map(|it| &self.rules.crew[it]);
        let most = batcher.map_or(1, |worker| self.rules.batch.min(self.rules.budget.room(&self.state, worker)));
        let indexes = self.queue.take(lane, most);
        self.free.remove(&slot);
        self.start(slot, &indexes, Step::Work, Duration::ZERO, member);
        true
    }

    /// Who may do work of this rank now. Commands need nobody.
    #[allow(clippy::option_option, reason = "nobody is needed, or nobody is there")]
    fn hire(&mut self, rank: usize) -> Option<Option<usize>> {
        if self.crew.is_empty() {
            return Some(None);
        }
        let member = self.worker(rank).filter(|_| !self.is_halted())?;
        // Work that cannot be judged would be paid for in vain.
        if let Some(halt) = self.judge().and_then(|judge| self.unaffordable(judge)) {
            self.halt(halt);
            return None;
        }
        self.may_spend(member, Step::Work).then_some(Some(member))
    }

    fn is_ready(&mut self, slot: usize, member: Option<usize>) -> bool {
        self.has_seat(slot) && member.is_none_or(|member| self.has_place(member))
    }

    fn may_spend(&mut self, member: usize, step: Step) -> bool {
        if let Some(halt) = self.unaffordable(member) {
            self.halt(halt);
            return false;
        }
        !self.rules.budget.is_committed(&self.state, &self.rules.crew[member], step)
    }

    fn unaffordable(&self, member: usize) -> Option<Halt> {
        let (budget, worker) = (&self.rules.budget, &self.rules.crew[member]);
        let unmeasured = || budget.unmeasured(&self.state, worker).filter(|_| self.crew[member].worked >= UNMEASURED);
        budget.exhausted(&self.state, worker).or_else(unmeasured)
    }

    /// Has a worktree made: the one that a lane needs, or one more if an item would be left without.
    fn prepare(&mut self, home: Option<usize>) -> bool {
        let any = || self.unprepared.first().filter(|_| self.queue.homeless() > self.preparing.len());
        let Some(&slot) = home.map_or_else(any, |home| self.unprepared.get(&home)) else { return false };
        if !self.has_seat(slot) {
            return false;
        }
        self.unprepared.remove(&slot);
        self.preparing.insert(slot);
        self.actions.push(Action::Prepare(slot, self.seats.take(slot)));
        true
    }

    fn has_slot(&self, slot: usize) -> bool {
        [&self.unprepared, &self.preparing, &self.free].iter().any(|slots| slots.contains(&slot))
            || self.busy.contains_key(&slot)
            || self.held.iter().any(|held| held.slot == slot)
    }

    fn due_held(&self, step: Step) -> impl Iterator<Item = usize> {
        (0..self.held.len()).filter(move |at| self.held[*at].step == step && self.held[*at].due <= self.now)
    }

    /// Asks for an allocation when no seat is left.
    fn has_seat(&mut self, slot: usize) -> bool {
        let has_seat = !self.rules.workplace.seat || self.seats.has_one_for(slot);
        if !has_seat && !self.is_halted() {
            self.actions.extend(self.seats.ask().map(Action::AskSeats));
        }
        has_seat
    }

    fn start_held(&mut self, position: usize, member: Option<usize>) -> bool {
        let Some(Held { slot, index, step, time_used, .. }) = self.held.remove(position) else { return false };
        self.start(slot, &[index], step, time_used, member);
        true
    }

    fn start(&mut self, slot: usize, indexes: &[usize], step: Step, time_used: Duration, member: Option<usize>) {
        let (worker, with) = (member.map(|it| self.rules.crew[it].clone()), indexes.get(1).map(|_| indexes[0]));
        let fallback = member.filter(|_| step == Step::Work).unwrap_or(0) as u8;
        for &index in indexes {
            let (agent, model) =
                (worker.as_ref().map(|it| it.name.clone()), worker.as_ref().and_then(|it| it.model.clone()));
            self.append(Entry::Start(Start { at: self.now, index, slot, step, agent, model, fallback, with }));
        }
        let (index, item) = (indexes[0], self.state.item(indexes[0]));
        let task = Task {
            slot,
            index,
            step,
            member,
            attempt: item.attempts,
            mates: indexes[1..].iter().map(|index| (*index, self.state.item(*index).attempts)).collect(),
            seat: self.seats.take(slot),
            time_used,
            budget_usd: worker.and_then(|it| self.rules.budget.cost_left(&self.state, &it)).map(|(left, _)| left),
            feedback: item.feedback.clone(),
            conversation: item.conversation.clone().filter(|_| step == Step::Work && item.continues()),
            steer: item.steer.clone(),
            template: item.template.clone(),
            report: item.report.clone(),
            change: item.change().cloned(),
        };
        self.busy.insert(slot, task.clone());
        self.note_neighbours(slot);
        self.actions.push(Action::Start(task));
    }
}
