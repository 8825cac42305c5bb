//! Tables as spreadsheets and people write them: finds the delimiter, and makes a list of the rows under the header.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::columns::{self, MAX_COLUMNS, Notes, excerpt};
use super::records::{Record, records};
use super::{List, MAX_ITEMS, Reading, formula, header};

const DELIMITERS: [(u8, &str); 4] =
    [(b',', "CSV"), (b'\t', "TSV"), (b';', "CSV with semicolons"), (b'|', "CSV with bars")];
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];
/// Far above a row's limit. The layout is judged by so many bytes, and a longer line is not split into cells.
const MUCH: usize = 4 << 20;
/// How many records the layout is judged by.
pub const SAMPLE: usize = 200;

/// The delimiter, if text that nothing else calls a table is clearly one.
pub fn recognise(text: &str) -> Option<u8> {
    let delimiter = likeliest_delimiter(text, b',', &Reading::default()).filter(|&delimiter| delimiter != b'|')?;
    let sample = sample(text, delimiter);
    let (names, rows) = sample[header::find(&sample, None).ok()?..].split_first()?;
    // Prose has a space after its commas.
    let is_word = |cell: &str| !cell.starts_with(' ') && !cell.contains(['/', '=', '$', '&', '>']);
    let are_names = names.cells.iter().all(|cell| cell.len() <= 40 && is_word(cell) && header::kind(cell).is_none());
    let is_even = !rows.is_empty() && rows.iter().all(|row| row.cells.len() == names.cells.len());
    (is_even && are_names && rows.len() * 2 + 4 >= sample.len() || text.starts_with("sep=")).then_some(delimiter)
}

/// `usual` is the delimiter that the file's name suggests.
pub fn read(text: &str, reading: &Reading, usual: u8) -> Result<(List, Notes)> {
    ensure!(text.split(['\n', '\r']).all(|line| line.len() <= MUCH), "a row may have 1 MiB, and one has far more.");
    let delimiter = likeliest_delimiter(text, usual, reading).unwrap_or(usual);
    // In `a, b, c` the space belongs to the comma, if it is before every cell that needs no quotes.
    let has_space =
        |cell: &str| cell.is_empty() || cell.starts_with(' ') || cell.contains([delimiter.into(), '"', '\n']);
    let is_spaced = |row: &Record| row.cells.iter().skip(1).all(has_space);
    let (sample, spaces) = (sample(text, delimiter), Regex::new(&format!(r#"("[^"]*")|(\x{delimiter:02x}) "#))?);
    let is_spaced = sample.iter().all(is_spaced)
        && sample.iter().any(|row| row.cells.iter().skip(1).any(|cell| cell.starts_with(' ')));
    let text = if is_spaced { spaces.replace_all(text, "$1$2") } else { text.into() };
    let name = DELIMITERS.iter().find(|(known, _)| *known == delimiter).map_or("", |(_, name)| name);
    from_records(&sample, || records(&text, delimiter), reading, vec![name.into()])
}

pub fn from_records<I>(sample: &[Record], all: impl Fn() -> I, how: &Reading, mut notes: Notes) -> Result<(List, Notes)>
where
    I: Iterator<Item = Result<Record>>,
{
    if sample.is_empty() {
        return all().next().transpose().map(|_| (List::default(), notes));
    }
    let known = how.header.or(formula::is_export(&sample[0]).then_some(sample[0].line));
    let line = known.map_or_else(|| header::line(sample, how.column()), Ok)?;
    let header = all().map_while(Result::ok).chain([Record::default()]).find(|record| record.line == line);
    let header = header.with_context(|| format!("no row starts on line {line}. Give another header, or 0."))?;
    notes.extend((line != 1).then(|| if line == 0 { "no header".into() } else { format!("header on line {line}") }));
    let below = || all().skip_while(|record| record.as_ref().is_ok_and(|record| record.line <= line));

    let mut used: Vec<bool> = header.cells.iter().map(|name| !name.trim().is_empty()).collect();
    // An unnamed first column is a row number, as pandas and R write it.
    let first_named = used.iter().position(|is_named| *is_named).unwrap_or(0);
    let may_hide = line == 0 || used.contains(&false);
    for record in below().take(if may_hide { MAX_ITEMS } else { 0 }).map_while(Result::ok) {
        used.resize(if how.header == Some(0) { used.len().max(record.extent()) } else { used.len().max(1) }, false);
        used.iter_mut().zip(&record.cells).for_each(|(used, cell)| *used |= !cell.trim().is_empty());
    }
    let kept: Vec<usize> = (0..used.len()).filter(|&at| used[at]).collect();
    ensure!(kept.len() <= MAX_COLUMNS, "it has more than 16,384 columns, the limit.");
    let mut tidy: fn(&str) -> &str = if formula::is_export(&header) { formula::unmarked } else { |cell| cell };
    let names = column_names(&header.cells.iter().map(tidy).collect(), &kept, &mut notes);
    let item = how.column().map_or(Ok(kept.partition_point(|at| *at < first_named)), |it| columns::find(&names, it))?;
    let is_bare = line == 0 && how.header.is_none();
    let (mut list, mut repeats) = (List::table(if is_bare { Vec::new() } else { names }, item), 0);
    for record in below() {
        let (record, width) = (record?, used.len());
        let (at, extent, fix) = (record.line, record.extent(), "Put quotes around a cell that holds the delimiter.");
        ensure!(extent <= width, "line {at} has {extent} cells, but the header on line {line} has {width}. {fix}");
        if list.is_empty() && record.is_rule() {
            tidy = str::trim;
        } else if kept.len() > 1 && record.cells == header.cells {
            repeats += 1;
        } else {
            let cells: Vec<_> = kept.iter().map_while(|&at| record.cells.get(at)).map(tidy).collect();
            columns::push(&mut list, &cells, || at)?;
        }
    }
    notes.extend((repeats > 0).then(|| format!("repeats of the header skipped: {repeats}")));
    let is_total = |cell: &&[u8]| TOTALS.iter().any(|word| cell.trim_ascii().eq_ignore_ascii_case(word.as_bytes()));
    let has_totals = !list.is_empty() && list.row(list.len()).cells.iter().any(is_total);
    notes.extend(has_totals.then(|| "the last item looks like a row of totals".to_owned()));
    Ok((list, notes))
}

fn column_names(header: &csv::StringRecord, kept: &[usize], notes: &mut Notes) -> Vec<String> {
    let (mut seen, mut renamed) = (HashSet::new(), None);
    let written = |at| header.get(at).unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
    let names = kept.iter().map(|&at| match written(at) {
        name if name.is_empty() => format!("column{}", at + 1),
        name if seen.insert(name.clone()) => name,
        name => renamed.insert(format!("{name}_{}", at + 1)).clone(),
    });
    let names = names.collect();
    notes.extend(renamed.map(|name| format!("a repeated column name became {}", excerpt(&name))));
    names
}

fn sample(text: &str, delimiter: u8) -> Vec<Record> {
    records(&text[..text.floor_char_boundary(MUCH)], delimiter).take(SAMPLE).map_while(Result::ok).collect()
}

/// The one that splits most records into the same number of cells, the header included. Excel's `sep=;` line
/// is then a title like any other.
fn likeliest_delimiter(text: &str, usual: u8, reading: &Reading) -> Option<u8> {
    let scores = DELIMITERS.iter().rev().filter_map(|&(delimiter, _)| {
        let mut sample = sample(text, delimiter);
        sample.retain(|record| Some(record.line) >= reading.header);
        let (width, count) = header::commonest(sample.iter().map(|it| it.cells.len()).filter(|&width| width > 1))?;
        let first = sample.iter().position(|record| record.cells.len() > 1)?;
        // Otherwise this is one column, some of whose cells hold the character: a spreadsheet quotes none for that.
        let is_ragged = sample[first..].iter().any(|row| row.cells.len() != width);
        let is_one_column = match reading.column() {
            Some(column) => sample.iter().rposition(|record| record.names(column)).is_some_and(|at| at < first),
            None => header::is_prose(&sample, first) && (is_ragged || header::has_usual_name(&sample[first - 1])),
        };
        let has_names = sample[first].filled().any(|cell| header::kind(cell).is_none()) && reading.header.is_none();
        let is_most = count * 2 >= sample.len() || count + 4 >= sample.len() && count > 1;
        let fits = first == 0 || is_most && has_names && (delimiter == usual || !is_one_column);
        fits.then_some(((count, delimiter == usual, width), delimiter))
    });
    scores.max_by_key(|(score, _)| *score).map(|(_, delimiter)| delimiter)
}
