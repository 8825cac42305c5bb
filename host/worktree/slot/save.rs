//! Telling an item's work from whatever else is in its worktree, and saving it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Worktree;
use crate::worktree::edits::remove_locks;
use crate::worktree::{Change, files, git, index};

impl Worktree<'_> {
    /// Notes which new files are the item's own. Those that appear from now on are its check's, such as `.coverage`,
    /// which would otherwise put every item in conflict with the first.
    pub fn before_check(&self) -> Result<()> {
        files::write(&self.note("own"), &git::joined(self.new_and_deleted()?), false)
    }

    /// Saves the item's work, committed or not. The worktree stays the item's until `record` has succeeded. Returns one
    /// of the files that were left out as its check's, if there are any.
    pub fn save(&self, index: usize, record: impl FnOnce(Option<Change>) -> Result<()>) -> Result<Option<PathBuf>> {
        let (tree, left_out) = files::despite_permissions(&self.root, || self.write_tree())?;
        let change = if tree == self.base_tree {
            self.store.keep_nothing(index)?;
            None
        } else {
            Some(self.store.keep(index, &tree)?)
        };
        record(change)?;
        files::remove(&self.note("item")).map(|()| left_out)
    }

    /// The files that are new, and those that are gone.
    fn new_and_deleted(&self) -> Result<Vec<PathBuf>> {
        self.git.call(&["ls-files", "-z", "--others", "--exclude-standard", "--deleted"]).paths()
    }

    /// What `before_check` noted, unless the check has removed a file: then a new one may be that, renamed.
    fn own_files(&self) -> Result<Option<BTreeSet<PathBuf>>> {
        let Some(before) = self.noted_paths("own") else { return Ok(None) };
        let after = BTreeSet::from_iter(self.new_and_deleted()?);
        let removed_none = before.symmetric_difference(&after).all(|path| files::exists(&self.root.join(path)));
        Ok(removed_none.then_some(before))
    }

    fn write_tree(&self) -> Result<(String, Option<PathBuf>)> {
        // An item that was stopped inside a git command leaves its lock.
        remove_locks(&self.git_dir)?;
        let own = self.own_files()?;
        index::add_tracked(&self.git)?;
        loop {
            let left_out = self.add_untracked(own.as_ref())?;
            let tree = index::write_tree(&self.git)?;
            if tree == self.base_tree {
                return Ok((tree, left_out));
            }
            // The item's own `git add` takes in what it should not.
            let mut strays = index::differences(&self.git, &self.base_tree, &tree)?;
            strays.retain(|file| {
                file.new.mode == index::SUBMODULE_MODE || (file.old.is_absent() && self.is_prepared(&file.path))
            });
            if strays.is_empty() {
                return Ok((tree, left_out));
            }
            index::set(&self.git, strays.iter().map(|file| (file.path.as_path(), &file.old)))?;
        }
    }

    /// A repository that the item made is kept as plain files, since a commit could hold only its name.
    fn add_untracked(&self, own: Option<&BTreeSet<PathBuf>>) -> Result<Option<PathBuf>> {
        loop {
            let untracked = index::untracked(&self.git)?.into_iter().filter(|path| !self.is_prepared(path));
            let (new, left_out): (Vec<_>, Vec<_>) =
                untracked.partition(|path| own.is_none_or(|own| is_among(path, own)));
            match new.iter().find(|path| index::is_repository(path)) {
                Some(repository) => files::remove(&self.root.join(repository).join(".git"))?,
                None => return index::add(&self.git, &new).map(|()| left_out.into_iter().next()),
            }
        }
    }

    fn is_prepared(&self, path: &Path) -> bool {
        is_among(path, &self.prepared)
    }
}

fn is_among(path: &Path, files_and_folders: &BTreeSet<PathBuf>) -> bool {
    path.ancestors().any(|ancestor| files_and_folders.contains(ancestor))
}
