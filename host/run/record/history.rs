//! Every attempt of a run. The state keeps only each item's latest, so this reads the journal again.

use std::collections::HashMap;
use std::fs::File;

use anyhow::{Context, Result};

use super::Run;
use super::replay::Replay;
use crate::run::state::{Entry, Start, State, Status};

/// When an attempt held its slot.
pub struct Span {
    pub index: usize,
    pub slot: usize,
    pub start: u64,
    pub end: u64,
    pub status: Status,
}

impl Run {
    /// In the order that they started. Those still running end `now`.
    pub fn history(&self, now: u64) -> Result<Vec<Span>> {
        let is_active = self.peek(State::is_active);
        let (mut spans, mut open, mut last) = (Vec::<Span>::new(), HashMap::new(), 0);
        let visit = |entry: &Entry, _| {
            match *entry {
                Entry::Start(Start { at, index, slot, .. }) => {
                    open.entry(index).or_insert_with(|| {
                        spans.push(Span { index, slot, start: at, end: at, status: Status::Interrupted });
                        spans.len() - 1
                    });
                    last = at;
                }
                Entry::End(ref end) => {
                    if let Some(at) = (end.status != Status::Running).then(|| open.remove(&end.index)).flatten() {
                        // An item goes back to pending after an attempt that is to be repeated.
                        let failed = end.status == Status::Pending && end.error.is_some();
                        (spans[at].end, spans[at].status) = (end.at, if failed { Status::Failed } else { end.status });
                    }
                    last = end.at;
                }
                // What an owner left open lasted at least until its last entry.
                Entry::Begin(_) => open.drain().for_each(|(_, at)| spans[at].end = last),
                _ => {}
            }
            true
        };
        let read = |journal| Replay::new(self.spec.total).read(journal, visit);
        File::open(self.folder.journal()).and_then(read).with_context(|| self.folder.unreadable())?;
        for at in open.into_values() {
            (spans[at].end, spans[at].status) =
                if is_active { (now, Status::Running) } else { (last, Status::Interrupted) };
        }
        Ok(spans)
    }
}
