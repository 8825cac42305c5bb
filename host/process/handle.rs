//! A handle on the guards of one run, or of one command.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::protocol::{self, Ended, Ending, Launch, Reply, Request};
use crate::system::{helper, is_shortage, lock};

/// The argument that makes this binary a guard.
pub const GUARD_ARGUMENT: &str = "--guard-process";

/// Runs a process to its end.
pub type Runner = Arc<dyn Fn(Launch) -> Ended + Send + Sync>;

/// Dropping it ends every process that it started.
pub struct Guard {
    /// One guard spawns one process at a time, so a run of many short ones has several.
    links: Vec<Arc<Link>>,
    next_id: AtomicU64,
}

type Waiter = Box<dyn FnOnce(Ended) + Send>;

struct Link {
    socket: UnixStream,
    sending: Mutex<()>,
    /// Who waits for which process; `None` once the guard has exited.
    waiting: Mutex<Option<HashMap<u64, Waiter>>>,
    exited: Condvar,
    was_killed: AtomicBool,
}

pub struct Running<'a> {
    link: &'a Link,
    id: u64,
    ended: Receiver<Ended>,
}

impl Guard {
    /// Every process gets `env`. The guard keeps `hold` open, and so keeps its lock, until the last of them is gone.
    pub fn start(env: &[(&str, String)], hold: Option<&File>) -> Result<Self> {
        Self::start_several(env, hold, 1)
    }

    /// Starts as many of `count` as the system allows.
    pub fn start_several(env: &[(&str, String)], hold: Option<&File>, count: usize) -> Result<Self> {
        let first = Link::spawn(env, hold).map_err(|error| cannot_start(&error))?;
        let links = [first].into_iter().chain((1..count).map_while(|_| Link::spawn(env, hold).ok())).collect();
        Ok(Self { links, next_id: AtomicU64::new(0) })
    }

    /// `ended` is called on the thread that listens to the guard, so it must not wait.
    pub fn launch_then(&self, launch: Launch, ended: impl FnOnce(Ended) + Send + 'static) {
        self.send_launch(launch, Box::new(ended));
    }

    pub fn launch(&self, launch: Launch) -> Running<'_> {
        let (sender, ended) = mpsc::sync_channel(1);
        let (link, id) = self.send_launch(launch, Box::new(move |ended| drop(sender.send(ended))));
        Running { link, id, ended }
    }

    pub fn run(&self, launch: Launch) -> Ended {
        self.launch(launch).ended.recv().unwrap_or_else(|_| lost())
    }

    /// For the processes that keep a run's results, such as git. Each may be silent for `idle`.
    pub fn chores(self: &Arc<Self>, idle: Option<Duration>) -> Runner {
        let guard = self.clone();
        Arc::new(move |launch| guard.run(Launch { chore: true, idle, ..launch }))
    }

    /// Does `work`, and ends every process at once if `give_up` says so meanwhile.
    pub fn attend<T: Send>(&self, give_up: &dyn Fn() -> bool, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let (working, done) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            let worker = std::thread::Builder::new().spawn_scoped(scope, move || (work(), drop(working)).0);
            while done.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
                if give_up() {
                    self.stop_all(Duration::ZERO);
                }
            }
            let worker = worker.map_err(|error| cannot_start(&error))?;
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Ends every process and refuses new ones, but for chores. A second call may shorten the grace.
    pub fn stop_all(&self, grace: Duration) {
        self.tell_all(&Request::StopAll(grace));
    }

    /// Freezes every process with its time limits, or lets them go on.
    pub fn suspend(&self, is_suspended: bool) {
        self.tell_all(&Request::Suspend(is_suspended));
    }

    /// Lets the guard exit once nothing is left in the background.
    pub fn release(&self) {
        self.tell_all(&Request::Finish);
    }

    /// Ends every process and waits until they are gone.
    pub fn close(&self, grace: Duration) {
        self.stop_all(grace);
        self.release();
        self.join();
    }

    /// The same, after waiting at most `patience` for what still holds the output of a process that has ended.
    pub fn settle(&self, patience: Duration) {
        self.tell_all(&Request::Settle(patience));
        self.join();
    }

    pub fn join(&self) {
        for link in &self.links {
            drop(link.exited.wait_while(lock(&link.waiting), |waiting| waiting.is_some()));
        }
    }

    /// If so, what it had in its care is still there.
    pub fn was_killed(&self) -> bool {
        self.links.iter().any(|link| link.was_killed.load(Ordering::Relaxed))
    }

    fn send_launch(&self, launch: Launch, waiter: Waiter) -> (&Link, u64) {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let load = |link: &&Arc<Link>| lock(&link.waiting).as_ref().map(HashMap::len);
        let link = self.links.iter().min_by_key(load).expect("there is at least one");
        let refused = match lock(&link.waiting).as_mut() {
            Some(waiting) => waiting.insert(id, waiter),
            None => Some(waiter),
        };
        match refused {
            Some(waiter) => waiter(lost()),
            None => link.send(&Request::Launch(id, Box::new(launch))),
        }
        (link, id)
    }

    fn tell_all(&self, request: &Request) {
        self.links.iter().for_each(|link| link.send(request));
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        for link in &self.links {
            let _ = link.socket.shutdown(Shutdown::Write);
        }
    }
}

impl Link {
    fn spawn(env: &[(&str, String)], hold: Option<&File>) -> io::Result<Arc<Self>> {
        let (socket, theirs) = UnixStream::pair()?;
        let mut child = helper(GUARD_ARGUMENT, true)?
            .envs(env.iter().cloned())
            .stdin(OwnedFd::from(theirs))
            .stdout(hold.map(File::try_clone).transpose()?.map_or_else(Stdio::null, Stdio::from))
            .stderr(Stdio::null())
            .spawn()?;
        let waiting = Mutex::new(Some(HashMap::new()));
        let link = Arc::new(Self {
            socket,
            sending: Mutex::default(),
            waiting,
            exited: Condvar::new(),
            was_killed: false.into(),
        });
        let listener = link.clone();
        std::thread::Builder::new().name("guard".into()).spawn(move || {
            listener.deliver();
            let _ = listener.socket.shutdown(Shutdown::Both);
            listener.was_killed.store(!child.wait().is_ok_and(|status| status.success()), Ordering::Relaxed);
            let unanswered = lock(&listener.waiting).take();
            listener.exited.notify_all();
            unanswered.into_iter().flatten().for_each(|(_, waiter)| waiter(lost()));
        })?;
        Ok(link)
    }

    fn send(&self, request: &Request) {
        let _one_at_a_time = lock(&self.sending);
        // If the guard is gone, whoever waits hears it from the listener.
        let _ = protocol::send(&self.socket, request);
    }

    fn deliver(&self) {
        let (mut inbox, mut buffer) = (Vec::new(), [0; 8192]);
        loop {
            match (&self.socket).read(&mut buffer) {
                Ok(length @ 1..) => inbox.extend(&buffer[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => return,
            }
            let Ok(replies) = protocol::receive::<Reply>(&mut inbox) else { return };
            for (id, ended) in replies {
                let waiter = lock(&self.waiting).as_mut().and_then(|waiting| waiting.remove(&id));
                if let Some(waiter) = waiter {
                    waiter(ended);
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
        self.link.send(&Request::Stop(self.id));
    }
}

pub fn cannot_start(error: &io::Error) -> anyhow::Error {
    let fix = if is_shortage(error) { " Raise `ulimit -n` or `ulimit -u`, or end other work." } else { "" };
    anyhow!("cannot start a process: {error}.{fix}")
}

fn lost() -> Ended {
    Ended { started: true, ..Ended::unstarted(Ending::Lost) }
}
