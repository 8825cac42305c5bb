//! Our own stdin, stdout and stderr. A parent such as Node may have set `O_NONBLOCK` on them, and since it shares that
//! flag with us, we wait and do not clear it.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, poll};

pub struct Blocking<T>(T);

pub fn stdin() -> Blocking<io::Stdin> {
    Blocking(io::stdin())
}

pub fn stdout() -> Blocking<io::Stdout> {
    Blocking(io::stdout())
}

pub fn stderr() -> Blocking<io::Stderr> {
    Blocking(io::stderr())
}

impl<T: AsFd> Blocking<T> {
    fn when<R>(&mut self, ready: PollFlags, mut act: impl FnMut(&mut T) -> io::Result<R>) -> io::Result<R> {
        loop {
            match act(&mut self.0) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&self.0, ready)], None))?;
        }
    }
}

impl<T: AsFd + Read> Read for Blocking<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when(PollFlags::IN, |stream| stream.read(buffer))
    }
}

impl<T: AsFd + Write> Write for Blocking<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when(PollFlags::OUT, |stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.when(PollFlags::OUT, Write::flush)
    }
}
