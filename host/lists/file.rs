//! A list from a file: tells its format and hands it to the reader for that.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags, fstat};

use super::text::{self, Decoded};
use super::{List, MAX_LIST_BYTES, json, table};

const TOO_LARGE: &str = "it is larger than a list's limit of 256 MiB. Split it into several files.";
const SILENCE: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };

#[derive(Debug)]
pub struct Parsed {
    pub list: List,
    /// Such as "CSV with semicolons, UTF-16, header on line 3", so that a wrong guess shows.
    pub understood: String,
}

/// `column` names the one that holds the items.
pub fn read_file(path: &Path, column: Option<&str>) -> Result<Parsed> {
    let parsed = read(path).and_then(|bytes| parse(&bytes, Some(path), column));
    parsed.map_err(|error| anyhow!("cannot make a list from {}: {error}", path.display()))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    // Opening a FIFO that has no writer would block.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
    let file = match rustix::fs::open(path, flags, Mode::empty()).map_err(std::io::Error::from) {
        Ok(descriptor) => File::from(descriptor),
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("there is no such file. Check the path."),
        Err(error) => bail!("{error}."),
    };
    let metadata = file.metadata()?;
    ensure!(!metadata.is_dir(), "it is a folder. To list its files, use a command such as find.");
    ensure!(metadata.is_file() || metadata.file_type().is_fifo(), "it is a device, not a file.");
    ensure!(metadata.len() <= MAX_LIST_BYTES as u64, TOO_LARGE);
    // A server's own streams carry the protocol.
    let is_ours =
        metadata.file_type().is_fifo() && (is_same(&file, std::io::stdin()) || is_same(&file, std::io::stdout()));
    ensure!(!is_ours, "it is this program's own input or output. Name a file, or in a terminal use --from -.");

    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    let mut limited = (&file).take(MAX_LIST_BYTES as u64 + 1);
    while let Err(error) = limited.read_to_end(&mut bytes) {
        ensure!(error.kind() == ErrorKind::WouldBlock, "{error}.");
        let ready = poll(&mut [PollFd::new(&file, PollFlags::IN)], Some(&SILENCE));
        ensure!(ready != Ok(0), "it is a pipe, and nothing came for 10 s. Save the list to a file first.");
    }
    Ok(bytes)
}

fn is_same(file: &File, stream: impl AsFd) -> bool {
    let identity = |descriptor| fstat(descriptor).ok().map(|stat| (stat.st_dev, stat.st_ino));
    identity(file.as_fd()) == identity(stream.as_fd())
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
            return Ok(Parsed { list, understood: understood.to_owned() });
        }
    };
    let (list, mut notes) = match extension {
        _ if text.trim().is_empty() => (List::default(), vec!["an empty file".to_owned()]),
        "json" => json::read(&text, column, true)?,
        "jsonl" | "ndjson" => json::read(&text, column, false)?,
        "csv" => table::read(&text, column, ',')?,
        "tsv" | "tab" => table::read(&text, column, '\t')?,
        _ if json::recognises(&text) => json::read(&text, column, false)?,
        _ => match table::recognise(&text) {
            _ if column.is_some() => table::read(&text, column, ',')?,
            // Spreadsheets save tabs as .txt, but commas in such a file are more likely part of its lines.
            Some(delimiter) if delimiter == '\t' || extension != "txt" => table::read(&text, None, delimiter)?,
            Some(_) => (lines(&text)?, vec!["lines (name a column to read it as a table)".to_owned()]),
            None => (lines(&text)?, vec!["lines".to_owned()]),
        },
    };
    notes.splice(1..1, encoding.map(str::to_owned));
    Ok(Parsed { list, understood: notes.join(", ") })
}

fn lines(text: &str) -> Result<List> {
    let mut list = List::default();
    for (at, line) in text.lines().map(str::trim).enumerate().filter(|(_, line)| !line.is_empty()) {
        list.push(&[line]).map_err(|error| anyhow!("line {}: {error}", at + 1))?;
    }
    Ok(list)
}
