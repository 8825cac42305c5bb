//! The header is the first row that is as wide as the table, unless that is set off like a title and the next is more
//! like a header. Where this leaves doubt, the caller is asked.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use regex::RegexSet;

use super::columns::excerpt;
use super::records::Record;

/// What lists' first columns are mostly called.
const USUAL_WORDS: &str = "# command dir directory file filename folder full host id item key link login name org \
    owner package path project repo repository service source task url user username";

/// The header's line, or 0 for one column that is plainly data.
pub fn line(sample: &[Record], column: Option<&str>) -> Result<usize> {
    let at = find(sample, column)?;
    let (header, line) = (&sample[at], sample[at].line);
    let is_like_below = |(position, cell): &(usize, &str)| {
        let below = kinds_below(sample, at, *position);
        let alike = below.iter().filter(|below| **below == kind(cell)).count();
        kind(cell).is_some() && (alike * 2 > below.len() || below.is_empty() && *position == 0)
    };
    let data = header.cells.iter().enumerate().find(is_like_below).filter(|_| column.is_none());
    if let Some((_, cell)) = data.filter(|it| !has_usual_name(header) && (it.0 == 0 || !heads_data(sample, at))) {
        let (cell, fix) = (excerpt(cell), "Give header: the header's line, or 0 if there is none.");
        ensure!(sample.iter().all(|it| it.extent() == 1), "line {line} has {cell}, which looks like data. {fix}");
        return Ok(0);
    }
    // Units, or further names, are words where every row has data.
    let Some(next) = sample.get(at + 1).filter(|next| !next.is_rule()) else { return Ok(line) };
    let names = names_of_data(sample, at + 1).collect::<HashSet<_>>().len();
    let is_unnamed = next.cells[0].trim().is_empty() && !header.cells[0].trim().is_empty();
    ensure!(names <= usize::from(!is_unnamed), "{} Every row below it is an item.", either(header, next));
    Ok(line)
}

pub fn find(sample: &[Record], column: Option<&str>) -> Result<usize> {
    let width = width(sample);
    let is_wide = |at: &usize| sample[*at].extent() >= width && sample[*at].filled().count() >= (width - 1).min(2);
    let mut at = (0..sample.len()).find(is_wide).unwrap_or(0);
    let names_column = |at: &usize| column.is_some_and(|column| sample[*at].names(column));
    if let Some(named) = (at..sample.len()).filter(is_wide).chain(0..at).find(names_column) {
        return Ok(named);
    }
    while let Some(next) = rival(sample, at, width) {
        let merit = |at: usize| {
            let (record, is_plain) = (&sample[at], is_plain(&sample[at], width));
            (has_usual_name(record), heads_data(sample, at), is_plain, is_plain || !is_remark(record))
        };
        if is_wide(&next) && !is_remark(&sample[next]) && merit(next) <= merit(at) {
            ensure!(merit(next) < merit(at), either(&sample[at], &sample[next]));
            break;
        }
        at = next;
    }
    if let Some(above) = at.checked_sub(1).map(|above| &sample[above]).filter(|_| sample[at].gap == 0) {
        let is_name = |cell: &str| kind(cell).is_none() && !cell.contains([' ', ':', '#']);
        let starts_it = sample[at].cells[0].trim().is_empty() && !above.cells[0].trim().is_empty();
        if above.filled().count() > 1 && (above.filled().all(is_name) || starts_it) || is_prose(sample, at) {
            bail!("{} If a cell holds the delimiter, put quotes around it.", either(above, &sample[at]));
        }
    }
    Ok(at)
}

fn either(one: &Record, other: &Record) -> String {
    format!("either line {} or line {} could be the header. Give its number as header.", one.line, other.line)
}

/// The record that would be the header if the one at `at` were a title.
fn rival(sample: &[Record], at: usize, width: usize) -> Option<usize> {
    // Above one column, every line of a title is as wide as the table.
    let lines = sample[at..].iter().take(if width == 1 { 4 } else { 1 }).take_while(|it| !is_plain(it, width)).count();
    let is_set_off = |next: &usize| sample.get(next + 1).is_some_and(|after| sample[*next].gap > after.gap);
    (at + 1..=at + lines)
        .find(is_set_off)
        .or(Some(at + 1).filter(|next| is_remark(&sample[at]) && *next < sample.len()))
}

/// Whether the record at `at` reads as one cell that holds the delimiter, such as `Smith, John`, under its column's name.
pub fn is_prose(sample: &[Record], at: usize) -> bool {
    let is_name =
        |above: &Record| above.cells.len() == 1 && !is_remark(above) && above.cells[0].split(' ').count() <= 3;
    let is_sentence = sample[at].cells.iter().skip(1).any(|cell| cell.starts_with(' '));
    at > 0
        && sample[at].gap == 0
        && is_name(&sample[at - 1])
        && is_sentence
        && !heads_data(sample, at)
        && !has_usual_name(&sample[at])
}

/// A name above a column of data is the surest sign of a header.
fn heads_data(sample: &[Record], at: usize) -> bool {
    names_of_data(sample, at).next().is_some()
}

fn names_of_data(sample: &[Record], at: usize) -> impl Iterator<Item = &str> {
    let is_data = move |position| {
        let below = kinds_below(sample, at, position);
        !below.is_empty() && !below.contains(&None)
    };
    let cells = sample[at].cells.iter().map(str::trim).enumerate();
    cells.filter(move |(position, cell)| !cell.is_empty() && kind(cell).is_none() && is_data(*position)).map(|it| it.1)
}

fn kinds_below(sample: &[Record], at: usize, position: usize) -> Vec<Option<usize>> {
    let cells = sample[at + 1..].iter().filter_map(|record| record.cells.get(position));
    cells.filter(|cell| !cell.trim().is_empty()).take(10).map(kind).collect()
}

/// A time, a number, or a path or address. Words have none.
pub fn kind(cell: &str) -> Option<usize> {
    static KINDS: LazyLock<RegexSet> = LazyLock::new(|| {
        let time = r"^([-0-9./: TZ]*[-./ ])?((19|20)[0-9]{2}([-./ T][-+0-9./: TZ]*)?|[0-9]+[/:][0-9][-0-9./: TZ]*)$";
        let path = r"^[^ ]*/[^ ]*$|^[^?:]*[^ .]\.[A-Za-z][A-Za-z0-9]{0,9}$";
        RegexSet::new([time, r"^[-+]?[0-9][-0-9.,:/ TZ]*$", path]).expect("the patterns are valid")
    });
    KINDS.matches(cell.trim()).into_iter().next()
}

/// Nothing but names, with no gap between them, and no space that would make them a sentence.
fn is_plain(record: &Record, width: usize) -> bool {
    let is_prose =
        |cell: &str| if width == 1 { cell.trim_start_matches("# ").contains(' ') } else { cell.starts_with(' ') };
    let mut cells = record.cells.iter().take(record.extent()).skip_while(|cell| cell.is_empty());
    cells.all(|cell| !cell.is_empty() && kind(cell).is_none() && !is_prose(cell))
}

fn is_remark(record: &Record) -> bool {
    let is_label = |first: &str| first.ends_with(':') && !record.filled().all(|cell| cell.ends_with(':'));
    record.filled().next().is_some_and(|first| first.starts_with("# ") || is_label(first))
}

pub fn has_usual_name(record: &Record) -> bool {
    let is_usual = |word: &str| USUAL_WORDS.split(' ').any(|usual| usual.eq_ignore_ascii_case(word));
    record.filled().next().is_some_and(|first| first.split([' ', '_', '-', '.', '/']).all(is_usual))
}

fn width(sample: &[Record]) -> usize {
    let wide: Vec<&Record> = sample.iter().filter(|record| record.filled().count() > 1).collect();
    match (&wide[..], sample.last()) {
        // A title with a comma, above one column.
        ([only], Some(last)) if only.cells.len() != last.cells.len() => 1,
        _ => commonest(wide.iter().map(|record| record.extent())).map_or(1, |(width, _)| width),
    }
}

/// The larger value on a tie, and how often it occurs.
pub fn commonest(values: impl Iterator<Item = usize>) -> Option<(usize, usize)> {
    let mut counts = HashMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(value, count)| (count, value))
}
