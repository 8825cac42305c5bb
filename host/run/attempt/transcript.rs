//! Following an agent's process through its adapter's reader, and passing on what that reports.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::Attempt;
use super::explain::one_line;
use super::tail::Tail;
use crate::adapters::{self, Cause, Failure, Reader};
use crate::process::{Ended, Ending, Running, unwritable};
use crate::run::plan::Agent;
use crate::run::record::Stream;
use crate::run::schedule::{Event, Trouble};
use crate::run::state::Usage;
use crate::system::make_private;

const PACE: Duration = Duration::from_millis(25);
/// How long a CLI that has answered may take to exit.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// How long to go on reading the output of a process that was stopped.
const LAST_LOOK: Duration = Duration::from_millis(100);
const MOST_DENIED: usize = 20;
/// In the order of the tails, and of `Ended::printed_before_stop`.
const STREAMS: [adapters::Stream; 2] = [adapters::Stream::Stdout, adapters::Stream::Stderr];

pub struct Transcript<'a> {
    attempt: &'a Attempt<'a>,
    agent: &'a Agent,
    /// A reader that breaks does not stop the agent, whose work is being paid for.
    pub reader: anyhow::Result<Reader>,
    pub heard: Heard,
    tails: [Tail; 2],
    text: (File, PathBuf),
    done: Option<Done>,
    unwritable: Option<Ending>,
}

#[derive(Default)]
pub struct Heard {
    pub text_bytes: u64,
    pub usage: Option<Usage>,
    pub conversation: Option<String>,
    pub denied: Vec<String>,
    /// The work was reported over, before anything stopped it.
    pub is_done: bool,
    /// What the CLI is waiting out by itself, with no progress since.
    pub waiting_out: Option<Failure>,
    /// We stopped it because that wait is hopeless.
    pub has_given_up: bool,
}

/// When the work was reported over, and by the line that ends where in which stream.
#[derive(Clone, Copy)]
struct Done {
    at: Instant,
    stream: usize,
    offset: u64,
}

impl<'a> Transcript<'a> {
    pub fn open(attempt: &'a Attempt, agent: &'a Agent, reader: Reader) -> Result<Self, Ending> {
        fn make<T>(path: PathBuf, create: impl Fn(&PathBuf) -> io::Result<T>) -> Result<(T, PathBuf), Ending> {
            let made =
                create(&path).or_else(|_| path.parent().map_or(Ok(()), make_private).and_then(|()| create(&path)));
            made.map_err(|error| unwritable(&path, &error)).map(|made| (made, path))
        }
        let tail = |stream| make(attempt.path(stream), |path| Tail::create(path)).map(|(tail, _)| tail);
        Ok(Self {
            attempt,
            agent,
            reader: Ok(reader),
            heard: Heard::default(),
            tails: [tail(Stream::Events)?, tail(Stream::Stderr)?],
            text: make(attempt.path(Stream::Stdout), |path| File::create(path))?,
            done: None,
            unwritable: None,
        })
    }

    pub fn follow(&mut self, running: &Running, give_up: &AtomicBool) -> Ended {
        let (mut pause, mut stopped) = (PACE, false);
        let mut ended = loop {
            if let Some(ended) = running.wait(pause) {
                break ended;
            }
            pause = if self.read() { Duration::ZERO } else { PACE };
            let lingers = self.done.is_some_and(|done| done.at.elapsed() > EXIT_GRACE);
            self.heard.has_given_up |= self.heard.waiting_out.is_some() && give_up.load(Ordering::Relaxed);
            if !stopped && (lingers || self.heard.has_given_up || self.unwritable.is_some()) {
                running.stop();
                stopped = true;
            }
        };
        let (by_itself, since) = (matches!(ended.how, Ending::Exited(_) | Ending::Signalled(_)), Instant::now());
        while self.read() && (by_itself || since.elapsed() < LAST_LOOK) {}
        for stream in 0..STREAMS.len() {
            if let Some((line, offset)) = self.tails[stream].rest() {
                self.line(stream, &line, offset);
            }
        }
        for event in self.reader.as_mut().map(Reader::read_back).unwrap_or_default() {
            self.event(event, Done { at: Instant::now(), stream: 0, offset: u64::MAX });
        }
        // What a CLI prints on being stopped may look like an answer.
        let is_in_time =
            |done: Done| ended.printed_before_stop.is_none_or(|printed| done.offset <= printed[done.stream]);
        self.heard.is_done = self.done.is_some_and(is_in_time);
        if let (Some(how), false) = (self.unwritable.take(), self.heard.is_done) {
            ended.how = how;
        }
        ended
    }

    /// Returns whether there was anything new.
    fn read(&mut self) -> bool {
        let mut grew = false;
        for stream in 0..STREAMS.len() {
            let Some(lines) = self.tails[stream].lines() else { continue };
            grew = true;
            for (line, offset) in lines {
                self.line(stream, &line, offset);
            }
        }
        grew
    }

    fn line(&mut self, stream: usize, line: &str, offset: u64) {
        let Ok(reader) = &mut self.reader else { return };
        let events = match reader.line(STREAMS[stream], line) {
            Ok(events) => events,
            Err(error) => return self.reader = Err(error),
        };
        if !events.is_empty() && !self.heard.has_given_up && stream == 0 {
            self.heard.waiting_out = None;
            // A CLI may carry on after what looked like its answer. A line that merely passes through is no sign of that.
            let says_more = |event: &adapters::Event| matches!(event, adapters::Event::Text(text) if text.trim_end() != line.trim_end());
            self.done = self.done.filter(|done| done.at.elapsed() > EXIT_GRACE || !events.iter().any(says_more));
        }
        for event in events {
            self.event(event, Done { at: Instant::now(), stream, offset });
        }
    }

    fn event(&mut self, event: adapters::Event, here: Done) {
        let (site, slot, heard) = (self.attempt.site, self.attempt.task.slot, &mut self.heard);
        match event {
            adapters::Event::Text(text) => match self.text.0.write_all(text.as_bytes()) {
                Ok(()) => heard.text_bytes += text.len() as u64,
                Err(error) => self.unwritable = Some(unwritable(&self.text.1, &error)),
            },
            adapters::Event::Usage(reported) => {
                let usage = self.agent.price(&reported);
                if heard.usage.replace(usage) != Some(usage) {
                    site.report(Event::Used(slot, usage));
                }
            }
            adapters::Event::Conversation(conversation) => heard.conversation = Some(conversation),
            adapters::Event::Denied(action) => {
                let action = one_line(&self.attempt.restored(&action));
                if heard.denied.len() < MOST_DENIED && !heard.denied.contains(&action) {
                    heard.denied.push(action);
                }
            }
            adapters::Event::Retrying(_) if heard.has_given_up => {}
            adapters::Event::Retrying(failure) => {
                let trouble = match failure.cause {
                    Cause::Auth => Trouble::Auth(one_line(&failure.message)),
                    Cause::RateLimit(wait_seconds) => Trouble::RateLimit(wait_seconds, one_line(&failure.message)),
                    Cause::Transient | Cause::Other => return heard.waiting_out = None,
                };
                site.report(Event::Trouble(slot, trouble));
                heard.waiting_out = Some(failure);
            }
            adapters::Event::Done => self.done = Some(Done { at: here.at, ..self.done.unwrap_or(here) }),
        }
    }
}
