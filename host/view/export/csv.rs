//! A row for each item: its input, how it went, and what it answered.

use std::collections::{HashMap, HashSet};
use std::io::Write;

use anyhow::Result;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::view::View;

/// Excel cannot hold more than 32,767 characters in a cell.
const LONGEST_OUTPUT: usize = 32_000;

/// Where a column's cells come from.
enum Source {
    /// A pointer into the item's JSON.
    Item(String),
    Answer,
    AnswerField(String),
}

impl View<'_> {
    pub(super) fn csv(&self, out: &mut impl Write) -> Result<()> {
        let inputs = if self.run.list.columns().is_empty() { &["item".to_owned()] } else { self.run.list.columns() };
        let results = self.result_columns();
        // An export that is run again as a list has our names among its own.
        let ours = |name: &str| {
            let mut name = name.to_owned();
            while inputs.iter().any(|input| input.eq_ignore_ascii_case(&name)) {
                name.insert_str(0, "run.");
            }
            name
        };
        let header = inputs.iter().cloned().chain(results.iter().map(|(name, _)| ours(name)));

        // Without this mark, Excel takes UTF-8 for the system's code page.
        out.write_all("\u{feff}".as_bytes())?;
        write_row(out, header)?;
        for (index, _) in self.state.items() {
            let item = self.item_json(index, LONGEST_OUTPUT)?;
            let fields: Option<HashMap<String, &RawValue>> =
                item.answer.as_deref().and_then(|it| serde_json::from_str(it).ok());
            let results = results.iter().map(|(_, source)| match source {
                Source::Item(pointer) => item.fields.pointer(pointer).map(|value| cell(&value.to_string())),
                Source::Answer => item.answer.as_deref().filter(|_| fields.is_none()).map(cell),
                Source::AnswerField(name) => fields.as_ref().and_then(|it| it.get(name)).map(|it| cell(it.get())),
            });
            write_row(out, self.cells(index).into_iter().chain(results.map(Option::unwrap_or_default)))?;
        }
        Ok(())
    }

    fn result_columns(&self) -> Vec<(String, Source)> {
        let field = |name: &str| (name.to_owned(), Source::Item(format!("/{name}")));
        let mut columns: Vec<_> =
            ["index", "status", "exit_code", "attempts", "duration_ms", "error"].map(field).into();
        if self.run.spec.agent().is_some() {
            let usage = ["input_tokens", "output_tokens", "cached_tokens", "cost_usd"];
            columns.extend(usage.map(|name| (name.to_owned(), Source::Item(format!("/usage/{name}")))));
        }
        if self.run.spec.base.is_some() {
            columns.extend(["ref", "merge"].map(field));
        }
        let mut seen = HashSet::new();
        for answer in self
            .state
            .items()
            .filter_map(|(index, _)| serde_json::from_str::<Value>(&self.structured_answer(index).ok()??).ok())
        {
            let fields = answer.as_object().map_or_else(
                || vec![("answer".to_owned(), Source::Answer)],
                |fields| fields.keys().map(|key| (format!("answer.{key}"), Source::AnswerField(key.clone()))).collect(),
            );
            columns.extend(fields.into_iter().filter(|(name, _)| seen.insert(name.clone())));
        }
        columns.push(field("output"));
        columns
    }
}

/// A string without its quotes, nothing for null, and anything else as it is written.
fn cell(json: &str) -> String {
    serde_json::from_str::<Option<String>>(json).map_or_else(|_| json.to_owned(), Option::unwrap_or_default)
}

fn write_row(out: &mut impl Write, cells: impl Iterator<Item = String>) -> std::io::Result<()> {
    let quoted = cells.map(without_formula).map(|cell| {
        // A spreadsheet may be set to split at semicolons or tabs as well.
        if cell.contains([',', ';', '\t', '"', '\n', '\r']) {
            format!("\"{}\"", cell.replace('"', "\"\""))
        } else {
            cell
        }
    });
    write!(out, "{}\r\n", quoted.collect::<Vec<_>>().join(","))
}

/// A spreadsheet takes a cell that starts with an apostrophe for text.
fn without_formula(cell: String) -> String {
    let visible = cell.trim_start_matches(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}');
    let is_number = cell.parse::<f64>().is_ok_and(f64::is_finite);
    if visible.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) && !is_number {
        format!("'{cell}")
    } else {
        cell
    }
}
