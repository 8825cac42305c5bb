//! What became of each file, from one snapshot of a turn to the next.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::log::Turn;
use crate::worktree::git::{self, Git};
use crate::worktree::index::TreeEntry;

pub struct Step {
    /// The position of the shot that first has `new`.
    pub shot: usize,
    pub old: TreeEntry,
    pub new: TreeEntry,
}

/// With one call to git, however many snapshots there are.
pub fn steps(git: &Git, turn: &Turn) -> Result<BTreeMap<PathBuf, Vec<Step>>> {
    let trees: Vec<_> = [&turn.start.tree].into_iter().chain(turn.shots.iter().map(|shot| &shot.tree)).collect();
    let pairs: Vec<_> = trees.windows(2).flat_map(|pair| [pair[0].as_str(), " ", pair[1], "\n"]).collect();
    let output = git.call(&["diff-tree", "--stdin", "-r", "-z", "--no-renames"]).input(pairs.concat()).bytes()?;
    let (mut fields, mut files, mut pairs_seen) = (git::fields(&output), BTreeMap::<_, Vec<_>>::new(), 0);
    while let Some((words, path)) = fields.next().zip(fields.next()) {
        // Each pair is repeated, on a line before its differences.
        let words = String::from_utf8_lossy(words);
        pairs_seen += words.matches('\n').count();
        let step = || {
            let [old_mode, new_mode, old_id, new_id, _] = words.rsplit_once(':')?.1.split(' ').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let entry = |mode: &str, id: &str| TreeEntry { mode: mode.into(), id: id.into() };
            Some(Step { shot: pairs_seen.checked_sub(1)?, old: entry(old_mode, old_id), new: entry(new_mode, new_id) })
        };
        files.entry(git::path(path)).or_default().push(step().context("git diff-tree printed an unknown format")?);
    }
    Ok(files)
}

/// The contents of those that are files, by id.
pub fn texts<'a>(git: &Git, entries: impl IntoIterator<Item = &'a TreeEntry>) -> Result<HashMap<String, Vec<u8>>> {
    let ids: Vec<_> = entries.into_iter().filter(|entry| entry.is_file()).map(|entry| entry.id.as_str()).collect();
    if ids.is_empty() {
        return Ok(HashMap::new());
    }
    let output = git.call(&["cat-file", "--batch=%(objectsize)"]).input(ids.join("\n") + "\n").bytes()?;
    let mut rest = &output[..];
    let mut next = |id: &&str| {
        let (size, after) = rest.split_at(memchr::memchr(b'\n', rest)?);
        let (text, after) = after[1..].split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
        rest = after.get(1..)?;
        Some(((*id).to_owned(), text.to_vec()))
    };
    ids.iter().map(&mut next).collect::<Option<_>>().context("a snapshot is no longer whole")
}
