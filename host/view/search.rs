//! A regular expression over items' output, in flat memory.

use std::fs::File;
use std::io::Read;

use anyhow::{Result, anyhow};
use regex::bytes::{Regex, RegexBuilder};

use super::View;
use super::text::{clip, printable};
use crate::run::Stream;

const CHUNK: u64 = 1 << 20;
/// Of a line longer than a chunk, this much is searched again with the next.
const OVERLAP: usize = 4096;
const MOST_LINES: usize = 3;

pub struct Search {
    regex: Regex,
    /// Replies show none, so a pattern copied from one has none.
    colours: Regex,
    buffer: Vec<u8>,
}

impl Search {
    pub fn new(pattern: &str) -> Result<Self> {
        let regex = RegexBuilder::new(pattern).multi_line(true).crlf(true).build().map_err(|error| {
            let why = error.to_string();
            let why = why.lines().last().unwrap_or_default().trim_start_matches("error: ");
            anyhow!("`match` is not a valid regular expression: {why}. Put \\ before a character meant literally.")
        })?;
        Ok(Self { regex, colours: Regex::new(r"\x1b\[[0-9;]*[mK]")?, buffer: Vec::new() })
    }

    /// The item's first matching lines, if it has any.
    pub fn item(&mut self, view: &View, index: usize) -> Option<String> {
        let mut lines = Vec::new();
        let check = view.run.spec.check.is_some().then_some(Stream::Check);
        for stream in [Stream::Stdout, Stream::Stderr].into_iter().chain(check).filter(|it| view.may_have(index, *it)) {
            if let Ok(file) = File::open(view.run.outputs.path(index, stream)) {
                self.scan(file, &mut lines);
            }
        }
        let item = view.state.item(index);
        for recorded in item.answer().into_iter().chain(item.error.as_ref().map(|error| error.line.as_str())) {
            if lines.is_empty() {
                self.scan(recorded.as_bytes(), &mut lines);
            }
        }
        if let Some(extra) = lines.get_mut(MOST_LINES) {
            "…".clone_into(extra);
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    fn scan(&mut self, mut input: impl Read, lines: &mut Vec<String>) {
        let buffer = &mut self.buffer;
        buffer.clear();
        while lines.len() <= MOST_LINES {
            let is_last = (&mut input).take(CHUNK).read_to_end(buffer).map_or(true, |length| (length as u64) < CHUNK);
            let line_end = memchr::memrchr(b'\n', buffer).filter(|at| !is_last || at + 1 == buffer.len());
            let plain = self.colours.replace_all(&buffer[..line_end.unwrap_or(buffer.len())], b"");
            let (text, mut from) = (&plain[..], 0);
            while lines.len() <= MOST_LINES
                && from < text.len()
                && let Some(found) = self.regex.find_at(text, from)
            {
                let start = memchr::memrchr(b'\n', &text[..found.start()]).map_or(0, |at| at + 1);
                let end = memchr::memchr(b'\n', &text[found.start()..]).map_or(text.len(), |at| found.start() + at);
                let start = start.max(found.start().saturating_sub(80));
                lines.push(clip(printable(&text[start..end.min(start + 400)]).trim(), 200));
                from = end + 1;
            }
            if is_last {
                return;
            }
            buffer.drain(..line_end.map_or(buffer.len().saturating_sub(OVERLAP), |at| at + 1));
        }
    }
}
