//! All that one run keeps for git: a folder of ours, and refs under `refs/par5/` in the user's repository.

use std::collections::BTreeSet;
use std::fs::{self};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::git::{Calls, Git};
use super::index::Snapshot;
use super::{Base, Change, Worktree, files};
use crate::process::Runner;

/// Only the run's owner may open one.
pub struct Edits {
    pub(super) base: Base,
    id: String,
    pub(super) folder: PathBuf,
    /// Runs at the top of the user's checkout.
    pub(super) git: Git,
    pub(super) calls: Calls,
}

impl Edits {
    /// Also clears away what a killed owner's git commands left. `id` is unique in the repository.
    pub fn open(base: &Base, id: &str, folder: &Path, runner: Runner) -> Result<Self> {
        let (root, calls) = (&base.root, folder.join("calls"));
        ensure!(base.git_dir.is_dir(), "the repository {} is gone. Put it back to go on.", root.display());
        files::remove(&calls)?;
        for folder in [&calls, &folder.join("patches")] {
            fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        }
        let calls = Calls { runner, folder: calls };
        let folder = folder.canonicalize()?;
        let git = Git::at(root, &base.git_dir, &calls);
        let store = Self { base: base.clone(), id: id.into(), folder, git, calls };
        for folder in [&store.folder, &base.common_dir.join("refs/par5").join(id)] {
            remove_locks(folder)?;
        }
        Ok(store)
    }

    pub fn base(&self) -> &Base {
        &self.base
    }

    pub fn ref_name(id: &str, index: usize) -> String {
        format!("refs/par5/{id}/{index}")
    }

    pub fn patch_path(folder: &Path, index: usize) -> PathBuf {
        folder.join(format!("patches/{index}.patch"))
    }

    /// Whether a crash left work in `folder` that only `salvage` or `finish_merge` would find.
    pub fn has_loose_ends(folder: &Path) -> bool {
        files::entries(folder)
            .iter()
            .any(|path| path.extension().is_some_and(|kind| kind == "item" || kind == "ledger"))
    }

    /// Keeps the base from git's garbage collection.
    pub fn keep_base(&self) -> Result<()> {
        self.base_tree()?;
        self.update_refs(&format!("update refs/par5/{}/base {}\n", self.id, self.base.commit))
    }

    /// Saves what the items of a killed owner had done, and removes their worktrees.
    pub fn salvage(&self, record: &mut dyn FnMut(usize, Option<Change>) -> Result<()>) -> Result<()> {
        let prefix = self.worktree_name("");
        let names: BTreeSet<String> = files::entries(&self.folder)
            .iter()
            .chain(&files::entries(&self.base.common_dir.join("worktrees")))
            .filter_map(|path| Some(path.file_stem()?.to_str()?.strip_prefix(&prefix)?.to_owned()))
            .collect();
        names.iter().try_for_each(|name| Worktree::salvage(self, name, record))
    }

    /// Drops these items' refs. Their patches stay.
    pub fn forget(&self, indexes: impl IntoIterator<Item = usize>) -> Result<()> {
        let deletions = indexes.into_iter().map(|index| format!("delete {}\n", Self::ref_name(&self.id, index)));
        self.update_refs(&deletions.collect::<Vec<_>>().concat())
    }

    /// Drops every ref of the run, the base's too.
    pub fn forget_all(&self) -> Result<()> {
        let refs = format!("refs/par5/{}/", self.id);
        let deletions = self.git.call(&["for-each-ref", "--format=delete %(refname)", &refs]).bytes()?;
        self.update_refs(&String::from_utf8_lossy(&deletions))?;
        fs::remove_dir(self.base.common_dir.join(refs)).ok();
        Ok(())
    }

    /// Keeps `tree` as the item's change, in place of any earlier one.
    pub(super) fn keep(&self, index: usize, tree: &str) -> Result<Change> {
        let base = &self.base.commit;
        let commit = self.git.commit(tree, base, &format!("Item {index} of run {}", self.id))?;
        self.update_refs(&format!("update {} {commit}\n", Self::ref_name(&self.id, index)))?;
        let patch = Self::patch_path(&self.folder, index);
        let draft = patch.with_added_extension("new");
        self.git.call(&["diff-tree", "--patch", "--binary", "--find-renames", base, &commit]).stdout(&draft).run()?;
        fs::rename(draft, patch)?;
        Change::measure(&self.git, base, commit)
    }

    /// For an item that has undone what it did in an earlier attempt.
    pub(super) fn keep_nothing(&self, index: usize) -> Result<()> {
        let patch = Self::patch_path(&self.folder, index);
        if patch.exists() {
            self.forget([index])?;
        }
        files::remove(&patch)
    }

    pub(super) fn base_tree(&self) -> Result<String> {
        let name = format!("{}^{{tree}}", self.base.commit);
        let (exists, tree) = self.git.call(&["rev-parse", "--quiet", "--verify", &name]).answer()?;
        ensure!(exists, "the run's base is no longer in the repository. Start a new run of its pending items.");
        Ok(String::from_utf8(tree)?.trim_end().into())
    }

    pub(super) fn snapshot(&self, also: &BTreeSet<PathBuf>) -> Result<Snapshot> {
        Snapshot::take(&self.git, &self.base.root, &self.base.git_dir, &self.folder.join("snapshot"), also)
    }

    /// Git names its own folder for a worktree after the worktree's, so this finds ours among the user's.
    pub(super) fn worktree_name(&self, slot: &str) -> String {
        format!("par5-{}-{slot}", self.id.get(..8).unwrap_or(&self.id))
    }

    fn update_refs(&self, commands: &str) -> Result<()> {
        if commands.is_empty() {
            return Ok(());
        }
        let update = || self.git.call(&["update-ref", "--stdin"]).input(commands).run();
        // All refs share one lock when they are packed or in a reftable.
        for wait in [10, 50, 250, 1000] {
            if update().is_ok() {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(wait + fastrand::u64(..wait)));
        }
        update()
    }
}

/// Only for folders that are ours alone, at a time when nothing runs in them.
pub(super) fn remove_locks(folder: &Path) -> Result<()> {
    let is_lock = |path: &&PathBuf| path.extension().is_some_and(|extension| extension == "lock");
    files::entries(folder).iter().filter(is_lock).try_for_each(|path| files::remove(path))
}
