//! Bytes as text, and as plain items.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs::{Encoding, UTF_8};

use crate::system::OsStrExt;

const BOM: &[u8] = b"\xEF\xBB\xBF";
const NOT_TEXT: [(&[u8], &str); 6] = [
    (b"\x1f\x8b", "compressed. Unpack it with gunzip."),
    (b"%PDF-", "a PDF. Save the list as text or CSV."),
    (b"PAR1\x15", "Parquet. Export it as CSV or JSON Lines."),
    (b"SQLite format 3\0", "a database. Export the table as CSV."),
    (b"\xff\xfe\0\0", "UTF-32. Save it as UTF-8."),
    (b"\0\0\xfe\xff", "UTF-32. Save it as UTF-8."),
];

/// As UTF-8, if a BOM or the caller names another encoding, which is then given too. Other bytes stay as they are.
pub fn decode<'a>(bytes: &'a [u8], label: Option<&str>) -> Result<(Cow<'a, [u8]>, Option<&'static str>)> {
    if let Some((_, what)) = NOT_TEXT.iter().find(|(start, _)| bytes.starts_with(start)) {
        bail!("it is {what}");
    }
    let named = label.map_or(Some(UTF_8), |label| Encoding::for_label_no_replacement(label.as_bytes()));
    let named = named.context("that encoding is unknown. Give one such as windows-1252, shift_jis or utf-16le.")?;
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((named, 0));
    if encoding != UTF_8 {
        let (text, _, is_broken) = encoding.decode(bytes);
        let line = line_after(text.split('\u{fffd}').next().unwrap_or_default().as_bytes());
        ensure!(!is_broken, "line {line} is not {}. Give the right encoding, or save it as UTF-8.", encoding.name());
        return Ok((text.into_owned().into_bytes().into(), Some(encoding.name())));
    }
    if bytes.contains(&0) {
        let is_names = bytes.trim_ascii_end().ends_with(b"\0") || str::from_utf8(bytes).is_ok();
        let is_text = (is_names || is_wide(bytes)) && !bytes.windows(3).any(|three| three == [0; 3]);
        ensure!(is_text, "it is not text. Give lines, CSV, TSV, JSON, JSON Lines or a workbook.");
        ensure!(!is_wide(bytes), "line 1 is not UTF-8, and looks like UTF-16. Give encoding, such as utf-16le.");
    }
    Ok((bytes[mark..].into(), None))
}

/// UTF-16 would pass for names of one letter with NULs between them, but for its line ends.
fn is_wide(bytes: &[u8]) -> bool {
    let units = &bytes.as_chunks::<2>().0[..(bytes.len() / 2).min(4096)];
    [0, 1].into_iter().any(|high| {
        let narrow: Vec<u8> = units.iter().filter(|unit| unit[high] == 0).map(|unit| unit[1 - high]).collect();
        narrow.len() * 2 > units.len() && !narrow.contains(&0) && narrow.iter().any(|byte| b"\n\r[{".contains(byte))
    })
}

pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| {
        let line = line_after(&bytes[..error.valid_up_to()]);
        anyhow!("line {line} is not UTF-8. Give its encoding, such as windows-1252, windows-1251 or shift_jis.")
    })
}

pub fn line_after(before: &[u8]) -> usize {
    let ends_line = |at: &usize| before[*at] == b'\n' || !matches!(before.get(at + 1), Some(b'\n' | b'\r'));
    memchr::memchr2_iter(b'\n', b'\r', before).filter(ends_line).count() + 1
}

/// Without a second BOM, DOS's end-of-file character, or the fence that a model puts around its answer.
pub fn unwrapped(bytes: &[u8]) -> &[u8] {
    let bytes = bytes.strip_prefix(BOM).unwrap_or(bytes);
    let fenced = bytes.strip_prefix(b"```").and_then(|rest| rest.trim_ascii_end().strip_suffix(b"\n```"));
    let inside = fenced.and_then(|rest| Some(&rest[memchr::memchr(b'\n', rest)?..]));
    inside.or(bytes.strip_suffix(b"\x1a")).unwrap_or(bytes)
}

/// Lines without the blank ones, trimmed unless they name a file in `folder` as they stand. Bytes with a NUL, as from
/// `find -print0`, are split there and kept exact.
pub fn plain_items<'a>(bytes: &'a [u8], folder: &'a Path) -> impl Iterator<Item = &'a [u8]> {
    let (bytes, separator) = match memchr::memrchr(0, bytes) {
        Some(last) if bytes[last + 1..].trim_ascii().is_empty() => (&bytes[..last], 0),
        Some(_) => (bytes, 0),
        None => (bytes, if bytes.contains(&b'\n') { b'\n' } else { b'\r' }),
    };
    let item = move |line: &'a [u8]| {
        let trimmed = str::from_utf8(line).map(|line| line.trim_start_matches('\u{feff}').trim().as_bytes());
        let trimmed = if separator == 0 { line } else { trimmed.unwrap_or(line.trim_ascii()) };
        let is_file = |name: &&[u8]| folder.join(OsStr::from_bytes(name)).symlink_metadata().is_ok();
        let forms = [line, line.strip_suffix(b"\r").unwrap_or(trimmed)];
        forms.into_iter().filter(|form| form.len() > trimmed.len()).find(is_file).unwrap_or(trimmed)
    };
    bytes.split(move |byte| *byte == separator).map(item).filter(|item| !item.is_empty())
}
