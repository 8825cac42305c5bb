//! The process that holds a run's lock. It does one turn of the run, or one merge, and goes.

mod checkout;
mod dispatcher;
pub mod edits;
pub mod link;
mod merge;
mod notify;
mod steering;
mod turn;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::Result;

use self::link::{Instruction, Job, Order, Tie, Word};
pub use self::merge::check_merge;
use self::steering::Steering;
use crate::adapters::Registry;
use crate::config::{Environment, Settings};
use crate::process::{Guard, Line, SHORT_GRACE, Shell, end_marked};
use crate::run::attempt::Message;
use crate::run::plan::{Agents, DEPTH, Plan};
use crate::run::record::{Folder, Record, Run, Unrecorded, Writer};
use crate::run::state::{Spec, State};
use crate::system::start_thread;

pub const RUN_ID: &str = "PAR5_RUN_ID";
/// Readers and the last owner hold the lock for a moment, and so does whoever prunes.
const CLAIM_PATIENCE: Duration = Duration::from_secs(5);

/// What an owner has, whatever its job.
struct Owner {
    env: Environment,
    settings: Settings,
    adapters: Registry,
    folder: Folder,
    depth: usize,
    tie: Tie,
    line: Arc<Line>,
    steering: Arc<Steering>,
    inbox: Receiver<Message>,
}

/// How a job ended, once the locks are free.
enum Parting {
    /// It did not begin.
    Declined(Word),
    /// With a guard that may still have something in the background.
    Released(Option<Unrecorded>, Arc<Guard>),
}

/// Serves the line on stdin. `describe` words a run's reply, for `notify`.
pub fn own(describe: fn(&Run, &Settings) -> String) -> Result<()> {
    let ((reports, inbox), (orders, ordered)) = (mpsc::channel(), mpsc::channel());
    let (line, steering) = (Arc::new(Line::to_parent()?), Steering::new(reports)?);
    let (listening, steered) = (line.clone(), steering.clone());
    start_thread("line", move || {
        let mut instructions = listening.messages();
        let Some(Instruction::Begin(order)) = instructions.next() else { return };
        let tie = order.tie;
        let _ = orders.send(order);
        instructions.for_each(|instruction| steered.obey(&instruction));
        if tie != Tie::Detached {
            steered.obey(&Instruction::Interrupt(SHORT_GRACE));
        }
    })?;
    let Order { dir, config, depth, tie, job } = *ordered.recv()?;
    let env = Environment::read(config.map(Into::into));
    let (settings, adapters) = (Settings::load(&env), Registry::new(env.adapters_dir(), env.cache_dir()));
    let owner =
        Owner { env, settings, adapters, folder: Folder { dir: dir.into() }, depth, tie, line, steering, inbox };
    let ending = owner.settings.check().and_then(|()| match job {
        Job::Start { spec, worktree, controls, notes } => turn::start(&owner, *spec, worktree, controls, notes),
        Job::Resume { controls, choice } => turn::resume(&owner, controls, &choice),
        Job::Merge(options) => merge::merge(&owner, &options),
    });
    match ending.unwrap_or_else(|error| Parting::Declined(Word::Refused(format!("{error:#}")))) {
        Parting::Declined(word) => owner.say(&word),
        Parting::Released(unrecorded, guard) => {
            let notice = owner.notice(describe);
            owner.say(&Word::Released(unrecorded));
            guard.join();
            notice?.map_or(Ok(()), |send| send())?;
        }
    }
    Ok(())
}

impl Owner {
    fn agents(&self) -> Agents<'_> {
        Agents { env: &self.env, adapters: &self.adapters, settings: &self.settings }
    }

    fn say(&self, word: &Word) {
        let _ = self.line.send(word);
    }

    /// Takes the run, with nothing of an earlier owner left running.
    fn claim(&self, spec: &Spec) -> Result<(Writer, State)> {
        let (writer, state) = Writer::claim(&self.folder, spec, CLAIM_PATIENCE)?;
        if state.is_abandoned {
            // In case the guard died with its owner.
            end_marked(RUN_ID, &spec.id);
        }
        self.steering.watch(self.folder.clone())?;
        Ok((writer, state))
    }

    fn start_guard(&self, spec: &Spec, writer: &Writer, plan: Option<&Plan>, count: usize) -> Result<Arc<Guard>> {
        let mut env = vec![(RUN_ID, spec.id.clone())];
        env.extend(plan.and_then(Plan::crew).map(|crew| (DEPTH, crew.depth.to_string())));
        let guard = Arc::new(Guard::start_several(&env, Some(&writer.guard_lock.0), count)?);
        self.steering.reach(&guard);
        Ok(guard)
    }

    fn release(&self, mut writer: Writer, guard: Arc<Guard>) -> Parting {
        self.steering.release();
        Parting::Released(writer.unrecorded.take(), guard)
    }

    /// The settings are read again, as they may be hours old.
    fn notice(&self, describe: fn(&Run, &Settings) -> String) -> Result<Option<impl FnOnce() -> Result<()>>> {
        let newer = (self.tie == Tie::Detached).then(|| Settings::load(&self.env));
        let Some(settings) = newer.as_ref().map(|it| if it.check().is_ok() { it } else { &self.settings }) else {
            return Ok(None);
        };
        let Some(command) = settings.notify.clone() else { return Ok(None) };
        let run = Run::new(Record::read(self.folder.clone(), self.folder.spec()?)?);
        let (shell, reply) =
            (Shell::here(settings.shell.as_deref(), self.env.search_path())?, describe(&run, settings));
        Ok(Some(move || notify::notify(&shell, &command, &run, &reply).map_err(|error| error.context("notify failed"))))
    }
}
