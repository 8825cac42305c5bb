//! One stream of a child, copied from a pipe to a file.
//!
//! A child that has the file itself can truncate it by reopening `/dev/stderr`, and write past a limit until we look.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::process::Ending;
use crate::system::files::is_disk_full;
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
    pub fn open(path: &Path) -> Result<(Self, OwnedFd), Ending> {
        let failed = |error| unwritable(path, &error);
        let (pipe, writer) = io::pipe().map_err(failed)?;
        rustix::io::ioctl_fionbio(&pipe, true).map_err(|error| failed(error.into()))?;
        Ok((
            Self { pipe: Some(pipe), bytes: 0, file: create(path).map_err(failed)?, path: path.to_owned() },
            writer.into(),
        ))
    }

    /// For a child that writes to the file itself.
    pub fn open_unpiped(path: &Path) -> Result<(Self, OwnedFd), Ending> {
        let failed = |error| unwritable(path, &error);
        let file = create(path).map_err(failed)?;
        let writer = File::options().append(true).open(path).map_err(failed)?;
        Ok((Self { pipe: None, bytes: 0, file, path: path.to_owned() }, writer.into()))
    }

    /// How much such a child has written since the last look.
    pub fn growth(&mut self) -> u64 {
        let before = self.bytes;
        self.bytes = self.file.metadata().map_or(before, |file| file.len().max(before));
        self.bytes - before
    }

    /// Such a child may have failed for no fault of its own.
    pub fn full_disk(&self) -> Option<Ending> {
        is_disk_full(&self.file).then(|| unwritable(&self.path, &io::Error::from_raw_os_error(libc::ENOSPC)))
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
        // Each user's pipes share a quota, so only a busy one is made larger.
        #[cfg(target_os = "linux")]
        if self.bytes < BUFFER as u64 && self.bytes + length as u64 >= BUFFER as u64 {
            let _ = rustix::pipe::fcntl_setpipe_size(pipe, BUFFER);
        }
        length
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

    /// Puts the file back if it was deleted while we wrote to it. Gives the pipe, if something still holds it.
    pub fn close(mut self) -> Option<PipeReader> {
        if self.bytes > 0 && self.file.metadata().is_ok_and(|metadata| metadata.nlink() == 0) {
            let _ = self.file.rewind().and_then(|()| io::copy(&mut self.file, &mut create(&self.path)?));
        }
        self.pipe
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
