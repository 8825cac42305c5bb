//! The folder in which a slot works on an item: the run's own, or the slot's worktree.

use std::cell::Cell;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Once, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::explain::{explain, one_line};
use super::{Message, Site, setback};
use crate::lists::{List, Row};
use crate::process::{Ending, Launch, Shell};
use crate::run::schedule::{Event, Outcome, Task};
use crate::run::state::{ProblemKind, Step, seconds};
use crate::worktree::{Change, Mapping, Preparation, Saved, Worktree};

/// One example of what checks leave in worktrees is enough.
static NOTED_LEFTOVERS: Once = Once::new();
static NOTED_RENAMING: Once = Once::new();

/// One for each slot, living as long as the slot's thread. An error from it stops the run.
pub struct Workspace<'a> {
    site: &'a Site,
    slot: usize,
    worktree: Option<Worktree<'a>>,
    /// The item whose work is in the worktree, and not yet saved.
    open: Option<usize>,
    /// What the latest item to leave had changed.
    pub change: Option<Change>,
}

/// The cells of an item's row that must differ in its folder, by column.
pub type Pointed = Vec<(usize, Vec<u8>)>;

pub fn point(mapping: &Mapping, list: &List, index: usize) -> Pointed {
    let cells = list.row(index).cells.into_iter().enumerate();
    cells.filter_map(|(column, cell)| Some((column, mapping.point_cell(cell)?))).collect()
}

pub fn pointed_row<'a>(list: &'a List, index: usize, pointed: &'a [(usize, Vec<u8>)]) -> Row<'a> {
    let mut row = list.row(index);
    for (column, cell) in pointed {
        row.cells[*column] = cell;
    }
    row.item = row.cells[list.item_column()];
    row
}

impl<'a> Workspace<'a> {
    pub fn new(site: &'a Site, slot: usize) -> Self {
        Self { site, slot, worktree: None, open: None, change: None }
    }

    /// Makes the worktree, and runs its set-up from `seat`.
    pub fn prepare(&mut self, seat: Option<usize>) -> Result<Outcome> {
        let Site { plan, guard, record, edits: Some(edits), .. } = self.site else { return Ok(Outcome::Passed) };
        let (output, stranded) = (record.spec.output_dir.join(format!("setup-{}.txt", self.slot)), Cell::new(None));
        let launch = |mut launch: Launch| {
            launch.env.push(("PAR5_SLOT".into(), Some(self.slot.to_string().into())));
            let how = guard.run(plan.launcher.wrap(seat, launch)).how;
            stranded.set(matches!(how, Ending::Stranded { .. }).then(|| setback(how.clone())));
            Ok(how)
        };
        let run =
            &|text: &str, mapping: &Mapping| run_setup(&plan.shell, text, mapping, &output, plan.setup_idle, &launch);
        let proceed = &|| {
            ensure!(!self.site.is_stopping.load(Ordering::Relaxed), "the run was stopped.");
            Ok(())
        };
        let preparation = Preparation {
            copy: &plan.worktree.copy,
            setup: plan.worktree.setup.as_deref(),
            env: &plan.env,
            proceed,
            run,
        };
        let made = Worktree::create(edits, &self.slot.to_string(), &preparation);
        if let Some(stranded) = stranded.take() {
            return Ok(stranded);
        }
        if let Some(text) = self.worktree.insert(made?).remark() {
            self.site.report(Event::Note(text));
        }
        Ok(Outcome::Passed)
    }

    /// Gives the task's place, if it is not the run's folder. A check finds the work where that left it, or else as it
    /// was saved.
    pub fn enter(&mut self, task: &Task) -> Result<Option<Mapping>> {
        if self.site.edits.is_none() {
            return Ok(None);
        }
        let worktree = self.worktree.as_ref().context("the slot has no worktree")?;
        if self.open != Some(task.index) {
            // A command does not know of its earlier attempts, and would do the same again on top of them.
            let carries_on = self.site.plan.crew().is_some() || task.step != Step::Work;
            worktree.begin(task.index, task.change.as_ref().filter(|_| carries_on))?;
            self.open = Some(task.index);
        }
        // Nothing that a judge does is any part of the work.
        if task.step == Step::Judge {
            self.open = None;
            worktree.abandon()?;
        }
        // Without the note, the change only holds more than it needs to.
        if let Some(Err(error)) = (task.step == Step::Check).then(|| worktree.before_check()) {
            tracing::warn!("cannot tell an item's files from its check's: {error:#}");
        }
        Ok(Some(worktree.mapping().clone()))
    }

    /// Saves the open item's work, however it went. Returns how the item fails, if not all of it could be saved.
    pub fn leave(&mut self) -> Result<Option<(ProblemKind, String)>> {
        let Some(index) = self.open.take() else { return Ok(None) };
        if let Some(deleted) = self.worktree.take_if(|worktree| !worktree.root().is_dir()) {
            return deleted.write_off().map(|()| Some((ProblemKind::DeletedWorktree, "its edits went with it".into())));
        }
        let Some(worktree) = &self.worktree else { return Ok(None) };
        let record = |change: Option<Change>| {
            self.change.clone_from(&change);
            let (recorded, answer) = mpsc::sync_channel(1);
            let _ = self.site.reports.send(Message::Saved(index, change, recorded));
            answer.recv()?.map_err(|why| anyhow!(why))
        };
        let Saved { left_out, renamed, refused } = worktree.save(index, record)?;
        if let Some(path) = left_out {
            let example = one_line(&path.to_string_lossy());
            let text = format!("New files that the check left, such as {example}, are in no item's change.");
            NOTED_LEFTOVERS.call_once(|| self.site.report(Event::Note(text)));
        }
        if let Some((name, other)) = renamed {
            let text = format!("No item moves an existing branch or tag, so item {index}'s {name} is {other}.");
            NOTED_RENAMING.call_once(|| self.site.report(Event::Note(text)));
        }
        Ok(refused.map(|why| (ProblemKind::Unsavable, why)))
    }

    /// An item may still be waiting for its check.
    pub fn close(&mut self) -> Result<()> {
        self.leave()?;
        self.worktree.take().map_or(Ok(()), Worktree::remove)
    }
}

/// A set-up or a merge's check, which belong to no item.
pub fn script(shell: &Shell, text: &str, folder: &Path, output: &Path) -> Launch {
    Launch::new(shell.running(text), folder, output)
}

/// Why a script failed, if it did. It is an error if it never got to say.
pub fn failure(how: Ending, output: &Path) -> Result<Option<String>> {
    let cause = match how {
        Ending::Exited(0) => return Ok(None),
        Ending::Exited(code) => format!("exit {code}"),
        Ending::Signalled(signal) => format!("signal {signal}"),
        Ending::TooMuchOutput => "too much output".into(),
        Ending::NotStarted(why) | Ending::Shortage(why) | Ending::Unwritable(why) | Ending::Stranded { why, .. } => {
            bail!(why)
        }
        _ => bail!("it was interrupted. Repeat the call to complete it."),
    };
    Ok(Some(match explain(&[output]) {
        line if line.is_empty() => cause,
        line => format!("{line} ({cause}; all in {})", output.display()),
    }))
}

/// Runs a set-up at the top of a slot, and stops it after `idle` without output.
pub fn run_setup(
    shell: &Shell,
    text: &str,
    mapping: &Mapping,
    output: &Path,
    idle: Option<Duration>,
    run: &dyn Fn(Launch) -> Result<Ending>,
) -> Result<()> {
    let how = run(Launch { idle, ..mapping.apply(script(shell, text, &mapping.root, output))? })?;
    mapping.restore_file(output);
    if how == Ending::Silent {
        let time = seconds(idle.unwrap_or_default());
        bail!(
            "the setup printed nothing for {time}, and was stopped. Have it print its progress, or raise agent_idle_seconds."
        );
    }
    match failure(how, output)? {
        Some(why) => bail!("the setup failed: {why}. Mend the cause, or give a new run another setup."),
        None => Ok(()),
    }
}
