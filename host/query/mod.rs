//! One `SELECT` over lists, runs and files.
//!
//! Each query has a database of its own, in memory. Preparing the statement tells which tables it names, and then which
//! of their columns it reads; only those are filled.

mod load;
mod sandbox;
mod source;

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Result, anyhow, ensure};
use rusqlite::types::ValueRef;
use rusqlite::{Error, Statement};

use self::sandbox::{ONLY_SELECT, Sandbox};
use self::source::Source;
use crate::lists::{List, Shelf};
use crate::run::Engine;
use crate::view::rows::{sql_name, tell_apart};
use crate::view::table::{Kind, Table};
use crate::view::text::clip;

/// Says whether the caller has stopped waiting.
pub type GiveUp<'a> = &'a (dyn Fn() -> bool + Sync);

pub struct Found {
    pub table: Table,
    /// Where the first table's items run, and whether a `cwd` said so.
    pub made_in: (PathBuf, bool),
    pub remarks: Vec<String>,
}

pub fn ask(engine: &Engine, shelf: &Mutex<Shelf>, sql: &str, give_up: GiveUp) -> Result<Found> {
    let (mut sandbox, mut sources) = (Sandbox::open()?, Vec::<Source>::new());
    let reads = loop {
        let error = match sandbox.reads(sql) {
            Ok(reads) => break reads,
            Err(error) => error,
        };
        let Some(name) = message(&error).strip_prefix("no such table: ").map(str::to_owned) else {
            return Err(explain(&error, &sources));
        };
        ensure!(sources.iter().all(|source| source.name != name), "put the table's name in double quotes: \"{name}\".");
        let source = Source::find(engine, shelf, name, give_up)?;
        load::declare(&sandbox.database, &source, &[])?;
        sources.push(source);
    };
    let (mut remarks, lower) = (Vec::new(), sql.to_lowercase());
    let has_word = |word: &str| lower.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == word);
    let compares = lower.replace("->>", "").replace("->", "").replace("<>", "").contains(['<', '>'])
        || ["order", "between", "min", "max"].into_iter().any(has_word);
    let (is_natural, is_using) = (has_word("natural"), has_word("using"));
    for source in &sources {
        // SQLite does not report the columns that a join compares by name.
        let is_read = |column: &str| {
            reads.contains(&(source.name.clone(), column.to_owned()))
                || is_natural
                || is_using && lower.contains(&column.to_lowercase())
        };
        let doubts =
            load::fill(&sandbox.database, source, is_read, give_up).map_err(|error| explain_any(error, &[]))?;
        remarks.extend(source.remark.clone().into_iter().chain(doubts.into_iter().filter(|_| compares)));
    }
    let table = sandbox.run(sql, give_up, collect).map_err(|error| explain_any(error, &sources))?;
    let made_in = sources.first().map_or((engine.env.cwd.clone(), false), |source| source.made_in.clone());
    Ok(Found { table, made_in, remarks })
}

fn collect(statement: &mut Statement) -> Result<Table> {
    let mut names: Vec<String> = statement.column_names().map(str::to_owned).collect();
    ensure!(statement.readonly() && !names.is_empty(), ONLY_SELECT);
    tell_apart(names.iter_mut());
    let (width, mut rows) = (names.len(), statement.query([])?);
    let mut table = Table { list: List::table(names, 0), kinds: Vec::new() };
    while let Some(row) = rows.next()? {
        let mut cells = Vec::<std::borrow::Cow<[u8]>>::with_capacity(width);
        for column in 0..width {
            let (kind, cell) = match row.get_ref(column)? {
                ValueRef::Null => (Kind::Null, Vec::new().into()),
                ValueRef::Integer(number) => (Kind::Number, number.to_string().into_bytes().into()),
                ValueRef::Real(number) => (Kind::Number, format!("{number:?}").into_bytes().into()),
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => (Kind::Text, bytes.into()),
            };
            table.kinds.push(kind);
            cells.push(cell);
        }
        let narrow = "Select less, as with LIMIT or substr().";
        table.list.push(&cells).map_err(|error| anyhow!("the result is too large for a list. {narrow} ({error})"))?;
    }
    Ok(table)
}

fn message(error: &Error) -> String {
    match error {
        Error::SqlInputError { msg, .. } => msg.clone(),
        other => other.to_string(),
    }
}

fn explain_any(error: anyhow::Error, sources: &[Source]) -> anyhow::Error {
    error.downcast_ref().map(|error| explain(error, sources)).unwrap_or(error)
}

fn explain(error: &Error, sources: &[Source]) -> anyhow::Error {
    if let Some(refusal) = sandbox::refusal(error) {
        return anyhow!(refusal);
    }
    let mut text = clip(message(error).trim_end_matches(['.', '?']), 300) + ".";
    if text.contains("column") {
        for source in sources {
            let names: Vec<_> = source.columns.iter().map(|(name, _)| sql_name(name)).collect();
            text += &format!(" \"{}\" has: {}.", source.name, clip(&names.join(", "), 1500));
        }
    } else if text.contains("syntax error") || text.contains("unrecognized token") {
        text += " Put a table's name in double quotes, and text in single ones. The item's number is idx.";
    }
    anyhow!(text)
}
