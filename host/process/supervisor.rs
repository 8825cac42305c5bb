//! The guard process: one thread that spawns, copies output, keeps time limits and reaps.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::child::Child;
use super::output::BUFFER;
use super::protocol::{self, Ended, Ending, GRACE, Request, SHORT_GRACE};
use super::stopping::{Census, PACE, Stopping};
use crate::system::spawn::Inherited;

struct Supervisor {
    /// `None` once the server has gone.
    server: Option<UnixStream>,
    signals: UnixStream,
    terminated: Arc<AtomicBool>,
    inherited: Inherited,
    null: File,
    inbox: Vec<u8>,
    buffer: Vec<u8>,
    children: Vec<Child>,
    /// Set for good once everything is to end. It takes the orphans that no child claims.
    closing: Option<Stopping>,
    finishing: bool,
    next_census: Instant,
}

enum Source {
    Server,
    Signals,
    Output(usize, usize),
    Stdin(usize),
}

/// Serves the socket on stdin until the server has finished or gone, and no descendant is left.
pub fn supervise() -> io::Result<()> {
    // Out of reach of a signal to the server's group, and of its terminal.
    rustix::process::setsid()?;
    std::env::set_current_dir("/")?;
    #[cfg(target_os = "linux")]
    {
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        let _ = std::fs::write("/proc/self/comm", "par5-guard");
    }
    let (signals, raised) = UnixStream::pair()?;
    signals.set_nonblocking(true)?;
    let terminated = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        signal_hook::flag::register(signal, terminated.clone())?;
    }
    for signal in [SIGCHLD, SIGTERM, SIGINT, SIGHUP] {
        signal_hook::low_level::pipe::register(signal, raised.try_clone()?)?;
    }
    Supervisor {
        server: Some(io::stdin().as_fd().try_clone_to_owned()?.into()),
        signals,
        terminated,
        inherited: Inherited::read(),
        null: File::open("/dev/null")?,
        inbox: Vec::new(),
        buffer: vec![0; BUFFER],
        children: Vec::new(),
        closing: None,
        finishing: false,
        next_census: Instant::now(),
    }
    .serve();
    Ok(())
}

impl Supervisor {
    fn serve(&mut self) {
        loop {
            let wake = self.keep_time();
            self.report();
            if self.finishing && self.children.is_empty() {
                let gave_up = self.closing.as_ref().is_some_and(|closing| closing.has_given_up(Instant::now()));
                if !self.reap() || gave_up {
                    return;
                }
            }
            for source in self.ready(wake) {
                match source {
                    Source::Output(child, stream) => self.children[child].pump(stream, &mut self.buffer),
                    Source::Stdin(child) => self.children[child].feed(),
                    Source::Server => self.listen(),
                    Source::Signals => {
                        let _ = self.signals.read(&mut self.buffer);
                        self.reap();
                        if self.terminated.load(Ordering::Relaxed) {
                            self.stop_all(SHORT_GRACE);
                            self.finishing = true;
                        }
                    }
                }
            }
        }
    }

    fn ready(&self, wake: Option<Instant>) -> Vec<Source> {
        let mut sources = vec![Source::Signals];
        let mut fds = vec![PollFd::new(&self.signals, PollFlags::IN)];
        for (position, child) in self.children.iter().enumerate() {
            for (stream, output) in child.outputs.iter().enumerate() {
                if let Some(pipe) = &output.pipe {
                    sources.push(Source::Output(position, stream));
                    fds.push(PollFd::new(pipe, PollFlags::IN));
                }
            }
            if let Some((pipe, ..)) = &child.stdin {
                sources.push(Source::Stdin(position));
                fds.push(PollFd::new(pipe, PollFlags::OUT));
            }
        }
        if let Some(server) = &self.server {
            sources.push(Source::Server);
            fds.push(PollFd::new(server, PollFlags::IN));
        }
        let left = wake.map(|at| at.saturating_duration_since(Instant::now()).min(Duration::from_hours(1)));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        if poll(&mut fds, timeout.as_ref()).is_err_and(|error| error != Errno::INTR) {
            std::thread::sleep(PACE);
        }
        sources.into_iter().zip(fds).filter(|(_, fd)| !fd.revents().is_empty()).map(|(source, _)| source).collect()
    }

    fn listen(&mut self) {
        let Some(server) = &mut self.server else { return };
        let requests = match server.read(&mut self.buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return,
            Ok(length @ 1..) => {
                self.inbox.extend(&self.buffer[..length]);
                protocol::receive(&mut self.inbox).ok()
            }
            _ => None,
        };
        let Some(requests) = requests else {
            self.server = None;
            self.finishing = true;
            return self.stop_all(SHORT_GRACE);
        };
        for request in requests {
            self.obey(request);
        }
    }

    fn obey(&mut self, request: Request) {
        match request {
            Request::Launch(id, _) if self.closing.is_some() => self.reply(id, &Ended::unstarted(Ending::Stopped)),
            Request::Launch(id, launch) => match Child::start(id, *launch, &self.inherited, &self.null) {
                Ok(child) => self.children.push(child),
                Err(how) => self.reply(id, &Ended::unstarted(how)),
            },
            Request::Stop(id) => {
                self.reap();
                if let Some(child) = self.children.iter_mut().find(|child| child.id == id) {
                    child.stop(Ending::Stopped, GRACE);
                }
            }
            Request::StopAll(grace) => self.stop_all(grace),
            Request::Finish => self.finishing = true,
        }
    }

    fn stop_all(&mut self, grace: Duration) {
        // An item that has already ended must keep its result.
        self.reap();
        for child in &mut self.children {
            child.stop(Ending::Stopped, grace);
        }
        self.closing.get_or_insert_with(|| Stopping::new(grace)).hasten(grace);
    }

    /// Collects those that have exited, and returns whether any child, spawned or adopted, is left.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    let is_it = |child: &&mut Child| child.pid == pid.as_raw_pid() && child.is_running();
                    if let Some(child) = self.children.iter_mut().find(is_it) {
                        let signalled = || Ending::Signalled(status.terminating_signal().unwrap_or_default());
                        child.exited(status.exit_status().map_or_else(signalled, Ending::Exited));
                    }
                }
                Ok(None) => return true,
                Err(Errno::INTR) => {}
                Err(_) => return false,
            }
        }
    }

    /// Applies time limits and takes the next step of every stop. Returns when that is next needed.
    fn keep_time(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let running = self.children.iter().filter(|child| child.is_running()).count();
        let has_orphans = || crate::system::table::child_count().is_none_or(|count| count > running);
        let wake = self.children.iter_mut().filter_map(|child| child.tick(now, &has_orphans)).min();
        if self.closing.is_none() && self.children.iter().all(|child| child.stopping.is_none()) {
            return wake;
        }
        if now >= self.next_census && self.reap_then_step() {
            // On a crowded machine, looking must not take all our time.
            self.next_census = Instant::now() + PACE.max(now.elapsed());
        }
        Some(self.next_census.max(now + Duration::from_millis(1)))
    }

    /// Returns whether it had to look at the process table.
    fn reap_then_step(&mut self) -> bool {
        if !self.reap() && self.children.is_empty() {
            self.next_census = Instant::now() + GRACE;
            return false;
        }
        let spawned = self.children.iter().filter(|child| child.is_running()).map(|child| child.pid).collect();
        let census = Census::take(&spawned);
        let mut claimed = std::collections::HashSet::new();
        for child in self.children.iter_mut().filter(|child| child.stopping.is_some()) {
            let family = child.family();
            match (&mut child.stopping, &census) {
                (Some(stopping), Some(census)) => {
                    let members = census.members(&family);
                    claimed.extend(members.iter().copied());
                    stopping.step(census, members, Some(family.leader));
                }
                (Some(stopping), None) => stopping.step_blind(family.leader),
                (None, _) => {}
            }
        }
        if let (Some(closing), Some(census)) = (&mut self.closing, &census) {
            let unclaimed = census.adopted().into_iter().filter(|orphan| !claimed.contains(orphan)).collect();
            closing.step(census, unclaimed, None);
        }
        true
    }

    fn report(&mut self) {
        let now = Instant::now();
        let over: Vec<Child> = self.children.extract_if(.., |child| child.is_over(now)).collect();
        for child in over {
            let id = child.id;
            let ended = child.finish(&mut self.buffer);
            self.reply(id, &ended);
        }
    }

    fn reply(&self, id: u64, ended: &Ended) {
        // If the server has gone, the next read says so.
        let _ = self.server.as_ref().map(|server| protocol::send(server, &(id, ended)));
    }
}
