//! A whole run as a file: for programs, for a spreadsheet, or to read. Each is written item by item.

mod csv;
mod html;

use std::io::Write;

use anyhow::Result;
use serde_json::{Map, Value};

use super::View;
use super::excerpt::LONGEST;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Jsonl,
    Csv,
    Html,
}

impl View<'_> {
    pub fn export(&self, format: Format, out: &mut impl Write) -> Result<()> {
        match format {
            Format::Jsonl => self.jsonl(out)?,
            Format::Csv => self.csv(out)?,
            Format::Html => self.html(out)?,
        }
        Ok(out.flush()?)
    }

    fn jsonl(&self, out: &mut impl Write) -> Result<()> {
        for (index, _) in self.state.items() {
            let mut item = self.item_json(index, LONGEST);
            let columns = self.run.list.columns().iter().cloned().zip(self.cells(index).into_iter().map(Value::from));
            item["columns"] = columns.collect::<Map<_, _>>().into();
            writeln!(out, "{item}")?;
        }
        Ok(())
    }

    fn cells(&self, index: usize) -> Vec<String> {
        self.run.list.row(index).cells.into_iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect()
    }
}
