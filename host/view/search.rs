//! A regular expression over items' output, in flat memory and bounded time.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use regex::bytes::{Regex, RegexBuilder};

use super::View;
use super::text::{clip, printable};
use crate::run::Stream;
use crate::system::processor_time;

const CHUNK: u64 = 1 << 20;
/// Of a line longer than a chunk, this much is searched again with the next.
const OVERLAP: usize = 4096;
/// A search cannot be stopped, so it is given about this much at a time.
const STEP: usize = 16 << 10;
/// What a pattern may cost. An ordinary one takes a nanosecond or two for a byte.
const ALLOWANCE: Duration = Duration::from_secs(3);
const PER_BYTE: Duration = Duration::from_nanos(250);
const MOST_LINES: usize = 3;

pub struct Search<'a> {
    regex: Regex,
    /// Replies show none, so a pattern copied from one has none.
    colours: Regex,
    buffer: Vec<u8>,
    time_left: Duration,
    cancelled: Option<&'a AtomicBool>,
}

impl<'a> Search<'a> {
    pub fn new(pattern: &str, cancelled: Option<&'a AtomicBool>) -> Result<Self> {
        let regex = RegexBuilder::new(pattern).multi_line(true).crlf(true).build().map_err(|error| {
            let why = error.to_string();
            let why = why.lines().last().unwrap_or_default().trim_start_matches("error: ");
            anyhow!("`match` is not a valid regular expression: {why}. Put \\ before a character meant literally.")
        })?;
        let colours = Regex::new(r"\x1b\[[0-9;]*[mK]")?;
        Ok(Self { regex, colours, buffer: Vec::new(), time_left: ALLOWANCE, cancelled })
    }

    /// The item's first matching lines, if it has any.
    pub fn item(&mut self, view: &View, index: usize) -> Result<Option<String>> {
        let (item, mut lines) = (view.state.item(index), Vec::new());
        let check = view.spec.check.is_some().then_some(Stream::Check);
        for stream in [Stream::Stdout, Stream::Stderr].into_iter().chain(check).filter(|it| view.may_have(index, *it)) {
            let path = view.run.outputs.path(index, stream);
            match File::open(&path) {
                Ok(file) => self.scan(file, &mut lines)?,
                Err(error) if error.kind() != ErrorKind::NotFound => bail!("cannot read {}: {error}.", path.display()),
                // An agent's answer is its output, and is in the record.
                Err(_) if item.answer().is_none() && view.is_gone(index, stream) => bail!(view.gone(index, stream)),
                Err(_) => {}
            }
        }
        if let Some(answer) = item.answer().filter(|_| lines.is_empty()) {
            self.scan(view.run.open_answer(answer)?, &mut lines)?;
        }
        if let Some(error) = item.error.as_ref().filter(|_| lines.is_empty()) {
            self.scan(error.line.as_bytes(), &mut lines)?;
        }
        if let Some(extra) = lines.get_mut(MOST_LINES) {
            "…".clone_into(extra);
        }
        Ok((!lines.is_empty()).then(|| lines.join("\n")))
    }

    fn scan(&mut self, mut input: impl Read, lines: &mut Vec<String>) -> Result<()> {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.clear();
        let mut starts_mid_line = false;
        while lines.len() <= MOST_LINES {
            let is_last = ((&mut input).take(CHUNK).read_to_end(&mut buffer)? as u64) < CHUNK;
            let line_end = memchr::memrchr(b'\n', &buffer).filter(|at| !is_last || at + 1 == buffer.len());
            let ends_mid_line = line_end.is_none() && !is_last;
            let text = self.colours.replace_all(&buffer[..line_end.unwrap_or(buffer.len())], b"");
            // Where a line was cut, neither `^` nor `$` may match.
            let mut from = usize::from(starts_mid_line);
            while lines.len() <= MOST_LINES && from < text.len() {
                let step = text.len().min(from + STEP);
                let to = memchr::memchr(b'\n', &text[step..]).map_or(text.len(), |at| step + at);
                let is_whole = |found: &Range<usize>| !ends_mid_line || found.end < text.len();
                let Some(found) = self.find(&text[..to], from)?.filter(is_whole) else {
                    from = to + 1;
                    continue;
                };
                let start = memchr::memrchr(b'\n', &text[..found.start]).map_or(0, |at| at + 1);
                let end = memchr::memchr(b'\n', &text[found.start..]).map_or(text.len(), |at| found.start + at);
                let start = start.max(found.start.saturating_sub(80));
                lines.push(clip(printable(&text[start..end.min(start + 400)]).trim(), 200));
                from = end + 1;
            }
            if is_last {
                break;
            }
            buffer.drain(..line_end.map_or(buffer.len().saturating_sub(OVERLAP), |at| at + 1));
            starts_mid_line = ends_mid_line;
        }
        self.buffer = buffer;
        Ok(())
    }

    /// Where the first match starts, and the earliest that one ends.
    fn find(&mut self, text: &[u8], from: usize) -> Result<Option<Range<usize>>> {
        // A long line is searched whole only once its pieces have shown that this is affordable.
        if text.len() - from > 2 * STEP {
            for piece in text[from..].chunks(STEP) {
                self.metered(piece.len(), |regex| regex.is_match(piece))?;
            }
        }
        self.metered(text.len() - from, |regex| {
            let end = regex.shortest_match_at(text, from)?;
            Some(regex.find_at(text, from)?.start()..end)
        })
    }

    fn metered<T>(&mut self, bytes: usize, search: impl FnOnce(&Regex) -> T) -> Result<T> {
        ensure!(!self.cancelled.is_some_and(|it| it.load(Ordering::Relaxed)), "the search was cancelled.");
        ensure!(
            !self.time_left.is_zero(),
            "`match` is too slow on this output. Use a simpler pattern, with no long repeat such as .{{1000}}."
        );
        // The clock on the wall would blame a pattern for a machine that a run keeps busy.
        let began = processor_time();
        let found = search(&self.regex);
        let took = processor_time().saturating_sub(began);
        self.time_left = (self.time_left + PER_BYTE * bytes as u32).saturating_sub(took).min(ALLOWANCE);
        Ok(found)
    }
}
