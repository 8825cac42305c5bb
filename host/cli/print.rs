//! All that the subcommands print. Only a command's own output reaches a terminal as it is.

use std::io::{self, BufWriter, IsTerminal, Write};

use crate::system::{stderr, stdout};
use crate::view::{Inert, inert};

/// For data: exact in a pipe or a file, and with control characters spelled out on a terminal. Flush it.
pub fn data() -> Box<dyn Write> {
    if io::stdout().is_terminal() { Box::new(Inert::new(stdout())) } else { Box::new(stdout()) }
}

pub fn say(text: &str) -> io::Result<()> {
    writeln!(stdout(), "{}", inert(text.trim_end()))?;
    stdout().flush()
}

pub fn say_json(value: &impl serde::Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(data());
    serde_json::to_writer(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

pub fn complain(text: &str) {
    let _ = writeln!(stderr(), "{}", inert(text.trim_end()));
}

/// On stderr, with the first line in green or red.
pub fn conclude(summary: &str, is_good: bool) {
    let summary = inert(summary.trim_end());
    let (verdict, rest) = summary.split_at(summary.find('\n').unwrap_or(summary.len()));
    let verdict = console::style(verdict).for_stderr();
    let _ = writeln!(stderr(), "{}{rest}", if is_good { verdict.green() } else { verdict.red() });
}
