//! What a template may ask about an item: the item itself, a column of its row, a part of it as a path, or its file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::value::RawValue;

use crate::lists::Row;
use crate::system::OsStrExt;
use crate::system::files::open_at_once;

/// What may follow a name in `${item.X…}`.
pub const OPERATORS: [char; 6] = [':', '%', '#', '/', '^', ','];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Item,
    Column(usize),
    Name,
    Stem,
    Ext,
    Dir,
    Index,
}

const BUILT_IN: [(&str, Field); 5] =
    [("name", Field::Name), ("stem", Field::Stem), ("ext", Field::Ext), ("dir", Field::Dir), ("index", Field::Index)];

const LONGEST_CONTENTS: u64 = 1 << 20;

/// The fields of one template. Those that take work to find, and may fail, become further cells of the row.
#[derive(Debug)]
pub struct Fields {
    columns: Vec<String>,
    derived: Vec<Derived>,
}

#[derive(Debug, PartialEq)]
enum Derived {
    Contents,
    /// A path into the JSON of a column.
    Inside(usize, String),
}

impl Fields {
    pub fn new(columns: &[String]) -> Self {
        Self { columns: columns.to_vec(), derived: Vec::new() }
    }

    /// A column hides any other field of its name.
    pub fn named(&mut self, name: &str) -> Option<Field> {
        let built_in = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, field)| *field);
        if let Some(field) = self.column(name).map(Field::Column).or(built_in) {
            return Some(field);
        }
        let inside = |(dot, _): (usize, &str)| {
            // What follows these is an operation of the shell's.
            let path = Some(&name[dot + 1..]).filter(|path| !path.is_empty() && !path.contains(OPERATORS))?;
            Some(Derived::Inside(self.column(&name[..dot])?, path.to_owned()))
        };
        let contents = name.eq_ignore_ascii_case("contents").then_some(Derived::Contents);
        let derived = contents.or_else(|| name.rmatch_indices('.').find_map(inside))?;
        let position = self.derived.iter().position(|known| *known == derived).unwrap_or_else(|| {
            self.derived.push(derived);
            self.derived.len() - 1
        });
        Some(Field::Column(self.columns.len().max(1) + position))
    }

    /// Letter case decides only between columns that differ in nothing else.
    fn column(&self, name: &str) -> Option<usize> {
        let (exact, lower) = (self.columns.iter().position(|column| column == name), name.to_lowercase());
        exact.or_else(|| self.columns.iter().position(|column| column.to_lowercase() == lower))
    }

    pub fn unknown(&self, written: &str) -> String {
        const SHOWN: usize = 30;
        let mut known: Vec<&str> = self.columns.iter().take(SHOWN).map(String::as_str).collect();
        if self.columns.len() > SHOWN {
            known.push("…");
        }
        known.extend(BUILT_IN.iter().map(|(name, _)| *name).chain(["contents"]).filter(|it| self.column(it).is_none()));
        format!("{written} names no field of this list. Use one of: {}.", known.join(", "))
    }

    /// Calls `then` with the row that has every field. `folder` is where the item works.
    pub fn complete<T>(&self, row: &Row, folder: &Path, then: impl FnOnce(&Row) -> Result<T>) -> Result<T> {
        let derive = |derived: &Derived| match derived {
            _ if row.is_sample => Ok(row.item.to_vec()),
            Derived::Contents => contents(&folder.join(OsStr::from_bytes(row.item)))
                .map_err(|error| anyhow!("item.contents needs the item to name a text file of up to 1 MiB: {error}.")),
            Derived::Inside(column, path) => inside(row.cells[*column], path)
                .map_err(|error| anyhow!("item.{}.{path} has no value: {error}.", self.columns[*column])),
        };
        let derived = self.derived.iter().map(derive).collect::<Result<Vec<_>>>()?;
        then(&Row { cells: row.cells.iter().copied().chain(derived.iter().map(Vec::as_slice)).collect(), ..*row })
    }
}

/// What a cell holds at a path such as `location.row` or `edits.0`, as written. All that is inside nothing is empty.
fn inside(cell: &[u8], path: &str) -> Result<Vec<u8>> {
    let mut value: &RawValue =
        serde_json::from_slice(if cell.is_empty() { b"null" } else { cell }).ok().context("the cell is not JSON")?;
    for key in path.split('.') {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(value.get()).unwrap_or_default();
        let elements: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or_default();
        let alike = || fields.iter().find(|(name, _)| name.to_lowercase() == key.to_lowercase()).map(|field| field.1);
        let found = fields.get(key).or_else(alike).or_else(|| elements.get(key.parse::<usize>().ok()?));
        value = found.copied().or(Some(value).filter(|value| value.get() == "null")).with_context(|| {
            let keys: Vec<_> = fields.keys().take(30).collect();
            format!("there is no {key:?}{}", if keys.is_empty() { String::new() } else { format!(" among {keys:?}") })
        })?;
    }
    let text = serde_json::from_str::<Option<String>>(value.get());
    Ok(text.map_or_else(|_| value.get().into(), |text| text.unwrap_or_default().into_bytes()))
}

fn contents(path: &Path) -> Result<Vec<u8>> {
    let (file, mut bytes) = (open_at_once(path)?, Vec::new());
    ensure!(file.metadata()?.is_file(), "it is not a file");
    file.take(LONGEST_CONTENTS + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LONGEST_CONTENTS, "it is larger");
    let (text, _, is_broken) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_broken && !text.contains('\0'), "it is not UTF-8 text");
    Ok(text.as_bytes().to_vec())
}

impl Field {
    pub fn of<'a>(self, row: &Row<'a>) -> Cow<'a, [u8]> {
        Cow::Borrowed(match self {
            Self::Item => row.item,
            Self::Column(column) => row.cells[column],
            Self::Name => split_path(row.item).1,
            Self::Stem => split_name(split_path(row.item).1).0,
            Self::Ext => split_name(split_path(row.item).1).1,
            Self::Dir => split_path(row.item).0,
            Self::Index => return Cow::Owned(row.index.to_string().into_bytes()),
        })
    }
}

/// As `dirname` and `basename` have it.
fn split_path(path: &[u8]) -> (&[u8], &[u8]) {
    fn without_last_slashes(path: &[u8]) -> &[u8] {
        &path[..path.iter().rposition(|&byte| byte != b'/').map_or(path.len().min(1), |last| last + 1)]
    }
    let path = without_last_slashes(path);
    match path.iter().rposition(|&byte| byte == b'/') {
        None => (b".", path),
        Some(_) if path == b"/" => (path, path),
        Some(slash) => (without_last_slashes(&path[..=slash]), &path[slash + 1..]),
    }
}

fn split_name(name: &[u8]) -> (&[u8], &[u8]) {
    match name.iter().rposition(|&byte| byte == b'.') {
        Some(dot) if dot > 0 && name != b".." => (&name[..dot], &name[dot + 1..]),
        _ => (name, b""),
    }
}

/// A field, perhaps trimmed as in `${item%.txt}`. Knowing the result without a shell lets a guard judge the very
/// bytes that are used, and lets the command be spawned directly.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value {
    field: Field,
    /// The operator and its pattern, such as `%.*`.
    trim: String,
}

impl From<Field> for Value {
    fn from(field: Field) -> Self {
        Self { field, trim: String::new() }
    }
}

impl Value {
    /// `operation` is what follows the name within the braces. `None` if it takes a shell to work out.
    pub fn new(field: Field, operation: &str) -> Option<Self> {
        let (.., text) = trimming(operation).unwrap_or_default();
        let is_literal =
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:,=@+ ".contains(c));
        (is_literal || operation.is_empty()).then(|| Self { field, trim: operation.to_owned() })
    }

    pub fn of<'a>(&self, row: &Row<'a>) -> Cow<'a, [u8]> {
        let value = self.field.of(row);
        let Some((operator, is_open, text)) = trimming(&self.trim) else { return value };
        let (from_end, text) = (operator.starts_with('%'), text.as_bytes());
        let find = if operator == "%%" || operator == "#" { memchr::memmem::find } else { memchr::memmem::rfind };
        let rest = match (is_open, from_end) {
            (true, _) => find(&value, text).map(|at| if from_end { &value[..at] } else { &value[at + text.len()..] }),
            (false, true) => value.strip_suffix(text),
            (false, false) => value.strip_prefix(text),
        };
        rest.unwrap_or(&value).to_vec().into()
    }
}

/// The operator, whether its pattern has a `*` on the outer side, and the rest of the pattern.
fn trimming(operation: &str) -> Option<(&str, bool, &str)> {
    let (operator, pattern) =
        ["%%", "%", "##", "#"].into_iter().find_map(|it| Some((it, operation.strip_prefix(it)?)))?;
    let closed = if operator.starts_with('%') { pattern.strip_suffix('*') } else { pattern.strip_prefix('*') };
    Some((operator, closed.is_some(), closed.unwrap_or(pattern)))
}
