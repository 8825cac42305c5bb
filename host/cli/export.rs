//! `export`: a whole run on stdout.

use std::io::BufWriter;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{Arg, ArgMatches, Command, value_parser};

use super::{complain, flags, print};
use crate::run::Engine;
use crate::view::text::plural;
use crate::view::{Format, View, Voice};

pub fn command() -> Command {
    let format = Arg::new("format").long("format").value_name("FORMAT").value_parser(value_parser!(Format));
    Command::new("export")
        .about("Print a run as JSON Lines, as CSV or as a web page, or its options as a job")
        .arg(flags::run_id())
        .arg(
            format
                .default_value("jsonl")
                .help("For programs, for a spreadsheet, to read in a browser, or for `run --job`"),
        )
}

pub fn export(engine: &Arc<Engine>, matches: &ArgMatches) -> Result<ExitCode> {
    let run = engine.find(flags::text(matches, "run"))?;
    let format = *matches.get_one("format").expect("it has a default");
    let without_output = View::new(&run, None, Voice::Terminal).export(format, &mut BufWriter::new(print::data()))?;
    if without_output > 0 {
        let items = plural(without_output, "item");
        complain(&format!("The output of {items} that did not succeed has been deleted, and is left empty."));
    }
    Ok(ExitCode::SUCCESS)
}
