//! Finding, in a failed process's output, the one line that says why.

use std::fs::File;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::system::FileExt;

const WINDOW: u64 = 4096;
const LONGEST_LINE: usize = 300;

/// `SyntaxError:`, `error[E0308]:`, `error TS2322:`, `fatal:`, and a test runner's `FAILED`.
static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)(?i:error|exception|fatal|panic)(\[\w+\]| [A-Z]+\d+| \[\w+\])?:|\bFAIL(ED)?\b").expect("valid")
});

/// Looks in each file in turn. A complaint in any of them beats a mere last line.
pub fn explain(paths: &[&Path]) -> String {
    let texts: Vec<String> = paths.iter().map(|path| both_ends(path)).collect();
    let last_line = |text: &String| text.lines().rfind(|line| !line.trim().is_empty()).map(one_line);
    (texts.iter().find_map(|text| complaint(text).map(one_line)))
        .or_else(|| texts.iter().find_map(last_line))
        .unwrap_or_default()
}

/// A file's start and end, without colours.
pub fn both_ends(path: &Path) -> String {
    let Ok(file) = File::open(path) else { return String::new() };
    let read = |offset: u64, length: u64| {
        let mut bytes = vec![0; length as usize];
        let length = file.read_at(&mut bytes, offset).unwrap_or(0);
        console::strip_ansi_codes(&String::from_utf8_lossy(&bytes[..length])).replace('\0', "")
    };
    match file.metadata().map_or(0, |metadata| metadata.len()) {
        size if size <= 2 * WINDOW => read(0, size),
        size => format!("{}\n…\n{}", read(0, WINDOW), read(size - WINDOW, WINDOW)),
    }
}

pub fn one_line(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let cut = line.floor_char_boundary(LONGEST_LINE);
    if cut < line.len() { format!("{}…", &line[..cut]) } else { line }
}

/// A compiler's first error causes the rest; a traceback ends with its cause. Indented lines are mostly quoted source.
fn complaint(text: &str) -> Option<&str> {
    let mut flush_left = text.lines().filter(|line| line.starts_with(|c: char| !c.is_whitespace()));
    if text.contains("Traceback (most recent call last)") {
        return flush_left.clone().rfind(|line| COMPLAINT.is_match(line)).or(flush_left.next_back());
    }
    flush_left.chain(text.lines()).find(|line| COMPLAINT.is_match(line))
}
