//! Agents that edit the user's checkout itself, all at once. Snapshots, kept in the run's record, show what they changed,
//! and what one of them wiped or overwrote.

mod camera;
mod history;
mod log;
mod losses;
mod names;
mod revert;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use self::camera::Camera;
use self::log::{Line, Log, Shot, Start, Turn};
pub use self::losses::Losses;
use self::names::Names;
pub use self::revert::Reverted;
use super::combine::names;
use super::git::Calls;
use super::{Base, Edits, files, index};
use crate::lists::List;
use crate::process::Runner;

/// Agents delete files while git reads them, so a snapshot that fails at once is worth another try.
const QUICK: Duration = Duration::from_secs(2);
const TRIES: usize = 4;

/// What a run has done to the checkout. It is stored, so a new field needs a default.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// The files that have changed, by whether an item names them.
    pub unnamed: Files,
    pub named: Files,
    /// Those that the latest turn's snapshots lack, as too large, unreadable or in Git LFS.
    pub skipped: Files,
    /// Of each turn that had any.
    pub losses: Vec<Losses>,
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Files {
    pub count: usize,
    /// The first few, from the top of the repository.
    pub paths: Vec<String>,
}

/// Only the run's owner may open one.
pub struct Checkout {
    store: Edits,
    log: Log,
    names: Names,
    /// Folders of ours, which may lie inside the repository.
    own: Vec<PathBuf>,
}

/// The snapshots of one turn.
pub struct Watch<'a> {
    checkout: &'a Checkout,
    camera: Camera<'a>,
    running: BTreeSet<usize>,
    /// Since the last snapshot.
    ended: BTreeSet<usize>,
}

impl Files {
    fn of(paths: &BTreeSet<PathBuf>) -> Self {
        Self { count: paths.len(), paths: names(paths) }
    }
}

impl Checkout {
    /// Asks no git, which may be missing.
    pub fn is_repository(cwd: &Path) -> bool {
        cwd.ancestors().any(|folder| folder.join(".git").exists())
    }

    pub fn has_snapshots(folder: &Path) -> bool {
        Log::in_folder(folder).0.exists()
    }

    /// The patches stay, since they may be all that is left of some work.
    pub fn delete_snapshots(folder: &Path) -> Result<()> {
        files::remove(&Log::in_folder(folder).0)?;
        files::entries(folder).iter().filter(|path| !path.ends_with("patches")).try_for_each(|path| files::remove(path))
    }

    pub fn open(cwd: &Path, list: &List, id: &str, folder: &Path, own: &[&Path], runner: Runner) -> Result<Self> {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let base = Base::locate(cwd, &Calls { runner: runner.clone(), folder: folder.into() })?;
        let mut store = Edits::open(&base, id, folder, runner)?;
        store.base.commit = store.git.call(&["mktree"]).input("").text()?;
        let inside = |folder: &&Path| Some(folder.canonicalize().ok()?.strip_prefix(&store.base.root).ok()?.to_owned());
        let own = own.iter().filter_map(inside).collect();
        Ok(Self { log: Log::in_folder(&store.folder), names: Names::new(&store.base, list), own, store })
    }

    /// Ends a turn whose owner was killed, if there is one. `interrupted` are the items that it was running.
    pub fn recover(&self, interrupted: &BTreeSet<usize>) -> Result<Option<Tally>> {
        let Some(mut turn) = self.log.turns()?.pop().filter(|turn| turn.end.is_none()) else { return Ok(None) };
        let (Edits { git, base, .. }, last) = (&self.store, turn.last_tree().to_owned());
        let mut camera = Camera::reopen(&self.store)?;
        let now = camera.take()?;
        // What has changed since the owner's last sign of life may be the user's doing.
        let mut theirs = index::differences(git, &last, &now)?;
        theirs.retain(|file| self.log.outlasts(&base.root.join(&file.path)));
        let tree = self.amend(&last, theirs.iter().map(|file| (file.path.as_path(), &file.new)))?;
        let shot = |tree, is_late| Shot { tree, running: interrupted.clone(), ended: BTreeSet::new(), is_late };
        turn.shots.extend([shot(tree, false), shot(now, true)]);
        self.close(&turn, &mut camera).map(Some)
    }

    /// Takes a turn's first snapshot.
    pub fn watch(&self) -> Result<Watch<'_>> {
        let (camera, staged) = Camera::new(&self.store, &self.own)?;
        let (head, stashes) = (self.head()?, self.stashes()?);
        self.log.append(&Line::Start(Start { tree: camera.tree.clone(), head, staged, stashes }))?;
        Ok(Watch { checkout: self, camera, running: BTreeSet::new(), ended: BTreeSet::new() })
    }

    /// Puts back what was wiped, and ends the turn.
    fn close(&self, turn: &Turn, camera: &mut Camera) -> Result<Tally> {
        let (losses, put_back) = losses::mend(self, turn, camera)?;
        let theirs = turn.shots.iter().rfind(|shot| !shot.is_late).map_or(&turn.start.tree, |shot| &shot.tree);
        let tree = self.amend(theirs, put_back.iter().map(|(path, entry)| (path.as_path(), entry)))?;
        self.log.append(&Line::End { tree, losses })?;
        Ok(Tally { skipped: Files::of(&camera.skipped), ..self.tally()? })
    }

    pub fn tally(&self) -> Result<Tally> {
        let (turns, mut changed) = (self.log.turns()?, BTreeMap::new());
        for turn in &turns {
            for file in turn.changes(&self.store.git)? {
                let old = changed.remove(&file.path).map_or(file.old, |(old, _)| old);
                changed.insert(file.path, (old, file.new));
            }
        }
        let changed = changed.into_iter().filter(|(_, (old, new))| old != new).map(|(path, _)| path);
        let (unnamed, named) = changed.partition(|path| self.names.of(path).is_empty());
        let losses = turns.into_iter().map(|turn| turn.losses).filter(|losses| *losses != Losses::default());
        Ok(Tally {
            unnamed: Files::of(&unnamed),
            named: Files::of(&named),
            losses: losses.collect(),
            ..Tally::default()
        })
    }

    fn head(&self) -> Result<Option<String>> {
        self.commit_named("HEAD^{commit}")
    }

    fn stashes(&self) -> Result<Vec<String>> {
        if self.commit_named("refs/stash")?.is_none() {
            return Ok(Vec::new());
        }
        let listed = self.store.git.call(&["rev-list", "--walk-reflogs", "refs/stash"]).text()?;
        Ok(listed.lines().map(String::from).collect())
    }

    fn commit_named(&self, name: &str) -> Result<Option<String>> {
        let (exists, id) = self.store.git.call(&["rev-parse", "--quiet", "--verify", name]).answer()?;
        Ok(exists.then(|| String::from_utf8_lossy(&id).trim_end().into()))
    }

    fn amend<'a>(&self, tree: &str, entries: impl Iterator<Item = (&'a Path, &'a index::TreeEntry)>) -> Result<String> {
        let mut entries = entries.peekable();
        if entries.peek().is_none() {
            return Ok(tree.into());
        }
        index::amend(&self.store.git, &self.store.folder.join("amended"), tree, entries)
    }

    /// Gives the path of a new patch in the record.
    fn write_patch(&self, kind: &str, from: &str, to: &str) -> Result<PathBuf> {
        let path = |number: u32| self.store.folder.join(format!("patches/{kind}-{number}.patch"));
        let path = (1..u32::MAX).map(path).find(|path| !path.exists()).unwrap_or_else(|| path(0));
        let patch = self.store.git.call(&["diff-tree", "--patch", "--binary", from, to]).bytes()?;
        files::write(&path, &patch, true).map(|()| path)
    }
}

impl Watch<'_> {
    pub fn started(&mut self, index: usize) {
        self.running.insert(index);
    }

    pub fn ended(&mut self, index: usize) {
        self.running.remove(&index);
        self.ended.insert(index);
    }

    /// Takes one if an item has ended since the last.
    pub fn catch_up(&mut self) -> Result<()> {
        if self.ended.is_empty() {
            return self.checkout.log.touch();
        }
        self.shoot()
    }

    pub fn finish(&mut self) -> Result<Tally> {
        self.shoot()?;
        let turn = self.checkout.log.turns()?.pop().context("the snapshots have been deleted")?;
        self.checkout.close(&turn, &mut self.camera)
    }

    fn shoot(&mut self) -> Result<()> {
        let (began, mut taken) = (Instant::now(), self.camera.take());
        for _ in 1..TRIES {
            if taken.is_err() && began.elapsed() < QUICK {
                taken = self.camera.take();
            }
        }
        let shot = Shot { tree: taken?, running: self.running.clone(), ended: self.ended.clone(), is_late: false };
        self.checkout.log.append(&Line::Shot(shot)).map(|()| self.ended.clear())
    }
}
