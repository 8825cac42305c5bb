//! CSV and TSV as spreadsheets and people write them: finds the delimiter and the header, and keeps cells as typed.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::List;
use super::cells::{is_data, is_usual_name};
use super::columns::{self, Notes, excerpt};
use super::header::{commonest, find_header, is_prose_under_a_name, sign_of_a_row};
use super::records::{Record, Records};

const DELIMITERS: [(char, &str); 4] =
    [(',', "CSV"), ('\t', "TSV"), (';', "CSV with semicolons"), ('|', "CSV with bars")];
/// How many records the layout is judged by.
const SAMPLE: usize = 200;

/// The delimiter, if text that nothing else calls a table is clearly one.
pub fn recognise(text: &str) -> Option<char> {
    if let Some((delimiter, _)) = declared_delimiter(text) {
        return Some(delimiter);
    }
    let delimiter = likeliest_delimiter(text, ',', None).filter(|&delimiter| delimiter != '|')?;
    let sample = sample(Records::new(text, 1, delimiter));
    let (header, rows) = sample[find_header(&sample, None).ok()?..].split_first()?;
    // Prose has a space after its commas.
    let is_name = |cell: &str| {
        !cell.starts_with(' ') && cell.len() <= 40 && !is_data(cell) && !cell.contains(['/', '=', '$', '&', '>'])
    };
    let is_even = rows.iter().all(|row| row.cells.len() == header.cells.len());
    let is_most = rows.len() * 2 + 4 >= sample.len();
    (!rows.is_empty() && is_even && is_most && header.cells.iter().all(|cell| is_name(cell))).then_some(delimiter)
}

/// `usual` is the delimiter that the file's name suggests.
pub fn read(text: &str, column: Option<&str>, usual: char) -> Result<(List, Notes)> {
    let (delimiter, text, first_line) = match declared_delimiter(text) {
        Some((delimiter, rest)) => (delimiter, rest, 2),
        None => (likeliest_delimiter(text, usual, column).unwrap_or(usual), text, 1),
    };
    let records = Records::new(text, first_line, delimiter);
    let mut notes: Notes = DELIMITERS.iter().filter(|(c, _)| *c == delimiter).map(|(_, name)| (*name).into()).collect();
    let sample = sample(records.clone());
    if sample.is_empty() {
        return records.take(1).try_fold((List::default(), notes), |empty, record| record.map(|_| empty));
    }
    let at = find_header(&sample, column)?;
    let header = &sample[at];
    if let (None, Some(cell)) = (column, sign_of_a_row(&sample, at)) {
        ensure!(
            sample.iter().all(|record| record.extent() == 1),
            "line {} has {}, which looks like data and not like a column's name. Add a header line above it, \
             or if it is one, name the item's column.",
            header.line,
            excerpt(cell)
        );
        notes.push("no header".to_owned());
        return Ok((headless(records)?, notes));
    }
    if header.line > first_line {
        notes.push(format!("header on line {}", header.line));
    }
    let list = rows(header, records.skip(at + 1), column, &mut notes)?;
    columns::note_empty_items(&list, &mut notes);
    if !list.is_empty() && list.row(list.len()).cells.iter().any(|cell| is_total(cell)) {
        notes.push("the last item looks like a row of totals".to_owned());
    }
    Ok((list, notes))
}

fn is_total(cell: &[u8]) -> bool {
    ["total", "totals", "grand total", "sum"].iter().any(|word| cell.trim_ascii().eq_ignore_ascii_case(word.as_bytes()))
}

fn headless(records: Records) -> Result<List> {
    let mut list = List::default();
    for record in records {
        let record = record?;
        ensure!(record.extent() == 1, "line {} has several cells, and there is no header. Add one.", record.line);
        columns::push(&mut list, &[record.cells[0].as_bytes()], || record.line)?;
    }
    Ok(list)
}

fn rows<'a>(
    header: &Record,
    records: impl Iterator<Item = Result<Record<'a>>> + Clone,
    column: Option<&str>,
    notes: &mut Notes,
) -> Result<List> {
    let mut used: Vec<bool> = header.cells.iter().map(|name| !name.trim().is_empty()).collect();
    if used.contains(&false) {
        for record in records.clone().take(super::MAX_ITEMS).flatten() {
            used.iter_mut().zip(&record.cells).for_each(|(used, cell)| *used |= !cell.trim().is_empty());
        }
    }
    let kept: Vec<usize> = (0..used.len()).filter(|&at| used[at]).collect();
    let names = column_names(header, &kept, notes);
    // An unnamed first column is a row number, as pandas and R write it.
    let first_named = kept.iter().position(|&at| !header.cells[at].trim().is_empty()).unwrap_or(0);
    let item_column = column.map_or(Ok(first_named), |column| columns::find(&names, column))?;
    // In `a, b, c` the space belongs to the comma.
    let is_spaced = header.extent() > 1 && header.cells[1..header.extent()].iter().all(|name| name.starts_with(' '));

    let (mut list, mut repeats) = (List::table(names, item_column), 0);
    for record in records {
        let record = record?;
        ensure!(
            record.extent() <= used.len(),
            "line {} has {} cells, but the header on line {} has {}. Put quotes around a cell that holds the delimiter.",
            record.line,
            record.extent(),
            header.line,
            used.len()
        );
        if kept.len() > 1 && record.cells == header.cells {
            repeats += 1;
            continue;
        }
        let cells = kept.iter().map_while(|&at| {
            let cell = record.cells.get(at)?;
            Some(cell.strip_prefix(' ').filter(|_| is_spaced && at > 0).unwrap_or(cell))
        });
        columns::push(&mut list, &cells.collect::<Vec<_>>(), || record.line)?;
    }
    if repeats > 0 {
        notes.push(format!("{repeats} repeat{} of the header skipped", if repeats == 1 { "" } else { "s" }));
    }
    Ok(list)
}

fn column_names(header: &Record, kept: &[usize], notes: &mut Notes) -> Vec<String> {
    let (mut seen, mut renamed) = (HashSet::new(), None);
    let names = kept.iter().map(|&at| match header.cells[at].split_whitespace().collect::<Vec<_>>().join(" ") {
        name if name.is_empty() => format!("column{}", at + 1),
        name if seen.insert(name.clone()) => name,
        name => renamed.insert(format!("{name}_{}", at + 1)).clone(),
    });
    let names = names.collect();
    notes.extend(renamed.map(|name| format!("a repeated column name became {}", excerpt(&name))));
    names
}

/// Excel's `sep=;` line, and the text after it.
fn declared_delimiter(text: &str) -> Option<(char, &str)> {
    let (line, rest) = text.split_once('\n')?;
    let declared = line.trim_matches('"').strip_prefix("sep=")?.chars().next()?;
    DELIMITERS.iter().any(|(delimiter, _)| *delimiter == declared).then_some((declared, rest))
}

fn sample(records: Records<'_>) -> Vec<Record<'_>> {
    records.take(SAMPLE).map_while(Result::ok).collect()
}

/// The one that splits most records into the same number of cells, the first of them included.
fn likeliest_delimiter(text: &str, usual: char, column: Option<&str>) -> Option<char> {
    let scores = DELIMITERS.iter().rev().filter_map(|&(delimiter, _)| {
        let sample = sample(Records::new(text, 1, delimiter));
        let (width, count) = commonest(sample.iter().map(|record| record.cells.len()).filter(|&width| width > 1))?;
        // Otherwise this is one column, some of whose cells hold the character.
        let first_wide = sample.iter().position(|record| record.cells.len() > 1)?;
        // A spreadsheet puts no quotes around a cell for holding a character that is not its delimiter.
        let is_one_column = match column {
            Some(column) => sample.iter().rposition(|record| record.names(column)).is_some_and(|at| at < first_wide),
            None => is_prose_under_a_name(&sample, first_wide) && is_no_table(&sample, first_wide),
        };
        let starts_with_names =
            sample[first_wide].filled().any(|cell| !is_data(cell)) && (delimiter == usual || !is_one_column);
        let is_most = count * 2 >= sample.len() || count + 4 >= sample.len() && count > 1;
        let is_first = sample[0].cells.len() > 1;
        (is_first || is_most && starts_with_names).then_some(((count, delimiter == usual, width), delimiter))
    });
    scores.max_by_key(|(score, _)| *score).map(|(_, delimiter)| delimiter)
}

/// Whether a name stands above the record at `at`, or those below are too ragged or too like it for it to be their header.
fn is_no_table(sample: &[Record], at: usize) -> bool {
    let (first, rest) = (&sample[at], &sample[at + 1..]);
    let repeats = |row: &Record| row.cells.iter().zip(&first.cells).any(|(cell, above)| cell == above);
    sample[at - 1].filled().all(is_usual_name)
        || rest.iter().any(|row| row.cells.len() != first.cells.len() || repeats(row))
}
