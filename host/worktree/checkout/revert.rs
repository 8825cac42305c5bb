//! Takes a run's changes back, file by file, since no snapshot says which item made which.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::camera::Camera;
use super::log::{Line, Turn};
use super::{Checkout, Files};
use crate::worktree::combine::{Combiner, Step};
use crate::worktree::index::{self, TreeEntry};
use crate::worktree::{Candidate, Edits, files, git, landing};

/// It is stored, so a new field needs a default.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Reverted {
    pub files: Files,
    /// Those whose later edits are in the way.
    pub left: Files,
    /// It undoes the revert.
    pub patch: Option<PathBuf>,
}

/// The files that a revert set out to write, so that after a crash none is reverted twice.
type Plan = Vec<(Vec<u8>, TreeEntry)>;

impl Checkout {
    pub fn edits(&self) -> &Edits {
        &self.store
    }

    pub fn revert(&self, dry_run: bool, proceed: &dyn Fn() -> Result<()>) -> Result<Reverted> {
        let (store, turns, plan_path) = (&self.store, self.log.turns()?, self.store.folder.join("revert.plan"));
        let mut paths = BTreeSet::new();
        for turn in &turns {
            paths.extend(turn.changes(&store.git)?.into_iter().map(|file| file.path));
        }
        if !dry_run {
            landing::clear_drafts(store, &paths)?;
        }
        let mut camera = Camera::new(store, &self.own)?.0;
        let now = camera.take_also(paths.iter().cloned())?;
        let done = self.done(&now, &files::read_json(&plan_path).ok().flatten().unwrap_or_default())?;
        let mut left = &camera.skipped & &paths;
        let combiner = Combiner::new(store, &[], true, proceed)?.without_renames();
        let tree = loop {
            proceed()?;
            let conflicts = match self.undo(&combiner, &turns, &now, &(&left | &done))? {
                Ok(tree) => break tree,
                Err(conflicts) => conflicts,
            };
            let is_hit = |path: &&PathBuf| conflicts.iter().any(|it| it.starts_with(path) || path.starts_with(it));
            let known = left.len();
            left.extend(paths.iter().filter(is_hit).cloned());
            ensure!(left.len() > known, "git cannot take the changes back, so no file was written.");
        };
        let writes = index::differences(&store.git, &now, &tree)?;
        let files = Files::of(&writes.iter().map(|file| &file.path).chain(&done).cloned().collect());
        let mut reverted = Reverted { files, left: Files::of(&left), patch: None };
        if dry_run {
            return Ok(reverted);
        }
        // It may hold what the user did while the run was going.
        reverted.patch = (tree != now).then(|| self.write_patch("reverted", &tree, &now)).transpose()?;
        let mut plan: Plan = files::read_json(&plan_path).ok().flatten().unwrap_or_default();
        plan.extend(writes.into_iter().map(|file| (bytes(&file.path), file.new)));
        files::write_json(&plan_path, &plan, true)?;
        landing::write(store, &camera.snapshot(), &tree)?;
        self.log.append(&Line::Reverted { left: left.iter().map(|path| bytes(path)).collect() })?;
        files::remove(&plan_path).map(|()| reverted)
    }

    /// The files that are as an interrupted revert meant them to be.
    fn done(&self, now: &str, plan: &Plan) -> Result<BTreeSet<PathBuf>> {
        let plan: Vec<_> = plan.iter().map(|(path, entry)| (git::path(path), entry)).collect();
        let planned = self.amend(now, plan.iter().map(|(path, entry)| (path.as_path(), *entry)))?;
        let open: BTreeSet<_> =
            index::differences(&self.store.git, now, &planned)?.into_iter().map(|it| it.path).collect();
        Ok(plan.into_iter().map(|(path, _)| path).filter(|path| !open.contains(path)).collect())
    }

    /// The tree `now` without what the turns did to all but the `spared` files, or those in conflict.
    fn undo(&self, combiner: &Combiner, turns: &[Turn], now: &str, spared: &BTreeSet<PathBuf>) -> Result<Step> {
        let (git, mut tree) = (&self.store.git, now.to_owned());
        for turn in turns.iter().rev() {
            let mut changes = turn.changes(git)?;
            changes.retain(|file| !spared.contains(&file.path));
            let before = self.amend(turn.last_tree(), changes.iter().map(|file| (file.path.as_path(), &file.old)))?;
            let since = git.call(&["commit-tree", "--no-gpg-sign", "-m", "After the run", turn.last_tree()]).text()?;
            match combiner.step(&tree, &Candidate { index: 0, commit: before, since: Some(since) })? {
                Ok(undone) => tree = undone,
                conflicts => return Ok(conflicts),
            }
        }
        Ok(Ok(tree))
    }
}

fn bytes(path: &Path) -> Vec<u8> {
    path.as_os_str().as_encoded_bytes().into()
}
