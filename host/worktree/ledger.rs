//! What a merge is writing to the user's checkout, noted first so that it can be finished after a crash.
//!
//! Merging again on top of half a merge would double the lines of a union. So the ledger works out what the checkout
//! would be without our writes, and the merge starts from that.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::index::{self, Difference, Entry};
use super::{Candidate, Outcomes, Store, files, git};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub candidates: Vec<Candidate>,
    pub union: Vec<String>,
    /// Set once every file is written.
    pub outcomes: Option<Outcomes>,
    /// The user's tree without our writes, as last worked out.
    original: Option<String>,
    touched: Vec<Touched>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Touched {
    path: Vec<u8>,
    /// Every version that we have set out to write.
    ours: Vec<Entry>,
}

pub struct Undone {
    pub tree: String,
    /// Files that we wrote and the user has edited since. They have the merge in them, and are left alone.
    pub adopted: BTreeSet<PathBuf>,
}

/// The paths that have been written, which alone tells an edit of our version from an edit of the one before.
pub struct Written(File);

impl Written {
    pub fn open(store: &Store) -> Result<Self> {
        Ok(Self(File::options().create(true).append(true).open(written_path(store))?))
    }

    pub fn note(&mut self, path: &Path) -> Result<()> {
        Ok(self.0.write_all(&[b"\0", path.as_os_str().as_bytes(), b"\0"].concat())?)
    }
}

impl Ledger {
    pub fn new(store: &Store, candidates: Vec<Candidate>, union: &[String]) -> Result<Self> {
        files::remove(&written_path(store))?;
        Ok(Self { candidates, union: union.into(), ..Self::default() })
    }

    pub fn read(store: &Store) -> Result<Option<Self>> {
        files::read_json(&ledger_path(store))
    }

    pub fn write(&self, store: &Store) -> Result<()> {
        files::write_json(&ledger_path(store), self, true)
    }

    pub fn remove(store: &Store) -> Result<()> {
        files::remove(&ledger_path(store))?;
        files::remove(&written_path(store))
    }

    pub fn paths(&self) -> BTreeSet<PathBuf> {
        self.touched.iter().map(|touched| git::path(&touched.path)).collect()
    }

    /// Notes `writes` as about to be made to a checkout that would be `original` but for us.
    pub fn intend(&mut self, original: &str, writes: &[Difference]) {
        self.original = Some(original.into());
        let mut touched: BTreeMap<_, _> = self.touched.drain(..).map(|file| (file.path, file.ours)).collect();
        for write in writes {
            touched.entry(write.path.as_os_str().as_bytes().into()).or_default().push(write.new.clone());
        }
        self.touched = touched.into_iter().map(|(path, ours)| Touched { path, ours }).collect();
    }

    /// The tree `now` without our writes.
    pub fn undo(&self, store: &Store, now: &str) -> Result<Undone> {
        let mut undone = Undone { tree: now.into(), adopted: BTreeSet::new() };
        let Some(original) = &self.original else { return Ok(undone) };
        let written = fs::read(written_path(store)).unwrap_or_default();
        let written: BTreeSet<_> = git::fields(&written).collect();
        let touched: BTreeMap<_, _> = self.touched.iter().map(|file| (&file.path[..], &file.ours)).collect();
        let mut ours = index::differences(&store.git, original, now)?;
        ours.retain(|file| {
            let path = file.path.as_os_str().as_bytes();
            let untouched = touched.get(path).is_some_and(|versions| versions.contains(&file.new));
            if !untouched && written.contains(path) {
                undone.adopted.insert(file.path.clone());
            }
            untouched || written.contains(path)
        });
        let git = index::load(&store.git, &store.folder.join("undone"), now)?;
        index::set(&git, ours.iter().map(|file| (file.path.as_path(), &file.old)))?;
        undone.tree = index::write_tree(&git)?;
        Ok(undone)
    }
}

fn ledger_path(store: &Store) -> PathBuf {
    store.folder.join("merge.ledger")
}

fn written_path(store: &Store) -> PathBuf {
    store.folder.join("merge.written")
}
