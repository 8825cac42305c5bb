//! `merge`.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{ArgMatches, Command};
use indicatif::ProgressBar;

use super::follow::{SCREEN, Signals};
use super::{INTERRUPTED, SOME_NOT_OK, complain, flags, say, say_json};
use crate::run::options::MergeOptions;
use crate::run::params::MERGE;
use crate::run::{Engine, MergeFailure};
use crate::view::{Filter, View, Voice, causes, inert};

pub fn command() -> Command {
    Command::new("merge")
        .about("Bring a worktree run's changes into your files or onto branches, or take them back")
        .arg(flags::run_id())
        .args(MERGE.iter().map(flags::flag))
        .arg(flags::json())
}

pub fn merge(engine: &Arc<Engine>, matches: &ArgMatches) -> Result<ExitCode> {
    let run = engine.find(flags::text(matches, "run"))?;
    let signals = Signals::interrupt(engine)?;
    let options: MergeOptions = flags::arguments(MERGE, matches)?.parse()?;
    engine.merge(&engine.settings(), &run, options, &|| false)?;
    let spinner = ProgressBar::new_spinner();
    while !run.wait(Duration::from_millis(100)) {
        spinner.set_message(inert(&run.peek(|state| state.merging.clone()).unwrap_or_default()));
        spinner.tick();
    }
    spinner.finish_and_clear();
    let view = View { forecast: true, ..View::new(&run, SCREEN, Voice::Terminal) };
    match view.state.merge_failure() {
        Some(failure)
            if signals.seen() || matches!(failure, MergeFailure::Cancelled | MergeFailure::RepairCancelled) =>
        {
            complain(&view.merge_reply());
            return Ok(INTERRUPTED.into());
        }
        Some(failure) => bail!("{}", causes::merge_failure(failure)),
        None if matches.get_flag("json") => say_json(&view.json(&view.select(&Filter::default(), usize::MAX)?))?,
        None => say(&view.merge_reply())?,
    }
    Ok(if view.merged_everything() { ExitCode::SUCCESS } else { SOME_NOT_OK.into() })
}
