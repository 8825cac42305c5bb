//! `resume` and `redo`.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{ArgMatches, Command};

use super::follow::{Signals, follow};
use super::start::leave;
use super::{complain, flags};
use crate::run::options::{Choice, RedoOptions, ResumeOptions};
use crate::run::params::{REDO, RESUME};
use crate::run::{Controls, Engine, Resumed, Run};
use crate::view::{self, View, Voice};

pub fn resume_command() -> Command {
    let about = "Run a stopped run's pending and interrupted items";
    Command::new("resume").about(about).arg(flags::run_id()).args(RESUME.iter().map(flags::flag)).arg(flags::json())
}

pub fn redo_command() -> Command {
    let about = "Run items again: by default those that failed, or that a merge left out";
    Command::new("redo").about(about).arg(flags::run_id()).args(REDO.iter().map(flags::flag)).arg(flags::json())
}

pub fn resume(engine: &Arc<Engine>, matches: &ArgMatches) -> Result<ExitCode> {
    let run = engine.find(flags::text(matches, "run"))?;
    go_on(engine, &run, flags::arguments(RESUME, matches)?.parse::<ResumeOptions>()?.split(), matches.get_flag("json"))
}

pub fn redo(engine: &Arc<Engine>, matches: &ArgMatches) -> Result<ExitCode> {
    let run = engine.find(flags::text(matches, "run"))?;
    let options: RedoOptions = flags::arguments(REDO, matches)?.parse()?;
    go_on(engine, &run, options.split(&View::new(&run, None, Voice::Terminal).spec)?, matches.get_flag("json"))
}

fn go_on(engine: &Arc<Engine>, run: &Arc<Run>, (choice, controls): (Choice, Controls), json: bool) -> Result<ExitCode> {
    // The engine has the last word on what cannot run.
    let mut again = run.peek(|state| choice.choose(&run.spec, state, controls.max_items)).unwrap_or_default();
    again.sort_unstable();
    let (signals, settings) = (Signals::interrupt(engine)?, engine.settings());
    // A run that is detached only because it was before is followed, as the command line suggests.
    let leaves = controls.detach.unwrap_or(settings.detach);
    match engine.resume(&settings, run, (choice, controls), &|| false)? {
        Resumed::Going if leaves && run.peek(|state| state.is_detached) => {
            return leave(run, json).map(|()| ExitCode::SUCCESS);
        }
        Resumed::Going => {}
        Resumed::NothingToRun => complain(&View::new(run, None, Voice::Terminal).nothing_to_resume()),
        Resumed::Capped(halt) => return Err(view::causes::capped(&halt)),
    }
    follow(engine, run, again.into_iter(), json, &signals)
}
