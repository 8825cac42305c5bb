//! `par5-mcp adapter`: the kit for an adapter's author.

mod check;
mod new;
mod replay;

use std::process::ExitCode;

use anyhow::Result;

use crate::adapters::Registry;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show an adapter's manifest and the process it would start, and explain what is wrong. Starts nothing
    Check(check::Options),
    /// Write a Rust crate for a new adapter into the folder NAME
    New {
        /// The agent's name, and the program it runs until you change that
        name: String,
    },
}

pub fn run(command: Command, registry: &Registry) -> Result<ExitCode> {
    let mut out = super::print::data();
    let result = match command {
        Command::Check(options) => check::run(&options, registry, &mut out),
        Command::New { name } => new::run(&name, registry, &mut out).map(|()| ExitCode::SUCCESS),
    };
    result.or_else(|error| match error.downcast_ref::<std::io::Error>() {
        Some(closed) if closed.kind() == std::io::ErrorKind::BrokenPipe => Ok(ExitCode::SUCCESS),
        _ => Err(error),
    })
}
