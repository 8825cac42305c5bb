//! Following an agent's process through its adapter's reader, and acting on what that reports.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::adapters::{self, Cause, Event, Failure, Reader};
use crate::process::{Ended, Ending, Running, unwritable};
use crate::run::attempt::Attempt;
use crate::run::attempt::explain::one_line;
use crate::run::attempt::tail::Tail;
use crate::run::plan::Agent;
use crate::run::record::Stream;
use crate::run::state::Entry;
use crate::system::make_private;

const PACE: Duration = Duration::from_millis(25);
/// How long a CLI that has answered may take to exit.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// How long to go on reading the output of a process that was stopped.
const LAST_LOOK: Duration = Duration::from_millis(100);
const MOST_DENIED: usize = 20;

pub struct Transcript<'a> {
    agent: &'a Agent,
    /// A reader that breaks does not stop the agent, whose work is being paid for.
    pub reader: anyhow::Result<Reader>,
    tails: [(adapters::Stream, Tail); 2],
    text: (File, PathBuf),
    pub text_bytes: u64,
    /// When the work was reported over, if that was before anything stopped it.
    pub done: Option<Instant>,
    /// What the CLI is waiting out by itself, with no progress since.
    pub waiting_out: Option<Failure>,
    /// We stopped it because that wait is hopeless.
    pub given_up: bool,
    last_output: Instant,
    overdue: bool,
    unwritable: Option<Ending>,
}

impl<'a> Transcript<'a> {
    pub fn open(attempt: &Attempt, agent: &'a Agent, reader: Reader) -> Result<Self, Ending> {
        fn make<T>(path: PathBuf, create: impl Fn(&PathBuf) -> io::Result<T>) -> Result<(T, PathBuf), Ending> {
            let made =
                create(&path).or_else(|_| path.parent().map_or(Ok(()), make_private).and_then(|()| create(&path)));
            made.map_err(|error| unwritable(&path, &error)).map(|made| (made, path))
        }
        let tail = |stream| make(attempt.path(stream), |path| Tail::create(path)).map(|(tail, _)| tail);
        Ok(Self {
            agent,
            reader: Ok(reader),
            tails: [
                (adapters::Stream::Stdout, tail(Stream::Events)?),
                (adapters::Stream::Stderr, tail(Stream::Stderr)?),
            ],
            text: make(attempt.path(Stream::Stdout), |path| File::create(path))?,
            text_bytes: 0,
            done: None,
            waiting_out: None,
            given_up: false,
            last_output: Instant::now(),
            overdue: false,
            unwritable: None,
        })
    }

    pub fn follow(&mut self, attempt: &mut Attempt, running: &Running) -> Ended {
        let (mut pause, mut stopped) = (PACE, false);
        let mut ended = loop {
            if let Some(ended) = running.wait(pause) {
                break ended;
            }
            pause = if self.read(attempt) { Duration::ZERO } else { PACE };
            let lingers = self.done.is_some_and(|at| at.elapsed() > EXIT_GRACE);
            if !stopped && (lingers || self.given_up || self.unwritable.is_some()) {
                running.stop();
                stopped = true;
            }
        };
        let (by_itself, since) = (matches!(ended.how, Ending::Exited(_) | Ending::Signalled(_)), Instant::now());
        self.overdue |= !by_itself;
        while self.read(attempt) && (by_itself || since.elapsed() < LAST_LOOK) {}
        for position in 0..self.tails.len() {
            let (stream, tail) = &mut self.tails[position];
            if let (stream, Some(line)) = (*stream, tail.rest()) {
                self.line(attempt, stream, &line);
            }
        }
        if let (Some(how), None) = (self.unwritable.take(), self.done) {
            ended.how = how;
        }
        ended
    }

    /// Returns whether there was anything new.
    fn read(&mut self, attempt: &mut Attempt) -> bool {
        let job = &attempt.session.job;
        // What a CLI prints on being stopped may look like an answer.
        self.overdue |= attempt.session.is_stopping()
            || job.timeout.is_some_and(|timeout| attempt.began.elapsed() >= timeout)
            || job.idle.is_some_and(|idle| self.last_output.elapsed() + PACE >= idle);
        let mut grew = false;
        for position in 0..self.tails.len() {
            let (stream, tail) = &mut self.tails[position];
            let (stream, Some(lines)) = (*stream, tail.lines()) else { continue };
            (grew, self.last_output) = (true, Instant::now());
            for line in lines {
                self.line(attempt, stream, &line);
            }
        }
        grew
    }

    fn line(&mut self, attempt: &mut Attempt, stream: adapters::Stream, line: &str) {
        let Ok(reader) = &mut self.reader else { return };
        let events = match reader.line(stream, line) {
            Ok(events) => events,
            Err(error) => return self.reader = Err(error),
        };
        if !events.is_empty() && !self.given_up && matches!(stream, adapters::Stream::Stdout) {
            self.waiting_out = None;
            // A CLI may carry on after what looked like its answer. A line that merely passes through is no sign of that.
            let says_more = |event: &Event| matches!(event, Event::Text(text) if text.trim_end() != line.trim_end());
            self.done = self.done.filter(|at| at.elapsed() > EXIT_GRACE || !events.iter().any(says_more));
        }
        for event in events {
            self.event(attempt, event);
        }
    }

    fn event(&mut self, attempt: &mut Attempt, event: Event) {
        match event {
            Event::Text(text) => match self.text.0.write_all(text.as_bytes()) {
                Ok(()) => self.text_bytes += text.len() as u64,
                Err(error) => self.unwritable = Some(unwritable(&self.text.1, &error)),
            },
            Event::Usage(reported) => {
                let usage = self.agent.price(&reported);
                if attempt.end.usage.replace(usage) != Some(usage) {
                    attempt.session.record(Entry::Usage { index: attempt.row.index, usage });
                }
            }
            Event::Conversation(conversation) => attempt.conversation = Some(conversation),
            Event::Denied(action) => {
                let (action, denied) = (one_line(&action), &mut attempt.report.denied);
                if denied.len() < MOST_DENIED && !denied.contains(&action) {
                    denied.push(action);
                }
            }
            Event::Retrying(failure) if !self.given_up => {
                self.given_up = attempt.session.account_trouble(self.agent, attempt.row.index, &failure).is_some();
                self.waiting_out = Some(failure).filter(|it| matches!(it.cause, Cause::Auth | Cause::RateLimit(_)));
            }
            Event::Done if !self.overdue && !self.given_up => self.done = Some(Instant::now()),
            Event::Retrying(_) | Event::Done => {}
        }
    }
}
