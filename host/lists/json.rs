//! A JSON array or JSON Lines, of plain values or of objects. Numbers and nested values stay as they were written.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Result, anyhow, bail, ensure};
use serde::de::IgnoredAny;
use serde_json::{Deserializer, value::RawValue};

use super::columns::{self, MAX_COLUMNS, Notes, excerpt};
use super::text::line_after;
use super::{List, MAX_ITEMS};

/// Whether text that has no telling name is JSON. Lines such as `[x] done` or `{a,b}.txt` are not.
pub fn recognises(text: &str) -> bool {
    let text = text.trim_start();
    let first = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    match text.split_at_checked(1).map(|(opening, rest)| (opening, rest.trim_start())) {
        // These are JSON even if broken further on, where an error helps more than a list of fragments.
        Some(("{", rest)) => rest.starts_with('"'),
        Some(("[", rest)) => rest.starts_with(['{', '"']) || first.map(|value| value.is_ok()).eq([true]),
        _ => false,
    }
}

/// `is_document` is false for a stream of values, as `jq` prints, where a lone object is more likely one row.
pub fn read(text: &str, column: Option<&str>, is_document: bool) -> Result<(List, Notes)> {
    // One past the limit is enough to refuse the list.
    let values = Deserializer::from_str(text).into_iter().take(MAX_ITEMS + 1).map(|value| value.map(RawValue::get));
    let values: Vec<_> = values.collect::<Result<_, _>>().map_err(|error| anyhow!("it is not valid JSON: {error}."))?;
    let is_lone = |object: &str| is_document || object.contains('\n') || entries(object).count() == 1;
    let (values, format) = match values[..] {
        [only] if only.starts_with('[') => (children(only).take(MAX_ITEMS + 1).collect(), "a JSON array".to_owned()),
        [only] if only.starts_with('{') && is_lone(only) => unwrap(only, is_document)?,
        _ => (values, "JSON Lines".to_owned()),
    };
    let line = |value: &str| line_after(&text.as_bytes()[..value.as_ptr().addr() - text.as_ptr().addr()]);
    let has_objects = values.first().is_some_and(|first| first.starts_with('{'));
    if let Some(at) = values.iter().position(|value| value.starts_with('{') != has_objects) {
        bail!("value {} (line {}) is not like the first. Make them all objects, or none.", at + 1, line(values[at]));
    }
    if has_objects {
        return Ok((rows(&values, column, false, line)?, vec![format]));
    }
    ensure!(column.is_none() || values.is_empty(), "its plain values have no columns. Leave out column.");
    let mut list = List::default();
    values.iter().try_for_each(|value| columns::push(&mut list, &[cell(value)?.as_bytes()], || line(value)))?;
    Ok((list, vec![format]))
}

/// The same items with their keys as columns, if each is an object.
pub fn with_fields(lines: &List) -> Option<List> {
    let is_object = |line: &&str| line.starts_with('{') && serde_json::from_str::<IgnoredAny>(line).is_ok();
    let objects: Option<Vec<_>> = lines.items().map(|line| str::from_utf8(line).ok().filter(is_object)).collect();
    rows(&objects?, None, true, |_| 0).ok()
}

/// With `is_whole`, the item is the object itself, in a further column.
fn rows(objects: &[&str], column: Option<&str>, is_whole: bool, line: impl Fn(&str) -> usize) -> Result<List> {
    let (mut places, mut names) = (HashMap::new(), Vec::new());
    for (key, _) in objects.iter().flat_map(|object| entries(object)) {
        places.entry(cell(key)?).or_insert_with_key(|key| {
            names.push(key.to_string());
            names.len() - 1
        });
        ensure!(names.len() <= MAX_COLUMNS, "its objects have more than 16,384 different keys, the limit.");
    }
    ensure!(!names.is_empty(), "its objects have no keys.");
    let item_column = column.map_or(Ok(0), |column| columns::find(&names, column))?;
    if is_whole {
        names.insert(0, if places.contains_key("item") { "whole item" } else { "item" }.into());
    }
    let mut list = List::table(names, item_column);
    for object in objects {
        let mut cells = vec![Cow::default(); places.len()];
        for (key, value) in entries(object) {
            cells[places[&cell(key)?]] = cell(value)?;
        }
        let cells = is_whole.then_some(*object).into_iter().chain(cells.iter().map(|cell| &**cell));
        columns::push(&mut list, &cells.collect::<Vec<_>>(), || line(object))?;
    }
    Ok(list)
}

/// A lone object is a wrapper around the list, as `{"count": 2, "rows": […]}` is, or a record with fields of its own.
fn unwrap(object: &str, is_document: bool) -> Result<(Vec<&str>, String)> {
    let arrays = arrays(object, 8);
    let count = arrays.first().map(|(_, array)| children(array).count().to_string());
    let has_fields = entries(object).any(|(_, it)| !it.starts_with(['[', '{']) && Some(it) != count.as_deref());
    let holds_rows = |it: &(&str, &str)| children(it.1).next().map_or(is_document, |first| first.starts_with('{'));
    if arrays.is_empty() || has_fields && !arrays.iter().any(holds_rows) {
        return Ok((vec![object], "one JSON object".to_owned()));
    }
    let (key, fix) = (excerpt(arrays[0].0.trim_matches('"')), "Print the record or the array alone, as with jq -c.");
    ensure!(arrays.len() == 1, "it is an object with several arrays, such as {key}. Save one alone, as with jq.");
    ensure!(is_document || !has_text(object), "it is one record, or a wrapper around {key}. {fix}");
    Ok((children(arrays[0].1).take(MAX_ITEMS + 1).collect(), format!("the JSON array {key}")))
}

/// An object's arrays with their keys, or if it is only a shell around other objects, theirs.
fn arrays(object: &str, depth: usize) -> Vec<(&str, &str)> {
    let own: Vec<_> = entries(object).filter(|(_, value)| value.starts_with('[')).collect();
    if !own.is_empty() || depth == 0 || has_text(object) {
        return own;
    }
    entries(object).filter(|(_, value)| value.starts_with('{')).flat_map(|(_, it)| arrays(it, depth - 1)).collect()
}

fn has_text(object: &str) -> bool {
    entries(object).any(|(_, value)| value.starts_with('"'))
}

fn cell(value: &str) -> Result<Cow<'_, str>> {
    Ok(match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        None => if value == "null" { "" } else { value }.into(),
        Some(text) if !text.contains('\\') => text.into(),
        Some(text) => serde_json::from_str(value).map_err(|_| anyhow!("{} has half a character.", excerpt(text)))?,
    })
}

/// What a valid array holds, as written. For an object, keys and values alternate.
fn children(value: &str) -> impl Iterator<Item = &str> {
    let mut rest = &value[1..];
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches([' ', '\t', '\n', '\r', ',', ':']);
        let mut stream = Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        stream.next()?.ok()?;
        let child;
        (child, rest) = rest.split_at(stream.byte_offset());
        Some(child)
    })
}

fn entries(object: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut children = children(object);
    std::iter::from_fn(move || children.next().zip(children.next()))
}
