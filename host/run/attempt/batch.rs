//! A task that is one agent's work on several items.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Attempt;
use crate::run::plan::{Agent, Batch, batch_answers};
use crate::run::record::Stream;
use crate::run::schedule::{Facts, Outcome};
use crate::run::state::{End, ProblemKind};

impl Attempt<'_> {
    pub(super) fn run_batch(&self, agent: &Agent, give_up: &AtomicBool) -> Facts {
        let (record, items) = (&self.site.record, self.task.items().collect::<Vec<_>>());
        let rows: Vec<_> = items.iter().map(|(index, _)| record.list.row(*index)).collect();
        let mut seats: Vec<_> =
            items.iter().zip(&rows).map(|(item, row)| self.prepare_item(*item, row).map(|()| true)).collect();
        let fit: Vec<_> = rows
            .iter()
            .zip(&seats)
            .filter(|(_, seat)| seat.is_ok())
            .map(|(row, _)| record.list.row(row.index))
            .collect();
        let batch = match Batch::write(&record.spec, agent.schema.as_ref(), &fit) {
            Ok(batch) => batch,
            Err(error) => return self.unfit(&error),
        };
        seats.iter_mut().filter(|seat| seat.is_ok()).zip(batch.seats).for_each(|(seat, found)| *seat = found);
        let asked = items.iter().zip(&seats).filter(|(_, seat)| matches!(seat, Ok(true)));
        let asked: Vec<_> = asked.map(|((index, _), _)| *index).collect();
        let (mut facts, reply) = if asked.is_empty() {
            (Facts::unstarted(Outcome::Failed), None)
        } else {
            self.converse(agent, Ok(batch.letter), None, give_up)
        };
        let is_stopping = || self.site.is_stopping.load(Ordering::Relaxed);
        let answers = reply.map(|reply| batch_answers(&reply, &asked, &is_stopping));
        if answers.is_some() && !agent.adapter.reads_output() {
            let _ = fs::rename(self.path(Stream::Stdout), self.path(Stream::Events));
        }
        for (item, seat) in items.into_iter().zip(seats) {
            facts.parts.push(match (seat, asked.iter().position(|index| *index == item.0)) {
                (Err(error), _) => self.unfit(&error).end,
                (Ok(_), None) => End { unstarted: true, ..End::default() },
                (Ok(_), Some(position)) => {
                    let usage = facts.end.usage.map(|usage| usage.share(position, asked.len()));
                    let End { exit_code, signal, unstarted, .. } = facts.end;
                    let (error, report) = (facts.end.error.clone(), facts.end.report.clone());
                    let end = End { unstarted, exit_code, signal, error, usage, report, ..End::default() };
                    answers.iter().fold(end, |end, answers| self.take_part(agent, item, end, answers))
                }
            });
        }
        facts
    }

    fn take_part(
        &self,
        agent: &Agent,
        item: (usize, u32),
        end: End,
        answers: &Result<BTreeMap<usize, String>, String>,
    ) -> End {
        let mut facts = Facts { end, ..Facts::default() };
        let text = answers.as_ref().map(|answers| {
            let json = answers.get(&item.0)?;
            if agent.schema.is_some() {
                Some(json.clone())
            } else {
                serde_json::from_str(json).unwrap_or(Some(json.clone()))
            }
        });
        match text {
            Ok(Some(text)) => {
                let write = |stream, text: &str| fs::write(self.site.record.outputs.path(item.0, stream), text);
                facts.end.stdout_bytes = write(Stream::Stdout, &text).map_or(0, |()| text.len() as u64);
                let _ = (item.0 != self.task.index).then(|| write(Stream::Stderr, ""));
                self.take_answer(agent, item, &mut facts, text);
            }
            Ok(None) => self.blame(&mut facts, ProblemKind::Unanswered, "its answer is missing or repeated"),
            Err(why) => self.blame(&mut facts, ProblemKind::Unanswered, why),
        }
        // Alone, it starts anew.
        End { feedback: None, ..facts.end }
    }
}
