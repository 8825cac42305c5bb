//! One stream of a child, copied from a pipe to a file.
//!
//! A child that had the file itself would truncate it by reopening `/dev/stderr`, and no limit could be kept.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Ending;
use crate::system::{is_shortage, make_private};

/// Also the size that a busy pipe grows to.
pub const BUFFER: usize = 1 << 20;

pub struct Output {
    /// `None` after its end.
    pub pipe: Option<PipeReader>,
    pub bytes: u64,
    file: File,
    path: PathBuf,
}

impl Output {
    pub fn open(path: &Path) -> Result<(Self, PipeWriter), Ending> {
        let failed = |error| unwritable(path, &error);
        let (pipe, writer) = io::pipe().map_err(failed)?;
        rustix::io::ioctl_fionbio(&pipe, true).map_err(|error| failed(error.into()))?;
        Ok((Self { pipe: Some(pipe), bytes: 0, file: create(path).map_err(failed)?, path: path.to_owned() }, writer))
    }

    /// Takes what is waiting, and returns how much.
    pub fn read(&mut self, buffer: &mut [u8]) -> usize {
        let Some(pipe) = &mut self.pipe else { return 0 };
        let length = match pipe.read(buffer) {
            Ok(length @ 1..) => length,
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => return 0,
            _ => {
                self.pipe = None;
                return 0;
            }
        };
        if self.bytes < BUFFER as u64 && self.bytes + length as u64 >= BUFFER as u64 {
            self.widen();
        }
        length
    }

    /// Lets the pipe hold more, where the system allows. Each user's pipes share a quota, so few should.
    pub fn widen(&self) {
        #[cfg(target_os = "linux")]
        let _ = self.pipe.as_ref().map(|pipe| rustix::pipe::fcntl_setpipe_size(pipe, BUFFER));
    }

    /// Saves at most `room` bytes, and returns how many.
    pub fn write(&mut self, bytes: &[u8], room: u64) -> Result<usize, Ending> {
        let length = bytes.len();
        let kept = (length as u64).min(room) as usize;
        let written = self.file.write_all(&bytes[..kept]).map_err(|error| unwritable(&self.path, &error));
        self.bytes += kept as u64;
        let result = written.and(if kept < length { Err(Ending::TooMuchOutput) } else { Ok(length) });
        if result.is_err() {
            self.pipe = None;
        }
        result
    }

    /// Puts the file back if it was deleted while we wrote to it.
    pub fn close(mut self) {
        if self.bytes > 0 && self.file.metadata().is_ok_and(|metadata| metadata.nlink() == 0) {
            let _ = self.file.rewind().and_then(|()| io::copy(&mut self.file, &mut create(&self.path)?));
        }
    }
}

fn create(path: &Path) -> io::Result<File> {
    let open = || File::options().read(true).write(true).create(true).truncate(true).open(path);
    match (open(), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == ErrorKind::NotFound => make_private(folder).and_then(|()| open()),
        (result, _) => result,
    }
}

/// How a process ends when one of its files cannot be written.
pub fn unwritable(path: &Path, error: &io::Error) -> Ending {
    let why = format!("cannot write {}: {error}", path.display());
    if is_shortage(error) { Ending::Shortage(why) } else { Ending::Unwritable(why) }
}
