//! Reading a journal: one JSON object a line, after a line with its format.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use super::format1;
use crate::run::state::{Entry, FORMAT, State};

const MOST_DAMAGED_LINES: usize = 10;

/// The fold of a journal's first `offset` bytes.
pub struct Replay {
    /// Copied on write, so a reader's snapshot costs nothing unless the run moves on meanwhile.
    pub state: Arc<State>,
    pub offset: u64,
    pub format: u32,
    pub lines: u64,
}

#[derive(serde::Deserialize)]
struct Header {
    version: u32,
}

pub fn header() -> String {
    format!("{{\"version\":{FORMAT}}}\n")
}

impl Replay {
    pub fn new(total: usize) -> Self {
        Self { state: Arc::new(State::new(total)), offset: 0, format: FORMAT, lines: 0 }
    }

    /// Applies the whole lines of `rest`, which begins at `offset`. `accept` sees each entry first, with where it begins,
    /// and may end the reading before it. Returns false if it did.
    pub fn read(&mut self, rest: impl Read, mut accept: impl FnMut(&Entry, u64) -> bool) -> io::Result<bool> {
        let (mut reader, mut line) = (BufReader::with_capacity(1 << 16, rest), Vec::new());
        while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            let state = Arc::make_mut(&mut self.state);
            let header = (self.lines == 0).then(|| serde_json::from_slice::<Header>(&line).ok()).flatten();
            let entry =
                if self.format == 1 { format1::upgrade(&line, state) } else { serde_json::from_slice(&line).ok() };
            match (header, entry.filter(|entry| entry.fits(state.counts.total()))) {
                (Some(Header { version }), _) => self.format = version,
                (_, Some(entry)) if !accept(&entry, self.offset) => return Ok(false),
                (_, Some(entry)) => state.apply(entry),
                // One bad line must not hide the others.
                _ if state.damaged_lines.len() < MOST_DAMAGED_LINES => state.damaged_lines.push(self.lines + 1),
                _ => {}
            }
            (self.offset, self.lines) = (self.offset + line.len() as u64, self.lines + 1);
            line.clear();
        }
        Ok(true)
    }
}
