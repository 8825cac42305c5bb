//! A JSON array or JSON Lines, of plain values or of objects. Numbers and nested values stay as they were written.

use std::borrow::Cow;
use std::collections::HashMap;

use anyhow::{Result, anyhow, bail, ensure};
use serde::de::IgnoredAny;
use serde_json::Deserializer;

use super::columns::{self, MAX_COLUMNS, Notes, excerpt};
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

/// With `is_document`, a lone object is a wrapper around the list, as in `{"items": […]}`, and otherwise one row.
pub fn read(text: &str, column: Option<&str>, is_document: bool) -> Result<(List, Notes)> {
    let values = values(text)?;
    let (values, format) = match values[..] {
        [only] if only.starts_with('[') => (elements(only), "a JSON array".to_owned()),
        [only] if only.starts_with('{') && (is_document || only.contains('\n')) => unwrap(only)?,
        _ => (values, "JSON Lines".to_owned()),
    };
    let line = |value: &str| text[..value.as_ptr().addr() - text.as_ptr().addr()].matches('\n').count() + 1;
    let is_object = |value: &str| value.starts_with('{');
    let has_objects = values.first().is_some_and(|first| is_object(first));
    if let Some(at) = values.iter().position(|value| is_object(value) != has_objects) {
        bail!(
            "value {} (line {}) is {}, but the first is {}an object. Make them all objects, or none.",
            at + 1,
            line(values[at]),
            excerpt(values[at]),
            if has_objects { "" } else { "not " }
        );
    }

    let cell = |value| cell(value).map_err(|error| anyhow!("line {}: {error}", line(value)));
    let mut list = List::default();
    if has_objects {
        let (mut places, mut names) = (HashMap::new(), Vec::new());
        for (key, _) in values.iter().flat_map(|object| entries(object)) {
            places.entry(cell(key)?).or_insert_with_key(|key| {
                names.push(key.to_string());
                names.len() - 1
            });
            ensure!(names.len() <= MAX_COLUMNS, "its objects have more than 16,384 different keys, the limit.");
        }
        ensure!(!names.is_empty(), "its objects have no keys.");
        let item_column = column.map_or(Ok(0), |column| columns::find(&names, column))?;
        list = List::table(names, item_column);
        for object in values {
            let mut cells = vec![Cow::default(); places.len()];
            for (key, value) in entries(object) {
                cells[places[&cell(key)?]] = cell(value)?;
            }
            columns::push(&mut list, &cells.iter().map(|cell| cell.as_bytes()).collect::<Vec<_>>(), || line(object))?;
        }
    } else {
        ensure!(
            column.is_none() || values.is_empty(),
            "it holds plain values, so it has no columns. Leave out column."
        );
        for value in values {
            columns::push(&mut list, &[cell(value)?.as_bytes()], || line(value))?;
        }
    }
    let mut notes = vec![format];
    columns::note_empty_items(&list, &mut notes);
    Ok((list, notes))
}

fn unwrap(object: &str) -> Result<(Vec<&str>, String)> {
    let arrays = entries(object).filter(|(_, value)| value.starts_with('['));
    let arrays: Vec<_> = arrays.map(|(key, array)| (key.trim_matches('"'), array)).take(2).collect();
    match arrays[..] {
        [] => Ok((vec![object], "one JSON object".to_owned())),
        [(key, array)] => Ok((elements(array), format!("the JSON array {}", excerpt(key)))),
        [(one, _), (other, _), ..] => bail!(
            "it is an object with several arrays, such as {} and {}. Save the one that you mean, as with jq.",
            excerpt(one),
            excerpt(other)
        ),
    }
}

fn cell(value: &str) -> Result<Cow<'_, str>> {
    Ok(match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        None if value == "null" => Cow::default(),
        None => value.into(),
        Some(text) if !text.contains('\\') => text.into(),
        Some(text) => match serde_json::from_str::<String>(value) {
            Ok(text) => text.into(),
            Err(_) => bail!("the string {} has half of a surrogate pair. Remove it.", excerpt(text)),
        },
    })
}

/// The values that follow one another in `text`, as written. One past the limit is enough to refuse the list.
fn values(text: &str) -> Result<Vec<&str>> {
    let mut stream = Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut values, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next().filter(|_| values.len() <= MAX_ITEMS) {
        value.map_err(|error| anyhow!("it is not valid JSON: {error}. Mend it there."))?;
        values.push(text[start..stream.byte_offset()].trim_start());
        start = stream.byte_offset();
    }
    Ok(values)
}

/// What a valid array holds, as written. For an object, keys and values alternate.
fn children(value: &str) -> impl Iterator<Item = &str> {
    let mut rest = &value[1..];
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches([' ', '\t', '\n', ',', ':']);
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

fn elements(array: &str) -> Vec<&str> {
    children(array).take(MAX_ITEMS + 1).collect()
}
