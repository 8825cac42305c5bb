//! Snapshots that cost little: one private index follows the checkout, so each reads only what has changed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::worktree::git::{self, Git};
use crate::worktree::index::{self, Snapshot};
use crate::worktree::{Edits, files};

const LARGEST_FILE: u64 = 16 << 20;
/// Of what is new in one snapshot.
const MOST_BYTES: u64 = 256 << 20;
const MOST_FILES: usize = 20_000;

pub struct Camera<'a> {
    store: &'a Edits,
    git: Git,
    /// The latest snapshot.
    pub tree: String,
    /// What is never looked at. It has all that was ignored at the start, or an edit of `.gitignore` would make the
    /// user's `.env` a file that the run created, for a revert to delete.
    outside: BTreeSet<PathBuf>,
    /// Those of them that cannot be stored.
    pub skipped: BTreeSet<PathBuf>,
}

impl<'a> Camera<'a> {
    /// Takes the first snapshot, and gives the tree of the user's index too.
    pub fn new(store: &'a Edits, own: &[PathBuf]) -> Result<(Self, Option<String>)> {
        let mut this = Self::on_index(store, own.iter().cloned().collect());
        let user_index = store.base.git_dir.join("index");
        index::copy_index(&user_index, &store.folder.join("index")).context("cannot copy git's index")?;
        let staged = index::write_tree(&this.git).ok();
        // In a copied repository every file looks new, and would count against the limits.
        this.git
            .call(&["update-index", "-q", "--ignore-submodules", "--ignore-missing", "--unmerged", "--refresh"])
            .answer()?;
        let status =
            ["status", "--porcelain", "-z", "--no-renames", "-uall", "--ignored=matching", "--ignore-submodules"];
        let status = this.git.call(&status).bytes()?;
        this.outside.extend(git::fields(&status).filter_map(|it| it.strip_prefix(b"!! ")).map(git::path));
        this.save_outside()?;
        if staged.is_none() {
            // This settles the conflicts, in our index alone.
            this.take()?;
        }
        index::reveal_hidden_edits(&this.git, &store.base.root)?;
        this.tree.clear();
        this.take()?;
        Ok((this, staged))
    }

    /// Goes on where a killed owner's left off.
    pub fn reopen(store: &'a Edits) -> Result<Self> {
        let outside = fs::read(store.folder.join("outside")).context("cannot read the last snapshot")?;
        Ok(Self::on_index(store, git::fields(&outside).map(git::path).collect()))
    }

    fn on_index(store: &'a Edits, outside: BTreeSet<PathBuf>) -> Self {
        let git = store.git.with_index(&store.folder.join("index"));
        Self { store, git, tree: String::new(), outside, skipped: BTreeSet::new() }
    }

    /// Gives the tree.
    pub fn take(&mut self) -> Result<String> {
        // A git that was stopped leaves its lock.
        files::remove(&self.store.folder.join("index.lock"))?;
        let changed = self.git.call(&["diff-files", "-z", "--name-only", "--ignore-submodules"]).paths()?;
        let mut new = index::untracked(&self.git)?;
        new.retain(|path| !self.is_outside(path));
        let changed = changed.into_iter().filter(|path| !self.skipped.contains(path));
        self.store_all(changed.chain(new).collect())
    }

    /// Takes these as well, if they are files, whether or not git ignores them by now.
    pub fn take_also(&mut self, paths: impl Iterator<Item = PathBuf>) -> Result<String> {
        let is_file = |path: &PathBuf| self.store.base.root.join(path).symlink_metadata().is_ok_and(|it| !it.is_dir());
        let paths = paths.filter(is_file).collect();
        self.store_all(paths)
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot { tree: self.tree.clone(), git: self.git.clone() }
    }

    fn store_all(&mut self, paths: BTreeSet<PathBuf>) -> Result<String> {
        let (root, in_lfs, known) = (&self.store.base.root, self.in_lfs(&paths)?, self.outside.len());
        let (mut gone, mut present, mut bytes) = (Vec::new(), Vec::new(), 0);
        for path in paths {
            let found = root.join(&path).symlink_metadata().ok().filter(|_| files::is_reachable(root, &path));
            match found {
                _ if index::is_repository(&path) => drop(self.outside.insert(path)),
                Some(file) if file.is_symlink() => present.push(path),
                Some(file) if file.is_file() => {
                    if file.len() > LARGEST_FILE || in_lfs.contains(&path) || is_unreadable(&root.join(&path)) {
                        self.outside.insert(path.clone());
                        self.skipped.insert(path);
                    } else {
                        bytes += file.len();
                        present.push(path);
                    }
                }
                _ => gone.push(path),
            }
        }
        ensure!(
            bytes <= MOST_BYTES && present.len() <= MOST_FILES,
            "the files that git neither has nor ignores are over {} MiB, or over {MOST_FILES}. Ignore or commit them",
            MOST_BYTES >> 20
        );
        if self.outside.len() > known {
            self.save_outside()?;
        }
        if !gone.is_empty() || !present.is_empty() || self.tree.is_empty() {
            self.tree.clear();
            if !gone.is_empty() {
                self.git.call(&["update-index", "--force-remove", "-z", "--stdin"]).input_paths(gone).run()?;
            }
            index::add(&self.git, &present)?;
            self.tree = index::write_tree(&self.git)?;
        }
        Ok(self.tree.clone())
    }

    /// Their filter would store them in the user's repository.
    fn in_lfs(&self, paths: &BTreeSet<PathBuf>) -> Result<BTreeSet<PathBuf>> {
        if paths.is_empty() || !self.store.base.common_dir.join("lfs").is_dir() {
            return Ok(BTreeSet::new());
        }
        let answers = self.git.call(&["check-attr", "-z", "--stdin", "filter"]).input_paths(paths).bytes()?;
        // Each answer is the path, the attribute and its value.
        let filters = answers.split(|byte| *byte == 0).skip(2).step_by(3);
        Ok(paths.iter().zip(filters).filter(|(_, filter)| filter == b"lfs").map(|(path, _)| path.clone()).collect())
    }

    fn is_outside(&self, path: &Path) -> bool {
        path.ancestors().any(|ancestor| self.outside.contains(ancestor))
    }

    fn save_outside(&self) -> Result<()> {
        files::write(&self.store.folder.join("outside"), &git::joined(&self.outside), false)
    }
}

fn is_unreadable(file: &Path) -> bool {
    File::open(file).is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
}
