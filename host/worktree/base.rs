//! What every item starts from: the caller's checkout as a commit, or a commit that they name.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::git::{self, Calls, Git, Refusal};
use super::index::refuse_unfinished;
use crate::process::Runner;
use crate::system::{OsStrExt, OsStringExt};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Base {
    /// The top of the caller's checkout.
    pub root: PathBuf,
    /// The way from there to the folder in which items run.
    pub prefix: PathBuf,
    pub git_dir: PathBuf,
    /// Differs from `git_dir` when the caller is in a linked worktree.
    pub common_dir: PathBuf,
    /// HEAD, or a commit on top of it that holds the uncommitted work.
    pub commit: String,
    /// `commit` is only HEAD, until `Edits::take_base` has added the uncommitted work.
    #[serde(default)]
    pub snapshot_follows: bool,
    /// The caller named `commit`, so the checkout is no part of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_named: bool,
    /// The branch by which it was named, in full. Each turn starts from its tip.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
}

impl Base {
    /// Finds the repository, whatever state it is in. `commit` is left empty.
    pub(super) fn locate(cwd: &Path, calls: &Calls) -> Result<Self> {
        let here = Git::discover(cwd, calls);
        here.require_version()?;
        let ask = |question| here.call(&["rev-parse", "--path-format=absolute", question]).path();
        let root = match ask("--show-toplevel") {
            Err(error) if error.to_string().contains("not a git repository") => {
                bail!("{} is not in a git repository. Set cwd to one, or leave worktree off.", cwd.display())
            }
            root => root?,
        };
        let (prefix, git_dir, common_dir) = (ask("--show-prefix")?, ask("--git-dir")?, ask("--git-common-dir")?);
        let prefix = prefix.components().collect();
        let (commit, is_named, branch) = Default::default();
        Ok(Self { root, prefix, git_dir, common_dir, commit, snapshot_follows: true, is_named, branch })
    }

    /// Finds the repository, and refuses one that cannot work. It reads none of the files, and writes nothing.
    pub fn capture(cwd: &Path, from: Option<&str>, runner: Runner) -> Result<Self> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let calls = Calls { runner, folder: scratch.path().into() };
        let (here, base) = (Git::discover(cwd, &calls), Self::locate(cwd, &calls)?);
        let Self { root, prefix, git_dir, .. } = &base;
        if let Some(from) = from {
            return base.named(&here, from);
        }
        let (born, head) = here.call(&["rev-parse", "--quiet", "--verify", "HEAD^{commit}"]).answer()?;
        ensure!(born, "{} has no commit yet. Make one first.", root.display());
        let head = String::from_utf8(head)?.trim_end().to_owned();
        ensure!(
            prefix.as_os_str().is_empty() || !here.call(&["check-ignore", "--quiet", "."]).answer()?.0,
            "git ignores {}, so a worktree would not have it. Set another cwd.",
            cwd.display()
        );

        let user = Git::at(root, git_dir, &calls);
        refuse_unfinished(&user, root, git_dir)?;
        if let Some(record) = git::fields(&user.call(&["ls-files", "-z", "--unmerged"]).bytes()?).next() {
            bail!("{} has an unresolved merge conflict. Resolve it first.", git::path(git::staged(record).1).display());
        }
        Ok(Self { commit: head, ..base })
    }

    fn named(self, git: &Git, from: &str) -> Result<Self> {
        let ask = |options: &[&str], name: &str| {
            let answer = git.call(&["rev-parse", "--quiet", "--verify"]).args(options).args(["--end-of-options", name]);
            let text = answer.text().map(Some).or_else(|error| error.downcast::<Refusal>().map(|_| None));
            text.map(|text| text.filter(|text| !text.starts_with('^')))
        };
        // Git would prefer a tag of the same name.
        let own = format!("refs/heads/{from}");
        let name = if from != "HEAD" && ask(&[], &own)?.is_some() { &own } else { from };
        let commit = ask(&[], &format!("{name}^{{commit}}"))?.with_context(|| {
            format!("base is {from:?}, which is no branch or commit of {}. Give one that is.", self.root.display())
        })?;
        ensure!(
            ask(&[], &format!("{commit}:{}", self.prefix.display()))?.is_some(),
            "the base {from} has no folder {}. Set another cwd or base.",
            self.prefix.display()
        );
        let is_branch = |name: &String| name.starts_with("refs/heads/") || name.starts_with("refs/remotes/");
        let branch = ask(&["--symbolic-full-name"], name)?.filter(is_branch);
        Ok(Self { commit, snapshot_follows: false, is_named: true, branch, ..self })
    }

    /// The same place in `worktree`, if `item` is an absolute path into the caller's checkout.
    pub fn point(&self, item: &[u8], worktree: &Path) -> Option<Vec<u8>> {
        let path = Some(git::path(item)).filter(|path| path.is_absolute())?;
        // The checkout may be named through a link, and the item need not exist yet.
        let ancestors: Vec<_> = path.ancestors().collect();
        let inside = ancestors.into_iter().rev().find_map(|ancestor| {
            let rest = path.strip_prefix(ancestor).ok()?;
            if rest.components().any(|part| part == Component::ParentDir) {
                return None;
            }
            Some(ancestor.canonicalize().ok()?.strip_prefix(&self.root).ok()?.join(rest))
        })?;
        if inside.starts_with(".git") {
            return None;
        }
        let mut pointed = worktree.components().chain(inside.components()).collect::<PathBuf>().into_os_string();
        if path.as_os_str().as_bytes().ends_with(b"/") {
            pointed.push("/");
        }
        Some(pointed.into_vec())
    }
}
