//! The bases that a run has had. Each turn may take a new one, and a change's own is its commit's parent.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Base, Edits, files, index};

const UNCOMMITTED: &str = "Uncommitted work";
/// How far above a base an item's own ground can lie. Each follow-up and revert adds a commit at most.
const DEEPEST_GROUND: &str = "--max-count=500";

/// What an item starts from.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Taken {
    /// The user's commit under it.
    pub head: String,
    pub commit: String,
    /// Without the untracked files, which `git diff` would take for deleted.
    pub tracked: String,
}

/// The file `base`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Bases {
    #[serde(flatten)]
    pub latest: Taken,
    /// The one that was checked out, in full; empty if HEAD was detached.
    branch: Option<String>,
    #[serde(default)]
    others: Vec<Taken>,
}

/// Where a turn takes its base. All but the first hold for that turn alone.
#[derive(Clone, Copy, PartialEq)]
pub enum Source<'a> {
    /// Where the run took its first.
    Run,
    Checkout,
    /// Its tip, or the commit at which a merge would start it.
    Branch(&'a str),
}

impl Edits {
    /// Adds the uncommitted work to the base, unless an earlier turn has. Items start only after this.
    pub fn take_base(&mut self) -> Result<()> {
        self.know_base()?;
        self.tree_of(&self.base.commit)?;
        self.hold_bases()
    }

    /// Whether `take_base` is yet to add the uncommitted work, for the run in `folder`.
    pub fn awaits(base: &Base, folder: &Path) -> bool {
        base.snapshot_follows && !folder.join("base").exists()
    }

    /// Takes a later turn's base, and says whether that is the checkout. After an error the old one stays.
    pub fn renew_base(&mut self, source: Source) -> Result<bool> {
        let mut bases = self.bases.clone().context("the run has no base yet.")?;
        let is_checkout = source == Source::Checkout || (source == Source::Run && !self.base.is_named);
        let clean = |tip: String| Taken { head: tip.clone(), commit: tip.clone(), tracked: tip };
        let taken = match (source, &self.base.branch) {
            (Source::Branch(name), _) => {
                clean(self.tip(&format!("refs/heads/{name}"))?.unwrap_or(bases.latest.head.clone()))
            }
            (Source::Checkout, _) => self.checkout_now()?,
            (Source::Run, _) if is_checkout => {
                bases.branch = Some(self.same_branch(&bases)?);
                self.checkout_now()?
            }
            (Source::Run, Some(branch)) => {
                clean(self.tip(branch)?.with_context(|| format!("the branch {} is gone.", short(branch)))?)
            }
            (Source::Run, None) => bases.latest.clone(),
        };
        bases.others.push(if source == Source::Run {
            std::mem::replace(&mut bases.latest, taken.clone())
        } else {
            taken.clone()
        });
        let mut seen = BTreeSet::from([bases.latest.commit.clone()]);
        bases.others.retain(|other| seen.insert(other.commit.clone()));
        self.store_bases(bases)?;
        self.hold_bases()?;
        self.adopt(taken);
        Ok(is_checkout)
    }

    /// Reads the first base, unless that has been done.
    pub fn know_base(&mut self) -> Result<()> {
        if self.bases.is_none() {
            let latest = if self.base.snapshot_follows { self.checkout_now()? } else { self.stored_base()? };
            let branch = self.base.snapshot_follows.then(|| self.checked_out()).transpose()?;
            self.store_bases(Bases { latest: latest.clone(), branch, others: Vec::new() })?;
            self.adopt(latest);
        }
        Ok(())
    }

    pub(super) fn adopt(&mut self, Taken { head, commit, tracked }: Taken) {
        (self.head, self.base.commit, self.tracked) = (head, commit, tracked);
    }

    /// This turn's base.
    pub(super) fn current(&self) -> Taken {
        Taken { head: self.head.clone(), commit: self.base.commit.clone(), tracked: self.tracked.clone() }
    }

    /// `ground` is one of the run's bases, or a commit of ours above one.
    pub(super) fn taken(&self, ground: &str) -> Result<Taken> {
        let (commit, under) = self.trace(ground)?;
        if under.commit == commit { Ok(under) } else { self.describe(under.head, commit) }
    }

    pub(super) fn base_under(&self, ground: &str) -> Result<Taken> {
        Ok(self.trace(ground)?.1)
    }

    /// The id of `ground`, and the nearest base in its history.
    fn trace(&self, ground: &str) -> Result<(String, Taken)> {
        let line = self.git.call(&["rev-list", "--first-parent", DEEPEST_GROUND, ground, "--"]).text()?;
        let current = self.current();
        let known = || self.bases.iter().flat_map(|it| it.others.iter().chain([&it.latest])).chain([&current]);
        let under = line.lines().find_map(|id| known().find(|base| base.commit == id)).unwrap_or(&current);
        Ok((line.lines().next().unwrap_or_default().into(), under.clone()))
    }

    pub(super) fn tree_of(&self, base: &str) -> Result<String> {
        let (exists, tree) =
            self.git.call(&["rev-parse", "--quiet", "--verify", &format!("{base}^{{tree}}")]).answer()?;
        ensure!(exists, "the run's base is no longer in the repository. Start a new run of its pending items.");
        Ok(String::from_utf8(tree)?.trim_end().into())
    }

    /// Whether `commit` is in the history of `tip`. One that git has dropped is not.
    pub(super) fn descends(&self, tip: &str, commit: &str) -> Result<bool> {
        Ok(self.tip(commit)?.is_some()
            && self.tip(tip)?.is_some()
            && self.git.call(&["merge-base", "--is-ancestor", commit, tip]).answer()?.0)
    }

    pub(super) fn tip(&self, name: &str) -> Result<Option<String>> {
        let (exists, id) =
            self.git.call(&["rev-parse", "--quiet", "--verify", &format!("{name}^{{commit}}")]).answer()?;
        Ok(exists.then(|| String::from_utf8_lossy(&id).trim_end().into()))
    }

    fn store_bases(&mut self, bases: Bases) -> Result<()> {
        files::write_json(&self.folder.join("base"), &bases, true)?;
        self.bases = Some(bases);
        Ok(())
    }

    /// The run borrows all that each base's HEAD has, so git's garbage collection must leave those.
    fn hold_bases(&self) -> Result<()> {
        let Some(Bases { latest, others, .. }) = &self.bases else { return Ok(()) };
        let mut commands = format!("update refs/par5/{}/base {}\n", self.id, latest.head);
        let heads: BTreeSet<_> = others.iter().map(|other| &other.head).filter(|head| **head != latest.head).collect();
        if !heads.is_empty() {
            let heads: String = heads.into_iter().flat_map(|head| [head, "\n"]).collect();
            let found = self.user.call(&["cat-file", "--batch-check=%(objectname)"]).input(heads).text()?;
            for head in found.lines().filter(|line| !line.ends_with(" missing")) {
                commands += &format!("update refs/par5/{}/base-{} {head}\n", self.id, &head[..12]);
            }
        }
        self.update_refs(&commands)
    }

    fn checked_out(&self) -> Result<String> {
        let name = self.git.call(&["symbolic-ref", "--quiet", "HEAD"]).answer()?.1;
        Ok(String::from_utf8_lossy(&name).trim_end().into())
    }

    /// Gives the branch, if the checkout is still on the run's. Where that has no name, its history has to tell.
    fn same_branch(&self, bases: &Bases) -> Result<String> {
        index::refuse_unfinished(&self.git, &self.base.root, &self.base.git_dir)?;
        let now = self.checked_out()?;
        if let Some(then) = bases.branch.as_ref().filter(|then| !then.is_empty()) {
            ensure!(now == *then, "the checkout is no longer on the branch {}.", short(then));
        } else {
            ensure!(self.descends("HEAD", &bases.latest.head)?, "the checkout has left the base's commit behind.");
        }
        Ok(now)
    }

    /// A checkout that has not changed is the same base.
    fn checkout_now(&self) -> Result<Taken> {
        let head = self.git.call(&["rev-parse", "--verify", "HEAD^{commit}"]).text()?;
        let tree = self.snapshot(&BTreeSet::new())?.tree;
        if self.bases.is_some() && head == self.head && tree == self.tree_of(&self.base.commit)? {
            return Ok(self.current());
        }
        let commit =
            if tree == self.tree_of(&head)? { head.clone() } else { self.git.commit(&tree, &head, UNCOMMITTED)? };
        self.describe(head, commit)
    }

    /// For a record that names the base's commit itself.
    fn stored_base(&self) -> Result<Taken> {
        let commit = &self.base.commit;
        self.tree_of(commit)?;
        let text = self.git.call(&["cat-file", "commit", commit]).text()?;
        let is_ours = text.contains("\nauthor par5-mcp <") && text.ends_with(UNCOMMITTED);
        let parent = text.lines().find_map(|line| line.strip_prefix("parent ")).filter(|_| is_ours);
        self.describe(parent.unwrap_or(commit).into(), commit.clone())
    }

    fn describe(&self, head: String, commit: String) -> Result<Taken> {
        let mut untracked = index::differences(&self.git, &head, &commit)?;
        untracked.retain(|file| file.old.is_absent());
        let tracked = if untracked.is_empty() {
            commit.clone()
        } else {
            let absent = untracked.iter().map(|file| (file.path.as_path(), &file.old));
            // Slots ask at the same time.
            let index = self.calls.folder.join(uuid::Uuid::new_v4().to_string());
            self.git.commit(&index::amend(&self.git, &index, &commit, absent)?, &head, UNCOMMITTED)?
        };
        self.own(&[&commit, &tracked], &head)?;
        Ok(Taken { head, commit, tracked })
    }
}

fn short(branch: &str) -> &str {
    branch.splitn(3, '/').last().unwrap_or(branch)
}
