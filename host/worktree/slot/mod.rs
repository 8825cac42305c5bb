//! One slot's worktree, which serves item after item.

mod save;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::edits::remove_locks;
use super::git::{self, Git};
use super::{Change, Edits, files, index};
use crate::system::{OsStrExt, OsStringExt};

/// Each becomes an argument of every reset.
const MAX_UNIGNORED_SETUP_FILES: usize = 1000;

/// What an item may leave half done, and the next one would trip over.
const UNFINISHED: [&str; 11] = [
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "SQUASH_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "BISECT_LOG",
    "BISECT_START",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];

/// What a new worktree needs beyond the base's files.
pub struct Preparation<'a> {
    /// Ignored files to bring from the user's checkout, as git pathspecs.
    pub copy: &'a [String],
    pub setup: Option<&'a str>,
    /// Runs `setup` in the given folder, the top of the worktree.
    pub run: &'a dyn Fn(&str, &Path) -> Result<()>,
}

/// Dropping it leaves the worktree for `Edits::salvage`.
pub struct Worktree<'a> {
    store: &'a Edits,
    root: PathBuf,
    git_dir: PathBuf,
    git: Git,
    base_tree: String,
    /// What the preparation left, which is no part of any item's change even if the item stops git ignoring it.
    prepared: BTreeSet<PathBuf>,
    /// The patterns that keep `git clean` from those of them that are not ignored.
    spared: Vec<OsString>,
}

impl<'a> Worktree<'a> {
    pub fn create(store: &'a Edits, name: &str, preparation: &Preparation) -> Result<Self> {
        let mut slot = Self::named(store, name)?;
        ensure!(!slot.note("item").exists(), "{} holds work that is not saved yet.", slot.root.display());
        slot.delete()?;
        if let Err(error) = slot.prepare(preparation) {
            slot.delete().ok();
            return Err(error);
        }
        Ok(slot)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where items run.
    pub fn cwd(&self) -> PathBuf {
        self.root.components().chain(self.store.base.prefix.components()).collect()
    }

    /// Gives the worktree to an item, as the base or as the item's `earlier` change.
    pub fn begin(&self, index: usize, earlier: Option<&Change>) -> Result<()> {
        ensure!(!self.note("item").exists(), "{} holds work that is not saved yet.", self.root.display());
        self.reset(earlier.map_or(&self.store.base.commit, |change| &change.commit))?;
        files::remove(&self.note("own"))?;
        // Written only now, or a crash could credit this item with the last one's files, or with half a checkout.
        files::write_json(&self.note("item"), &index, false)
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
        if let Some(index) = index.filter(|_| slot.root.is_dir()) {
            slot.prepared = slot.noted_paths("prepared").unwrap_or_default();
            if !slot.git_dir.join("HEAD").exists() {
                slot.git = index::load(&slot.borrowed_git(), &slot.note("index"), &store.base.commit)?;
            }
            slot.save(index, |change| record(index, change))
                .with_context(|| format!("cannot save item {index} from {}", slot.root.display()))?;
        }
        slot.delete()
    }

    /// Makes the files those of `tree`, with HEAD detached at the base and ignored files kept.
    pub(super) fn reset(&self, tree: &str) -> Result<()> {
        let base = &self.store.base.commit;
        remove_locks(&self.git_dir)?;
        UNFINISHED.iter().try_for_each(|name| files::remove(&self.git_dir.join(name)))?;
        // Without this link, the item's git would find whatever repository lies further up.
        let link = self.root.join(".git");
        if !link.is_file() {
            files::remove(&link)?;
            fs::create_dir_all(&self.root)?;
            fs::write(link, [b"gitdir: ", self.git_dir.as_os_str().as_bytes(), b"\n"].concat())?;
        }
        if !fs::read_to_string(self.git_dir.join("HEAD")).is_ok_and(|head| head.trim_end() == base) {
            self.git.call(&["update-ref", "--no-deref", "HEAD", base]).run()?;
        }
        files::despite_permissions(&self.root, || {
            // Its progress tells a long checkout from a filter that hangs.
            self.git.call(&["read-tree", "--reset", "-u", "-v", tree]).run()?;
            self.git.call(&["clean", "-ffdq"]).args(&self.spared).run()
        })?;
        fs::create_dir_all(self.cwd()).with_context(|| format!("cannot make {}", self.cwd().display()))
    }

    fn named(store: &'a Edits, name: &str) -> Result<Self> {
        let name = store.worktree_name(name);
        let (root, git_dir) = (store.folder.join(&name), store.base.common_dir.join("worktrees").join(name));
        let git = Git::at(&root, &git_dir, &store.calls);
        let base_tree = store.base_tree()?;
        Ok(Self { store, root, git_dir, git, base_tree, prepared: BTreeSet::new(), spared: Vec::new() })
    }

    /// For a worktree that git no longer knows.
    fn borrowed_git(&self) -> Git {
        Git::at(&self.root, &self.store.base.git_dir, &self.store.calls)
    }

    /// A file of ours about this worktree, beside it.
    fn note(&self, kind: &str) -> PathBuf {
        self.root.with_extension(kind)
    }

    fn noted_paths(&self, kind: &str) -> Option<BTreeSet<PathBuf>> {
        Some(git::fields(&fs::read(self.note(kind)).ok()?).map(git::path).collect())
    }

    fn prepare(&mut self, preparation: &Preparation) -> Result<()> {
        let base = &self.store.base;
        {
            // Git fails on reading a worktree that another git has half made. The slow checkout needs no turn.
            let _turn = files::lock_folder(&base.common_dir);
            let add = self.store.git.call(&["worktree", "add", "--quiet", "--detach", "--no-checkout"]);
            add.args([self.root.as_os_str(), base.commit.as_ref()]).run()?;
        }
        self.reset(&base.commit)?;
        if preparation.copy.is_empty() && preparation.setup.is_none() {
            return Ok(());
        }
        self.copy(preparation.copy)?;
        preparation.setup.map_or(Ok(()), |setup| (preparation.run)(setup, &self.root))?;
        self.note_prepared()
    }

    fn copy(&self, patterns: &[String]) -> Result<()> {
        if patterns.is_empty() {
            return Ok(());
        }
        let base = &self.store.base;
        let patterns = patterns.iter().flat_map(|pattern| [PathBuf::from(pattern), base.prefix.join(pattern)]);
        let ignored = self.store.git.call(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"]);
        for path in ignored.args(patterns).paths().context("[worktree] copy")? {
            if !index::is_repository(&path) {
                files::copy(&base.root.join(&path), &self.root.join(&path))
                    .with_context(|| format!("cannot copy {} into a worktree", path.display()))?;
            }
        }
        Ok(())
    }

    fn note_prepared(&mut self) -> Result<()> {
        let status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching"];
        for record in git::fields(&self.git.call(&status).bytes()?) {
            let (state, path) = record.split_at(3);
            if state == b"?? " {
                self.spared.push(exclusion(path));
            } else if state != b"!! " {
                continue;
            }
            self.prepared.insert(git::path(path));
        }
        let count = self.spared.len();
        ensure!(
            count <= MAX_UNIGNORED_SETUP_FILES,
            "[worktree] setup left {count} files that git does not ignore. Add them to .gitignore."
        );
        Ok(fs::write(self.note("prepared"), git::joined(&self.prepared))?)
    }

    /// By hand, because `git worktree remove` refuses a half-made worktree and `prune` would reach the user's.
    fn delete(&self) -> Result<()> {
        ["item", "own", "prepared", "index"].iter().try_for_each(|kind| files::remove(&self.note(kind)))?;
        {
            let _turn = files::lock_folder(&self.store.base.common_dir);
            // Git passes over a folder without this file, however little else is left of it.
            files::remove(&self.git_dir.join("gitdir"))?;
            files::remove(&self.git_dir)?;
            fs::remove_dir(self.store.base.common_dir.join("worktrees")).ok();
        }
        files::remove(&self.root)
    }
}

/// The argument of `git clean` that spares this one path.
fn exclusion(path: &[u8]) -> OsString {
    let mut argument = b"--exclude=/".to_vec();
    for &byte in path {
        if b"\\*?[ ".contains(&byte) {
            argument.push(b'\\');
        }
        argument.push(byte);
    }
    OsString::from_vec(argument)
}
