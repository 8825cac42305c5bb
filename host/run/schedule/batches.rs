//! One process for several items. Each keeps its own status and its share of the usage, and none is blamed for the batch.

use super::steps::Next;
use super::{Facts, Outcome, Schedule, Task};
use crate::run::state::{End, Entry, Step, Usage};

impl Schedule {
    pub(super) fn used(&mut self, slot: usize, usage: Usage) {
        let indexes: Vec<_> = self.busy[&slot].items().map(|(index, _)| index).collect();
        for (position, index) in indexes.iter().enumerate() {
            self.append(Entry::Usage { index: *index, usage: usage.share(position, indexes.len()) });
        }
    }

    pub(super) fn batch_ended(&mut self, task: &Task, mut facts: Facts) {
        let parts = std::mem::take(&mut facts.parts);
        let is_setback = facts.end.error.as_ref().is_some_and(|problem| problem.kind.is_setback());
        // What befalls the process is dealt with once, through its first item.
        let befallen = (is_setback || !matches!(facts.outcome, Outcome::Passed | Outcome::Failed))
            .then(|| self.decide(task, &facts));
        if befallen.is_none() && !facts.end.unstarted {
            task.member.into_iter().for_each(|member| self.crew[member].worked += 1);
        }
        let whole = End { usage: None, ..facts.end };
        let mut parts = parts.into_iter();
        for (index, _) in task.items() {
            let end = parts.next().unwrap_or_else(|| whole.clone());
            let next = match befallen {
                Some(Next::Interrupted) if !end.unstarted => Next::Interrupted,
                Some(Next::Queue(due)) => Next::Queue(due),
                None if end.error.is_none() && end.has_answer() => self.after(Step::Work).map_or(Next::Ok, Next::Await),
                _ => Next::Queue(None),
            };
            self.settle(task, index, end, next);
        }
    }
}
