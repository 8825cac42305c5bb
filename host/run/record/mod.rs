//! A run on disk. `docs/record.md` has the format.

mod answers;
mod folder;
mod format1;
mod history;
mod outputs;
pub mod replay;
mod run;
mod store;
mod writer;

use std::sync::Arc;

pub use self::answers::{Source, keep_answer, keep_answer_file};
pub use self::folder::{Folder, Lock, Request};
pub use self::history::{Attempt, History, Span};
pub use self::outputs::{Outputs, Stream};
pub use self::run::Run;
pub use self::store::Store;
pub use self::writer::{Unrecorded, Writer};
use crate::lists::List;
use crate::run::state::Spec;

/// All of a run that does not change.
pub struct Record {
    pub spec: Spec,
    pub list: Arc<List>,
    pub outputs: Outputs,
    pub(in crate::run) folder: Folder,
}

impl Record {
    pub fn new(folder: Folder, spec: Spec, list: Arc<List>) -> Self {
        Self { outputs: Outputs::new(&spec.output_dir, folder.git_folder(), list.clone()), spec, list, folder }
    }

    pub fn read(folder: Folder, spec: Spec) -> anyhow::Result<Self> {
        let list = Arc::new(folder.list(&spec)?);
        Ok(Self::new(folder, spec, list))
    }

    /// Whether a crash left edits that only a resume or a merge will bring to light.
    pub fn has_loose_ends(&self) -> bool {
        crate::worktree::Edits::has_loose_ends(&self.folder.git_folder())
    }

    pub fn awaits_base(&self) -> bool {
        self.spec.base.as_ref().is_some_and(|base| crate::worktree::Edits::awaits(base, &self.folder.git_folder()))
    }

    /// What is going on in each slot that is being prepared.
    pub fn preparing(&self) -> std::collections::BTreeMap<usize, String> {
        crate::worktree::Edits::preparing(&self.folder.git_folder())
    }
}
