//! A list from a file: tells its format and hands it to the reader for that.

use std::io::{ErrorKind, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};

use super::text::{self, Decoded};
use super::{List, MAX_LIST_BYTES, json, table};
use crate::system::files::{is_our_stream, is_pipe, open_at_once, wait_for_input};

const TOO_LARGE: &str = "it is larger than a list's limit of 256 MiB. Split it into several files.";
const SILENCE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Parsed {
    pub list: List,
    /// Such as "CSV with semicolons, UTF-16, header on line 3", so that a wrong guess shows.
    pub understood: String,
    /// Whether it was read as CSV or the like, with a header or without.
    pub is_table: bool,
}

/// `column` names the one that holds the items.
pub fn read_file(path: &Path, column: Option<&str>) -> Result<Parsed> {
    let parsed = read(path).and_then(|bytes| parse(&bytes, Some(path), column));
    parsed.map_err(|error| anyhow!("cannot make a list from {}: {error}", path.display()))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let file = match open_at_once(path) {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("there is no such file. Check the path."),
        Err(error) => bail!("{error}."),
    };
    let metadata = file.metadata()?;
    ensure!(!metadata.is_dir(), "it is a folder. To list its files, use a command such as find.");
    ensure!(metadata.is_file() || is_pipe(&metadata), "it is a device, not a file.");
    ensure!(metadata.len() <= MAX_LIST_BYTES as u64, TOO_LARGE);
    // A server's own streams carry the protocol.
    let is_ours = is_pipe(&metadata) && is_our_stream(&metadata);
    ensure!(!is_ours, "it is this program's own input or output. Name a file, or in a terminal use --from -.");

    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    let mut limited = (&file).take(MAX_LIST_BYTES as u64 + 1);
    while let Err(error) = limited.read_to_end(&mut bytes) {
        ensure!(error.kind() == ErrorKind::WouldBlock, "{error}.");
        ensure!(
            wait_for_input(&file, SILENCE),
            "it is a pipe, and nothing came for 10 s. Save the list to a file first."
        );
    }
    Ok(bytes)
}

/// The extension of `name` decides the format. Where it says nothing, the content does.
pub fn parse(bytes: &[u8], name: Option<&Path>, column: Option<&str>) -> Result<Parsed> {
    ensure!(bytes.len() <= MAX_LIST_BYTES, TOO_LARGE);
    let column = column.map(str::trim).filter(|column| !column.is_empty());
    let extension = name.and_then(Path::extension).map(|extension| extension.to_string_lossy().to_lowercase());
    let extension = extension.as_deref().unwrap_or_default();
    let (text, encoding) = match text::decode(bytes, name)? {
        Decoded::Text { text, encoding } => (text, encoding),
        Decoded::Names { separator } => {
            ensure!(column.is_none(), "it is a plain list of names, which has no columns. Leave out column.");
            let list = List::from_items(bytes.split(|&byte| byte == separator).filter(|name| !name.is_empty()))?;
            let understood = if separator == 0 { "NUL-separated items" } else { "lines, not all UTF-8, kept as bytes" };
            return Ok(Parsed { list, understood: understood.to_owned(), is_table: false });
        }
    };
    let mut is_table = false;
    let mut table = |column, delimiter| table::read(&text, column, delimiter).inspect(|_| is_table = true);
    let (list, mut notes) = match extension {
        _ if text.trim().is_empty() => (List::default(), vec!["an empty file".to_owned()]),
        "json" => json::read(&text, column, true)?,
        "jsonl" | "ndjson" => json::read(&text, column, false)?,
        "csv" => table(column, ',')?,
        "tsv" | "tab" => table(column, '\t')?,
        _ if json::recognises(&text) => json::read(&text, column, false)?,
        _ => match table::recognise(&text) {
            _ if column.is_some() => table(column, ',')?,
            // Spreadsheets save tabs as .txt, but commas in such a file are more likely part of its lines.
            Some(delimiter) if delimiter == '\t' || extension != "txt" => table(None, delimiter)?,
            Some(_) => (lines(&text)?, vec!["lines (name a column to read it as a table)".to_owned()]),
            None => (lines(&text)?, vec!["lines".to_owned()]),
        },
    };
    notes.splice(1..1, encoding.map(str::to_owned));
    Ok(Parsed { list, understood: notes.join(", "), is_table })
}

fn lines(text: &str) -> Result<List> {
    let mut list = List::default();
    for (at, line) in text.lines().map(str::trim).enumerate().filter(|(_, line)| !line.is_empty()) {
        list.push(&[line]).map_err(|error| anyhow!("line {}: {error}", at + 1))?;
    }
    Ok(list)
}
