//! Whether what was added to a text is still there. Words decide, so that a line that was only reformatted or added to
//! is not taken for lost.

use std::collections::{HashMap, HashSet};

use crate::worktree::unpick::{is_open, lines};

type Counts<'a> = HashMap<&'a [u8], usize>;

pub struct Text<'a> {
    lines: Vec<&'a [u8]>,
    line_counts: Counts<'a>,
    word_counts: Counts<'a>,
}

impl<'a> Text<'a> {
    /// A binary file has no words.
    pub fn new(text: &'a [u8]) -> Self {
        let lines = if text.contains(&0) { Vec::new() } else { lines(text) };
        let line_counts = count(lines.iter().map(|line| line.trim_ascii()));
        Self { word_counts: count(lines.iter().flat_map(|line| words(line))), line_counts, lines }
    }

    /// The positions of its lines that have words, and that `before` has fewer of.
    pub fn added_to(&self, before: &Text) -> Vec<usize> {
        let is_new = |line: &[u8]| has_more(&self.line_counts, &before.line_counts, line.trim_ascii());
        (0..self.lines.len()).filter(|at| is_new(self.lines[*at]) && words(self.lines[*at]).next().is_some()).collect()
    }

    /// Those of them that `last` lacks, along with a word that they brought.
    pub fn lost(&self, before: &Text, last: &Text) -> Vec<usize> {
        let is_lost = |word| [before, last].iter().all(|other| has_more(&self.word_counts, &other.word_counts, word));
        let mut added = self.added_to(before);
        added.retain(|at| {
            let line = self.lines[*at];
            has_more(&self.line_counts, &last.line_counts, line.trim_ascii()) && words(line).any(is_lost)
        });
        added
    }

    /// `text` with those of these lines that it lacks, each after the nearest earlier line that it has.
    pub fn put_into(&self, positions: &[usize], text: &[u8]) -> Vec<u8> {
        let (target, positions) = (Text::new(text), HashSet::<_>::from_iter(positions));
        let mut places: HashMap<_, Vec<_>> = HashMap::new();
        for (at, line) in target.lines.iter().enumerate() {
            places.entry(line.trim_ascii()).or_default().push(at);
        }
        let (mut before, mut cursor) = (vec![Vec::new(); target.lines.len() + 1], 0);
        let mut counts = target.line_counts.clone();
        for (at, line) in self.lines.iter().enumerate() {
            let key = line.trim_ascii();
            if positions.contains(&at) && has_more(&self.line_counts, &counts, key) {
                *counts.entry(key).or_default() += 1;
                before[cursor].push(*line);
            } else if let Some(places) = places.get(key).filter(|_| words(line).next().is_some()) {
                cursor = places.get(places.partition_point(|at| *at < cursor)).map_or(cursor, |at| at + 1);
            }
        }
        let mut result = Vec::new();
        for (at, inserted) in before.iter().enumerate() {
            for line in inserted.iter().chain(target.lines.get(at)) {
                if is_open(&result) {
                    result.push(b'\n');
                }
                result.extend(*line);
            }
        }
        result
    }
}

fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric() && *byte != b'_').filter(|word| !word.is_empty())
}

fn count<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Counts<'a> {
    let mut counts = Counts::new();
    parts.for_each(|part| *counts.entry(part).or_default() += 1);
    counts
}

fn has_more(these: &Counts, those: &Counts, part: &[u8]) -> bool {
    these.get(part) > those.get(part)
}
