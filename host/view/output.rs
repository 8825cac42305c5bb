//! One stream of one item, whole or a slice at a time.

use std::fs::File;
use std::io::{Cursor, ErrorKind, Read, Seek, SeekFrom};

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::View;
use super::excerpt::LONGEST;
use super::text::plural;
use crate::run::{Source, Status, Stream};

pub struct Slice {
    text: String,
    start: u64,
    end: u64,
    size: u64,
    /// The call for what follows, if anything does or may.
    next: Option<String>,
}

impl View<'_> {
    /// The stream's file, or the recorded answer if that is gone.
    pub fn open(&self, index: usize, stream: Stream) -> Result<Box<dyn Source + '_>> {
        let total = self.run.spec.total;
        ensure!(index <= total, "run {} has {}. Give an index from 1 to {total}.", self.id(), plural(total, "item"));
        let (item, path) = (self.state.item(index), self.run.outputs.path(index, stream));
        ensure!(item.attempts > 0, "item {index} has not run yet. Wait for the run, or resume it.");
        let error = match File::open(&path) {
            Ok(file) => return Ok(Box::new(file)),
            Err(error) => error,
        };
        ensure!(error.kind() == ErrorKind::NotFound, "cannot read {}: {error}.", path.display());
        let name = stream.name();
        match (stream, item.answer()) {
            (Stream::Patch, _) if self.run.spec.base.is_none() => bail!("only a run with worktree has patches."),
            (Stream::Patch, _) => Ok(Box::new(Cursor::new([]))),
            (Stream::Stdout, Some(answer)) => self.run.open_answer(answer),
            (Stream::Stdout | Stream::Stderr, _) if item.status == Status::Running || !self.may_have(index, stream) => {
                Ok(Box::new(Cursor::new([])))
            }
            (Stream::Stdout | Stream::Stderr, _) => bail!(self.gone(index, stream)),
            _ if !self.run.spec.output_dir.exists() => {
                bail!("the output files of run {} have been deleted.", self.id())
            }
            _ => Err(anyhow!("item {index} has no {name} stream. Read stdout or stderr.")),
        }
    }

    /// A negative offset counts from the end.
    pub fn slice(&self, index: usize, stream: Stream, offset: i64) -> Result<Slice> {
        let mut source = self.open(index, stream)?;
        let size = source.seek(SeekFrom::End(0))?;
        let mut start = if offset < 0 { size.saturating_sub(offset.unsigned_abs()) } else { size.min(offset as u64) };
        let most = self.budget.map_or(16 * LONGEST, |budget| budget.saturating_sub(160).max(16));
        let mut bytes = Vec::new();
        source.seek(SeekFrom::Start(start))?;
        source.take((size - start).min(most as u64)).read_to_end(&mut bytes)?;
        if offset < 0 && start > 0 {
            start += bytes.drain(..bytes.iter().take(3).take_while(|byte| **byte >> 6 == 2).count()).len() as u64;
        }
        // An invalid byte takes three to show.
        while String::from_utf8_lossy(&bytes).len() > most {
            bytes.truncate(bytes.len() * 3 / 4);
        }
        let growing = self.state.item(index).status == Status::Running;
        if growing || start + (bytes.len() as u64) < size {
            bytes.truncate(whole_characters(&bytes));
        }
        let end = start + bytes.len() as u64;
        let next = (end < size || growing).then(|| self.voice.read(self.id(), index, stream, end));
        Ok(Slice { text: String::from_utf8_lossy(&bytes).into_owned(), start, end, size, next })
    }
}

impl Slice {
    pub fn text(self) -> String {
        let Self { text, start, end, size, next } = self;
        let line_break = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        match next {
            Some(call) if end == size => format!("{text}{line_break}[Still running. Next: {call}]"),
            Some(call) => format!("{text}{line_break}[Bytes {start}-{end} of {size}. Next: {call}]"),
            None if text.is_empty() => format!("[Nothing here: the stream has {size} bytes.]"),
            None => text,
        }
    }

    pub fn json(self) -> Value {
        json!({ "text": self.text, "next_offset": self.next.map(|_| self.end) })
    }
}

/// The length without a last character that was cut short.
pub fn whole_characters(bytes: &[u8]) -> usize {
    let cut_short = |tail: &&[u8]| str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
    bytes.len() - bytes.utf8_chunks().last().map(|chunk| chunk.invalid()).filter(cut_short).map_or(0, <[u8]>::len)
}
