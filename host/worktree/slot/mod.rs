//! One slot's copy of the checkout, which serves item after item.
//!
//! We follow its files through an index of our own, beside it, so nothing that an item does with git can hide an edit.

mod clone;
mod extras;
mod prepare;
mod repository;
mod save;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use self::extras::{Inventory, Survey};
pub use self::prepare::{Model, Preparation};
pub use self::save::Saved;
use super::bases::Taken;
use super::git::{self, Git};
use super::{Change, Edits, Mapping, files, index};
use crate::system::files::symlink;

/// Our files about a slot. `item` goes first, so that half a slot is nobody's work.
const NOTES: [&str; 14] = [
    "item",
    "base",
    "own",
    "prepared",
    "inventory",
    "index",
    "start",
    "spare",
    "repository",
    "builds",
    "python",
    "pristine",
    "respelled",
    "preparing",
];
/// A file of Git LFS that is not on the machine stays a pointer, as it is in the checkout.
const NO_DOWNLOADS: [&str; 2] = ["lfs.url=file:///dev/null", "lfs.skipDownloadErrors=true"];

/// Dropping it leaves the worktree for `Edits::salvage`.
pub struct Worktree<'a> {
    store: &'a Edits,
    mapping: Mapping,
    git: Git,
    /// What its item started from, and the tree of that.
    start: RefCell<(Taken, String)>,
    /// What the preparation left, which is in no item's commit even if the item stops git ignoring it.
    prepared: BTreeSet<PathBuf>,
    /// The patterns that keep `git clean` from those of them that are not ignored.
    spared: Vec<OsString>,
    /// Those of them that are brought again if an item removes them.
    dependencies: Vec<PathBuf>,
    tracked_links: Vec<PathBuf>,
    inventory: RefCell<Inventory>,
    /// What git ignores, if nothing has run here since it said so.
    ignored: Cell<Option<Vec<PathBuf>>>,
}

impl<'a> Worktree<'a> {
    pub fn create(store: &'a Edits, name: &str, preparation: &Preparation) -> Result<Self> {
        let mut slot = Self::named(store, name)?;
        slot.require_saved()?;
        slot.delete()?;
        if let Err(error) = slot.prepare(preparation) {
            slot.delete().ok();
            return Err(error);
        }
        Ok(slot)
    }

    pub fn root(&self) -> &Path {
        &self.mapping.root
    }

    /// How to run a process in it.
    pub fn mapping(&self) -> Mapping {
        let mut mapping = self.mapping.clone();
        mapping.set("PAR5_BASE", self.start().tracked);
        mapping
    }

    /// Gives the worktree to an item, as the base or as the item's `earlier` change.
    pub fn begin(&self, index: usize, earlier: Option<&Change>) -> Result<()> {
        self.require_saved()?;
        let store = self.store;
        let ground = earlier.map(|change| format!("{}^", change.commit)).or_else(|| store.grounds.get(&index).cloned());
        let start = ground.map_or_else(|| Ok(store.current()), |ground| store.taken(&ground))?;
        if store.bases.as_ref().is_some_and(|bases| bases.latest.commit == start.commit) {
            files::remove(&self.note("base"))?;
        } else {
            // Without it, what is salvaged would be compared with the run's latest base.
            files::write_json(&self.note("base"), &start, true)?;
        }
        self.start_from(start)?;
        self.reset(&earlier.map_or(self.start().commit, |change| change.commit.clone()))?;
        self.set_branches(index, earlier.is_some())?;
        earlier.map_or(Ok(()), |_| self.add_output(index))?;
        self.note_start()?;
        // Written only now, or a crash could credit this item with the last one's files, or with half a checkout.
        files::write_json(&self.note("item"), &index, false)
    }

    fn start(&self) -> Taken {
        self.start.borrow().0.clone()
    }

    fn start_from(&self, start: Taken) -> Result<()> {
        if start.commit != self.start().commit {
            let tree = self.store.tree_of(&start.commit)?;
            self.start.replace((start, tree));
        }
        Ok(())
    }

    /// Adds the ignored files that an item wrote, until the next reset.
    pub(super) fn add_output(&self, index: usize) -> Result<()> {
        let Some(output) = Edits::output_left(&self.store.folder, index) else { return Ok(()) };
        for path in files::below(&output).iter().filter(|path| files::is_reachable(self.root(), path)) {
            files::clone(&output.join(path), &self.root().join(path))?;
            self.mapping.point_file(&self.root().join(path));
        }
        Ok(())
    }

    /// Takes the worktree from an item that was only read, and saves nothing.
    pub fn abandon(&self) -> Result<()> {
        files::remove(&self.note("item"))
    }

    /// Leaves a worktree whose work could not be saved.
    pub fn remove(self) -> Result<()> {
        if self.note("item").exists() { Ok(()) } else { self.delete() }
    }

    /// Gives up a worktree that its item has deleted. What earlier attempts saved stays as it was.
    pub fn write_off(self) -> Result<()> {
        self.delete()
    }

    pub(super) fn salvage(
        store: &'a Edits,
        name: &str,
        record: &mut dyn FnMut(usize, Option<Change>) -> Result<()>,
    ) -> Result<()> {
        let mut slot = Self::named(store, name)?;
        // A note that a power cut left empty names no item.
        let index = files::read_json(&slot.note("item")).ok().flatten();
        if let Some(index) = index.filter(|_| slot.root().is_dir()) {
            files::read_json(&slot.note("base"))?.map_or(Ok(()), |start| slot.start_from(start))?;
            slot.prepared = slot.noted_paths("prepared").unwrap_or_default();
            let inventory = fs::read(slot.note("inventory")).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
            if let Some(inventory) = inventory {
                slot.inventory = RefCell::new(inventory);
            } else {
                slot.take_inventory(&slot.prepared.iter().cloned().collect::<Vec<_>>())?;
            }
            if !slot.note("index").exists() {
                // It says which files a sparse checkout lacks.
                index::copy_index(&slot.linked_git_dir().join("index"), &slot.note("index"))?;
                slot.git.call(&["read-tree", "--reset", &slot.start().commit]).run()?;
            }
            slot.save(index, |change| record(index, change))
                .with_context(|| format!("cannot save item {index} from {}", slot.root().display()))?;
        }
        slot.delete()
    }

    /// Makes the files those of `tree`, and all else as it was prepared, but for dependencies and caches.
    pub(super) fn reset(&self, tree: &str) -> Result<()> {
        fs::create_dir_all(self.root())?;
        self.renew_repository()?;
        let ignored = self.ignored.take().map_or_else(|| self.survey().map(|survey| survey.ignored), Ok)?;
        let missing = self.clear_extras(&ignored)?;
        files::despite_permissions(self.root(), || {
            self.check_out(tree)?;
            self.git.call(&["clean", "-ffdq"]).args(&self.spared).run()
        })?;
        self.restore_extras(&missing)?;
        let mut removed = self.dependencies.iter().filter(|path| !files::exists(&self.root().join(path)));
        removed.try_for_each(|path| self.bring(path, &|| Ok(())))?;
        self.drop_doubtful_bytecode(&ignored)?;
        self.point_links()?;
        self.write_item_index(tree)?;
        fs::create_dir_all(&self.mapping.cwd).with_context(|| format!("cannot make {}", self.mapping.cwd.display()))
    }

    fn check_out(&self, tree: &str) -> Result<()> {
        // Its progress tells a long checkout from a filter that hangs.
        self.git.with_settings(&NO_DOWNLOADS).call(&["read-tree", "--reset", "-u", "-v", tree]).run()
    }

    /// A write through a tracked link must not reach the checkout.
    fn point_links(&self) -> Result<()> {
        let before = self.inventory.borrow().links.clone();
        for path in self.tracked_links.iter().filter(|path| files::is_reachable(self.root(), path)) {
            let link = self.root().join(path);
            if let Some(target) = fs::read_link(&link).ok().and_then(|target| self.mapping.point_link(path, &target)) {
                fs::remove_file(&link).and_then(|()| symlink(&target, &link))?;
                self.inventory.borrow_mut().links.insert(path.into(), target.into());
            }
        }
        if before == self.inventory.borrow().links { Ok(()) } else { self.write_inventory() }
    }

    fn survey(&self) -> Result<Survey> {
        let status = files::despite_permissions(self.root(), || self.git.call(&Survey::COMMAND).complete())?;
        Ok(Survey::parse(&status))
    }

    fn named(store: &'a Edits, name: &str) -> Result<Self> {
        let mapping = Mapping::new(&store.base, &store.folder.join(store.worktree_name(name)));
        let (git, start) = (store.git.clone(), RefCell::new((store.current(), store.tree_of(&store.base.commit)?)));
        let (prepared, spared, dependencies, tracked_links, inventory, ignored) = Default::default();
        let slot =
            Self { store, mapping, git, start, prepared, spared, dependencies, tracked_links, inventory, ignored };
        Ok(Self { git: slot.own_git(), ..slot })
    }

    /// With the user's settings and filters, but the slot's files and the run's objects.
    fn own_git(&self) -> Git {
        let case = if index::folds_case(self.root()) { "core.ignoreCase=true" } else { index::EXACT_CASE };
        let git = Git::at(self.root(), &self.store.base.git_dir, &self.store.calls).with_settings(&[case]);
        git.with_index(&self.note("index")).with_objects(&self.store.folder.join("objects"))
    }

    fn require_saved(&self) -> Result<()> {
        ensure!(!self.note("item").exists(), "{} holds work that is not saved yet.", self.root().display());
        Ok(())
    }

    /// A file of ours about this worktree, beside it.
    fn note(&self, kind: &str) -> PathBuf {
        self.root().with_extension(kind)
    }

    fn noted_paths(&self, kind: &str) -> Option<BTreeSet<PathBuf>> {
        Some(git::fields(&fs::read(self.note(kind)).ok()?).map(git::path).collect())
    }

    /// A stored run may have slots that are linked worktrees of the user's repository.
    fn linked_git_dir(&self) -> PathBuf {
        self.store.base.common_dir.join("worktrees").join(self.root().file_name().unwrap_or_default())
    }

    fn delete(&self) -> Result<()> {
        let with_draft = |kind: &&str| [self.note(kind), self.note(kind).with_added_extension("new")];
        NOTES.iter().flat_map(with_draft).try_for_each(|note| files::remove(&note))?;
        if files::exists(&self.linked_git_dir()) {
            files::remove(&self.linked_git_dir())?;
            fs::remove_dir(self.store.base.common_dir.join("worktrees")).ok();
        }
        files::remove(self.root())
    }
}
