//! The folder in which a slot works on an item: the run's own, or the slot's worktree.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::lists::{List, Row};
use crate::process::Ending;
use crate::run::attempt::explain::one_line;
use crate::run::owner::edits as worktrees;
use crate::run::owner::session::Session;
use crate::run::state::Entry;
use crate::worktree::{Base, Preparation, Slot, Store};

/// One for each slot, living as long as the slot's thread. An error from it stops the run.
pub struct Workspace<'a> {
    session: &'a Session,
    slot: usize,
    /// Made for the slot's first item.
    worktree: Option<Slot<'a>>,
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
    pub fn new(session: &'a Session, slot: usize) -> Self {
        Self { session, slot, worktree: None }
    }

    /// Called once the attempt's start is in the journal. Gives its folder, or `None` if the slot's set-up lost its
    /// node, and the item should wait for another.
    pub fn enter(&mut self, index: usize) -> Result<Option<(PathBuf, Pointed)>> {
        let run = self.session.run();
        let Some(store) = &self.session.job.worktrees else { return Ok(Some((run.spec.cwd.clone(), Vec::new()))) };
        let worktree = match self.worktree.take() {
            None => self.create(store, index)?,
            made => made,
        };
        let Some(worktree) = worktree else { return Ok(None) };
        let worktree = self.worktree.insert(worktree);
        worktree.begin(index, run.peek(|state| state.item(index).change().cloned()).as_ref())?;
        Ok(Some((worktree.cwd(), point(store.base(), &run.list, index, worktree.root()))))
    }

    pub fn before_check(&self) {
        // Without the note, the change only holds more than it needs to.
        if let Some(Err(error)) = self.worktree.as_ref().map(Slot::before_check) {
            tracing::warn!("cannot tell an item's files from its check's: {error:#}");
        }
    }

    /// Called however the attempt went, after its check and before its end is in the journal. Returns false if the item
    /// has deleted its worktree; the next gets a new one.
    pub fn leave(&mut self, index: usize) -> Result<bool> {
        if let Some(deleted) = self.worktree.take_if(|worktree| !worktree.root().is_dir()) {
            return deleted.write_off().map(|()| false);
        }
        let Some(worktree) = &self.worktree else { return Ok(true) };
        let record = |change| worktrees::record_change(&self.session.owner, index, change);
        if let Some(path) = worktree.save(index, record)? {
            let example = one_line(&path.to_string_lossy());
            let text = format!("New files that the check left, such as {example}, are in no item's change.");
            self.session.noted_leftovers.call_once(|| self.session.record(Entry::Note { text }));
        }
        Ok(true)
    }

    fn create(&self, store: &'a Store, index: usize) -> Result<Option<Slot<'a>>> {
        let Session { job, guard, .. } = self.session;
        let output = self.session.run().spec.output_dir.join(format!("setup-{}.txt", self.slot));
        let again = Cell::new(false);
        let setup = |text: &str, root: &Path| {
            let mut launch = worktrees::script(&job.shell, text, root, &output);
            launch.env.push(("PAR5_SLOT".into(), Some(self.slot.to_string().into())));
            let how = guard.run(job.launcher.wrap(self.slot, launch)).how;
            if let Ending::Stranded { started, why } = &how {
                again.set(job.launcher.stranded(self.slot, index, *started, why));
            }
            worktrees::require_setup(how, &output)
        };
        let preparation = Preparation { copy: &job.worktree.copy, setup: job.worktree.setup.as_deref(), run: &setup };
        let made = Slot::create(store, &self.slot.to_string(), &preparation);
        if again.get() { Ok(None) } else { made.map(Some) }
    }
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.worktree.take().map(Slot::remove) {
            self.session.record(Entry::Note { text: format!("A worktree is left: {error:#}.") });
        }
    }
}
