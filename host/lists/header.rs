//! Tells a table's header from the title above it and the data below.

use std::collections::HashMap;

use anyhow::{Result, bail};

use super::cells::{is_data, is_path, is_time, is_usual_name};
use super::records::Record;

/// The first record that is as wide as the table, or the one that names `column`.
pub fn find_header(sample: &[Record], column: Option<&str>) -> Result<usize> {
    let width = width(sample);
    let found = match width {
        1 => header_of_one_column(sample),
        _ => (0..sample.len()).find(|&at| !is_title(sample, at, width)).unwrap_or(0),
    };
    let names_column = |at: &usize| column.is_some_and(|column| sample[*at].names(column));
    let named = (found..sample.len()).chain(0..found).find(names_column);
    if let Some(named) = named.filter(|&at| at <= found || sample[at].filled().count() >= width) {
        return Ok(named);
    }
    if let [first, second, _, ..] = &sample[found..]
        && may_be_note(sample, found)
        && is_sentence(first)
        && !is_set_apart(sample, found + 1)
        && !has_usual_name(first)
    {
        bail!("either line {} or line {} could be the header. Name the item's column.", first.line, second.line);
    }
    let Some(above) = found.checked_sub(1).filter(|&above| !is_set_apart(sample, above)) else { return Ok(found) };
    let (above, below) = (&sample[above], &sample[found]);
    let holds_names = above.filled().all(|cell| !is_data(cell) && !cell.contains([' ', ':', '#']));
    if (holds_names && above.filled().count() > 1) || is_prose_under_a_name(sample, found) {
        bail!(
            "line {} has {} cells and line {} only {}, so either could be the header. Name the item's column, or keep \
             one header line that names every column and put quotes around a cell that holds the delimiter.",
            below.line,
            below.extent(),
            above.line,
            above.filled().count()
        );
    }
    Ok(found)
}

/// Whether the record at `at` reads as one cell that holds the delimiter, such as `Smith, John`, under its column's name.
pub fn is_prose_under_a_name(sample: &[Record], at: usize) -> bool {
    let is_name = |cell: &str| !is_data(cell) && !cell.contains([':', '#']) && cell.split(' ').count() <= 3;
    let is_header = |above: usize| {
        sample[above].cells.len() == 1 && sample[above].filled().all(is_name) && !is_set_apart(sample, above)
    };
    let is_prose = is_sentence(&sample[at]) && !heads_data(sample, at) && !has_usual_name(&sample[at]);
    at.checked_sub(1).is_some_and(is_header) && is_prose
}

/// The cell that shows the record at `at` to be a row like those below it, and no header.
pub fn sign_of_a_row<'a>(sample: &'a [Record], at: usize) -> Option<&'a str> {
    let record = &sample[at];
    let mut cells = record.cells.iter().map(|cell| cell.trim()).enumerate().filter(|(_, cell)| !cell.is_empty());
    let (position, first) = cells.next().filter(|(_, first)| !is_usual_name(first))?;
    let is_like_below = |position, cell, test: fn(&str) -> bool| test(cell) && is_mostly(sample, at, position, test);
    if is_like_below(position, first, is_data) {
        return Some(first);
    }
    if record.extent() > 1 && heads_data(sample, at) {
        return None;
    }
    if is_data(first) || is_like_below(position, first, is_path) {
        return Some(first);
    }
    // Columns may well be named for years, dates or times, or be numbered in order.
    let data: Vec<_> = cells.filter(|(position, cell)| is_like_below(*position, cell, is_data)).collect();
    let is_numbered = data.len() > 2 && data.iter().map(|(_, cell)| cell.parse().unwrap_or(f64::NAN)).is_sorted();
    let is_name = |(position, cell): &(usize, &str)| is_time(cell) && !is_mostly(sample, at, *position, is_time);
    data.into_iter().find(|cell| !is_numbered && !is_name(cell)).map(|(_, cell)| cell)
}

/// Whether the record at `at` has a name above a column of data, which is the surest sign of a header.
fn heads_data(sample: &[Record], at: usize) -> bool {
    let is_name = |cell: &str| !cell.trim().is_empty() && !is_data(cell) && !is_path(cell);
    (sample[at].cells.iter().enumerate()).any(|(position, cell)| is_name(cell) && is_all(sample, at, position, is_data))
}

fn cells_below<'a>(sample: &'a [Record], at: usize, position: usize) -> Vec<&'a str> {
    let cells = sample[at + 1..].iter().filter_map(|record| record.cells.get(position));
    cells.map(|cell| cell.trim()).filter(|cell| !cell.is_empty()).take(10).collect()
}

fn is_all(sample: &[Record], at: usize, position: usize, test: fn(&str) -> bool) -> bool {
    let cells = cells_below(sample, at, position);
    !cells.is_empty() && cells.into_iter().all(test)
}

fn is_mostly(sample: &[Record], at: usize, position: usize, test: fn(&str) -> bool) -> bool {
    let cells = cells_below(sample, at, position);
    cells.iter().filter(|cell| test(cell)).count() * 2 > cells.len()
}

fn width(sample: &[Record]) -> usize {
    let wide: Vec<&Record> = sample.iter().filter(|record| record.filled().count() > 1).collect();
    match (&wide[..], sample.last()) {
        // A title with a comma, above one column.
        ([only], Some(last)) if only.cells.len() != last.cells.len() => 1,
        _ => commonest(wide.iter().map(|record| record.extent())).map_or(1, |(width, _)| width),
    }
}

fn is_title(sample: &[Record], at: usize, width: usize) -> bool {
    let record = &sample[at];
    let is_narrow = record.extent() < width || record.filled().count() < (width - 1).min(2);
    let Some(next) = sample.get(at + 1).filter(|_| !is_narrow) else { return is_narrow || is_remark(record) };
    // A line as wide as the table is its header, unless something sets it off from the next.
    let is_label = record.filled().next().is_some_and(|first| first.ends_with(':'));
    let differs = next.extent() < width
        || record.filled().count() < next.filled().count()
        || heads_data(sample, at + 1)
        || (is_sentence(record) && (!is_sentence(next) || is_remark(record)))
        || (is_remark(record) && (is_remark(next) || is_label))
        || (width == 2 && record.filled().any(is_data))
        || has_usual_name(next);
    let names_columns = has_usual_name(record) && !has_usual_name(next) && !is_label;
    (may_be_note(sample, at) || is_remark(record)) && differs && !names_columns
}

/// "Exported May 5, 2024" has two cells too, but a blank line and names follow it.
fn may_be_note(sample: &[Record], at: usize) -> bool {
    let has_data = |record: &Record| record.filled().any(is_data);
    let record = &sample[at];
    let has_gap = record.filled().count() < record.extent() && !record.cells[0].trim().is_empty();
    (has_data(record) || is_sentence(record) || has_gap) && is_set_apart(sample, at) && !has_data(&sample[at + 1])
}

fn has_usual_name(record: &Record) -> bool {
    record.filled().next().is_some_and(is_usual_name)
}

/// Width tells nothing here, so a title is a few lines of several words that end at the one blank line.
fn header_of_one_column(sample: &[Record]) -> usize {
    let mut gaps = (0..sample.len()).filter(|&at| is_set_apart(sample, at));
    let is_phrase = |record: &Record| record.filled().any(|cell| cell.contains(' '));
    match (gaps.next(), gaps.next()) {
        (Some(gap @ 0..4), None) if gap + 2 < sample.len() && sample[..=gap].iter().all(is_phrase) => gap + 1,
        _ => sample.iter().position(|record| !is_remark(record)).unwrap_or(0),
    }
}

fn is_set_apart(sample: &[Record], at: usize) -> bool {
    let breaks: usize = sample[at].cells.iter().map(|cell| cell.matches('\n').count()).sum();
    sample.get(at + 1).is_some_and(|next| next.line > sample[at].line + breaks + 1)
}

fn is_remark(record: &Record) -> bool {
    let is_label = |first: &str| first.ends_with(':') && !record.filled().skip(1).any(|cell| cell.ends_with(':'));
    record.filled().next().is_some_and(|first| first.starts_with("# ") || record.extent() > 1 && is_label(first))
}

fn is_sentence(record: &Record) -> bool {
    record.cells[1..].iter().any(|cell| cell.starts_with(' '))
}

/// The larger value on a tie, and how often it occurs.
pub fn commonest(values: impl Iterator<Item = usize>) -> Option<(usize, usize)> {
    let mut counts = HashMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(value, count)| (count, value))
}
