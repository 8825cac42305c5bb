//! The server's handle on a guard process.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};

use super::protocol::{self, Ended, Ending, Launch, Reply, Request};
use crate::system::lock;

/// The argument that makes this binary a guard.
pub const GUARD_ARGUMENT: &str = "--guard-process";

/// Dropping it ends every process that it started.
pub struct Guard {
    link: Arc<Link>,
    next_id: AtomicU64,
}

struct Link {
    socket: UnixStream,
    sending: Mutex<()>,
    /// Who waits for which process; `None` once the guard has exited.
    waiting: Mutex<Option<HashMap<u64, SyncSender<Ended>>>>,
    exited: Condvar,
}

pub struct Running<'a> {
    guard: &'a Guard,
    id: u64,
    ended: Receiver<Ended>,
}

impl Guard {
    /// Every process gets `env`. The guard keeps `hold` open, and so keeps its lock, until the last of them is gone.
    pub fn start(env: &[(&str, String)], hold: Option<&File>) -> Result<Self> {
        Self::spawn(env, hold).context("cannot start a process. Raise `ulimit -n` or `ulimit -u`, or end other work")
    }

    fn spawn(env: &[(&str, String)], hold: Option<&File>) -> std::io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        // This link is the running build even after an upgrade has replaced the file.
        let program = Some(PathBuf::from("/proc/self/exe")).filter(|link| link.exists());
        let mut child = Command::new(program.map_or_else(std::env::current_exe, Ok)?)
            .arg0("par5-mcp")
            .arg(GUARD_ARGUMENT)
            .envs(env.iter().cloned())
            .stdin(OwnedFd::from(theirs))
            .stdout(hold.map(File::try_clone).transpose()?.map_or_else(Stdio::null, Stdio::from))
            .stderr(Stdio::null())
            .spawn()?;
        let waiting = Mutex::new(Some(HashMap::new()));
        let link = Arc::new(Link { socket, sending: Mutex::default(), waiting, exited: Condvar::new() });
        let listener = link.clone();
        std::thread::Builder::new().name("guard".into()).spawn(move || {
            listener.deliver();
            let _ = listener.socket.shutdown(Shutdown::Both);
            let _ = child.wait();
            *lock(&listener.waiting) = None;
            listener.exited.notify_all();
        })?;
        Ok(Self { link, next_id: AtomicU64::new(0) })
    }

    pub fn launch(&self, launch: Launch) -> Running<'_> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (sender, ended) = sync_channel(1);
        if let Some(waiting) = lock(&self.link.waiting).as_mut() {
            waiting.insert(id, sender);
        }
        self.send(&Request::Launch(id, Box::new(launch)));
        Running { guard: self, id, ended }
    }

    pub fn run(&self, launch: Launch) -> Ended {
        self.launch(launch).ended.recv().unwrap_or_else(|_| lost())
    }

    /// Ends every process and refuses new ones. A second call may shorten the grace.
    pub fn stop_all(&self, grace: Duration) {
        self.send(&Request::StopAll(grace));
    }

    /// Lets the guard exit once nothing is left in the background.
    pub fn release(&self) {
        self.send(&Request::Finish);
    }

    /// Ends every process and waits until they are gone.
    pub fn close(&self, grace: Duration) {
        self.stop_all(grace);
        self.release();
        drop(self.link.exited.wait_while(lock(&self.link.waiting), |waiting| waiting.is_some()));
    }

    pub fn has_exited(&self) -> bool {
        lock(&self.link.waiting).is_none()
    }

    fn send(&self, request: &Request) {
        let _one_at_a_time = lock(&self.link.sending);
        // If the guard is gone, whoever waits hears it from the listener.
        let _ = protocol::send(&self.link.socket, request);
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.link.socket.shutdown(Shutdown::Write);
    }
}

impl Link {
    fn deliver(&self) {
        let (mut inbox, mut buffer) = (Vec::new(), [0; 8192]);
        loop {
            match (&self.socket).read(&mut buffer) {
                Ok(length @ 1..) => inbox.extend(&buffer[..length]),
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                _ => return,
            }
            let Ok(replies) = protocol::receive::<Reply>(&mut inbox) else { return };
            for (id, ended) in replies {
                let sender = lock(&self.waiting).as_mut().and_then(|waiting| waiting.remove(&id));
                if let Some(sender) = sender {
                    let _ = sender.send(ended);
                }
            }
        }
    }
}

impl Running<'_> {
    /// `None` while it is still running.
    pub fn wait(&self, timeout: Duration) -> Option<Ended> {
        match self.ended.recv_timeout(timeout) {
            Ok(ended) => Some(ended),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(lost()),
        }
    }

    pub fn stop(&self) {
        self.guard.send(&Request::Stop(self.id));
    }
}

fn lost() -> Ended {
    Ended { started: true, ..Ended::unstarted(Ending::Lost) }
}
