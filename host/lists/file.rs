//! The one reader of files, stdin and commands' output: tells the format, and hands the bytes to the code for that.

use std::io::{ErrorKind, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;

use super::columns::Notes;
use super::{List, MAX_LIST_BYTES, json, table, text, workbook};
use crate::system::files::{is_our_stream, is_pipe, open_at_once, wait_for_input};

const TOO_LARGE: &str = "it is larger than a list's limit of 256 MiB. Split it into several files.";

/// What the caller says about the input.
#[derive(Debug, Default, Deserialize)]
pub struct Reading {
    /// The one that holds the items.
    pub column: Option<String>,
    /// Its line, or 0 if there is none.
    pub header: Option<usize>,
    pub encoding: Option<String>,
    pub sheet: Option<String>,
}

#[derive(Debug)]
pub struct Parsed {
    pub list: List,
    /// Such as "CSV with semicolons, UTF-16LE, header on line 3", so that a wrong guess shows.
    pub understood: String,
    /// Whether it was read as lines or names, with nothing to remark.
    pub is_plain: bool,
    /// Whether more was decided than its format, such as a sheet or a title to skip.
    pub has_choices: bool,
}

impl Reading {
    /// `folder` is where the items will run.
    pub fn file(&self, path: &Path, folder: &Path, give_up: &dyn Fn() -> bool) -> Result<Parsed> {
        let parsed = read(path, give_up).and_then(|bytes| self.parse(&bytes, Some(path), folder));
        parsed.map_err(|error| anyhow!("cannot make a list from {}: {error}", path.display()))
    }

    /// The extension of `name` decides the format. Where it says nothing, the content does. With no name, the bytes are
    /// what a program printed, and are a table only if the caller says so.
    pub fn parse(&self, bytes: &[u8], name: Option<&Path>, folder: &Path) -> Result<Parsed> {
        ensure!(bytes.len() <= MAX_LIST_BYTES, TOO_LARGE);
        let (list, mut notes) =
            if workbook::recognises(bytes) { workbook::read(bytes, self)? } else { self.text(bytes, name, folder)? };
        let has_choices = notes.len() > 1 || workbook::recognises(bytes);
        // An empty item can do harm, as in `rm -r out/$item`, but its row's other columns may be what is wanted.
        let empty = list.items().filter(|item| item.is_empty()).count();
        notes
            .extend((empty > 0).then(|| format!("{empty} {} empty", if empty == 1 { "item is" } else { "items are" })));
        let is_plain = matches!(&notes[..], [only] if only == "lines" || only == "NUL-separated items");
        Ok(Parsed { list, understood: notes.join(", "), is_plain, has_choices })
    }

    pub(super) fn column(&self) -> Option<&str> {
        self.column.as_deref().map(str::trim).filter(|column| !column.is_empty())
    }

    fn text(&self, bytes: &[u8], name: Option<&Path>, folder: &Path) -> Result<(List, Notes)> {
        ensure!(self.sheet.is_none(), "it is not a workbook, so it has no sheets. Leave out sheet.");
        let extension = name.map(|name| name.extension().unwrap_or_default().to_string_lossy().to_lowercase());
        let (extension, wants_table) = (extension.as_deref(), self.column().is_some() || self.header.is_some());
        let (bytes, encoding) = text::decode(bytes, self.encoding.as_deref())?;
        let bytes = if name.is_some() { text::unwrapped(&bytes) } else { &bytes };
        let plain = || List::from_items(text::plain_items(bytes, folder));
        if let Some(nul) = memchr::memchr(0, bytes) {
            let is_stray = name.is_some() && !bytes.ends_with(b"\0") && bytes.contains(&b'\n');
            let is_table = wants_table || matches!(extension, Some("csv" | "tsv"));
            ensure!(!is_stray && !is_table, "line {} has a NUL byte. Remove it.", text::line_after(&bytes[..nul]));
            return Ok((plain()?, vec!["NUL-separated items".into()]));
        }
        let (loose, exact) = (String::from_utf8_lossy(bytes), || text::utf8(bytes));
        let table = |delimiter| table::read(exact()?, self, delimiter);
        let json = |is_document| json::read(exact()?, self.column(), is_document);
        let lines = |remark: &str| {
            let remark = exact().map_or(" (not UTF-8, so kept as bytes: for text, give encoding)", |_| remark);
            anyhow::Ok((plain()?, vec![format!("lines{remark}")]))
        };
        let (list, mut notes) = match extension {
            None if !wants_table && let Some(list) = json::with_fields(&plain()?) => (list, vec!["JSON Lines".into()]),
            None if !wants_table => lines("")?,
            _ if loose.trim().is_empty() => (List::default(), vec!["an empty file".to_owned()]),
            Some("json") => json(true)?,
            Some("jsonl" | "ndjson") => json(false)?,
            Some("csv") => table(b',')?,
            Some("tsv" | "tab") => table(b'\t')?,
            _ if self.header.is_none() && json::recognises(&loose) => json(false)?,
            _ if wants_table => table(b',')?,
            _ => match table::recognise(&loose) {
                // Spreadsheets save tabs as .txt, but commas in such a file are more likely part of its lines.
                Some(delimiter) if delimiter == b'\t' || extension != Some("txt") => table(delimiter)?,
                Some(_) => lines(" (name a column to read it as a table)")?,
                None => lines("")?,
            },
        };
        notes.splice(1..1, encoding.map(str::to_owned));
        Ok((list, notes))
    }
}

fn read(path: &Path, give_up: &dyn Fn() -> bool) -> Result<Vec<u8>> {
    ensure!(path.try_exists().unwrap_or(true), "there is no such file. Check the path.");
    let file = open_at_once(path).map_err(|error| anyhow!("{error}."))?;
    let metadata = file.metadata()?;
    ensure!(!metadata.is_dir(), "it is a folder. To list its files, use a command such as find.");
    ensure!(metadata.is_file() || is_pipe(&metadata), "it is a device, not a file.");
    ensure!(metadata.len() <= MAX_LIST_BYTES as u64, TOO_LARGE);
    // A server's own streams carry the protocol.
    let is_ours = is_pipe(&metadata) && is_our_stream(&metadata);
    ensure!(!is_ours, "it is this program's own input or output. Name a file, or in a terminal use --from -.");

    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    let mut limited = (&file).take(MAX_LIST_BYTES as u64 + 1);
    loop {
        // A pipe that has had no writer yet would read as empty.
        if wait_for_input(&file, Duration::from_millis(50)) {
            let Err(error) = limited.read_to_end(&mut bytes) else { return Ok(bytes) };
            ensure!(error.kind() == ErrorKind::WouldBlock, "{error}.");
        }
        ensure!(!give_up(), "it is a pipe, and its writer has not finished. Save the list to a file first.");
    }
}
