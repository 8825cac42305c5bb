//! `query`: SQL over runs and files.

use std::io::BufWriter;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use clap::{Arg, ArgMatches, Command, value_parser};

use super::{complain, flags, print};
use crate::run::Engine;
use crate::view::table::{Format, Table};

pub fn command() -> Command {
    let format = Arg::new("format").long("format").value_name("FORMAT").value_parser(value_parser!(Format));
    Command::new("query")
        .about("Ask runs and files a question in SQL")
        .after_help("Example: par5-mcp query 'SELECT status, count(*) FROM \"7c9e6679\" GROUP BY 1'")
        .arg(
            Arg::new("sql").value_name("SQL").required(true).help("One SELECT. A table is a run's id or a file's path"),
        )
        .arg(format.default_value("table").help("To read, for a spreadsheet, or for programs"))
}

pub fn query(engine: &Arc<Engine>, matches: &ArgMatches) -> Result<ExitCode> {
    let format = *matches.get_one("format").expect("it has a default");
    ask(engine, flags::text(matches, "sql"))?.write(format, &mut BufWriter::new(print::data()))?;
    Ok(ExitCode::SUCCESS)
}

pub fn ask(engine: &Engine, sql: &str) -> Result<Table> {
    let found = crate::query::ask(engine, &Mutex::default(), sql, &|| false)?;
    found.remarks.iter().for_each(|remark| complain(remark));
    Ok(found.table)
}
