//! `watch`: a live view of a run, whoever owns it. Leaving it leaves the run alone.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{ArgMatches, Command};
use console::{Term, truncate_str};

use super::follow::{SCREEN, exit_status};
use super::{flags, say};
use crate::run::Engine;
use crate::system::stdout;
use crate::view::{View, Voice, inert};

pub fn command() -> Command {
    let run = flags::run_id().required(false).help("The run's id. Default: the newest, of this folder if it has one");
    Command::new("watch").about("Follow a run live: slots, counts and spending").arg(run)
}

pub fn watch(engine: &Arc<Engine>, matches: &ArgMatches) -> Result<ExitCode> {
    let newest = |all| engine.list(all).from(0).next().map(|(spec, _)| spec.id.clone());
    let id = matches.get_one("run").cloned().or_else(|| newest(false)).or_else(|| newest(true));
    let run = engine.find(&id.context("there is no run to watch. Start one first.")?)?;
    let terminal = Term::stdout();
    let (mut drawn, mut told, mut pause) = (0, None, Duration::ZERO);
    while !run.wait(pause) {
        let view = View::new(&run, SCREEN, Voice::Terminal);
        if terminal.is_term() {
            drawn = redraw(&terminal, drawn, view.frame())?;
            pause = Duration::from_millis(200);
        } else {
            // A pipe gets a frame only when something has happened.
            let news = Some((
                view.state.counts,
                view.state.paused_until,
                view.state.waiting_on.clone(),
                view.state.is_draining,
            ));
            if told != news {
                told = news;
                say(&view.frame().join("\n"))?;
            }
            pause = Duration::from_secs(1);
        }
    }
    redraw(&terminal, drawn, Vec::new())?;
    let view = View::new(&run, SCREEN, Voice::Terminal);
    say(&view.trouble())?;
    Ok(exit_status(&view.state).into())
}

/// Replaces the last `drawn` lines, and gives how many there are now. None may wrap or scroll, or that count is wrong.
fn redraw(terminal: &Term, drawn: usize, mut lines: Vec<String>) -> std::io::Result<usize> {
    let (rows, columns) = terminal.size();
    let room = usize::from(rows).saturating_sub(2).max(2);
    if lines.len() > room + 1 {
        let hidden = lines.drain(room..).len();
        lines.push(format!("and {hidden} more"));
    }
    let mut frame = if drawn > 0 { format!("\x1b[{drawn}A\r\x1b[J") } else { String::new() };
    for line in &lines {
        frame += &truncate_str(&inert(&line.replace(['\t', '\n'], " ")), usize::from(columns).max(2) - 1, "…");
        frame += "\n";
    }
    stdout().write_all(frame.as_bytes())?;
    stdout().flush()?;
    Ok(lines.len())
}
