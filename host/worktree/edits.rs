//! All that one run keeps for git: a folder of ours, and refs under `refs/par5/` in the user's repository.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::bases::{Bases, Taken};
use super::git::{Calls, Git};
use super::index::Snapshot;
use super::slot::Model;
use super::{Base, Change, Worktree, files, index, objects};
use crate::process::Runner;

/// Only the run's owner may open one.
pub struct Edits {
    pub(super) base: Base,
    pub(super) id: String,
    pub(super) folder: PathBuf,
    /// Runs at the top of the user's checkout. It sees their objects and the run's, and writes to the run's.
    pub(super) git: Git,
    /// The same with their objects alone, for what is to be in their repository.
    pub(super) user: Git,
    pub(super) calls: Calls,
    /// The user's HEAD when the base was taken.
    pub(super) head: String,
    /// The base without its untracked files, which `git diff` would take for deleted.
    pub(super) tracked: String,
    /// None until the first is taken.
    pub(super) bases: Option<Bases>,
    /// What an item that has been merged before starts from in this turn, in place of the base.
    pub(super) grounds: BTreeMap<usize, String>,
    /// What the first slot finds out for all.
    pub(super) model: Mutex<Option<Arc<Model>>>,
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
        objects::borrow(&folder.join("objects"), &[&base.common_dir.join("objects")])?;
        let user = Git::at(root, &base.git_dir, &calls);
        let git = user.with_objects(&folder.join("objects"));
        let (head, tracked, model) = (base.commit.clone(), base.commit.clone(), Mutex::default());
        let (bases, grounds): (Option<Bases>, _) = (files::read_json(&folder.join("base"))?, BTreeMap::new());
        let latest = bases.as_ref().map(|bases| bases.latest.clone());
        let mut store =
            Self { base: base.clone(), id: id.into(), folder, git, user, calls, head, tracked, bases, grounds, model };
        if let Some(latest) = latest {
            store.adopt(latest);
        }
        store.preparing_notes().try_for_each(|note| files::remove(&note))?;
        for folder in [&store.folder, &base.common_dir.join("refs/par5").join(id)] {
            remove_locks(folder)?;
        }
        Ok(store)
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

    /// The slots of the run in `folder` that are being prepared, each with what is going on there.
    pub fn preparing(folder: &Path) -> BTreeMap<usize, String> {
        let notes = files::entries(folder).into_iter().filter(|path| is_preparing_note(path));
        let slot = |note: &Path| note.file_stem()?.to_str()?.rsplit('-').next()?.parse().ok();
        notes.filter_map(|note| Some((slot(&note)?, fs::read_to_string(note).ok()?))).collect()
    }

    fn preparing_notes(&self) -> impl Iterator<Item = PathBuf> {
        files::entries(&self.folder).into_iter().filter(|path| is_preparing_note(path))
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
        let deletions = self.user.call(&["for-each-ref", "--format=delete %(refname)", &refs]).bytes()?;
        self.update_refs(&String::from_utf8_lossy(&deletions))?;
        fs::remove_dir(self.base.common_dir.join(refs)).ok();
        Ok(())
    }

    /// Keeps `tree` as the item's change, in place of any earlier one, with the ignored files that it has in the record.
    pub(super) fn keep(&self, index: usize, tree: &str, start: &Taken) -> Result<Change> {
        self.keep_commit(index, &self.git.commit(tree, &start.commit, &self.message(index))?, start)
    }

    pub(super) fn keep_commit(&self, index: usize, commit: &str, start: &Taken) -> Result<Change> {
        let base = &start.commit;
        self.own(&[commit], base)?;
        self.give_ref(index, commit, start)?;
        let patch = Self::patch_path(&self.folder, index);
        let draft = patch.with_added_extension("new");
        self.git.call(&["diff-tree", "--patch", "--binary", "--find-renames", base, commit]).stdout(&draft).run()?;
        fs::rename(draft, patch)?;
        let mut ignored =
            Self::output_left(&self.folder, index).map(|output| files::below(&output)).unwrap_or_default();
        ignored.sort();
        Ok(Change::measure(&self.git, base, commit.into())?.with_ignored(&ignored))
    }

    /// Every path that the item's change adds, edits or deletes, from the top of the repository. Ignored ones too.
    pub fn touched(&self, index: usize, change: &Change) -> Result<Vec<PathBuf>> {
        let tracked = index::differences(&self.git, &format!("{}^", change.commit), &change.commit)?;
        let ignored = Self::output_left(&self.folder, index).map(|output| files::below(&output));
        Ok(tracked.into_iter().map(|file| file.path).chain(ignored.into_iter().flatten()).collect())
    }

    /// Gives the item's `commit` its ref again.
    pub fn remember(&self, index: usize, commit: &str) -> Result<()> {
        self.give_ref(index, commit, &self.taken(&format!("{commit}^"))?)
    }

    /// The user may push it, so of their uncommitted work it has only the files that the item touched.
    fn give_ref(&self, index: usize, commit: &str, Taken { head, commit: base, .. }: &Taken) -> Result<()> {
        let shown = if base == head {
            commit.to_owned()
        } else {
            let touched = index::differences(&self.git, base, commit)?;
            let entries = touched.iter().map(|file| (file.path.as_path(), &file.new));
            let tree = index::amend(&self.git, &self.folder.join(format!("ref-{index}")), head, entries)?;
            self.git.commit(&tree, head, &self.message(index))?
        };
        self.publish(&self.git, &format!("{shown}\n^{head}\n"))?;
        self.update_refs(&format!("update {} {shown}\n", Self::ref_name(&self.id, index)))
    }

    pub(super) fn message(&self, index: usize) -> String {
        format!("Item {index} of run {}", self.id)
    }

    /// For an item that has undone what it did in an earlier attempt.
    pub(super) fn keep_nothing(&self, index: usize) -> Result<()> {
        let patch = Self::patch_path(&self.folder, index);
        if patch.exists() {
            self.forget([index])?;
        }
        files::remove(&patch)
    }

    pub(super) fn snapshot(&self, also: &BTreeSet<PathBuf>) -> Result<Snapshot> {
        Snapshot::take(&self.git, &self.base.root, &self.base.git_dir, &self.folder.join("snapshot"), also)
    }

    /// It has the run's id, so that a slot's path in any output says whose it is.
    pub(super) fn worktree_name(&self, slot: &str) -> String {
        format!("par5-{}-{slot}", self.id.get(..8).unwrap_or(&self.id))
    }

    pub(super) fn update_refs(&self, commands: &str) -> Result<()> {
        Self::update_refs_with(&self.user, &[], commands)
    }

    pub(super) fn update_refs_with(git: &Git, options: &[&str], commands: &str) -> Result<()> {
        if commands.is_empty() {
            return Ok(());
        }
        let update = || git.call(&["update-ref", "--stdin"]).args(options).input(commands).run();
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

fn is_preparing_note(path: &Path) -> bool {
    path.extension().is_some_and(|kind| kind == "preparing")
}

/// Only for folders that are ours alone, at a time when nothing runs in them.
pub(super) fn remove_locks(folder: &Path) -> Result<()> {
    let is_lock = |path: &&PathBuf| path.extension().is_some_and(|extension| extension == "lock");
    files::entries(folder).iter().filter(is_lock).try_for_each(|path| files::remove(path))
}
