//! Which of the user's branches may be written, and their move, which is noted first so that a crash repeats no commit.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::worktree::git::{self, Refusal};
use crate::worktree::{Edits, MergeResults, Recorder, files};

/// Starts our entries in a branch's reflog, which tell that we made it and which go when it is deleted.
const MARK: &str = "par5-mcp: merge of run ";

#[derive(Serialize, Deserialize)]
pub struct Move {
    pub branch: String,
    /// None for a new branch.
    pub from: Option<String>,
    pub to: String,
    /// Of the items that it brings.
    pub outcomes: MergeResults,
}

impl Edits {
    /// Git would otherwise make one up from the machine's name.
    pub(super) fn require_identity(&self) -> Result<()> {
        for role in ["GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"] {
            match self.user.as_user().call(&["var", role]).run() {
                Err(error) if error.is::<Refusal>() => bail!(
                    "git does not know who you are, so nothing was committed. Set user.name and user.email with git config."
                ),
                known => known?,
            }
        }
        Ok(())
    }

    pub(super) fn require_name(&self, name: &str, index: usize) -> Result<()> {
        let is_valid = !(name.starts_with('-') || name.contains('\0') || ["HEAD", "@"].contains(&name))
            && self.user.call(&["check-ref-format", &format!("refs/heads/{name}")]).answer()?.0;
        ensure!(
            is_valid,
            "git allows no branch named {name:?}, as item {index} would have it, so nothing was committed. Give another \
             branch, or leave the item out with indexes."
        );
        Ok(())
    }

    /// Where each of these branches stands, if it exists. One that we may not write is an error.
    pub(super) fn free_tips(&self, names: &[&str]) -> Result<Vec<Option<String>>> {
        let listing = self.user.call(&["for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads/"]);
        let listing = listing.text()?;
        let tips: BTreeMap<_, _> = listing.lines().filter_map(|line| line.split_once(' ')).collect();
        let (in_use, wanted) = (self.branches_in_use()?, names.iter().copied().collect::<BTreeSet<_>>());
        for name in names.iter().chain(tips.keys()) {
            let mut folders = name.match_indices('/').map(|(at, _)| &name[..at]);
            if let Some(folder) = folders.find(|folder| wanted.contains(folder) || tips.contains_key(folder)) {
                bail!(
                    "git cannot have both the branches {folder} and {name}, so nothing was committed. Give another \
                     branch, such as one with text after its field: fix-{{{{item.dir}}}}-pr."
                );
            }
        }
        let tip = |name: &&str| {
            let full = format!("refs/heads/{name}");
            ensure!(
                !in_use.contains(&full),
                "the branch {name} is checked out, so nothing was committed. Give another, or switch away from it."
            );
            let Some(tip) = tips.get(name) else { return Ok(None) };
            let log = self.user.call(&["log", "--walk-reflogs", "--no-show-signature", "--format=%gs", &full, "--"]);
            ensure!(
                log.text()?.lines().any(|entry| entry.starts_with(MARK)),
                "the branch {name} exists and par5-mcp did not make it, so nothing was committed. Give a new name."
            );
            Ok(Some((*tip).to_owned()))
        };
        names.iter().map(tip).collect()
    }

    /// In full. A rebase detaches HEAD, and sets its branch when it ends.
    fn branches_in_use(&self) -> Result<BTreeSet<String>> {
        let listing = self.user.call(&["worktree", "list", "--porcelain", "-z"]).bytes()?;
        let checked_out = git::fields(&listing).filter_map(|field| field.strip_prefix(b"branch "));
        let common = &self.base.common_dir;
        let git_dirs = files::entries(&common.join("worktrees")).into_iter().chain([common.clone()]);
        let rebased = git_dirs.flat_map(|it| ["rebase-merge", "rebase-apply"].map(|kind| it.join(kind)));
        let rebased =
            rebased.filter_map(|folder| Some(fs::read_to_string(folder.join("head-name")).ok()?.trim().into()));
        Ok(checked_out.map(|name| String::from_utf8_lossy(name).into_owned()).chain(rebased).collect())
    }

    /// Until `forget_moves`, `recover_moves` can tell which of them were made.
    pub(super) fn move_branches(&self, moves: &[Move]) -> Result<()> {
        if moves.is_empty() {
            return Ok(());
        }
        // A check may have taken long.
        let tips = self.free_tips(&moves.iter().map(|it| &*it.branch).collect::<Vec<_>>())?;
        let (mut revisions, mut commands) = (String::new(), String::new());
        for (Move { branch, from, to, .. }, tip) in moves.iter().zip(tips) {
            ensure!(tip == *from, "the branch {branch} changed meanwhile, so nothing was committed. Merge again.");
            revisions += &format!("{to}\n^{}\n", from.as_ref().unwrap_or(&self.head));
            commands += &match from {
                Some(from) => format!("update refs/heads/{branch} {to} {from}\n"),
                None => format!("create refs/heads/{branch} {to}\n"),
            };
        }
        self.publish(&self.git, &revisions)?;
        files::write_json(&self.moves_path(), &moves, true)?;
        let (user, reason) = (self.user.as_user(), format!("{MARK}{}", self.id));
        let moved = Self::update_refs_with(&user, &["--no-deref", "--create-reflog", "-m", &reason], &commands);
        if moved.as_ref().is_err_and(anyhow::Error::is::<Refusal>) && self.moves_made(moves)?.is_empty() {
            self.forget_moves()?;
        }
        moved
    }

    pub(super) fn forget_moves(&self) -> Result<()> {
        files::remove(&self.moves_path())
    }

    /// Records the moves that an interrupted merge had made. The items of the others wait for a merge as before.
    pub(in crate::worktree) fn recover_moves(&self, record: Recorder) -> Result<()> {
        let Some(moves) = files::read_json::<Vec<Move>>(&self.moves_path())? else { return Ok(()) };
        for Move { branch, to, .. } in &moves {
            // A git that was killed leaves its lock, which has the new commit or is still empty.
            let lock = self.base.common_dir.join(format!("refs/heads/{branch}.lock"));
            if fs::read_to_string(&lock).is_ok_and(|text| to.starts_with(text.trim_end())) {
                files::remove(&lock)?;
            }
        }
        record(&self.moves_made(&moves)?)?;
        self.forget_moves()
    }

    fn moves_made(&self, moves: &[Move]) -> Result<MergeResults> {
        let mut made = MergeResults::new();
        for Move { branch, to, outcomes, .. } in moves {
            if self.descends(&format!("refs/heads/{branch}"), to)? {
                made.extend(outcomes.clone());
            }
        }
        Ok(made)
    }

    fn moves_path(&self) -> PathBuf {
        self.folder.join("branch.ledger")
    }
}
