//! A query's rows for a program, a spreadsheet or a terminal.

use std::io::{self, Write};

use serde_json::{Map, Value, json};

use super::JSON_PAGE;
use super::export::{BOM, write_row};
use super::text::line;
use crate::lists::List;

/// A longer cell pushes the rest of its row aside, and widens no other.
const WIDEST: usize = 60;

pub struct Table {
    pub list: List,
    /// What each cell was before it became text, row after row.
    pub kinds: Vec<Kind>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Null,
    Number,
    Text,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Jsonl,
}

impl Table {
    pub fn json(&self) -> Value {
        let rows: Vec<Value> = (1..=self.list.len().min(JSON_PAGE)).map(|index| self.values(index).collect()).collect();
        json!({ "columns": self.list.columns(), "total": self.list.len(), "rows": rows })
    }

    pub fn write(&self, format: Format, out: &mut impl Write) -> io::Result<()> {
        let (names, indexes) = (self.list.columns(), 1..=self.list.len());
        let heading = || names.iter().map(String::as_bytes).collect::<Vec<_>>();
        let rows = || [heading()].into_iter().chain(indexes.clone().map(|index| self.list.row(index).cells));
        match format {
            Format::Csv => {
                out.write_all(BOM)?;
                for row in rows() {
                    write_row(out, row.into_iter().map(|cell| String::from_utf8_lossy(cell).into_owned()))?;
                }
            }
            Format::Jsonl => {
                for index in indexes.clone() {
                    writeln!(
                        out,
                        "{}",
                        Value::from(names.iter().cloned().zip(self.values(index)).collect::<Map<_, _>>())
                    )?;
                }
            }
            Format::Table => {
                let mut widths = vec![0; names.len()];
                for row in rows() {
                    for (width, cell) in widths.iter_mut().zip(row) {
                        *width = console::measure_text_width(&line(cell, 4 * WIDEST)).clamp(*width, WIDEST);
                    }
                }
                for row in rows() {
                    let pad = |(cell, width): (&[u8], &usize)| {
                        console::pad_str(&line(cell, usize::MAX), *width, console::Alignment::Left, None).into_owned()
                    };
                    writeln!(
                        out,
                        "{}",
                        row.into_iter().zip(&widths).map(pad).collect::<Vec<_>>().join("  ").trim_end()
                    )?;
                }
            }
        }
        out.flush()
    }

    fn values(&self, index: usize) -> impl Iterator<Item = Value> {
        let kinds = &self.kinds[(index - 1) * self.list.columns().len()..];
        self.list.row(index).cells.into_iter().zip(kinds).map(|(cell, kind)| match kind {
            Kind::Null => Value::Null,
            Kind::Number if let Ok(number) = serde_json::from_slice(cell) => number,
            _ => String::from_utf8_lossy(cell).into(),
        })
    }
}
