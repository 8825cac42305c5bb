//! The changes that take merged items back out.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::Result;

use super::combine::names;
use super::index::{self, Difference, TreeEntry};
use super::{Candidate, Edits, History, MergeResult, MergeResults, unpick};

/// What the items that stay merged have done to one file.
#[derive(Default)]
struct Kept {
    changes: Vec<Difference>,
    /// As edits of the version with this id. Worked out when first needed.
    edits: BTreeMap<String, HashSet<unpick::Edit>>,
}

impl Edits {
    /// For each chosen one of the `merged` items, last first, the way from there back to its base; and those that have
    /// none. An edit that several items made alike, such as an import, is in the files once, and stays while one of them
    /// does.
    pub fn ways_back(&self, merged: &[History], chosen: &BTreeSet<usize>) -> Result<(Vec<Candidate>, MergeResults)> {
        let (going, staying): (Vec<_>, Vec<_>) = merged.iter().rev().partition(|it| chosen.contains(&it.index));
        let (git, mut kept) = (&self.git, BTreeMap::<PathBuf, Kept>::new());
        for commit in staying.iter().flat_map(|history| &history.landed) {
            for file in index::differences(git, &format!("{commit}^"), commit)? {
                kept.entry(file.path.clone()).or_default().changes.push(file);
            }
        }
        let (mut ways, mut stuck) = (Vec::new(), MergeResults::new());
        for history in going {
            let since = match self.whole(history)? {
                Ok(whole) => whole.landed,
                Err(files) => {
                    stuck.insert(history.index, MergeResult::Stays { files: names(&files), partly_out: Vec::new() });
                    continue;
                }
            };
            let (mut commit, mut shared) = (self.parent(&since)?, Vec::new());
            for file in if kept.is_empty() { Vec::new() } else { index::differences(git, &commit, &since)? } {
                if let Some(kept) = kept.get_mut(&file.path) {
                    shared.extend(self.shared_part(&file, kept)?.map(|entry| (file.path, entry)));
                }
            }
            if !shared.is_empty() {
                let entries = shared.iter().map(|(path, entry)| (path.as_path(), entry));
                let tree = index::amend(git, &self.folder.join("union"), &commit, entries)?;
                commit = git.commit(&tree, &commit, "What other items did too")?;
            }
            ways.push(Candidate { index: history.index, commit, since: Some(since) });
        }
        Ok((ways, stuck))
    }

    fn shared_part(&self, file: &Difference, kept: &mut Kept) -> Result<Option<TreeEntry>> {
        if kept.changes.iter().any(|change| change.new == file.new) {
            return Ok(Some(file.new.clone()));
        }
        if !file.old.is_file() || !file.new.is_file() {
            return Ok(None);
        }
        let read = |entry: &TreeEntry| self.git.call(&["cat-file", "blob", &entry.id]).bytes();
        let base = read(&file.old)?;
        if !kept.edits.contains_key(&file.old.id) {
            let mut edits = HashSet::new();
            for change in kept.changes.iter().filter(|change| change.old.is_file() && change.new.is_file()) {
                let mut version = read(&change.new)?;
                if change.old.id != file.old.id {
                    // It started from another base, whose differences are not its doing.
                    version = unpick::merge(&self.git, [&base, &read(&change.old)?, &version])?.unwrap_or(base.clone());
                }
                edits.extend(unpick::edits(&self.git, &base, &version)?);
            }
            kept.edits.insert(file.old.id.clone(), edits);
        }
        let mut own = unpick::edits(&self.git, &base, &read(&file.new)?)?;
        own.retain(|edit| kept.edits[&file.old.id].contains(edit));
        if own.is_empty() {
            return Ok(None);
        }
        let id = unpick::store(&self.git, &unpick::apply(&base, &own))?;
        Ok(Some(TreeEntry { mode: file.old.mode.clone(), id }))
    }
}
