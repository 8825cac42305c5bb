//! Every attempt of a run. The state keeps only each item's latest, so this reads the journal again.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Run;
use super::replay::Replay;
use crate::run::state::{Begin, End, Entry, Item, Problem, ProblemKind, Start, State, Status, Step, Usage};

pub struct History {
    pub turns: Vec<Begin>,
    /// By item, oldest first.
    pub attempts: Vec<Vec<Attempt>>,
}

pub struct Attempt {
    /// As this attempt left it. Its `attempts` is this one's number.
    pub item: Item,
    /// The position of the turn in which it began.
    pub turn: usize,
    /// That of the redo that asked for it, if it is the first since then.
    pub redo: Option<usize>,
    /// Never empty. A resume may take an attempt up again at a later step.
    pub spans: Vec<Span>,
}

/// One step of an attempt.
pub struct Span {
    pub start: Start,
    pub end: u64,
    /// `Running` if a later step followed, and `Pending` if it was put off through no fault of the item.
    pub status: Status,
    pub usage: Option<Usage>,
    pub error: Option<Arc<Problem>>,
    pub verdict: Option<Arc<String>>,
}

struct Reader {
    history: History,
    state: State,
    /// By item, the turn of its latest redo.
    redos: Vec<Option<usize>>,
    last_at: u64,
}

impl Run {
    /// Steps that are still running end `now`.
    pub fn history(&self, now: u64) -> Result<History> {
        let (total, is_active) = (self.spec.total, self.peek(State::is_active));
        let history = History { turns: Vec::new(), attempts: std::iter::repeat_with(Vec::new).take(total).collect() };
        let mut reader = Reader { history, state: State::new(total), redos: vec![None; total], last_at: 0 };
        let visit = |entry: &Entry, _| {
            reader.apply(entry);
            true
        };
        let read = |journal| Replay::new(total).read(journal, visit);
        File::open(self.folder.journal()).and_then(read).with_context(|| self.folder.unreadable())?;
        if is_active {
            reader.close(now, Status::Running);
        } else {
            reader.close(reader.last_at, Status::Interrupted);
        }
        Ok(reader.history)
    }
}

impl Attempt {
    pub fn status(&self) -> Status {
        self.spans.last().map_or(Status::Pending, |span| span.status)
    }

    pub fn usage(&self) -> Option<Usage> {
        self.spans.iter().map(|span| span.usage).fold(None, Usage::sum)
    }

    pub fn judgings(&self) -> impl Iterator<Item = &Span> {
        self.spans.iter().filter(|span| span.start.step == Step::Judge)
    }
}

impl Reader {
    fn apply(&mut self, entry: &Entry) {
        match *entry {
            // What an owner left open lasted at least until its last entry.
            Entry::Begin(_) | Entry::Merging { .. } => self.close(self.last_at, Status::Interrupted),
            Entry::Stop { at, .. } => self.close(at, Status::Interrupted),
            _ => {}
        }
        self.state.apply(entry.clone());
        match entry {
            Entry::Begin(begin) => {
                for index in begin.again.iter().filter(|_| begin.redo.is_some()) {
                    self.redos[index - 1] = Some(self.history.turns.len());
                }
                self.history.turns.push(begin.clone());
            }
            Entry::Start(start) => self.start(start),
            Entry::Usage { index, usage } => {
                if let Some(span) = self.span(*index) {
                    span.usage = Some(*usage);
                }
            }
            Entry::End(end) => self.end(end),
            _ => {}
        }
    }

    fn start(&mut self, start: &Start) {
        let (item, attempts) = (self.state.item(start.index).clone(), &mut self.history.attempts[start.index - 1]);
        let status = Status::Running;
        let span = Span { start: start.clone(), end: start.at, status, usage: None, error: None, verdict: None };
        if let Some(attempt) = attempts.last_mut().filter(|_| start.step != Step::Work) {
            if let Some(passed) = attempt.spans.last_mut().filter(|before| before.start.step != start.step) {
                passed.status = Status::Running;
            }
            attempt.item = item;
            attempt.spans.push(span);
        } else {
            let redo = self.redos[start.index - 1].filter(|_| item.tries() == 1);
            attempts.push(Attempt { item, turn: self.history.turns.len().saturating_sub(1), redo, spans: vec![span] });
        }
        self.last_at = start.at;
    }

    fn end(&mut self, end: &End) {
        self.last_at = end.at;
        if let Some(span) = self.span(end.index) {
            (span.end, span.status, span.usage) = (end.at, outcome(end), end.usage);
            (span.error, span.verdict) = (end.error.clone(), end.verdict.clone());
        }
        let (item, attempts) = (self.state.item(end.index), &mut self.history.attempts[end.index - 1]);
        // One that never began has given its number back.
        if attempts.pop_if(|attempt| attempt.item.attempts > item.attempts).is_none()
            && let Some(attempt) = attempts.last_mut()
        {
            attempt.item = item.clone();
        }
    }

    fn span(&mut self, index: usize) -> Option<&mut Span> {
        self.history.attempts[index - 1].last_mut()?.spans.last_mut()
    }

    fn close(&mut self, at: u64, status: Status) {
        for index in self.state.running.keys().copied().collect::<Vec<_>>() {
            let is_between_steps = self.state.item(index).is_between_steps;
            match self.span(index) {
                Some(span) if !is_between_steps => (span.end, span.status) = (at, status),
                Some(span) if span.status == Status::Running && status != Status::Running => {
                    span.status = Status::Pending;
                }
                _ => {}
            }
        }
    }
}

/// An item that is to run again is pending, or keeps its slot, however its step went.
fn outcome(end: &End) -> Status {
    let goes_on = matches!(end.status, Status::Pending | Status::Running);
    match end.error.as_ref().filter(|_| goes_on).map(|error| &error.kind) {
        None => end.status,
        Some(kind) if kind.is_setback() => Status::Pending,
        Some(ProblemKind::TimedOut { .. } | ProblemKind::Silent { .. }) => Status::TimedOut,
        Some(_) => Status::Failed,
    }
}
