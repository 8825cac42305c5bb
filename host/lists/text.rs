//! A file's bytes as UTF-8 with plain line ends, whatever saved it.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::system::OsStrExt;

pub enum Decoded<'a> {
    /// `encoding` is `None` for UTF-8.
    Text { text: Cow<'a, str>, encoding: Option<&'static str> },
    /// File names, whose bytes must stay as they are.
    Names { separator: u8 },
}

const NOT_TEXT: [(&[u8], &str); 8] = [
    (b"PK\x03\x04", "a spreadsheet or a zip archive. Save the sheet as CSV."),
    (b"\xd0\xcf\x11\xe0", "an Excel or other Office file. Save the sheet as CSV."),
    (b"\x1f\x8b", "compressed. Unpack it with gunzip."),
    (b"%PDF-", "a PDF. Save the list as text or CSV."),
    (b"PAR1\x15", "Parquet. Export it as CSV or JSON Lines."),
    (b"SQLite format 3\0", "a database. Export the table as CSV."),
    (b"\xff\xfe\0\0", "UTF-32. Save it as UTF-8."),
    (b"\0\0\xfe\xff", "UTF-32. Save it as UTF-8."),
];

pub fn decode<'a>(bytes: &'a [u8], name: Option<&Path>) -> Result<Decoded<'a>> {
    if let Some((_, what)) = NOT_TEXT.iter().find(|(start, _)| bytes.starts_with(start)) {
        bail!("it is {what}");
    }
    let marked = Encoding::for_bom(bytes).or_else(|| unmarked_utf16(bytes));
    let (encoding, body) = marked.map_or((UTF_8, bytes), |(encoding, mark)| (encoding, &bytes[mark..]));
    if encoding != UTF_8 {
        let text = encoding.decode_without_bom_handling_and_without_replacement(body);
        let text = text.context("it starts as UTF-16 and goes on as something else. Save it as UTF-8.")?;
        return Ok(Decoded::Text { text: plain_line_ends(text), encoding: Some("UTF-16") });
    }
    if let Some(nul) = memchr::memchr(0, body) {
        let is_binary = !body.ends_with(b"\0") && str::from_utf8(body).is_err() || body.windows(3).any(|w| w == [0; 3]);
        ensure!(!is_binary, "it is not text. Give lines, CSV, TSV, JSON or JSON Lines.");
        let is_stray = !body.ends_with(b"\0") && body.contains(&b'\n');
        let is_table = name.and_then(Path::extension).is_some_and(|extension| extension == "csv" || extension == "tsv");
        ensure!(
            !is_stray && !is_table,
            "line {} has a NUL byte, which no item can hold. Remove it.",
            line_after(&body[..nul])
        );
        return Ok(Decoded::Names { separator: 0 });
    }
    let error = match str::from_utf8(body) {
        Ok(text) => return Ok(Decoded::Text { text: plain_line_ends(text.into()), encoding: None }),
        Err(error) => error,
    };
    let (valid, rest) = body.split_at(error.valid_up_to());
    let start = valid.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
    let end = valid.len() + rest.iter().position(|&byte| byte == b'\n').unwrap_or(rest.len());
    let path = Path::new(OsStr::from_bytes(&body[start..end]));
    let folders = [Some(Path::new("")), name.and_then(Path::parent)];
    if folders.iter().flatten().any(|folder| folder.join(path).symlink_metadata().is_ok()) {
        return Ok(Decoded::Names { separator: b'\n' });
    }
    // Windows-1252 hardly ever happens to be valid UTF-8 for a whole line.
    let is_utf8 = |line: &[u8]| !line.is_ascii() && str::from_utf8(line).is_ok();
    ensure!(
        !body.split(|&byte| byte == b'\n').any(is_utf8),
        "line {} is not UTF-8, though other lines are. Retype that line, or save the file in one encoding.",
        line_after(valid)
    );
    let text = WINDOWS_1252.decode_without_bom_handling(body).0;
    Ok(Decoded::Text { text: plain_line_ends(text), encoding: Some("Windows-1252") })
}

fn line_after(before: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', before).count() + 1
}

/// Told from a list of one-letter names with NULs between them by its line ends.
fn unmarked_utf16(bytes: &[u8]) -> Option<(&'static Encoding, usize)> {
    let units = &bytes.as_chunks::<2>().0[..(bytes.len() / 2).min(4096)];
    let fits = |high: usize| {
        let narrow: Vec<u8> = units.iter().filter(|unit| unit[high] == 0).map(|unit| unit[1 - high]).collect();
        narrow.len() * 2 > units.len() && !narrow.contains(&0) && narrow.iter().any(|byte| b"\n\r[{".contains(byte))
    };
    [(UTF_16LE, 1), (UTF_16BE, 0)].into_iter().find(|&(_, high)| fits(high)).map(|(encoding, _)| (encoding, 0))
}

/// Also drops the marks that joining files leaves at the start of a line, DOS's end-of-file character, and the fence
/// that a model puts around its answer.
fn plain_line_ends(mut text: Cow<'_, str>) -> Cow<'_, str> {
    for (odd, plain) in [("\r\r\n", "\n"), ("\r\n", "\n"), ("\r", "\n"), ("\n\u{feff}", "\n")] {
        if text.contains(odd) {
            text = text.replace(odd, plain).into();
        }
    }
    if text.starts_with('\u{feff}') || text.ends_with('\x1a') {
        text = text.trim_start_matches('\u{feff}').trim_end_matches('\x1a').to_owned().into();
    }
    let fenced = text.strip_prefix("```").and_then(|rest| rest.trim_end().strip_suffix("\n```"));
    fenced.and_then(|rest| Some(rest[rest.find('\n')?..].to_owned())).map_or(text, Cow::Owned)
}
