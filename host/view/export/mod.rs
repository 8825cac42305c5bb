//! A whole run as a file: for programs, for a spreadsheet, or to read. Each is written item by item.

mod csv;
mod html;

use std::io::Write;

use anyhow::{Result, bail};
use serde_json::{Map, Value};

pub(super) use self::csv::{BOM, write_row};
use super::View;
use crate::run::Status;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Jsonl,
    Csv,
    Html,
    Job,
}

impl View<'_> {
    /// Gives how many items went without their output: agents that gave no answer, which must not hold back the answers
    /// of the others. Any other output that is gone is an error, before anything is written.
    pub fn export(&self, format: Format, out: &mut impl Write) -> Result<usize> {
        let mut without_output = 0;
        for (index, item) in self.state.items().filter(|_| !matches!(format, Format::Job)) {
            match self.lost_output(index) {
                Some(_) if self.run.spec.agent().is_some() && item.status != Status::Ok => without_output += 1,
                Some(stream) => bail!(self.gone(index, stream)),
                None => {}
            }
        }
        match format {
            Format::Jsonl => self.jsonl(out)?,
            Format::Csv => self.csv(out)?,
            Format::Job => out.write_all(self.job()?.as_bytes())?,
            Format::Html => self.html(out)?,
        }
        out.flush()?;
        Ok(without_output)
    }

    fn jsonl(&self, out: &mut impl Write) -> Result<()> {
        for (index, _) in self.state.items() {
            let mut item = self.item_json(index, usize::MAX)?;
            let columns = self.run.list.columns().iter().cloned().zip(self.cells(index).into_iter().map(Value::from));
            item.fields["columns"] = columns.collect::<Map<_, _>>().into();
            writeln!(out, "{}", serde_json::to_string(&item)?)?;
        }
        Ok(())
    }

    fn cells(&self, index: usize) -> Vec<String> {
        self.run.list.row(index).cells.into_iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect()
    }
}
