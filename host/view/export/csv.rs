//! A row for each item: its input, how it went, and what it answered.

use std::io::{self, Write};

use anyhow::Result;

use crate::lists::without_formula;
use crate::run::Role;
use crate::view::View;
use crate::view::rows::{Column, Fact};

/// Without this mark, Excel takes UTF-8 for the system's code page.
pub const BOM: &[u8] = "\u{feff}".as_bytes();
/// Excel cannot hold more than 32,767 characters in a cell.
const LONGEST_CELL: usize = 32_700;
const LONGEST_OUTPUT: usize = 32_000;

impl View<'_> {
    pub(super) fn csv(&self, out: &mut impl Write) -> Result<()> {
        let inputs = if self.run.list.columns().is_empty() { &["item".to_owned()] } else { self.run.list.columns() };
        let (names, columns): (Vec<_>, Vec<_>) = self.result_columns()?.into_iter().unzip();
        // An export that is run again as a list has our names among its own.
        let ours = |mut name: String| {
            while inputs.iter().any(|input| input.eq_ignore_ascii_case(&name)) {
                name.insert_str(0, "run.");
            }
            name
        };
        out.write_all(BOM)?;
        write_row(out, inputs.iter().cloned().chain(names.into_iter().chain(["output".into()]).map(ours)))?;
        for (index, _) in self.state.items() {
            let results = self.row(index, &columns)?.into_iter();
            let results = results.map(|cell| String::from_utf8_lossy(&cell.unwrap_or_default()).into_owned());
            let output = self.output(index, LONGEST_OUTPUT).1.text;
            write_row(out, self.cells(index).into_iter().chain(results).chain([output]))?;
        }
        Ok(())
    }

    fn result_columns(&self) -> Result<Vec<(String, Column)>> {
        let mut facts = vec![Fact::Status, Fact::ExitCode, Fact::Attempts, Fact::Duration, Fact::Error];
        if self.run.spec.agent().is_some() {
            facts.extend([Fact::InputTokens, Fact::OutputTokens, Fact::CachedTokens, Fact::Cost]);
        }
        if self.run.spec.base.is_some() {
            facts.extend([Fact::Ref, Fact::Merge]);
        }
        if self.state.items().any(|(_, item)| item.edit.as_ref().is_some_and(|edit| edit.delivery().is_some())) {
            facts.extend([Fact::Branch, Fact::Commit]);
        }
        let mut workers =
            self.state.accounts.iter().filter(|it| it.role != Role::Judge).map(|it| (&it.agent, &it.model));
        if workers.next().is_some_and(|first| workers.any(|other| other != first)) {
            facts.extend([Fact::Agent, Fact::Model]);
        }
        facts.extend(self.spec.judge.as_ref().map(|_| Fact::Verdict));
        let (fields, are_all) = self.answer_fields()?;
        let fact = |fact: Fact| (fact.name().to_owned(), Column::Fact(fact));
        let columns = [("index".to_owned(), Column::INDEX)].into_iter().chain(facts.into_iter().map(fact));
        let fields = fields.into_iter().map(|key| (format!("answer.{key}"), Column::Answer(key)));
        Ok(columns.chain(fields).chain((!are_all).then(|| fact(Fact::Answer))).collect())
    }
}

pub fn write_row(out: &mut impl Write, cells: impl Iterator<Item = String>) -> io::Result<()> {
    let quoted = cells.map(cut).map(without_formula).map(|cell| {
        // A spreadsheet may be set to split at semicolons or tabs as well.
        if cell.contains([',', ';', '\t', '"', '\n', '\r']) {
            format!("\"{}\"", cell.replace('"', "\"\""))
        } else {
            cell
        }
    });
    write!(out, "{}\r\n", quoted.collect::<Vec<_>>().join(","))
}

fn cut(cell: String) -> String {
    let mut units = 0;
    let end = cell.find(|c: char| {
        units += c.len_utf16();
        units > LONGEST_CELL
    });
    match end {
        Some(end) => format!("{}\n[{} bytes cut]", &cell[..end], cell.len() - end),
        None => cell,
    }
}
