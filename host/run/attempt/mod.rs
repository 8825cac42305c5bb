//! One attempt at one item: its process, then its check.

mod agent;
pub mod explain;
mod tail;
mod transcript;
pub mod workspace;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::lists::Row;
use crate::process::{Ended, Ending, Launch};
use crate::run::attempt::explain::{both_ends, explain, one_line};
use crate::run::attempt::workspace::Workspace;
use crate::run::owner::session::Session;
use crate::run::plan::Task;
use crate::run::record::Stream;
use crate::run::schedule::Outcome;
use crate::run::state::{End, FollowUp, Problem, Report, StopReason, seconds};
use crate::template::Command;

/// What a shell exits with when it cannot find a program.
const NOT_FOUND: i32 = 127;

pub struct Attempt<'a> {
    pub session: &'a Session,
    pub slot: usize,
    pub row: Row<'a>,
    pub folder: &'a Path,
    pub began: Instant,
    /// Filled in as the attempt goes.
    pub end: End,
    pub report: Report,
    pub conversation: Option<String>,
}

impl<'a> Attempt<'a> {
    pub fn new(session: &'a Session, slot: usize, row: Row<'a>, folder: &'a Path, follow_up: Option<FollowUp>) -> Self {
        let (end, report) = (End { unstarted: true, ..End::default() }, Report { follow_up, ..Report::default() });
        Self { session, slot, row, folder, began: Instant::now(), end, report, conversation: None }
    }

    pub fn run(mut self, workspace: &Workspace) -> (Outcome, End) {
        let job = &self.session.job;
        let mut outcome = match &job.task {
            Task::Shell(command) => self.shell(command),
            Task::Agent(agent) => self.agent(agent),
        };
        if let (Outcome::Ok, Some(check)) = (&outcome, &job.check) {
            workspace.before_check();
            outcome = self.check(check);
        }
        match (&outcome, &mut self.report.follow_up) {
            (Outcome::Ok, follow_up) => *follow_up = None,
            // The conversation itself may be what failed.
            (Outcome::Failed, Some(follow_up)) => follow_up.conversation = None,
            (_, Some(follow_up)) if self.conversation.is_some() => {
                (follow_up.conversation, follow_up.folder) = (self.conversation, self.folder.to_owned());
            }
            _ => {}
        }
        self.end.report = (self.report != Report::default()).then(|| Arc::new(self.report));
        (outcome, self.end)
    }

    fn shell(&mut self, command: &Command) -> Outcome {
        let launch = match self.script(command, Stream::Stdout) {
            Ok(launch) => Launch { stderr: Some(self.path(Stream::Stderr).into()), ..launch },
            Err(outcome) => return outcome,
        };
        let ended = self.session.guard.run(self.session.job.launcher.wrap(self.slot, launch));
        self.take_in(&ended);
        self.judge(ended.how, &[Stream::Stderr, Stream::Stdout])
    }

    fn check(&mut self, check: &Command) -> Outcome {
        let launch = match self.script(check, Stream::Check) {
            Ok(launch) => self.session.job.launcher.wrap(self.slot, launch),
            Err(outcome) => return outcome,
        };
        // The item's work is done and may have been paid for, so a shortage must not send it round again.
        let deadline = Instant::now() + Duration::from_secs(30);
        let how = loop {
            match self.session.guard.run(launch.clone()).how {
                Ending::Shortage(_) if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(100)),
                Ending::Shortage(why) => break Ending::NotStarted(why),
                how => break how,
            }
        };
        let is_missing = how == Ending::Exited(NOT_FOUND);
        let outcome = self.judge(how, &[Stream::Check]);
        let Some(problem) = self.end.error.as_mut().map(Arc::make_mut) else { return outcome };
        problem.cause = match problem.cause.strip_prefix("failed ") {
            Some(how) => format!("failed the check {how}"),
            None => format!("{} in the check", problem.cause),
        };
        if outcome != Outcome::Failed {
            return if matches!(outcome, Outcome::TimedOut { .. }) {
                Outcome::TimedOut { silent: false }
            } else {
                outcome
            };
        }
        let shown = check.show(&self.row, self.folder).unwrap_or_default();
        let printed = both_ends(&self.path(Stream::Check));
        match self.reject(format!("The check `{shown}` failed, and printed:\n{printed}")) {
            Outcome::Rejected if is_missing => Outcome::Uncheckable,
            outcome => outcome,
        }
    }

    /// The work is there and is not good enough. An agent's next attempt is told why.
    pub fn reject(&mut self, feedback: String) -> Outcome {
        if self.session.job.agent().is_none() {
            return Outcome::Failed;
        }
        let (conversation, folder) = (self.conversation.clone(), self.folder.to_owned());
        self.report.follow_up = Some(FollowUp { feedback, conversation, folder });
        Outcome::Rejected
    }

    fn script(&mut self, command: &Command, stdout: Stream) -> Result<Launch, Outcome> {
        let script = command.render(&self.row, self.folder).map_err(|error| self.unfit(&error))?;
        Ok(Launch {
            direct: script.direct,
            ..self.launch(self.session.job.shell.running(script.text), Vec::new(), stdout)
        })
    }

    pub fn launch(&self, argv: Vec<OsString>, mut env: Vec<(OsString, Option<OsString>)>, stdout: Stream) -> Launch {
        let job = &self.session.job;
        if job.worktrees.is_some() {
            env.extend(crate::run::owner::edits::environment());
        }
        for (name, value) in [("PAR5_INDEX", self.row.index), ("PAR5_SLOT", self.slot)] {
            env.push((name.into(), Some(value.to_string().into())));
        }
        Launch {
            env,
            timeout: job.timeout.map(|timeout| timeout.saturating_sub(self.began.elapsed())),
            idle: job.idle,
            sweep: self.session.sweeps(),
            ..Launch::new(argv, self.folder, &self.path(stdout))
        }
    }

    pub fn path(&self, stream: Stream) -> std::path::PathBuf {
        self.session.run().outputs.path(self.row.index, stream)
    }

    /// Notes the facts of the item's own process.
    pub fn take_in(&mut self, ended: &Ended) {
        self.end.unstarted = !ended.started;
        (self.end.stdout_bytes, self.end.stderr_bytes) = (ended.stdout_bytes, ended.stderr_bytes);
        match ended.how {
            Ending::Exited(code) => self.end.exit_code = Some(code),
            Ending::Signalled(signal) => self.end.signal = Some(signal),
            _ => {}
        }
    }

    /// What a process's ending means for the attempt. `streams` may explain a failure.
    pub fn judge(&mut self, how: Ending, streams: &[Stream]) -> Outcome {
        let job = &self.session.job;
        let (outcome, cause) = match how {
            Ending::Exited(0) => return Outcome::Ok,
            Ending::Exited(code) => (Outcome::Failed, format!("failed with exit {code}")),
            Ending::Signalled(signal) => (Outcome::Failed, format!("failed with signal {signal}")),
            Ending::TimedOut => {
                let silent = job.agent().is_some() && self.end.stdout_bytes == 0;
                (Outcome::TimedOut { silent }, format!("timed out after {}", seconds(job.timeout.unwrap_or_default())))
            }
            Ending::Silent => {
                let cause = format!("timed out after {} without output", seconds(job.idle.unwrap_or_default()));
                (Outcome::TimedOut { silent: true }, cause)
            }
            Ending::TooMuchOutput => {
                return self.blame(Outcome::Unfit, "failed with too much output", "the limit is 1 GiB an item");
            }
            Ending::NotStarted(why) => return self.blame(Outcome::Unfit, "failed to start", &why),
            Ending::Stopped => return self.cut_short(),
            Ending::Shortage(why) => return Outcome::Shortage(why),
            Ending::Unwritable(why) => {
                self.session.halt(StopReason::Error.because(format!("{why}. Make room or mend the folder.")));
                return self.cut_short();
            }
            Ending::Stranded { started, why } => {
                let again = job.launcher.stranded(self.slot, self.row.index, started, &why);
                return self.blame(if again { Outcome::Deferred } else { Outcome::Unfit }, "lost its step", &why);
            }
            Ending::Lost => {
                self.session.lose_guard();
                return Outcome::Interrupted;
            }
        };
        let paths: Vec<_> = streams.iter().map(|stream| self.path(*stream)).collect();
        self.blame(outcome, &cause, &explain(&paths.iter().map(AsRef::as_ref).collect::<Vec<_>>()))
    }

    pub fn blame(&mut self, outcome: Outcome, cause: &str, line: &str) -> Outcome {
        self.end.error = Some(Arc::new(Problem { cause: cause.to_owned(), line: one_line(line) }));
        outcome
    }

    pub fn unfit(&mut self, error: &anyhow::Error) -> Outcome {
        self.blame(Outcome::Unfit, "failed to start", &format!("{error:#}"))
    }

    fn cut_short(&self) -> Outcome {
        if self.end.unstarted { Outcome::Withdrawn } else { Outcome::Interrupted }
    }
}
