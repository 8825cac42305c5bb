//! par5-mcp: do this to every item of a list. `docs/architecture.md` has the map; imports point down this list.

mod cli;
mod mcp;

mod query;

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
    let role = std::env::args_os().nth(1).unwrap_or_default();
    let result = match role.to_str().unwrap_or_default() {
        process::GUARD_ARGUMENT => {
            system::become_helper("par5-guard");
            process::supervise().map_err(Into::into)
        }
        run::OWNER_ARGUMENT => {
            system::become_helper("par5-owner");
            log_to_stderr();
            run::own(view::notice)
        }
        process::NODE_ARGUMENT => {
            system::note_origin();
            process::serve_node(&std::env::args_os().nth(2).unwrap_or_default())
        }
        _ => {
            system::note_origin();
            log_to_stderr();
            return cli::main();
        }
    };
    result.inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Stdout is the protocol's, or the items'.
fn log_to_stderr() {
    tracing_subscriber::fmt().with_writer(system::stderr).with_max_level(tracing::Level::WARN).without_time().init();
}
