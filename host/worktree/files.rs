//! File operations that can be repeated after a crash.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::system::files::{identity, restore_own_rights, symlink};
use crate::system::lock;

/// Removes a file or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
    let removed =
        if metadata.is_dir() { despite_permissions(path, || fs::remove_dir_all(path)) } else { fs::remove_file(path) };
    removed.with_context(|| format!("cannot remove {}", path.display()))
}

/// Tries once more, with the owner's rights restored: tools and tests leave folders that nothing can be removed from,
/// and files that cannot be read.
pub fn despite_permissions<T, E>(folder: &Path, work: impl Fn() -> Result<T, E>) -> Result<T, E> {
    work().or_else(|_| {
        restore_rights(folder);
        work()
    })
}

fn restore_rights(path: &Path) {
    let Ok(metadata) = path.symlink_metadata() else { return };
    restore_own_rights(path, &metadata);
    if metadata.is_dir() {
        for entry in entries(path) {
            restore_rights(&entry);
        }
    }
}

/// A link to a folder is not one.
pub fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Nothing, for a folder that is not there.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Copies a file, or a link as a link.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if let Some(parent) = to.parent() {
        fs::create_dir_all(parent)?;
    }
    match fs::read_link(from) {
        Ok(target) => symlink(target, to),
        Err(_) => fs::copy(from, to).map(drop),
    }
}

/// The same with its time, by reflink where the file system can. What was at `to` is replaced, never written through.
pub fn clone(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = from.symlink_metadata()?;
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    remove(to).map_err(io::Error::other)?;
    if metadata.is_symlink() { symlink(fs::read_link(from)?, to) } else { clone_file(from, to, &metadata) }
}

/// For a new file, in a folder that exists.
pub fn clone_file(from: &Path, to: &Path, metadata: &Metadata) -> io::Result<()> {
    // A reflink that fails costs as much as a small file's copy.
    static WITHOUT_REFLINKS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());
    let (device, _) = identity(metadata);
    if lock(&WITHOUT_REFLINKS).contains(&device) {
        fs::copy(from, to)?;
    } else if reflink_copy::reflink_or_copy(from, to)?.is_some() {
        lock(&WITHOUT_REFLINKS).insert(device);
    }
    File::open(to)?.set_modified(metadata.modified()?)
}

/// The files and links at or below `path`, which starts at `root`, but for the folders that `enters` turns down.
pub fn walk(root: &Path, path: &Path, enters: &mut dyn FnMut(&Path) -> bool, found: &mut dyn FnMut(&Path, &Metadata)) {
    let Ok(metadata) = root.join(path).symlink_metadata() else { return };
    if metadata.is_file() || metadata.is_symlink() {
        found(path, &metadata);
    } else if metadata.is_dir() && enters(path) {
        for entry in fs::read_dir(root.join(path)).into_iter().flatten().flatten() {
            walk(root, &path.join(entry.file_name()), enters, found);
        }
    }
}

/// The names of all files and links below `folder`.
pub fn below(folder: &Path) -> Vec<PathBuf> {
    let mut names = Vec::new();
    walk(folder, Path::new(""), &mut |_| true, &mut |path, _| names.push(path.to_owned()));
    names
}

/// Whether a file can be put at `path` below `root` with no link followed and no file replaced on the way there.
pub fn is_reachable(root: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).map(|folder| root.join(folder)).all(|folder| is_folder(&folder) || !exists(&folder))
}

/// Whether both are the same link, or files with the same bytes.
pub fn are_alike(one: &Path, other: &Path) -> bool {
    let size = |path: &Path| path.symlink_metadata().ok().filter(Metadata::is_file).map(|file| file.len());
    match (fs::read_link(one), fs::read_link(other)) {
        (Ok(one), Ok(other)) => one == other,
        _ => size(one).is_some() && size(one) == size(other) && have_same_bytes(one, other).unwrap_or(false),
    }
}

fn have_same_bytes(one: &Path, other: &Path) -> io::Result<bool> {
    let (mut one, mut other) = (BufReader::new(File::open(one)?), File::open(other)?);
    loop {
        let piece = one.fill_buf()?;
        let mut theirs = vec![0; piece.len()];
        other.read_exact(&mut theirs)?;
        if piece.is_empty() || piece != theirs {
            return Ok(theirs.is_empty());
        }
        one.consume(theirs.len());
    }
}

pub fn write_json(path: &Path, value: &impl Serialize, flush: bool) -> Result<()> {
    write(path, &serde_json::to_vec(value)?, flush)
}

/// Replaces the file in one step.
pub fn write(path: &Path, bytes: &[u8], flush: bool) -> Result<()> {
    let draft = path.with_added_extension("new");
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        if flush {
            file.sync_all()?;
        }
        fs::rename(&draft, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes
            .and_then(|bytes| Ok(Some(serde_json::from_slice(&bytes)?)))
            .with_context(|| format!("cannot read {}", path.display())),
    }
}
