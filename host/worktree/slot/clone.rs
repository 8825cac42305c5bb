//! Bringing into a slot what the base's commit does not hold: ignored files, submodules and nested repositories.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Worktree;
use super::extras::{Survey, kept_folder};
use super::repository::Pattern;
use crate::system::files::symlink;
use crate::worktree::git::{self, Git};
use crate::worktree::{Edits, files, index};

/// What is copied for each slot where the file system has no reflinks.
pub const MOST_COPIED_GIB: u64 = 2;
/// Of a file that may be a script or a setting.
const LARGEST_POINTED: u64 = 256 << 10;

/// Asked before each file. An error ends the work.
pub type Proceed<'a> = &'a dyn Fn() -> Result<()>;

/// What to bring, and what is too large.
#[derive(Default)]
pub struct Selection {
    pub brought: Vec<PathBuf>,
    pub left_out: Vec<PathBuf>,
}

impl Selection {
    /// All that git ignores in the checkout, its nested repositories, and the `shared` folders outside it.
    pub fn everything(store: &Edits, shared: &[PathBuf]) -> Result<Self> {
        let root = &store.base.root;
        let Survey { ignored, untracked, .. } = Survey::parse(&store.git.call(&Survey::COMMAND).bytes()?);
        let repositories = untracked.into_iter().filter(|path| index::is_repository(path));
        // A folder that has its own `.gitignore` is listed in parts, and is of use only as a whole.
        let mut wholes: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
        for path in ignored.into_iter().chain(repositories).chain(shared.iter().cloned()) {
            let path: PathBuf = path.components().collect();
            let whole = kept_folder(root, &path).filter(|_| path.is_relative()).unwrap_or(&path).to_owned();
            wholes.entry(whole).or_default().push(path);
        }
        let mut sized: Vec<_> =
            wholes.into_iter().map(|(whole, parts)| (copied_bytes(store, &parts), whole, parts)).collect();
        sized.sort_by_key(|(size, ..)| Reverse(*size));
        let (mut total, mut selection) = (sized.iter().map(|(size, ..)| size).sum::<u64>(), Self::default());
        for (size, whole, parts) in sized {
            if total > MOST_COPIED_GIB << 30 {
                total -= size;
                selection.left_out.push(whole);
            } else {
                selection.brought.extend(parts);
            }
        }
        Ok(selection)
    }

    /// Adds the ignored files that these git pathspecs name.
    pub fn and_named(mut self, store: &Edits, patterns: &[String]) -> Result<Self> {
        if !patterns.is_empty() {
            let patterns =
                patterns.iter().flat_map(|pattern| [PathBuf::from(pattern), store.base.prefix.join(pattern)]);
            let ignored = store.git.call(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"]);
            let named = ignored.args(patterns).paths().context("[worktree] copy")?;
            let has: BTreeSet<_> = self.brought.iter().cloned().collect();
            self.brought.extend(named.into_iter().filter(|path| !path.ancestors().any(|it| has.contains(it))));
        }
        Ok(self)
    }
}

/// Nothing, where the first file can be cloned by reflink.
fn copied_bytes(store: &Edits, paths: &[PathBuf]) -> u64 {
    let (root, probe) = (&store.base.root, store.calls.folder.join("reflink"));
    let (has_reflinks, mut bytes) = (std::cell::Cell::new(None), 0);
    for path in paths {
        let enters = &mut |folder: &Path| has_reflinks.get() != Some(true) && !stays_out(store, &root.join(folder));
        files::walk(root, path, enters, &mut |path, file| {
            if has_reflinks.get().is_none() && file.is_file() && file.len() > 0 {
                has_reflinks.set(Some(reflink_copy::reflink(root.join(path), &probe).is_ok()));
                fs::remove_file(&probe).ok();
            }
            bytes += file.len();
        });
    }
    if has_reflinks.get() == Some(true) { 0 } else { bytes }
}

/// The git folder that a `.git` file in `folder` names.
fn linked_git_dir(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(git::path(fs::read(folder.join(".git")).ok()?.strip_prefix(b"gitdir: ")?.trim_ascii_end())))
}

/// Another tool's worktree of this repository, and the records of runs.
fn stays_out(store: &Edits, folder: &Path) -> bool {
    let is_worktree = |git_dir: PathBuf| !git_dir.is_dir() || git_dir.join("commondir").exists();
    store.folder.ancestors().nth(2) == Some(folder) || linked_git_dir(folder).is_some_and(is_worktree)
}

impl Worktree<'_> {
    /// Clones a file or folder of the checkout into the slot, and points it there.
    pub(super) fn bring(&self, path: &Path, proceed: Proceed) -> Result<()> {
        let (from, to) = (self.store.base.root.join(path), self.root().join(path));
        // The base may have a file there by now, if the user has changed what is ignored.
        if !files::is_reachable(self.root(), path) || (files::exists(&to) && !files::is_folder(&to)) {
            return Ok(());
        }
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        self.clone_tree(&from, &to, kept_folder(&self.store.base.root, path).is_some(), proceed)
    }

    /// `is_kept` says that it is among dependencies or caches, of whose many files only a few name their place.
    pub(super) fn clone_tree(&self, from: &Path, to: &Path, is_kept: bool, proceed: Proceed) -> Result<()> {
        proceed()?;
        let cloned = from.symlink_metadata().and_then(|file| {
            if !file.is_dir() {
                return self.clone_one(from, to, &file, is_kept).map(|()| None);
            }
            if stays_out(self.store, from) {
                return Ok(None);
            }
            let names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
            fs::create_dir_all(to).map(|()| Some(names))
        });
        let names = match cloned {
            Ok(Some(names)) => names,
            Ok(None) => return Ok(()),
            // The user goes on working, and what we may not read, a check in the checkout may not either.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::PermissionDenied | ErrorKind::AlreadyExists
                ) =>
            {
                return Ok(());
            }
            Err(error) => return Err(error).with_context(|| format!("cannot copy {} into a worktree", from.display())),
        };
        let is_kept = is_kept || super::extras::is_kept(from);
        let is_repository = names.iter().any(|name| name == ".git") && self.clone_repository(from, to).is_ok();
        let mut names = names.iter().filter(|name| *name != ".git" || (!is_repository && from.join(name).is_dir()));
        names.try_for_each(|name| self.clone_tree(&from.join(name), &to.join(name), is_kept, proceed))
    }

    fn clone_one(&self, from: &Path, to: &Path, file: &Metadata, is_kept: bool) -> io::Result<()> {
        if file.is_symlink() {
            let target = fs::read_link(from)?;
            let pointed = to.strip_prefix(self.root()).ok().and_then(|path| self.mapping.point_link(path, &target));
            symlink(pointed.unwrap_or(target), to)?;
        } else if file.is_file() && !files::exists(to) {
            files::clone_file(from, to, file)?;
            if file.len() <= LARGEST_POINTED && (!is_kept || may_name_its_place(from)) {
                self.mapping.point_file(to);
            }
        }
        Ok(())
    }

    /// A submodule's `.git` leads into the user's git folder, so its copy gets a repository of its own.
    fn clone_repository(&self, from: &Path, to: &Path) -> Result<()> {
        let (git_dir, calls) = (linked_git_dir(from).unwrap_or_else(|| from.join(".git")), &self.store.calls);
        let head = Git::at(from, &git_dir, calls).call(&["rev-parse", "--verify", "HEAD"]).text()?;
        Pattern::read(from, &git_dir, &git_dir, calls)?.write(to, &head, &[])?;
        index::copy_index(&git_dir.join("index"), &to.join(".git/index"))
    }
}

/// An environment's scripts, and the files by which Python finds an editable install.
fn may_name_its_place(file: &Path) -> bool {
    let is_in = |name: &&str| file.parent().is_some_and(|folder| folder.ends_with(name));
    ["bin", ".bin", "site-packages"].iter().any(is_in)
        || ["pyvenv.cfg", "direct_url.json"].iter().any(|it| file.ends_with(it))
}
