//! The folder in which a slot works on an item.

use std::path::PathBuf;

use anyhow::Result;

use super::session::Session;

/// One for each slot, living as long as the slot's thread. An error from it stops the run.
pub struct Workspace<'a> {
    session: &'a Session,
}

impl<'a> Workspace<'a> {
    pub fn new(session: &'a Session, _slot: usize) -> Self {
        Self { session }
    }

    /// Called once the attempt's start is in the journal. Gives its folder, and its item if that must differ there.
    pub fn enter(&mut self, _index: usize) -> Result<(PathBuf, Option<Vec<u8>>)> {
        Ok((self.session.run().spec.cwd.clone(), None))
    }

    /// Called however the attempt went, after its check and before its end is in the journal.
    pub fn leave(&mut self, _index: usize) -> Result<()> {
        Ok(())
    }
}
