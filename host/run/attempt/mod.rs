//! Doing one task, and saying how it went. What follows from that is for the schedule.

mod agent;
mod batch;
mod bounds;
mod command;
mod explain;
mod message;
mod tail;
mod transcript;
mod worker;
mod workspace;

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Sender, SyncSender};
use std::time::Duration;

pub use self::command::start_command;
use self::explain::{explain, one_line};
pub use self::worker::{Errand, work};
pub use self::workspace::{failure, point, pointed_row, run_setup, script};
use crate::lists::Row;
use crate::process::{Ended, Ending, Guard, Launch, lacks_cause};
use crate::run::plan::{Bounds, Plan, Scene};
use crate::run::record::{Record, Stream};
use crate::run::schedule::{Event, Facts, Outcome, Task};
use crate::run::state::{End, Halt, Problem, ProblemKind, Step};
use crate::worktree::{Change, Edits, Mapping};

pub const BUG: &str = "par5-mcp met a bug, which its stderr describes.";

/// What every task of one turn is given.
pub struct Site {
    pub record: Record,
    pub plan: Plan,
    pub guard: Arc<Guard>,
    pub edits: Option<Edits>,
    pub reports: Sender<Message>,
    /// The run's processes have been told to end.
    pub is_stopping: AtomicBool,
}

/// What reaches a run's dispatcher.
pub enum Message {
    Event(Event),
    /// An item's change. Its worker waits to hear whether that is in the journal.
    Saved(usize, Option<Change>, SyncSender<Result<(), String>>),
    /// A worker has cleared up and gone.
    Left,
}

struct Attempt<'a> {
    site: &'a Site,
    task: &'a Task,
    row: Row<'a>,
    folder: &'a Path,
    /// In a run with worktrees.
    mapping: Option<&'a Mapping>,
}

impl Site {
    pub fn report(&self, event: Event) {
        let _ = self.reports.send(Message::Event(event));
    }

    /// Whether what an item leaves in the background ends with it. A command may mean to start a daemon; what an agent
    /// leaves is a stray, and in a worktree it would write into the next item's work.
    pub fn sweeps(&self) -> bool {
        self.plan.crew().is_some() || self.edits.is_some()
    }
}

impl<'a> Attempt<'a> {
    /// For a run without worktrees.
    fn in_place(site: &'a Site, task: &'a Task) -> Self {
        Self { site, task, row: site.record.list.row(task.index), folder: &site.record.spec.cwd, mapping: None }
    }

    fn scene(&self) -> Scene<'_> {
        Scene { row: &self.row, folder: self.folder, mapping: self.mapping }
    }

    fn prepare_work(&self) -> anyhow::Result<()> {
        if self.task.step == Step::Work {
            self.prepare_item((self.task.index, self.task.attempt), &self.row)
        } else {
            Ok(())
        }
    }

    /// Makes way for the work's output, and keeps it from being done if what follows could not take this item.
    fn prepare_item(&self, (index, attempt): (usize, u32), row: &Row) -> anyhow::Result<()> {
        let (Record { spec, outputs, .. }, scene) = (&self.site.record, Scene { row, ..self.scene() });
        if attempt > 1 {
            outputs.shelve(index, attempt - 1);
        }
        if !spec.may_change.is_empty() {
            Bounds::of(spec, &scene)?;
        }
        let check = self.site.plan.check.as_ref().map(|check| check.render(row, self.folder));
        check.transpose().map(drop).map_err(|error| error.context("in the check"))
    }

    fn launch(&self, argv: Vec<OsString>, mut env: Vec<(OsString, Option<OsString>)>, stdout: Stream) -> Launch {
        let (plan, task) = (&self.site.plan, self.task);
        for (name, value) in [("PAR5_INDEX", task.index), ("PAR5_SLOT", task.slot)] {
            env.push((name.into(), Some(value.to_string().into())));
        }
        Launch {
            env,
            stderr: (task.step != Step::Check).then(|| self.path(Stream::Stderr).into()),
            timeout: plan.timeout.map(|timeout| timeout.saturating_sub(task.time_used)),
            idle: plan.idle,
            sweep: self.site.sweeps(),
            ..Launch::new(argv, self.folder, &self.path(stdout))
        }
    }

    fn path(&self, stream: Stream) -> PathBuf {
        let stream = match (self.task.step, stream) {
            (Step::Judge, Stream::Stdout) => Stream::Judge,
            (Step::Judge, Stream::Events) => Stream::JudgeEvents,
            (Step::Judge, Stream::Stderr) => Stream::JudgeStderr,
            _ => stream,
        };
        self.site.record.outputs.path(self.task.index, stream)
    }

    /// What a process's ending means. `streams` may explain a failure.
    fn facts(&self, ended: Ended, streams: &[Stream]) -> Facts {
        let Ended { how, started, stdout_bytes, stderr_bytes, took, .. } = ended;
        let (stdout_bytes, stderr_bytes) = match self.task.step {
            Step::Work | Step::Judge => {
                (self.restore(Stream::Stdout, stdout_bytes), self.restore(Stream::Stderr, stderr_bytes))
            }
            Step::Check => (self.restore(Stream::Check, stdout_bytes), stderr_bytes),
        };
        let end = End { unstarted: !started, stdout_bytes, stderr_bytes, ..End::default() };
        let mut facts =
            Facts { outcome: Outcome::Failed, end, took, has_printed: stdout_bytes > 0, ..Facts::default() };
        let ms = |limit: Option<Duration>| limit.unwrap_or_default().as_millis() as u64;
        let explained = |kind| {
            let paths: Vec<_> = streams.iter().map(|stream| self.path(*stream)).collect();
            Some(self.problem(kind, &explain(&paths.iter().map(AsRef::as_ref).collect::<Vec<_>>())))
        };
        match how {
            Ending::Exited(0) => (facts.outcome, facts.end.exit_code) = (Outcome::Passed, Some(0)),
            Ending::Exited(code) => {
                (facts.end.exit_code, facts.end.error) = (Some(code), explained(ProblemKind::Exit { code }));
            }
            Ending::Signalled(signal) => {
                (facts.end.signal, facts.end.error) = (Some(signal), explained(ProblemKind::Signal { signal }));
            }
            Ending::TimedOut => facts.end.error = explained(ProblemKind::TimedOut { ms: ms(self.site.plan.timeout) }),
            Ending::Silent => facts.end.error = explained(ProblemKind::Silent { ms: ms(self.site.plan.idle) }),
            Ending::TooMuchOutput => {
                facts.end.error = Some(self.problem(ProblemKind::TooMuchOutput, "the limit is 1 GiB an item"));
            }
            Ending::NotStarted(why) => facts.end.error = Some(self.problem(ProblemKind::NotSpawned, &why)),
            how => {
                if let Ending::Stranded { why, .. } = &how {
                    facts.end.error = Some(self.problem(ProblemKind::LostNode, why));
                }
                facts.outcome = setback(how);
            }
        }
        facts
    }

    /// Makes the slot's path read as the checkout's, which will still be there. Returns the stream's size.
    fn restore(&self, stream: Stream, size: u64) -> u64 {
        self.mapping.filter(|_| size > 0).and_then(|mapping| mapping.restore_file(&self.path(stream))).unwrap_or(size)
    }

    fn restored(&self, text: &str) -> String {
        self.mapping.map_or_else(|| text.into(), |mapping| mapping.restore(text))
    }

    fn problem(&self, kind: ProblemKind, line: &str) -> Arc<Problem> {
        Arc::new(Problem { kind, step: self.task.step, line: one_line(&self.restored(line)) })
    }

    fn unfit(&self, error: &anyhow::Error) -> Facts {
        let mut facts = Facts::unstarted(Outcome::Failed);
        facts.end.error = Some(self.problem(ProblemKind::Unfit, &format!("{error:#}")));
        facts
    }
}

/// For an ending that is none of the process's doing.
fn setback(how: Ending) -> Outcome {
    match how {
        Ending::Shortage(why) => Outcome::Shortage(why),
        Ending::Unwritable(why) => Outcome::Broken(Halt::error(format!("{why}. Make room or mend the folder."))),
        Ending::Stranded { started, why } => Outcome::Stranded { started, has_cause: !lacks_cause(&why), why },
        Ending::Lost => Outcome::Broken(Halt::GuardLost),
        _ => Outcome::Stopped,
    }
}

/// A bug in one task must not leave the run waiting for it.
fn contained(task: impl FnOnce() -> Facts) -> Facts {
    catch_unwind(AssertUnwindSafe(task))
        .unwrap_or_else(|_| Facts { outcome: Outcome::Broken(Halt::error(BUG)), ..Facts::default() })
}
