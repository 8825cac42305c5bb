//! Every attempt of a run. The state keeps only each item's latest, so this reads the journal again.

use std::fs::File;

use anyhow::{Context, Result};

use super::Run;
use super::replay::Replay;
use crate::run::state::{End, Entry, Item, ProblemKind, Start, State, Status, Step, Usage};

pub struct Attempt {
    /// As this attempt left it. Its `attempts` is this one's number.
    pub item: Item,
    /// Never empty. A resume may take an attempt up again at a later step.
    pub spans: Vec<Span>,
}

/// One step of an attempt.
pub struct Span {
    pub start: Start,
    pub end: u64,
    /// `Running` if the next step followed, and `Pending` if it was put off through no fault of the item.
    pub status: Status,
    pub usage: Option<Usage>,
}

struct History {
    state: State,
    /// By item, oldest first.
    attempts: Vec<Vec<Attempt>>,
    last_at: u64,
}

impl Run {
    /// For each item, its attempts in order. Those still running end `now`.
    pub fn history(&self, now: u64) -> Result<Vec<Vec<Attempt>>> {
        let (total, is_active) = (self.spec.total, self.peek(State::is_active));
        let attempts = std::iter::repeat_with(Vec::new).take(total).collect();
        let mut history = History { state: State::new(total), attempts, last_at: 0 };
        let visit = |entry: &Entry, _| {
            history.apply(entry);
            true
        };
        let read = |journal| Replay::new(total).read(journal, visit);
        File::open(self.folder.journal()).and_then(read).with_context(|| self.folder.unreadable())?;
        if is_active {
            history.close(now, Status::Running);
        } else {
            history.close(history.last_at, Status::Interrupted);
        }
        Ok(history.attempts)
    }
}

impl Attempt {
    pub fn status(&self) -> Status {
        self.spans.last().map_or(Status::Pending, |span| span.status)
    }

    pub fn usage(&self) -> Option<Usage> {
        self.spans.iter().map(|span| span.usage).fold(None, Usage::sum)
    }
}

impl History {
    fn apply(&mut self, entry: &Entry) {
        match *entry {
            // What an owner left open lasted at least until its last entry.
            Entry::Begin(_) | Entry::Merging { .. } => self.close(self.last_at, Status::Interrupted),
            Entry::Stop { at, .. } => self.close(at, Status::Interrupted),
            _ => {}
        }
        self.state.apply(entry.clone());
        match entry {
            Entry::Start(start) => self.start(start),
            Entry::Usage { index, usage } => {
                self.span(*index).into_iter().for_each(|span| span.usage = Some(*usage));
            }
            Entry::End(end) => self.end(end),
            _ => {}
        }
    }

    fn start(&mut self, start: &Start) {
        let (item, attempts) = (self.state.item(start.index).clone(), &mut self.attempts[start.index - 1]);
        let span = Span { start: start.clone(), end: start.at, status: Status::Running, usage: None };
        match attempts.last_mut().filter(|_| start.step != Step::Work) {
            Some(attempt) => {
                attempt.item = item;
                attempt.spans.push(span);
            }
            None => attempts.push(Attempt { item, spans: vec![span] }),
        }
        self.last_at = start.at;
    }

    fn end(&mut self, end: &End) {
        self.last_at = end.at;
        if let Some(span) = self.span(end.index) {
            (span.end, span.status, span.usage) = (end.at, outcome(end), end.usage);
        }
        let (item, attempts) = (self.state.item(end.index), &mut self.attempts[end.index - 1]);
        // One that never began has given its number back.
        if attempts.pop_if(|attempt| attempt.item.attempts > item.attempts).is_none() {
            attempts.last_mut().into_iter().for_each(|attempt| attempt.item = item.clone());
        }
    }

    fn span(&mut self, index: usize) -> Option<&mut Span> {
        self.attempts[index - 1].last_mut()?.spans.last_mut()
    }

    fn close(&mut self, at: u64, status: Status) {
        for index in self.state.running.keys().copied().collect::<Vec<_>>() {
            self.span(index).into_iter().for_each(|span| (span.end, span.status) = (at, status));
        }
    }
}

/// An item that is to run again is pending, however its attempt went.
fn outcome(end: &End) -> Status {
    match end.error.as_ref().filter(|_| end.status == Status::Pending).map(|error| &error.kind) {
        None | Some(ProblemKind::RateLimit | ProblemKind::Auth | ProblemKind::Collision) => end.status,
        Some(ProblemKind::TimedOut { .. } | ProblemKind::Silent { .. }) => Status::TimedOut,
        Some(_) => Status::Failed,
    }
}
