//! The append-only file of a run's entries, one JSON object a line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::run::state::{Entry, State};

/// Disk space set aside while a run is going, so that the items that end after the disk fills can still be recorded.
const RESERVE_BYTES: usize = 128 << 10;

pub struct Journal {
    file: Arc<File>,
    pub length: u64,
    reserve: PathBuf,
}

impl Journal {
    /// Opens it for its one owner, dropping what follows the last whole line, which ends at `length`.
    pub fn open(path: &Path, length: u64) -> io::Result<Self> {
        let file = File::options().append(true).open(path)?;
        if file.metadata()?.len() > length {
            file.set_len(length)?;
        }
        let reserve = path.with_file_name("reserve");
        let _ = std::fs::write(&reserve, vec![0; RESERVE_BYTES]);
        Ok(Self { file: Arc::new(file), length, reserve })
    }

    /// An error means that the run must stop, even if the entry then fitted into the reserve.
    pub fn append(&mut self, entry: &Entry) -> io::Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        self.write(&line).inspect_err(|_| {
            let _ = std::fs::remove_file(&self.reserve);
            let _ = self.write(&line);
        })
    }

    /// For flushing to disk without holding up other writers.
    pub fn file(&self) -> Arc<File> {
        self.file.clone()
    }

    fn write(&mut self, line: &[u8]) -> io::Result<()> {
        // Half a line would spoil the next one.
        (&*self.file).write_all(line).inspect_err(|_| drop(self.file.set_len(self.length)))?;
        self.length += line.len() as u64;
        Ok(())
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.reserve);
    }
}

/// Applies the whole lines after `offset`, and returns where they end.
pub fn replay(mut journal: impl io::Read + Seek, mut offset: u64, state: &mut State) -> io::Result<u64> {
    journal.seek(SeekFrom::Start(offset))?;
    let (mut reader, mut line) = (BufReader::with_capacity(1 << 16, journal), Vec::new());
    while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        offset += line.len() as u64;
        // The version line is no entry, and a line that a power cut garbled must not hide the others.
        if let Ok(entry) = serde_json::from_slice(&line) {
            state.apply(entry);
        }
        line.clear();
    }
    Ok(offset)
}
