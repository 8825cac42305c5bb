//! Takes one change out of a file whose next lines have changed too. Git calls that a conflict, so no entry could ever
//! be taken out of the middle of a changelog.

use std::ops::Range;

use anyhow::Result;

use super::git::Git;

/// Some lines of the base, and what takes their place.
#[derive(PartialEq, Eq, Hash)]
pub struct Edit {
    old: Range<usize>,
    new: Vec<Vec<u8>>,
}

/// The three-way merge of text, if no line of the base is changed by both sides.
pub fn merge(git: &Git, [ours, base, theirs]: [&[u8]; 3]) -> Result<Option<Vec<u8>>> {
    if [ours, base, theirs].iter().any(|text| text.contains(&0)) {
        return Ok(None);
    }
    let newline: &[u8] = if memchr::memmem::find(ours, b"\r\n").is_some() { b"\r\n" } else { b"\n" };
    let ends_open = is_open(if is_open(ours) == is_open(base) { theirs } else { ours });
    let [ours, base, theirs] = [ours, base, theirs].map(|it| [it, if is_open(it) { newline } else { b"" }].concat());
    let (old, wanted) = (lines(&base), edits(git, &base, &theirs)?);
    let mut all = edits(git, &base, &ours)?;
    for (edit, other) in (0..all.len()).flat_map(|edit| wanted.iter().map(move |other| (edit, other))) {
        all[edit].slide_out_of(&other.old, &old);
    }
    all.extend(wanted);
    all.sort_by_key(|edit| (edit.old.start, edit.old.end));
    all.dedup();
    if all.windows(2).any(|pair| pair[1].old.start < pair[0].old.end || pair[0].old == pair[1].old) {
        return Ok(None);
    }
    let text = apply(&base, &all);
    Ok(Some(text.strip_suffix(newline).filter(|_| ends_open).unwrap_or(&text).to_vec()))
}

/// The edits are in order, and apart.
pub fn apply(base: &[u8], edits: &[Edit]) -> Vec<u8> {
    let (old, mut text, mut at) = (lines(base), Vec::new(), 0);
    for edit in edits {
        text.extend(old[at..edit.old.start].concat());
        text.extend(edit.new.concat());
        at = edit.old.end;
    }
    [text, old[at..].concat()].concat()
}

impl Edit {
    /// Where entries begin or end alike, a diff may put one of them in the middle of the next.
    fn slide_out_of(&mut self, other: &Range<usize>, base: &[&[u8]]) {
        let (at, count) = (self.old.start, self.new.len());
        if !self.old.is_empty() || at <= other.start || at >= other.end {
            return;
        }
        let (above, below) = (&base[other.start..at], &base[at..other.end]);
        if above.iter().rev().zip(self.new.iter().rev().cycle()).all(|(old, new)| old == new) {
            self.new.rotate_right(above.len() % count);
            self.old = other.start..other.start;
        } else if below.iter().zip(self.new.iter().cycle()).all(|(old, new)| old == new) {
            self.new.rotate_left(below.len() % count);
            self.old = other.end..other.end;
        }
    }
}

pub fn edits(git: &Git, old: &[u8], new: &[u8]) -> Result<Vec<Edit>> {
    let plain = ["diff", "-U0", "--inter-hunk-context=0", "--text", "--no-color", "--no-ext-diff", "--no-textconv"];
    let patch = git.call(&plain).args([store(git, old)?, store(git, new)?]).bytes()?;
    let new = lines(new);
    let edit = |header: &str| {
        let mut ranges = header.strip_prefix("@@ ")?.split(' ').map(range);
        Some(Edit { old: ranges.next()??, new: new.get(ranges.next()??)?.iter().map(|line| line.to_vec()).collect() })
    };
    Ok(String::from_utf8_lossy(&patch).lines().filter_map(edit).collect())
}

/// From `-3,2` or `+3`. An empty range is named after the line before it.
fn range(text: &str) -> Option<Range<usize>> {
    let text = text.get(1..)?;
    let (first, count) = text.split_once(',').unwrap_or((text, "1"));
    let (first, count): (usize, usize) = (first.parse().ok()?, count.parse().ok()?);
    let start = first - usize::from(count > 0);
    Some(start..start + count)
}

/// Gives the id of the blob.
pub fn store(git: &Git, text: &[u8]) -> Result<String> {
    git.call(&["hash-object", "-w", "--stdin"]).input(text).text()
}

pub fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

/// Whether its last line has no newline.
pub fn is_open(text: &[u8]) -> bool {
    text.last().is_some_and(|last| *last != b'\n')
}
