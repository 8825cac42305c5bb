//! Puts a source's rows into the database, with a type for each column.

use anyhow::{Result, ensure};
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::GiveUp;
use super::sandbox::STOPPED;
use super::source::Source;
use crate::view::rows::{Column, sql_name};
use crate::view::text::line;

/// What all of a column's cells are, but for the empty ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Numbers,
    /// Numbers, among them one such as `2.0`, which a column declared as numeric would turn into `2`.
    Fractions,
    /// An answer's `true` and `false`.
    Flags,
    Json,
    Text,
}

/// Makes the table anew, and empty. A column that is not in `types` is never read.
pub fn declare(database: &Connection, source: &Source, types: &[(&str, Type)]) -> Result<()> {
    let columns = source.columns.iter().map(|(name, _)| {
        let affinity = match types.iter().find(|(typed, _)| typed == name) {
            Some((_, Type::Numbers | Type::Flags)) => "NUMERIC",
            Some((_, Type::Json | Type::Text)) => "TEXT",
            Some((_, Type::Fractions)) | None => "",
        };
        format!("{} {affinity}", quoted(name))
    });
    let (name, columns) = (quoted(&source.name), columns.collect::<Vec<_>>().join(", "));
    ensure!(source.columns.len() <= 2000, "{name} has over 2,000 columns, the limit of a query. Drop some.");
    Ok(database.execute_batch(&format!("DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({columns})"))?)
}

/// Gives a remark for each column that looks numeric and is not.
pub fn fill(
    database: &Connection,
    source: &Source,
    is_read: impl Fn(&str) -> bool,
    give_up: GiveUp,
) -> Result<Vec<String>> {
    let (mut types, mut columns, mut remarks) = (Vec::new(), Vec::new(), Vec::new());
    for (name, column) in source.columns.iter().filter(|(name, column)| is_read(name) || *column == Column::INDEX) {
        let (found, odd) = type_of(source, column, give_up)?;
        remarks.extend(odd.map(|odd| {
            format!(
                "{0} is text, as it holds \"{odd}\". To compare it as a number, use CAST({0} AS REAL).",
                sql_name(name)
            )
        }));
        types.push((name.as_str(), found));
        columns.push(column.clone());
    }
    declare(database, source, &types)?;
    let names: Vec<_> = types.iter().map(|(name, _)| quoted(name)).collect();
    let (transaction, holes) = (database.unchecked_transaction()?, vec!["?"; names.len()].join(", "));
    let mut insert =
        database.prepare(&format!("INSERT INTO {} ({}) VALUES ({holes})", quoted(&source.name), names.join(", ")))?;
    for row in source.rows(&columns) {
        ensure!(!give_up(), STOPPED);
        for (at, (cell, (_, found))) in row?.iter().zip(&types).enumerate() {
            let value = match (cell.as_deref(), found) {
                (Some(text), Type::Text) => ValueRef::Text(text),
                (None | Some([]), _) => ValueRef::Null,
                (Some(flag), Type::Flags) => ValueRef::Integer((flag == b"true").into()),
                (Some(text), _) => number(text).unwrap_or(ValueRef::Text(text)),
            };
            insert.raw_bind_parameter(at + 1, value)?;
        }
        insert.raw_execute()?;
    }
    transaction.commit()?;
    Ok(remarks)
}

/// Also gives a cell that keeps a column from being numeric, though most of it is.
fn type_of(source: &Source, column: &Column, give_up: GiveUp) -> Result<(Type, Option<String>)> {
    const ENOUGH_WORDS: usize = 20;
    let (mut found, mut odd, mut numbers, mut words) = (None, None, 0, 0);
    for row in source.rows(std::slice::from_ref(column)) {
        ensure!(!give_up(), STOPPED);
        let Some(cell) = row?.swap_remove(0).filter(|cell| !cell.is_empty()) else { continue };
        let text = String::from_utf8_lossy(&cell);
        let this = match number(&cell) {
            Some(ValueRef::Real(number)) if number.fract() == 0.0 => Type::Fractions,
            Some(_) => Type::Numbers,
            None if matches!(column, Column::Answer(_)) && matches!(&*text, "true" | "false") => Type::Flags,
            None if text.starts_with(['{', '[']) && text.ends_with(['}', ']']) => Type::Json,
            None => Type::Text,
        };
        if this == Type::Text && odd.is_none() {
            odd = Some(line(&cell, 30));
        }
        *if text.trim().parse().is_ok_and(f64::is_finite) { &mut numbers } else { &mut words } += 1;
        found = Some(match (found.unwrap_or(this), this) {
            (Type::Numbers, Type::Fractions) | (Type::Fractions, Type::Numbers) => Type::Fractions,
            (before, _) if before == this => this,
            _ => Type::Text,
        });
        if found == Some(Type::Text) && words > ENOUGH_WORDS {
            break;
        }
    }
    Ok((found.unwrap_or(Type::Text), odd.filter(|_| numbers > words)))
}

/// Only what prints back as it was written, so not `007` or `1.10`.
fn number(cell: &[u8]) -> Option<ValueRef<'static>> {
    let text = str::from_utf8(cell).ok()?;
    let whole = text.parse().ok().filter(|number: &i64| number.to_string() == text).map(ValueRef::Integer);
    whole.or_else(|| {
        text.parse().ok().filter(|it: &f64| it.is_finite() && format!("{it:?}") == text).map(ValueRef::Real)
    })
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\"").replace('\0', " "))
}
