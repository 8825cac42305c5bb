//! par5-mcp: do this to every item of a list. `docs/architecture.md` has the map; imports point down this list.

mod cli;
mod mcp;

mod view;

mod run;

mod adapters;
mod lists;
mod process;
mod template;
mod worktree;

mod config;
mod system;

use std::process::ExitCode;

fn main() -> ExitCode {
    system::survive_file_size_limit();
    if std::env::args_os().nth(1).is_some_and(|argument| argument == process::GUARD_ARGUMENT) {
        return if process::supervise().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    if std::env::args_os().nth(1).is_some_and(|argument| argument == process::NODE_ARGUMENT) {
        let Err(error) = process::serve_step(&std::env::args_os().nth(2).unwrap_or_default()) else {
            return ExitCode::SUCCESS;
        };
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    // Stdout is the protocol's, or the items'.
    tracing_subscriber::fmt().with_writer(system::stderr).with_max_level(tracing::Level::WARN).without_time().init();
    cli::main()
}
