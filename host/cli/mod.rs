//! The command line: the same engine for a person. With no subcommand, it is the MCP server.

mod adapter;
mod doctor;
mod export;
mod flags;
mod follow;
mod inspect;
mod job;
mod merge;
mod print;
mod query;
mod resume;
mod start;
mod watch;

use std::io::{ErrorKind, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{Arg, ArgMatches, Command, FromArgMatches, Subcommand, value_parser};

use self::print::{complain, say, say_json};
use crate::config::Environment;
use crate::run::{Engine, Front};

const SOME_NOT_OK: u8 = 1;
const COULD_NOT_START: u8 = 2;
const INTERRUPTED: u8 = 130;

/// A subcommand's definition, and its handler.
type Entry = (fn() -> Command, fn(&Arc<Engine>, &ArgMatches) -> Result<ExitCode>);

/// In the order of the help.
const SUBCOMMANDS: &[Entry] = &[
    (start::run_command, start::run),
    (inspect::runs_command, inspect::runs),
    (inspect::show_command, inspect::show),
    (watch::command, watch::watch),
    (resume::resume_command, resume::resume),
    (resume::redo_command, resume::redo),
    (inspect::cancel_command, inspect::cancel),
    (query::command, query::query),
    (export::command, export::export),
    (merge::command, merge::merge),
    (doctor::command, doctor::doctor),
    (adapter_command, adapter),
    (completions_command, completions),
];

fn command() -> Command {
    let config = Arg::new("config").long("config").value_name("FILE").value_parser(value_parser!(PathBuf)).global(true);
    Command::new("par5-mcp")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Run a shell command or an AI coding agent on every item of a list.\nWith no subcommand, serve MCP on stdio.")
        .after_help("Exit status: 0 all ok, 1 some not, 2 could not start, 130 interrupted.")
        .arg(config.display_order(usize::MAX).help("The settings file. Default: PAR5_CONFIG, else ~/.config/par5/par5.toml"))
        .subcommands(SUBCOMMANDS.iter().map(|(define, _)| define()))
}

pub fn main() -> ExitCode {
    // The server's start-up is on every client's critical path, and it usually has nothing to parse.
    let matches = match (std::env::args_os().len() > 1).then(|| command().try_get_matches()).transpose() {
        Ok(matches) => matches,
        Err(error) => return explain(&error),
    };
    let config = matches.as_ref().and_then(|matches| matches.get_one::<PathBuf>("config").cloned());
    let chosen = matches.as_ref().and_then(ArgMatches::subcommand).and_then(|(name, matches)| {
        SUBCOMMANDS.iter().find(|(define, _)| define().get_name() == name).map(|(_, handler)| (handler, matches))
    });
    let env = Environment::read(config);
    let engine = Arc::new(if chosen.is_some() {
        Engine::new(env, Front::Terminal)
    } else {
        Engine::new(env.in_project(), Front::Server)
    });
    let result = if let Some((handler, matches)) = chosen {
        handler(&engine, matches)
    } else {
        if std::io::stdin().is_terminal() {
            complain("par5-mcp is waiting for an MCP client on stdin. For use in a terminal, see --help.");
        }
        crate::mcp::serve(&engine).map(|never| match never {})
    };
    result.unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        complain(&format!("Error: {error:#}"));
        COULD_NOT_START.into()
    })
}

/// The help, the version, or what is wrong with the arguments, which clap quotes as they are.
fn explain(error: &clap::Error) -> ExitCode {
    if error.use_stderr() {
        complain(&error.render().to_string());
        return COULD_NOT_START.into();
    }
    let _ = if std::io::stdout().is_terminal() { error.print() } else { say(&error.render().to_string()) };
    ExitCode::SUCCESS
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|it| it.kind() == ErrorKind::BrokenPipe)
}

fn adapter_command() -> Command {
    adapter::Command::augment_subcommands(Command::new("adapter").subcommand_required(true))
        .about("Check an adapter, or start a new one")
}

fn adapter(engine: &Arc<Engine>, matches: &ArgMatches) -> Result<ExitCode> {
    adapter::run(adapter::Command::from_arg_matches(matches)?, &engine.adapters)
}

fn completions_command() -> Command {
    let shell = Arg::new("shell").value_name("SHELL").required(true).value_parser(value_parser!(clap_complete::Shell));
    Command::new("completions").about("Print a completion script for a shell").arg(shell)
}

fn completions(_: &Arc<Engine>, matches: &ArgMatches) -> Result<ExitCode> {
    let mut script = Vec::new();
    if let Some(shell) = matches.get_one::<clap_complete::Shell>("shell") {
        clap_complete::generate(*shell, &mut command(), "par5-mcp", &mut script);
    }
    // For bash, clap_complete 4.6 spells the hyphen in our name in two ways, so that no subcommand's case would match.
    say(&String::from_utf8(script)?.replace("par5__subcmd__mcp", "par5__mcp"))?;
    Ok(ExitCode::SUCCESS)
}
