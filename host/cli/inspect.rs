//! `runs`, `show` and `cancel`: for runs that any server or terminal owns.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command};

use super::{flags, print, say, say_json};
use crate::run::params::{DRAIN, FILTER, FROM_1, Kind, PAGE, Param, optional};
use crate::run::{Engine, Stream};
use crate::system::stdout;
use crate::view::{self, Filter, View, Voice};

const ONE_ITEM: &[Param] = &[
    optional("index", FROM_1, "Print this item's output, whole"),
    optional("stream", Kind::Choice(&Stream::NAMES), "With --index. Default stdout"),
];

pub fn runs_command() -> Command {
    let all = Arg::new("all").long("all").action(ArgAction::SetTrue).help("Every folder's");
    Command::new("runs")
        .about("List this folder's runs, newest first")
        .arg(all)
        .args(PAGE.iter().map(flags::flag))
        .arg(flags::json())
        .mut_arg("limit", |limit| limit.help("Most runs to show"))
}

pub fn runs(engine: &Arc<Engine>, matches: &ArgMatches) -> Result<ExitCode> {
    let all = matches.get_flag("all");
    let (page, runs) = (flags::arguments(PAGE, matches)?.parse()?, &engine.list(all));
    if matches.get_flag("json") {
        say_json(&view::runs_json(runs, &page, usize::MAX))?;
    } else {
        say(&view::runs_text(runs, &page, None, all, Voice::Terminal))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn show_command() -> Command {
    Command::new("show")
        .about("Show a run, some of its items, or one item's output")
        .arg(flags::run_id())
        .args(FILTER.iter().chain(ONE_ITEM).map(flags::flag))
        .arg(flags::json())
        .mut_arg("stream", |stream| stream.requires("index"))
        .mut_arg("index", |index| index.conflicts_with_all(["json", "status", "match", "offset", "limit"]))
}

pub fn show(engine: &Arc<Engine>, matches: &ArgMatches) -> Result<ExitCode> {
    let run = engine.find(flags::text(matches, "run"))?;
    let arguments = flags::arguments(&[FILTER, ONE_ITEM].concat(), matches)?;
    let (filter, whole) = (arguments.parse::<Filter>()?, View::new(&run, None, Voice::Terminal));
    if let Some(index) = arguments.get("index").as_u64() {
        let stream = serde_json::from_value::<Option<Stream>>(arguments.get("stream").clone())?;
        let stream = stream.unwrap_or(Stream::Stdout);
        let is_a_commands = run.spec.agent().is_none() && stream != Stream::Patch;
        let mut out = if is_a_commands { Box::new(stdout()) } else { print::data() };
        std::io::copy(&mut whole.open(index as usize, stream)?, &mut out)?;
        out.flush()?;
    } else if matches.get_flag("json") {
        say_json(&whole.json(&whole.select(&filter, usize::MAX)?))?;
    } else if filter.is_empty() {
        say(&View { budget: engine.settings().max_reply_bytes, ..whole }.summary())?;
    } else {
        say(&whole.page(&filter)?)?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn cancel_command() -> Command {
    Command::new("cancel")
        .about("Stop a run and all its processes")
        .arg(flags::run_id())
        .arg(flags::flag(&DRAIN))
        .arg(flags::json())
}

pub fn cancel(engine: &Arc<Engine>, matches: &ArgMatches) -> Result<ExitCode> {
    let run = engine.find(flags::text(matches, "run"))?;
    let drain = matches.get_flag("drain");
    engine.cancel(&run, drain)?;
    let deadline = Instant::now() + Duration::from_secs(30);
    while !run.wait(Duration::from_millis(25)) {
        let is_draining = drain && run.peek(|state| state.is_draining || state.merging.is_some());
        ensure!(
            is_draining || Instant::now() < deadline,
            "the run's owner has not answered. Is it suspended? The request stands."
        );
    }
    let view = View::new(&run, None, Voice::Terminal);
    if matches.get_flag("json") {
        say_json(&view::run_json(&run.spec, &view.state, view.now))?;
    } else {
        say(&view.after_cancel())?;
    }
    Ok(ExitCode::SUCCESS)
}
