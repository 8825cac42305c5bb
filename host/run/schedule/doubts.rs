//! Where agents share the checkout, a check may fail on a neighbour's half-written file. So a failure counts only if no
//! agent was at work meanwhile. Any other is checked again when none is.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use super::{Held, Schedule, Task};
use crate::run::state::{ProblemKind, Step};

#[derive(Debug, Default)]
pub struct Doubts {
    /// The slots whose check has run beside an agent.
    disturbed: BTreeSet<usize>,
    /// The items that wait to be checked again, and those that have a slot for it.
    waiting: VecDeque<usize>,
    settling: BTreeSet<usize>,
    /// One failure is of a kind that would stop the run if it went on.
    is_urgent: bool,
}

impl Doubts {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn is_settling(&self) -> bool {
        !self.settling.is_empty()
    }

    /// The task has ended, and will not simply be started again.
    pub fn ended(&mut self, task: &Task) {
        self.settling.remove(&task.index);
    }
}

impl Schedule {
    /// For each start.
    pub(super) fn note_neighbours(&mut self, slot: usize) {
        self.doubts.disturbed.remove(&slot);
        if self.rules.workplace.shared && self.is_any_working() {
            let checks = self.busy.values().filter(|task| task.step == Step::Check);
            self.doubts.disturbed.extend(checks.map(|task| task.slot));
        }
    }

    /// Whether the failure is not to be believed yet. If so, the item waits.
    pub(super) fn doubt(&mut self, task: &Task, kind: &ProblemKind, is_urgent: bool) -> bool {
        let has_run = !matches!(kind, ProblemKind::Unfit | ProblemKind::NotSpawned);
        let is_doubted = has_run && self.doubts.disturbed.remove(&task.slot);
        if is_doubted {
            self.doubts.waiting.push_back(task.index);
            self.doubts.is_urgent |= is_urgent;
        }
        is_doubted
    }

    /// Whether no new item may start, since the run would have stopped if the failures are true.
    pub(super) fn is_in_doubt(&self) -> bool {
        let (doubted, most) = (self.doubts.waiting.len(), self.rules.max_failures);
        doubted > 0 && (self.doubts.is_urgent || most.is_some_and(|most| self.halts.failures + doubted >= most))
    }

    /// Gives a slot to an item that waits, if no agent is at work.
    pub(super) fn take_up_doubt(&mut self) -> bool {
        let Some(&index) = self.doubts.waiting.front().filter(|_| !self.is_any_working()) else { return false };
        // Under a halt, a retry has no use for its slot.
        let retry = self.held.iter().position(|held| held.step == Step::Work).filter(|_| self.is_halted());
        let Some(slot) = self.free.pop_first().or_else(|| Some(self.held.remove(retry?)?.slot)) else { return false };
        self.doubts.waiting.pop_front();
        self.doubts.is_urgent &= !self.doubts.is_empty();
        self.doubts.settling.insert(index);
        self.held.push_back(Held { slot, index, step: Step::Check, time_used: Duration::ZERO, due: 0 });
        true
    }

    fn is_any_working(&self) -> bool {
        self.busy.values().any(|task| task.step == Step::Work)
    }
}
