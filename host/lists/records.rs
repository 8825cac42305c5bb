//! Delimited text as records. The `csv` crate never fails: after a stray quote it takes the rows that follow for one
//! cell, so what it gives is held against what was written.

use anyhow::{Result, anyhow};
use csv::{ReaderBuilder, StringRecord};

use super::columns::same_name;
use super::text::line_after;

#[derive(Default)]
pub struct Record {
    pub line: usize,
    /// How many blank lines are above it.
    pub gap: usize,
    pub cells: StringRecord,
}

impl Record {
    /// How many cells there are, up to the last that is not blank.
    pub fn extent(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
    }

    /// The line under the header of a table in Markdown, whose cells are padded too.
    pub fn is_rule(&self) -> bool {
        self.cells.as_slice().contains("--") && self.filled().all(|cell| cell.chars().all(|c| "-:+".contains(c)))
    }

    pub fn names(&self, column: &str) -> bool {
        self.filled().any(|cell| same_name(cell, column))
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(str::trim).filter(|cell| !cell.is_empty())
    }
}

/// Those that are not blank.
pub fn records(mut text: &str, delimiter: u8) -> impl Iterator<Item = Result<Record>> {
    let open = move |text, quoting| {
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(delimiter).quoting(quoting).from_reader(str::as_bytes(text))
    };
    let (mut reader, mut quoting, mut read, mut line, mut above) = (open(text, true), true, 0, 1, 1);
    std::iter::from_fn(move || {
        loop {
            let mut cells = StringRecord::new();
            reader.read_record(&mut cells).ok().filter(|more| *more)?;
            let piece = text[read..reader.position().byte() as usize].trim_end_matches(['\r', '\n']);
            let (ends, written) = piece.split_at(piece.len() - piece.trim_start_matches(['\r', '\n']).len());
            (line, read) = (line + line_after(ends.as_bytes()) - 1, read + ends.len());
            let is_quoted = quoting && written.contains('"');
            let typed = if is_quoted { as_typed(written, &cells, delimiter.into()) } else { Some(cells) };
            // Joining files leaves a BOM at the start of a line, and most programs that write tabs quote nothing.
            if written.starts_with('\u{feff}') || typed.is_none() && delimiter == b'\t' {
                quoting &= written.starts_with('\u{feff}');
                (text, read) = (text[read..].trim_start_matches('\u{feff}'), 0);
                reader = open(text, quoting);
                continue;
            }
            let Some(cells) = typed else {
                return Some(Err(anyhow!("line {line} has a \" that is not closed. Close it, or double it.")));
            };
            let record = Record { line, gap: line.saturating_sub(above), cells };
            (line, read) = (line + line_after(written.as_bytes()) - 1, read + written.len());
            if record.extent() > 0 {
                above = line + 1;
                return Some(Ok(record));
            }
        }
    })
}

/// The cells, with one such as `"Heat" (1995)` as it was typed. `None` if a stray quote has swallowed others.
fn as_typed(mut written: &str, cells: &StringRecord, delimiter: char) -> Option<StringRecord> {
    let (mut typed, edges) = (StringRecord::new(), [delimiter, '\n', '\r']);
    for cell in cells {
        // Two ditto marks make a well-formed cell of all that lies between them.
        let is_ditto = cell.starts_with(edges) && cell.ends_with(edges) && cell.trim_matches(delimiter) != cell;
        if is_ditto && (delimiter == '\t' || cell.contains(['\n', '\r'])) {
            return None;
        }
        let quoted = |cell| Some((cell, written.strip_prefix(&format!("\"{}\"", str::replace(cell, '"', "\"\"")))?));
        let bare = written.split_at(written.find(delimiter).unwrap_or(written.len()));
        let is_open = bare.0.starts_with('"') && bare.0.matches('"').count() == 1;
        let (cell, rest) = (quoted(cell).or_else(|| quoted(cell.trim_end_matches(' '))))
            .map(|(cell, rest)| (cell, rest.trim_start_matches(' ')))
            .or(Some(bare).filter(|_| !is_open && !cell.contains(edges)))?;
        typed.push_field(cell);
        written = rest.strip_prefix(delimiter).unwrap_or(rest);
    }
    Some(typed)
}
