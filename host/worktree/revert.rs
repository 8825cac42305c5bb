//! The changes that take merged items back out.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::Result;

use super::index::{self, Difference, TreeEntry};
use super::{Candidate, Edits, unpick};

/// What the items that stay merged have done to one file.
#[derive(Default)]
struct Kept {
    versions: Vec<TreeEntry>,
    /// Worked out when first needed.
    edits: Option<HashSet<unpick::Edit>>,
}

impl Edits {
    /// For each chosen one of the `merged` commits, last first, the way from there back to the base. An edit that
    /// several items made alike, such as an import, is in the files once, and stays while one of them does.
    pub fn ways_back(&self, merged: &BTreeMap<usize, String>, chosen: &BTreeSet<usize>) -> Result<Vec<Candidate>> {
        let (git, base) = (&self.git, &self.base.commit);
        let (going, staying): (Vec<_>, Vec<_>) = merged.iter().rev().partition(|(index, _)| chosen.contains(index));
        let mut kept: BTreeMap<PathBuf, Kept> = BTreeMap::new();
        for (_, commit) in staying {
            for file in index::differences(git, base, commit)? {
                kept.entry(file.path).or_default().versions.push(file.new);
            }
        }
        let way_back = |(&index, since): (&usize, &String)| {
            let mut shared = Vec::new();
            for file in if kept.is_empty() { Vec::new() } else { index::differences(git, base, since)? } {
                if let Some(kept) = kept.get_mut(&file.path) {
                    shared.extend(self.shared_part(&file, kept)?.map(|entry| (file.path, entry)));
                }
            }
            let mut commit = base.clone();
            if !shared.is_empty() {
                let entries = shared.iter().map(|(path, entry)| (path.as_path(), entry));
                let tree = index::amend(git, &self.folder.join("union"), base, entries)?;
                commit = git.commit(&tree, base, "What other items did too")?;
            }
            Ok(Candidate { index, commit, since: Some(since.clone()) })
        };
        going.into_iter().map(way_back).collect()
    }

    fn shared_part(&self, file: &Difference, kept: &mut Kept) -> Result<Option<TreeEntry>> {
        if kept.versions.contains(&file.new) {
            return Ok(Some(file.new.clone()));
        }
        if !file.old.is_file() || !file.new.is_file() {
            return Ok(None);
        }
        let read = |entry: &TreeEntry| self.git.call(&["cat-file", "blob", &entry.id]).bytes();
        let base = read(&file.old)?;
        if kept.edits.is_none() {
            let mut edits = HashSet::new();
            for version in kept.versions.iter().filter(|version| version.is_file()) {
                edits.extend(unpick::edits(&self.git, &base, &read(version)?)?);
            }
            kept.edits = Some(edits);
        }
        let mut own = unpick::edits(&self.git, &base, &read(&file.new)?)?;
        own.retain(|edit| kept.edits.as_ref().is_some_and(|edits| edits.contains(edit)));
        if own.is_empty() {
            return Ok(None);
        }
        let id = unpick::store(&self.git, &unpick::apply(&base, &own))?;
        Ok(Some(TreeEntry { mode: file.old.mode.clone(), id }))
    }
}
