//! A line between a process and a helper that it started, on which each sends the other JSON values.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::Mutex;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::system::lock;

pub struct Line {
    socket: UnixStream,
    sending: Mutex<()>,
}

impl Line {
    /// The other end is the helper's stdin.
    pub fn to(mut helper: Command) -> io::Result<(Self, Child)> {
        let (socket, theirs) = UnixStream::pair()?;
        let child = helper.stdin(OwnedFd::from(theirs)).spawn()?;
        Ok((Self { socket, sending: Mutex::default() }, child))
    }

    pub fn to_parent() -> io::Result<Self> {
        Ok(Self { socket: io::stdin().as_fd().try_clone_to_owned()?.into(), sending: Mutex::default() })
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        let _one_at_a_time = lock(&self.sending);
        (&self.socket).write_all(line.as_bytes())
    }

    /// The other side's `messages` end.
    pub fn hang_up(&self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Write);
    }

    /// For one reader, until the other side has gone.
    pub fn messages<T: DeserializeOwned>(&self) -> impl Iterator<Item = T> {
        BufReader::new(&self.socket).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok())
    }
}
