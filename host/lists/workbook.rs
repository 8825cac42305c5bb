//! One sheet of a workbook, with the values that were stored.

use std::io::Cursor;

use anyhow::{Result, anyhow};
use calamine::{Data, Reader, SheetVisible};

use super::columns::{Notes, excerpt, same_name};
use super::records::Record;
use super::{List, Reading, table};

pub fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0")
}

pub fn read(bytes: &[u8], reading: &Reading) -> Result<(List, Notes)> {
    let unreadable = |error| anyhow!("it is not a workbook that can be read ({error}). Save the sheet as CSV.");
    let mut book = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(unreadable)?;
    let sheets = book.sheets_metadata().to_vec();
    let names = sheets.iter().take(30).map(|sheet| excerpt(&sheet.name)).collect::<Vec<_>>().join(", ");
    let sheet = sheets.iter().find(|sheet| match &reading.sheet {
        Some(wanted) => same_name(wanted, &sheet.name),
        None => sheet.visible == SheetVisible::Visible,
    });
    let name = &sheet.ok_or_else(|| anyhow!("it has no such sheet. Use one of: {names}."))?.name;
    let range = book.worksheet_range(name).map_err(unreadable)?;
    let record = |above: &mut usize, (line, row): (usize, &[Data])| {
        let record = Record { line, gap: line - *above - 1, cells: row.iter().map(text).collect() };
        *above = if record.extent() > 0 { line } else { *above };
        Some(record)
    };
    let first = range.start().map_or(1, |(row, _)| row as usize + 1);
    let records = || (first..).zip(range.rows()).scan(0, record).filter(|record| record.extent() > 0).map(Ok);
    let among = if sheets.len() > 1 && reading.sheet.is_none() { format!(" (of {names})") } else { String::new() };
    let sample: Vec<_> = records().take(table::SAMPLE).flatten().collect();
    table::from_records(&sample, records, reading, vec![format!("the sheet {}{among}", excerpt(name))])
}

fn text(cell: &Data) -> String {
    let Data::DateTime(time) = cell else { return cell.to_string() };
    let seconds = (time.as_f64().abs() * 86_400.0).round() as u64;
    if time.is_duration() || time.as_f64() < 1.0 {
        let sign = if time.as_f64() < 0.0 { "-" } else { "" };
        return format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
    format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}").replace("T00:00:00", "")
}
