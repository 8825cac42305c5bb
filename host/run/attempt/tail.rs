//! Following a file that the guard is writing, line by line.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// A longer line is handed over in pieces, so that memory stays flat.
const LONGEST_LINE: usize = 16 << 20;
const CHUNK: u64 = 256 << 10;

pub struct Tail {
    file: File,
    partial: Vec<u8>,
    /// Where that begins.
    offset: u64,
}

impl Tail {
    /// Makes the file, so that it is there to follow before the process starts.
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(true).open(path)?;
        Ok(Self { file, partial: Vec::new(), offset: 0 })
    }

    /// The lines in the next chunk, each with where it ends, or `None` if nothing new has been written.
    pub fn lines(&mut self) -> Option<Vec<(String, u64)>> {
        let before = self.partial.len();
        (&self.file).take(CHUNK).read_to_end(&mut self.partial).ok().filter(|length| *length > 0)?;
        let end = match memchr::memrchr(b'\n', &self.partial[before..]) {
            Some(newline) => before + newline + 1,
            None if self.partial.len() + CHUNK as usize > LONGEST_LINE => self.partial.len(),
            None => 0,
        };
        let lines = self.partial[..end].split_inclusive(|byte| *byte == b'\n').map(|line| {
            self.offset += line.len() as u64;
            (String::from_utf8_lossy(line).lines().next().unwrap_or_default().to_owned(), self.offset)
        });
        let lines = lines.collect();
        self.partial.drain(..end);
        Some(lines)
    }

    /// A last line that has no newline.
    pub fn rest(&mut self) -> Option<(String, u64)> {
        let rest = std::mem::take(&mut self.partial);
        (!rest.is_empty()).then(|| (String::from_utf8_lossy(&rest).into_owned(), self.offset + rest.len() as u64))
    }
}
