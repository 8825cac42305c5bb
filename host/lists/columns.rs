//! What tables and JSON objects share: the choice of the item's column, and the limit on their size.

use anyhow::{Result, anyhow};

use super::List;

/// A spreadsheet's own limit.
pub const MAX_COLUMNS: usize = 16_384;

/// The list's format first, then whatever else was decided about the file.
pub type Notes = Vec<String>;

pub fn find(columns: &[String], wanted: &str) -> Result<usize> {
    const SHOWN: usize = 30;
    let exact = columns.iter().position(|column| column == wanted);
    exact.or_else(|| columns.iter().position(|column| same_name(column, wanted))).ok_or_else(|| {
        let known: Vec<String> = columns.iter().take(SHOWN).map(|column| excerpt(column)).collect();
        let more = if columns.len() > SHOWN { ", …" } else { "" };
        anyhow!("it has no column {}. Use one of: {}{more}.", excerpt(wanted), known.join(", "))
    })
}

pub fn same_name(one: &str, other: &str) -> bool {
    one.trim().to_lowercase() == other.trim().to_lowercase()
}

/// In quotes, and short enough for a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

pub fn push(list: &mut List, cells: &[impl AsRef<[u8]>], line: impl FnOnce() -> usize) -> Result<()> {
    list.push(cells).map_err(|error| anyhow!("line {}: {error}", line()))
}
