//! `run`.

use std::ffi::OsString;
use std::io::{IsTerminal, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command, value_parser};

use super::follow::{Signals, follow};
use super::{complain, flags, job, say, say_json};
use crate::lists::{List, MAX_LIST_BYTES, Reading};
use crate::run::params::{AGENT, MATCH, READING, RUN, STATUS};
use crate::run::{Engine, Run, Started};
use crate::system::OsStrExt;
use crate::view::{self, View, Voice};

pub fn run_command() -> Command {
    let from = Arg::new("from").long("from").value_name("FILE").value_parser(value_parser!(PathBuf));
    let from_run = Arg::new("from_run").long("from-run").value_name("RUN");
    let from_query = Arg::new("from_query").long("from-query").value_name("SQL");
    let items = Arg::new("items").value_name("ITEM").num_args(0..).value_parser(value_parser!(OsString));
    let job = Arg::new("job").long("job").value_name("FILE").value_parser(value_parser!(PathBuf));
    Command::new("run")
        .about("Run a command, or an agent, on each item")
        .after_help("Example: git ls-files -z '*.py' | par5-mcp run 'python3 -m py_compile $item'")
        .arg(
            Arg::new("template")
                .value_name("COMMAND")
                .required_unless_present("job")
                .value_parser(value_parser!(OsString))
                .help("A command with $item, or with --agent a prompt with {{item}}"),
        )
        .arg(items.help("The items. Default: the lines of stdin, or its NUL-ended parts"))
        .arg(
            from.conflicts_with("items")
                .help("Take the items from lines, CSV, TSV, JSON, JSON Lines or a workbook; - is stdin"),
        )
        .args(READING.iter().map(|param| flags::flag(param).conflicts_with_all(["items", "from_run", "from_query"])))
        .arg(from_query.conflicts_with_all(["items", "from", "from_run"]).help("Take the rows of a query"))
        .arg(from_run.conflicts_with_all(["items", "from"]).help("Take the items, with their columns, from a run"))
        .arg(flags::flag(&STATUS).action(ArgAction::Append).value_delimiter(',').requires("from_run"))
        .arg(flags::flag(&MATCH).requires("from_run"))
        .arg(job.help("Take the options from this file, as `export --format job` prints them. Flags win"))
        .args(RUN.iter().map(flags::flag))
        .arg(flags::json())
        .next_help_heading("Agents")
        .arg(Arg::new("agent").long("agent").value_name("NAME").help("The agent to run; `doctor` lists them"))
        .args(AGENT.iter().map(|param| flags::flag(param).requires("agent or job")))
        .group(ArgGroup::new("agent or job").args(["agent", "job"]).multiple(true))
        .next_help_heading(None)
}

pub fn run(engine: &Arc<Engine>, matches: &ArgMatches) -> Result<ExitCode> {
    let mut words = matches.get_many::<OsString>("template").into_iter().flatten().peekable();
    let options = job::options(matches, &mut words)?;
    let words: Vec<_> = words.chain(matches.get_many::<OsString>("items").into_iter().flatten()).collect();
    let settings = engine.settings();
    settings.check()?;
    let (list, json) = (view::for_run(Arc::new(items(engine, matches, &words)?), &options)?, matches.get_flag("json"));
    let signals = Signals::interrupt(engine)?;
    match engine.start(&settings, &list, &engine.env.cwd, options, &|| false)? {
        Started::DryRun(preview) if json => say_json(&view::preview_json(&preview))?,
        Started::DryRun(preview) => say(&view::preview_text(&preview, None))?,
        Started::Run(run) if run.peek(|state| state.is_detached) => leave(&run, json)?,
        Started::Run(run) => return follow(engine, &run, 1..=run.spec.total, json, &signals),
    }
    Ok(ExitCode::SUCCESS)
}

/// Stdout has the id alone, for a script to keep.
pub fn leave(run: &Run, json: bool) -> Result<()> {
    let view = View::new(run, None, Voice::Terminal);
    if json { say_json(&view::run_json(&run.spec, &view.state, view.now)) } else { say(&run.spec.id) }?;
    view.state.notes.iter().for_each(|note| complain(note));
    complain(&format!("Detached. To follow it: {}", Voice::Terminal.wait(run.spec.short_id())));
    Ok(())
}

fn items(engine: &Engine, matches: &ArgMatches, words: &[&OsString]) -> Result<List> {
    let source = ["from", "from_run", "from_query"].into_iter().find(|source| matches.contains_id(source));
    if let Some((word, source)) = words.first().zip(source) {
        bail!("`{}` is an item, and --{} gives items too. Leave one out.", word.display(), source.replace('_', "-"));
    }
    if let Some(sql) = matches.get_one::<String>("from_query") {
        return Ok(super::query::ask(engine, sql)?.list);
    }
    if let Some(id) = matches.get_one::<String>("from_run") {
        let (run, statuses) = (engine.find(id)?, matches.get_many::<String>("status").map(Vec::from_iter));
        let (view, filter) = (View::new(&run, None, Voice::Terminal), flags::arguments(&[MATCH], matches)?.parse()?);
        let is_chosen =
            |index: &usize| statuses.as_ref().is_none_or(|all| all.iter().any(|it| view.state.item(*index).is(it)));
        let chosen = view.select(&filter, usize::MAX)?.items.into_iter().map(|item| item.0).filter(is_chosen);
        return Ok(view.list_of(&chosen.collect::<Vec<_>>())?.0);
    }
    if !words.is_empty() {
        let items = words.iter().copied();
        if let Some(mark) = items.clone().find(|item| [":::", "::::", ":::+", "::::+"].iter().any(|it| item == it)) {
            complain(&format!(
                "`{}` was taken as an item. Items follow the command with no separator.",
                mark.display()
            ));
        }
        return List::from_items(items.map(|item| item.as_bytes()));
    }
    let (reading, folder) = (flags::arguments(READING, matches)?.parse::<Reading>()?, &engine.env.cwd);
    let folder = &engine.folder(matches.get_one::<String>("cwd").map(AsRef::as_ref), folder)?;
    let parsed = match matches.get_one::<PathBuf>("from").map(PathBuf::as_path) {
        Some(path) if path.as_os_str() != "-" => reading.file(path, folder, &|| false)?,
        name => reading.parse(&stdin()?, name, folder).context("cannot make a list from stdin")?,
    };
    if !parsed.is_plain && (matches.contains_id("from") || parsed.list.columns().len() > 1) {
        let first_few = view::lists::first_few(&parsed.list);
        complain(&format!("Read {} items as {}.{first_few}", parsed.list.len(), parsed.understood));
    }
    Ok(parsed.list)
}

fn stdin() -> Result<Vec<u8>> {
    ensure!(
        !std::io::stdin().is_terminal(),
        "there are no items. Give them as arguments, with --from FILE, or on stdin."
    );
    let mut bytes = Vec::new();
    crate::system::stdin().take(MAX_LIST_BYTES as u64 + 1).read_to_end(&mut bytes).context("cannot read stdin")?;
    ensure!(bytes.len() <= MAX_LIST_BYTES, "stdin has more than a list holds (256 MiB). Split it.");
    Ok(bytes)
}
