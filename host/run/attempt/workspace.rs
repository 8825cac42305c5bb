//! The folder in which a slot works on an item: the run's own, or the slot's worktree.

use std::cell::Cell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Once, mpsc};

use anyhow::{Context, Result, anyhow, bail};

use super::explain::{explain, one_line};
use super::{Message, Site, setback};
use crate::lists::{List, Row};
use crate::process::{Ending, Launch, Shell};
use crate::run::schedule::{Event, Outcome, Task};
use crate::run::state::Step;
use crate::worktree::{Base, Preparation, REPOSITORY_VARIABLES, Worktree};

/// One example of what checks leave in worktrees is enough.
static NOTED_LEFTOVERS: Once = Once::new();

/// One for each slot, living as long as the slot's thread. An error from it stops the run.
pub struct Workspace<'a> {
    site: &'a Site,
    slot: usize,
    worktree: Option<Worktree<'a>>,
    /// The item whose work is in the worktree, and not yet saved.
    open: Option<usize>,
}

/// The cells of an item's row that must differ in its folder, by column.
pub type Pointed = Vec<(usize, Vec<u8>)>;

pub fn point(base: &Base, list: &List, index: usize, worktree: &Path) -> Pointed {
    let cells = list.row(index).cells.into_iter().enumerate();
    cells.filter_map(|(column, cell)| Some((column, base.point(cell, worktree)?))).collect()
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
        Self { site, slot, worktree: None, open: None }
    }

    /// Makes the worktree, and runs its set-up from `seat`.
    pub fn prepare(&mut self, seat: Option<usize>) -> Result<Outcome> {
        let Site { plan, guard, record, edits: Some(edits), .. } = self.site else { return Ok(Outcome::Passed) };
        let (output, stranded) = (record.spec.output_dir.join(format!("setup-{}.txt", self.slot)), Cell::new(None));
        let setup = |text: &str, root: &Path| {
            let mut launch = script(&plan.shell, text, root, &output);
            launch.env.push(("PAR5_SLOT".into(), Some(self.slot.to_string().into())));
            let how = guard.run(plan.launcher.wrap(seat, launch)).how;
            stranded.set(matches!(how, Ending::Stranded { .. }).then(|| setback(how.clone())));
            require_setup(how, &output)
        };
        let preparation = Preparation { copy: &plan.worktree.copy, setup: plan.worktree.setup.as_deref(), run: &setup };
        let made = Worktree::create(edits, &self.slot.to_string(), &preparation);
        if let Some(stranded) = stranded.take() {
            return Ok(stranded);
        }
        self.worktree = Some(made?);
        Ok(Outcome::Passed)
    }

    /// Gives the task's folder. A check finds the work where that left it, or else as it was saved.
    pub fn enter(&mut self, task: &Task) -> Result<(PathBuf, Pointed)> {
        let Site { record, edits, .. } = self.site;
        let Some(edits) = edits else { return Ok((record.spec.cwd.clone(), Vec::new())) };
        let worktree = self.worktree.as_ref().context("the slot has no worktree")?;
        if self.open != Some(task.index) {
            worktree.begin(task.index, task.change.as_ref())?;
            self.open = Some(task.index);
        }
        // Without the note, the change only holds more than it needs to.
        if let Some(Err(error)) = (task.step == Step::Check).then(|| worktree.before_check()) {
            tracing::warn!("cannot tell an item's files from its check's: {error:#}");
        }
        Ok((worktree.cwd(), point(edits.base(), &record.list, task.index, worktree.root())))
    }

    /// Saves the open item's work, however it went. Returns false if the item has deleted its worktree.
    pub fn leave(&mut self) -> Result<bool> {
        let Some(index) = self.open.take() else { return Ok(true) };
        if let Some(deleted) = self.worktree.take_if(|worktree| !worktree.root().is_dir()) {
            return deleted.write_off().map(|()| false);
        }
        let Some(worktree) = &self.worktree else { return Ok(true) };
        let record = |change| {
            let (recorded, answer) = mpsc::sync_channel(1);
            let _ = self.site.reports.send(Message::Saved(index, change, recorded));
            answer.recv()?.map_err(|why| anyhow!(why))
        };
        if let Some(path) = worktree.save(index, record)? {
            let example = one_line(&path.to_string_lossy());
            let text = format!("New files that the check left, such as {example}, are in no item's change.");
            NOTED_LEFTOVERS.call_once(|| self.site.report(Event::Note(text)));
        }
        Ok(true)
    }

    /// An item may still be waiting for its check.
    pub fn close(&mut self) -> Result<()> {
        self.leave()?;
        self.worktree.take().map_or(Ok(()), Worktree::remove)
    }
}

/// Makes git, in a worktree, see that worktree, whatever the server inherited.
pub fn environment() -> impl Iterator<Item = (OsString, Option<OsString>)> {
    REPOSITORY_VARIABLES.into_iter().map(|name| (name.into(), None))
}

/// A set-up or a merge's check, which belong to no item.
pub fn script(shell: &Shell, text: &str, folder: &Path, output: &Path) -> Launch {
    Launch { env: environment().collect(), ..Launch::new(shell.running(text), folder, output) }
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

pub fn require_setup(how: Ending, output: &Path) -> Result<()> {
    match failure(how, output)? {
        Some(why) => bail!("[worktree] setup failed: {why}. Mend it in par5.toml."),
        None => Ok(()),
    }
}
