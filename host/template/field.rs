//! What a template may ask about an item: the item itself, a column of its row, or a part of it as a path.

use std::borrow::Cow;

use crate::lists::Row;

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

impl Field {
    /// A column hides a built-in field of its name. Letter case decides only between columns that differ in nothing else.
    pub fn named(name: &str, columns: &[String]) -> Option<Self> {
        let lower = name.to_lowercase();
        let exact = columns.iter().position(|column| column == name);
        let column = exact.or_else(|| columns.iter().position(|column| column.to_lowercase() == lower));
        column.map(Self::Column).or_else(|| BUILT_IN.iter().find(|(name, _)| *name == lower).map(|(_, field)| *field))
    }

    pub fn unknown(written: &str, columns: &[String]) -> String {
        const SHOWN: usize = 30;
        let mut known: Vec<&str> = columns.iter().take(SHOWN).map(String::as_str).collect();
        if columns.len() > SHOWN {
            known.push("…");
        }
        let visible = BUILT_IN.iter().filter(|(name, field)| Self::named(name, columns) == Some(*field));
        known.extend(visible.map(|(name, _)| name));
        format!("{written} names no field of this list. Use one of: {}.", known.join(", "))
    }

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
