//! Staying with a run that this terminal owns: output in list order, a progress bar, and Ctrl-C.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

use super::{INTERRUPTED, SOME_NOT_OK, complain, print, say_json};
use crate::process::{GRACE, SHORT_GRACE};
use crate::run::{Engine, Phase, Run, State, Status, StopReason, Stream, now_ms};
use crate::system::{FileExt, Signal, on_signals, start_thread, stderr, stdout, suspend_self};
use crate::view::{self, Filter, View, Voice};

const PACE: Duration = Duration::from_millis(50);
/// What a shell reports for a program that a closed pipe ended.
const CLOSED_PIPE: u8 = 141;
/// Keeps a summary to about a screen.
pub const SCREEN: Option<usize> = Some(6000);

/// Whether a signal has interrupted the engine.
pub struct Signals(Arc<AtomicBool>);

impl Signals {
    /// From now on, a signal stops our runs, and a second one kills them at once. Ctrl-Z holds them still.
    pub fn interrupt(engine: &Arc<Engine>) -> Result<Self> {
        let (engine, seen) = (engine.clone(), Arc::new(AtomicBool::new(false)));
        let this = Self(seen.clone());
        on_signals(true, move |signal| {
            if signal == Signal::Suspend {
                engine.suspend(true);
                suspend_self();
                return engine.suspend(false);
            }
            let grace = match (seen.swap(true, Ordering::Relaxed), signal) {
                (true, _) => Duration::ZERO,
                (false, Signal::Interrupt) => GRACE,
                (false, _) => SHORT_GRACE,
            };
            engine.interrupt(grace);
            // The main thread may be stuck writing to a reader that has stalled.
            let _ = start_thread("deadline", move || {
                std::thread::sleep(grace + Duration::from_secs(3));
                std::process::exit(INTERRUPTED.into());
            });
        })?;
        Ok(this)
    }

    pub fn seen(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Prints the output of `indexes`, each as soon as those before it have ended.
pub fn follow(
    engine: &Engine,
    run: &Run,
    indexes: impl Iterator<Item = usize>,
    json: bool,
    signals: &Signals,
) -> Result<ExitCode> {
    let bar = progress_bar(run);
    let mut indexes = indexes.filter(|_| !json).peekable();
    let mut unprinted = Vec::new();
    let printed = loop {
        let ended = run.wait(PACE) || (signals.seen() && run.peek(|state| state.is_detached));
        run.peek(|state| {
            bar.set_position(state.counts.ended() as u64);
            let stopping = if signals.seen() { "stopping (Ctrl-C again kills); " } else { "" };
            bar.set_message(format!("{stopping}{}", view::inert(&view::brief(state, now_ms()))));
        });
        let is_ready = |index: &usize| ended || run.peek(|state| has_ended(state, *index));
        let mut ready = std::iter::from_fn(|| indexes.next_if(is_ready)).peekable();
        let printed = ready.peek().is_some().then(|| {
            bar.suspend(|| {
                ready.try_for_each(|index| match print_item(run, index) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {
                        unprinted.push(index);
                        Ok(())
                    }
                    printed => printed,
                })
            })
        });
        match printed.unwrap_or(Ok(())) {
            Ok(()) if !ended => {}
            printed => break printed,
        }
    };
    bar.finish_and_clear();
    engine.shut_down(SHORT_GRACE);
    match &printed {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(CLOSED_PIPE.into()),
        Err(error) => complain(&format!("Error: cannot print the output: {error}. It is in the run's files.")),
        Ok(()) => {}
    }
    if !unprinted.is_empty() {
        let which = view::text::ranges(&unprinted, 200);
        complain(&format!("Error: the output of these items was deleted before it could be printed: {which}."));
    }
    let view = View::new(run, SCREEN, Voice::Terminal);
    if json {
        say_json(&view.json(&view.select(&Filter::default(), usize::MAX)?))?;
    }
    let (summary, status) = (view.trouble() + &view.denials(1000) + &view.changes(2000), exit_status(&view.state));
    let status = if printed.is_ok() && unprinted.is_empty() { status } else { status.max(SOME_NOT_OK) };
    print::conclude(&summary, status == 0);
    Ok(if signals.seen() { INTERRUPTED } else { status }.into())
}

/// A pilot that went well is a success, though items are left.
pub fn exit_status(state: &State) -> u8 {
    let reason = if let Phase::Stopped(halt) = &state.phase { Some(halt.reason()) } else { None };
    match reason {
        None if state.phase == Phase::Running => INTERRUPTED,
        Some(StopReason::Cancelled | StopReason::Interrupted) => INTERRUPTED,
        None | Some(StopReason::MaxItems) if state.counts.failures() == 0 => 0,
        _ => SOME_NOT_OK,
    }
}

/// It draws nothing unless stderr is a terminal.
fn progress_bar(run: &Run) -> ProgressBar {
    let look = ProgressStyle::with_template("{prefix} [{bar:12}] {pos}/{len} ETA {eta} {wide_msg}");
    let look = look.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
    let bar = ProgressBar::new(run.spec.total as u64).with_style(look).with_prefix(run.spec.short_id().to_owned());
    bar.with_position(run.peek(|state| state.counts.ended()) as u64)
}

fn has_ended(state: &State, index: usize) -> bool {
    !state.item(index).status.is_waiting() && !state.running.contains_key(&index)
}

/// A command's two streams as they were, or an agent's answer.
fn print_item(run: &Run, index: usize) -> io::Result<()> {
    let item = run.peek(|state| state.item(index).clone());
    if matches!(item.status, Status::Pending | Status::Running) {
        return Ok(());
    }
    let mut out = if run.spec.agent().is_some() { print::data() } else { Box::new(stdout()) };
    match item.answer() {
        Some(answer) if answer.text.is_empty() => {}
        Some(answer) => {
            let answer = run.whole_answer(answer).map_err(|error| io::Error::new(io::ErrorKind::NotFound, error))?;
            writeln!(out, "{}", answer.strip_suffix('\n').unwrap_or(&answer))?;
        }
        None if item.stdout_bytes > 0 => copy(&run.outputs.path(index, Stream::Stdout), &mut out, &io::stdout())?,
        None => {}
    }
    out.flush()?;
    if item.stderr_bytes > 0 && run.spec.agent().is_none() {
        copy(&run.outputs.path(index, Stream::Stderr), &mut stderr(), &io::stderr())?;
    }
    Ok(())
}

fn copy(path: &Path, out: &mut impl Write, place: &impl IsTerminal) -> io::Result<()> {
    let mut file = File::open(path)?;
    let (length, mut last) = (io::copy(&mut file, out)?, [b'\n']);
    // The progress bar would erase a last line that has no newline.
    if place.is_terminal() && file.read_at(&mut last, length.saturating_sub(1)).is_ok() && last != [b'\n'] {
        writeln!(out)?;
    }
    Ok(())
}
