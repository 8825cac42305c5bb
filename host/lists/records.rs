//! Splits delimited text into records.
//!
//! The `csv` crate never fails: it reads `"Heat" (1995)` as `Heat (1995)`, and after a quote that is never closed it
//! takes the rest of the file for one cell. Here the former stays as typed and the latter is an error.

use std::borrow::Cow;

use anyhow::{Result, bail, ensure};

use super::columns::{MAX_COLUMNS, same_name};

pub struct Record<'a> {
    pub line: usize,
    pub cells: Vec<Cow<'a, str>>,
}

impl Record<'_> {
    /// How many cells there are, up to the last that is not blank.
    pub fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }

    pub fn names(&self, column: &str) -> bool {
        self.filled().any(|cell| same_name(cell, column))
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty())
    }
}

/// Yields those that are not blank.
#[derive(Clone)]
pub struct Records<'a> {
    rest: &'a str,
    line: usize,
    delimiter: char,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, first_line: usize, delimiter: char) -> Self {
        Self { rest: text, line: first_line, delimiter }
    }

    fn record(&mut self) -> Result<Record<'a>> {
        let mut record = Record { line: self.line, cells: Vec::new() };
        loop {
            ensure!(record.cells.len() < MAX_COLUMNS, "line {} has more than 16,384 cells, the limit.", record.line);
            let cell = self.quoted_cell()?.unwrap_or_else(|| {
                let (cell, rest) =
                    self.rest.split_at(self.rest.find([self.delimiter, '\n']).unwrap_or(self.rest.len()));
                self.rest = rest;
                cell.into()
            });
            record.cells.push(cell);
            let more = self.rest.starts_with(self.delimiter);
            self.rest = self.rest.get(1..).unwrap_or_default();
            if !more {
                self.line += 1;
                return Ok(record);
            }
        }
    }

    fn quoted_cell(&mut self) -> Result<Option<Cow<'a, str>>> {
        let Some(inside) = self.rest.trim_start_matches(' ').strip_prefix('"') else { return Ok(None) };
        let mut quotes = inside.match_indices('"').map(|(at, _)| at);
        let mut closing = quotes.next();
        while closing.is_some_and(|at| inside[at + 1..].starts_with('"')) {
            closing = quotes.nth(1);
        }
        let (cell, rest) =
            closing.map_or((inside, None), |at| (&inside[..at], Some(inside[at + 1..].trim_start_matches(' '))));
        match rest {
            Some(rest) if rest.is_empty() || rest.starts_with([self.delimiter, '\n']) => {
                self.rest = rest;
                self.line += cell.matches('\n').count();
                Ok(Some(if cell.contains('"') { cell.replace("\"\"", "\"").into() } else { cell.into() }))
            }
            Some(_) if !cell.contains([self.delimiter, '\n']) => Ok(None),
            // Most programs that write tabs quote nothing.
            _ if self.delimiter == '\t' => Ok(None),
            _ => {
                bail!("line {} has a \" that is not closed at the end of its cell. Close it, or double it.", self.line)
            }
        }
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            match self.record() {
                Ok(record) if record.extent() == 0 => {}
                Ok(record) => return Some(Ok(record)),
                Err(error) => {
                    self.rest = "";
                    return Some(Err(error));
                }
            }
        }
        None
    }
}
