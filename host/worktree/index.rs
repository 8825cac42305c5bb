//! Turns a checkout into a tree, and edits trees, through an index.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::files;
use super::git::{self, Git};
use crate::system::OsStrExt;

pub const SUBMODULE_MODE: &str = "160000";
pub const LINK_MODE: &str = "120000";
pub const EXACT_CASE: &str = "core.ignoreCase=false";

/// A file as a tree holds it. An absent file has mode and id of all zeros.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeEntry {
    pub mode: String,
    pub id: String,
}

impl TreeEntry {
    pub fn is_absent(&self) -> bool {
        self.mode == "000000"
    }

    /// Not a link or a submodule.
    pub fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }
}

#[derive(Debug)]
pub struct Difference {
    pub path: PathBuf,
    pub old: TreeEntry,
    pub new: TreeEntry,
}

/// The user's checkout at one moment.
pub struct Snapshot {
    pub tree: String,
    /// Works on the private index that `tree` was written from.
    pub git: Git,
}

impl Snapshot {
    /// Takes tracked and unignored files, and `also` these even if ignored. `index` is overwritten.
    pub fn take(user: &Git, root: &Path, git_dir: &Path, index: &Path, also: &BTreeSet<PathBuf>) -> Result<Self> {
        refuse_unfinished(user, root, git_dir)?;
        copy_index(&git_dir.join("index"), index).context("cannot copy git's index")?;
        let git = user.with_index(index);
        reveal_hidden_edits(&git, root)?;
        if folds_case(root) {
            respell(&git, &respelled(&git)?)?;
        }
        git.call(&["add", "--update", "--sparse"]).run()?;
        let mut new = untracked(&git)?;
        // The state folder may lie inside the repository.
        let records = index.ancestors().nth(3).filter(|folder| folder.ends_with("runs")).or(index.parent());
        new.retain(|path| !is_repository(path) && !records.is_some_and(|own| root.join(path).starts_with(own)));
        new.extend(also.iter().cloned());
        add(&git, &new)?;
        Ok(Self { tree: write_tree(&git)?, git })
    }
}

pub fn refuse_unfinished(user: &Git, root: &Path, git_dir: &Path) -> Result<()> {
    let unfinished = [
        ("MERGE_HEAD", "merge"),
        ("rebase-merge", "rebase"),
        ("rebase-apply", "rebase"),
        ("CHERRY_PICK_HEAD", "cherry-pick"),
        ("REVERT_HEAD", "revert"),
    ];
    for (name, what) in unfinished {
        let may_be_ref = matches!(what, "cherry-pick" | "revert") && git_dir.join("reftable").is_dir();
        let is_there = git_dir.join(name).exists()
            || (may_be_ref && user.call(&["rev-parse", "--quiet", "--verify", name]).answer()?.0);
        ensure!(!is_there, "{} is in the middle of a {what}. Finish or abort it first.", root.display());
    }
    Ok(())
}

/// Whether the file system at the top of a checkout ignores letter case.
pub fn folds_case(root: &Path) -> bool {
    files::exists(&root.join(".GIT"))
}

/// Where letter case is ignored, git sees no rename that changes only that. These are such files' names in the index,
/// and on the disk.
pub fn respelled(git: &Git) -> Result<Vec<(PathBuf, PathBuf)>> {
    let folded = |path: &Path| path.to_string_lossy().to_lowercase();
    let tracked: HashMap<_, _> =
        git.call(&["ls-files", "-z"]).paths()?.into_iter().map(|it| (folded(&it), it)).collect();
    let others = untracked(&git.with_settings(&[EXACT_CASE]))?.into_iter();
    Ok(others.filter_map(|path| Some((tracked.get(&folded(&path))?.clone(), path))).collect())
}

pub fn respell(git: &Git, renames: &[(PathBuf, PathBuf)]) -> Result<()> {
    if renames.is_empty() {
        return Ok(());
    }
    let (git, (old, new)): (_, (Vec<_>, Vec<_>)) = (git.with_settings(&[EXACT_CASE]), renames.iter().cloned().unzip());
    git.call(&["update-index", "--force-remove", "-z", "--stdin"]).input_paths(old).run()?;
    add(&git, &new)
}

/// Starting from the user's index saves reading every file. Its time comes along, because git trusts only the
/// entries that are older than their index.
pub fn copy_index(from: &Path, to: &Path) -> Result<()> {
    files::remove(to)?;
    if let Ok(mut source) = File::open(from) {
        let mut copy = File::create(to)?;
        std::io::copy(&mut source, &mut copy)?;
        copy.set_modified(source.metadata()?.modified()?)?;
    }
    Ok(())
}

/// Git skips files marked assume-unchanged or skip-worktree, and a merge would overwrite the edits in them.
pub fn reveal_hidden_edits(git: &Git, root: &Path) -> Result<()> {
    let mut hidden = Vec::new();
    for record in git::fields(&git.call(&["ls-files", "-z", "--stage", "-v"]).bytes()?) {
        let (words, path) = git::staged(record);
        let path = git::path(path);
        ensure!(words.ends_with(b" 0"), "{} has an unresolved merge conflict. Resolve it first.", path.display());
        if !words.starts_with(b"H") && (words.starts_with(b"h") || files::exists(&root.join(&path))) {
            hidden.push(path);
        }
    }
    if !hidden.is_empty() {
        for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
            git.call(&["update-index", flag, "-z", "--stdin"]).input_paths(&hidden).run()?;
        }
    }
    Ok(())
}

pub fn untracked(git: &Git) -> Result<Vec<PathBuf>> {
    git.call(&["ls-files", "-z", "--others", "--exclude-standard"]).paths()
}

/// `untracked` names a repository inside this one, with a slash, in place of its files.
pub fn is_repository(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b"/")
}

pub fn add(git: &Git, paths: &[PathBuf]) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    git.call(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]).input_paths(paths).run()
}

pub fn write_tree(git: &Git) -> Result<String> {
    git.call(&["write-tree"]).text()
}

/// A private index at `index` that holds `tree`.
pub fn load(git: &Git, index: &Path, tree: &str) -> Result<Git> {
    fs::remove_file(index).ok();
    let git = git.with_index(index);
    git.call(&["read-tree", tree]).run()?;
    Ok(git)
}

pub fn set<'a>(git: &Git, entries: impl IntoIterator<Item = (&'a Path, &'a TreeEntry)>) -> Result<()> {
    let mut input = Vec::new();
    for (path, entry) in entries {
        input.extend(format!("{} {}\t", entry.mode, entry.id).bytes());
        input.extend(path.as_os_str().as_bytes());
        input.push(0);
    }
    git.call(&["update-index", "--replace", "-z", "--index-info"]).input(input).run()
}

/// `tree` with these entries, by way of a private index at `index`.
pub fn amend<'a>(
    git: &Git,
    index: &Path,
    tree: &str,
    entries: impl IntoIterator<Item = (&'a Path, &'a TreeEntry)>,
) -> Result<String> {
    let git = load(&git.with_settings(&[EXACT_CASE]), index, tree)?;
    set(&git, entries)?;
    let tree = write_tree(&git)?;
    files::remove(index).map(|()| tree)
}

pub fn differences(git: &Git, old: &str, new: &str) -> Result<Vec<Difference>> {
    let output = git.call(&["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new]).bytes()?;
    let mut fields = git::fields(&output);
    let mut differences = Vec::new();
    while let Some((words, path)) = fields.next().zip(fields.next()) {
        let words = String::from_utf8_lossy(&words[1..]);
        let [old_mode, new_mode, old_id, new_id, _] = words.split(' ').collect::<Vec<_>>()[..] else {
            bail!("git diff-tree printed {words:?}, which is not its known format.");
        };
        let entry = |mode: &str, id: &str| TreeEntry { mode: mode.into(), id: id.into() };
        differences.push(Difference {
            path: git::path(path),
            old: entry(old_mode, old_id),
            new: entry(new_mode, new_id),
        });
    }
    Ok(differences)
}
