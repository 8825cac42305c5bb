//! What a merge is writing to the user's checkout, noted first so that it can be finished after a crash.
//!
//! Merging again on top of half a merge would double the lines of a union. So the ledger works out what the checkout
//! would be without our writes, and the merge starts from that.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::index::{self, Difference, TreeEntry};
use super::{Candidate, Edits, MergeResults, files, git};
use crate::system::OsStrExt;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub candidates: Vec<Candidate>,
    pub union: Vec<String>,
    #[serde(default)]
    pub revert: bool,
    /// Those that had no part in what was written, and so are candidates no more.
    #[serde(default)]
    pub left_out: MergeResults,
    /// Set once every file is written.
    pub outcomes: Option<MergeResults>,
    /// The user's tree without our writes, as last worked out.
    original: Option<String>,
    touched: Vec<Touched>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Touched {
    path: Vec<u8>,
    /// Every version that we have set out to write.
    ours: Vec<TreeEntry>,
}

pub struct Undone {
    pub tree: String,
    /// Files that we wrote and the user has edited since. They have the merge in them, and are left alone.
    pub adopted: BTreeSet<PathBuf>,
}

/// The paths that have been written, which alone tells an edit of our version from an edit of the one before.
///
/// A kill most often lands just after a rename. So a file is noted before that, and its draft, which the rename takes
/// away, says that the note is not true yet.
pub struct Written(File);

impl Written {
    /// Clears away the drafts of `paths` that a crash or an abandoned pass left, with the note that one belies.
    pub fn open(store: &Edits, paths: &BTreeSet<PathBuf>) -> Result<Self> {
        let file = File::options().create(true).append(true).open(written_path(store))?;
        let notes = fs::read(written_path(store))?;
        let draft = |path: &Path| draft_path(&store.base.root.join(path));
        if let Some(last) = git::fields(&notes).last().filter(|last| files::exists(&draft(&git::path(last)))) {
            file.set_len(notes.len().saturating_sub(last.len() + 2) as u64)?;
        }
        paths.iter().try_for_each(|path| files::remove(&draft(path)))?;
        Ok(Self(file))
    }

    pub fn paths(store: &Edits) -> BTreeSet<PathBuf> {
        git::fields(&fs::read(written_path(store)).unwrap_or_default()).map(git::path).collect()
    }

    pub fn note(&mut self, path: &Path) -> io::Result<()> {
        self.0.write_all(&[b"\0", path.as_os_str().as_bytes(), b"\0"].concat())
    }
}

impl Ledger {
    pub fn new(store: &Edits, candidates: Vec<Candidate>, union: &[String], revert: bool) -> Result<Self> {
        files::remove(&written_path(store))?;
        Ok(Self { candidates, union: union.into(), revert, ..Self::default() })
    }

    pub fn read(store: &Edits) -> Result<Option<Self>> {
        match files::read_json(&ledger_path(store)) {
            Err(_) if Written::paths(store).is_empty() => Ok(None),
            read => read.map_err(|error| {
                anyhow!("{error:#}, so an interrupted merge cannot be completed. Discard, which names what it wrote.")
            }),
        }
    }

    pub fn write(&self, store: &Edits) -> Result<()> {
        files::write_json(&ledger_path(store), self, true)
    }

    pub fn remove(store: &Edits) -> Result<()> {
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
    pub fn undo(&self, store: &Edits, now: &str) -> Result<Undone> {
        let mut undone = Undone { tree: now.into(), adopted: BTreeSet::new() };
        let Some(original) = &self.original else { return Ok(undone) };
        let written = Written::paths(store);
        let touched: BTreeMap<_, _> = self.touched.iter().map(|file| (&file.path[..], &file.ours)).collect();
        let mut ours = index::differences(&store.git, original, now)?;
        ours.retain(|file| {
            let path = file.path.as_os_str().as_bytes();
            let untouched = touched.get(path).is_some_and(|versions| versions.contains(&file.new));
            if !untouched && written.contains(&file.path) {
                undone.adopted.insert(file.path.clone());
            }
            untouched || written.contains(&file.path)
        });
        let git = index::load(&store.git, &store.folder.join("undone"), now)?;
        index::set(&git, ours.iter().map(|file| (file.path.as_path(), &file.old)))?;
        undone.tree = index::write_tree(&git)?;
        Ok(undone)
    }
}

/// Where a file is written, beside its place, before it is renamed: nobody then reads half of it.
pub fn draft_path(file: &Path) -> PathBuf {
    let hash = Sha256::digest(file.file_name().unwrap_or_default().as_bytes());
    file.with_file_name(format!(".par5-{:x}.tmp", hash[..8].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))))
}

fn ledger_path(store: &Edits) -> PathBuf {
    store.folder.join("merge.ledger")
}

fn written_path(store: &Edits) -> PathBuf {
    store.folder.join("merge.written")
}
