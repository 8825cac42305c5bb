//! Every attempt of a run. The state keeps only each item's latest, so this reads the journal again.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::{Context, Result};

use super::run::Run;
use crate::run::state::{Entry, Status};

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
        let is_active = self.peek(crate::run::State::is_active);
        let journal = File::open(self.record.journal()).with_context(|| self.record.unreadable())?;
        let (mut spans, mut open, mut last) = (Vec::<Span>::new(), HashMap::new(), 0);
        for line in BufReader::new(journal).split(b'\n') {
            match serde_json::from_slice(&line?) {
                Ok(Entry::Start { at, index, slot }) if (1..=self.list.len()).contains(&index) => {
                    open.insert(index, spans.len());
                    spans.push(Span { index, slot, start: at, end: at, status: Status::Interrupted });
                    last = at;
                }
                Ok(Entry::End(end)) => {
                    if let Some(at) = open.remove(&end.index) {
                        // An item goes back to pending after an attempt that is to be repeated.
                        let failed = end.status == Status::Pending && end.error.is_some();
                        (spans[at].end, spans[at].status) = (end.at, if failed { Status::Failed } else { end.status });
                    }
                    last = end.at;
                }
                // What a killed owner left open lasted at least until its last entry.
                Ok(Entry::Begin { .. }) => open.drain().for_each(|(_, at)| spans[at].end = last),
                _ => {}
            }
        }
        for at in open.into_values() {
            (spans[at].end, spans[at].status) =
                if is_active { (now, Status::Running) } else { (last, Status::Interrupted) };
        }
        Ok(spans)
    }
}
