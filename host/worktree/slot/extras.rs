//! The files of a slot that no commit holds: which of them an item has written, and undoing that.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Worktree;
use crate::worktree::{files, git, index};

/// How a checkout differs from its index.
#[derive(Default)]
pub struct Survey {
    pub changed: Vec<PathBuf>,
    pub deleted: Vec<PathBuf>,
    pub untracked: Vec<PathBuf>,
    /// A folder stands for all in it, and git has not looked there.
    pub ignored: Vec<PathBuf>,
}

impl Survey {
    pub const COMMAND: [&str; 7] =
        ["status", "--porcelain", "-z", "--no-renames", "-uall", "--ignored=matching", "--ignore-submodules=all"];

    pub fn parse(status: &[u8]) -> Self {
        let mut survey = Self::default();
        for record in git::fields(status).filter(|record| record.len() > 3) {
            let list = match record[1] {
                b' ' => continue,
                b'?' => &mut survey.untracked,
                b'!' => &mut survey.ignored,
                b'D' => &mut survey.deleted,
                _ => &mut survey.changed,
            };
            list.push(git::path(&record[3..]));
        }
        survey
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    size: u64,
    pub modified: SystemTime,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self { size: file.len(), modified: file.modified().unwrap_or(SystemTime::UNIX_EPOCH) }
    }
}

/// What each item finds. It is on the disk too, for when the owner is killed.
#[derive(Default, Serialize, Deserialize)]
pub struct Inventory {
    /// All but dependencies and caches.
    pub files: BTreeMap<OsString, Stamp>,
    folders: BTreeSet<OsString>,
    pub submodules: Vec<OsString>,
    /// Tracked links that lead elsewhere than in the checkout, with where.
    pub links: BTreeMap<OsString, OsString>,
}

/// The files and folders outside the index, but for dependencies and caches.
#[derive(Default)]
struct Extras {
    files: BTreeMap<OsString, Stamp>,
    folders: BTreeSet<OsString>,
}

/// Whether a folder holds dependencies or a cache, which stay with the slot whatever an item does to them.
pub fn is_kept(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    is_made_by_a_tool(folder) || ((name == "vendor" || name.contains("cache")) && files::is_folder(folder))
}

/// The kept folders that are never source.
fn is_made_by_a_tool(folder: &Path) -> bool {
    ["node_modules", "__pycache__"].iter().any(|name| folder.ends_with(name))
        || ["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"].iter().any(|sign| files::exists(&folder.join(sign)))
}

/// The outermost of the kept folders that `path` is or lies in.
pub fn kept_folder<'a>(root: &Path, path: &'a Path) -> Option<&'a Path> {
    path.ancestors().filter(|folder| *folder != "" && is_kept(&root.join(folder))).last()
}

impl Worktree<'_> {
    /// As they are now, given what git says that it ignores.
    fn extras(&self, ignored: &[PathBuf]) -> Extras {
        let (root, mut found) = (self.root(), Extras::default());
        let mut walk = |top: &Path, is_skipped: fn(&Path) -> bool| {
            let enters = &mut |folder: &Path| {
                let enters = !folder.ends_with(".git") && !is_skipped(&root.join(folder));
                found.folders.extend(enters.then(|| folder.into()));
                enters
            };
            if files::is_reachable(root, top) {
                files::walk(root, top, enters, &mut |path, file| _ = found.files.insert(path.into(), Stamp::of(file)));
            }
        };
        let tops: BTreeSet<PathBuf> =
            ignored.iter().chain(&self.prepared).map(|it| it.components().collect()).collect();
        let is_outermost = |top: &&PathBuf| !top.ancestors().skip(1).any(|folder| tops.contains(folder));
        tops.iter()
            .filter(is_outermost)
            .filter(|top| kept_folder(root, top).is_none())
            .for_each(|top| walk(top, is_kept));
        self.inventory.borrow().submodules.iter().for_each(|top| walk(top.as_ref(), is_made_by_a_tool));
        found
    }

    /// The files that have been written or made since the preparation, and those that are gone.
    pub(super) fn touched_extras(&self, ignored: &[PathBuf]) -> (Vec<PathBuf>, Vec<PathBuf>) {
        self.touched(&self.extras(ignored))
    }

    fn touched(&self, now: &Extras) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let inventory = self.inventory.borrow();
        let written = now.files.iter().filter(|(path, stamp)| inventory.files.get(*path) != Some(stamp));
        let gone = inventory.files.keys().filter(|path| !now.files.contains_key(*path));
        (written.map(|(path, _)| path.into()).collect(), gone.map(PathBuf::from).collect())
    }

    /// Notes what the preparation has left. What the checkout cannot give again gets a spare copy.
    pub(super) fn take_inventory(&self, ignored: &[PathBuf]) -> Result<()> {
        let found = self.extras(ignored);
        for (path, stamp) in &found.files {
            let theirs = self.store.base.root.join(path).symlink_metadata();
            if !theirs.is_ok_and(|file| Stamp::of(&file).modified == stamp.modified) {
                files::clone(&self.root().join(path), &self.note("spare").join(path))?;
            }
        }
        self.inventory.borrow_mut().files = found.files;
        self.inventory.borrow_mut().folders = found.folders;
        self.write_inventory()
    }

    pub(super) fn write_inventory(&self) -> Result<()> {
        files::write(&self.note("inventory"), &postcard::to_stdvec(&*self.inventory.borrow())?, false)
    }

    /// Removes what has been written, and gives the files that are now to be put back.
    pub(super) fn clear_extras(&self, ignored: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let now = self.extras(ignored);
        let (mut written, mut gone) = self.touched(&now);
        for path in &written {
            files::despite_permissions(self.root(), || files::remove(&self.root().join(path)))?;
        }
        if !written.is_empty() && index::folds_case(self.root()) {
            // What seemed new may have been one of ours, under another spelling.
            gone = self.touched_extras(ignored).1;
        }
        let known = &self.inventory.borrow().folders;
        for folder in now.folders.iter().rev().filter(|folder| !known.contains(*folder)) {
            // One that holds a cache stays.
            fs::remove_dir(self.root().join(folder)).ok();
        }
        for folder in known.difference(&now.folders).filter(|it| files::is_reachable(self.root(), it.as_ref())) {
            fs::create_dir_all(self.root().join(folder)).ok();
        }
        written.retain(|path| self.inventory.borrow().files.contains_key(path.as_os_str()));
        Ok([written, gone].concat())
    }

    pub(super) fn restore_extras(&self, paths: &[PathBuf]) -> Result<()> {
        for path in paths.iter().filter(|path| files::is_reachable(self.root(), path)) {
            let (spare, ours) = (self.note("spare").join(path), self.root().join(path));
            if files::is_folder(&ours) {
                files::remove(&ours)?;
            }
            if !files::exists(&spare) {
                self.bring(path, &|| Ok(()))?;
            } else if !files::exists(&ours) {
                files::clone(&spare, &ours)?;
            }
            let known = &mut self.inventory.borrow_mut().files;
            match ours.symlink_metadata() {
                Ok(file) => known.insert(path.into(), Stamp::of(&file)),
                Err(_) => known.remove(path.as_os_str()),
            };
        }
        if paths.is_empty() { Ok(()) } else { self.write_inventory() }
    }

    /// Python takes its compiled copy of a file for current if the size and the second of the last write are the same,
    /// and a slot's files can change twice in a second.
    pub(super) fn drop_doubtful_bytecode(&self, ignored: &[PathBuf]) -> Result<()> {
        let caches = ignored.iter().filter_map(|path| path.ancestors().find(|it| it.ends_with("__pycache__")));
        for cache in caches.filter(|cache| files::is_reachable(self.root(), cache)).map(|it| self.root().join(it)) {
            let age = cache.parent().and_then(|source| source.metadata().ok()?.modified().ok()?.elapsed().ok());
            if age.is_none_or(|age| age < Duration::from_secs(2)) {
                files::entries(&cache).iter().try_for_each(|file| files::remove(file))?;
            }
        }
        Ok(())
    }
}
