//! The guard process: one thread that spawns, copies output, keeps time limits and reaps.

mod child;
mod leftovers;
mod output;

use std::collections::HashSet;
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

use self::child::Child;
use self::leftovers::{Leftovers, has_members};
use self::output::BUFFER;
pub use self::output::unwritable;
use super::protocol::{self, CHORE_GRACE, Ended, Ending, GRACE, Request, SHORT_GRACE};
use super::stopping::{Census, Frozen, PACE, Stopping};
use crate::system::spawn::Inherited;
use crate::system::{adopt_orphans, table};

/// Between two looks at the groups of orphans that could not be adopted.
const GROUP_PACE: Duration = Duration::from_millis(250);

struct Supervisor {
    /// `None` once the owner has gone.
    owner: Option<UnixStream>,
    signals: UnixStream,
    terminated: Arc<AtomicBool>,
    inherited: Inherited,
    null: File,
    inbox: Vec<u8>,
    buffer: Vec<u8>,
    children: Vec<Child>,
    /// Set for good once everything is to end. It takes the orphans that no child claims.
    closing: Option<Stopping>,
    /// When chores end too.
    chores_until: Option<Instant>,
    /// When to stop waiting for leftovers that hold output, and end everything.
    settle_by: Option<Instant>,
    /// With the launches that wait for its end.
    frozen: Option<(Frozen, Vec<Request>)>,
    leftovers: Leftovers,
    adopts: bool,
    finishing: bool,
    next_census: Instant,
}

enum Source {
    Owner,
    Signals,
    Output(usize, usize),
    Stdin(usize),
    Leftovers,
}

/// Serves the socket on stdin until the owner has finished or gone, and no descendant is left.
pub fn supervise() -> io::Result<()> {
    std::env::set_current_dir("/")?;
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
        owner: Some(io::stdin().as_fd().try_clone_to_owned()?.into()),
        signals,
        terminated,
        inherited: Inherited::read(),
        null: File::open("/dev/null")?,
        inbox: Vec::new(),
        buffer: vec![0; BUFFER],
        children: Vec::new(),
        closing: None,
        chores_until: None,
        settle_by: None,
        frozen: None,
        leftovers: Leftovers::default(),
        adopts: adopt_orphans(),
        finishing: false,
        next_census: Instant::now(),
    }
    .serve();
    Ok(())
}

impl Supervisor {
    fn serve(&mut self) {
        loop {
            let mut wake = if self.frozen.is_some() { None } else { self.keep_time() };
            self.report();
            if !self.leftovers.groups.is_empty() {
                wake = wake.into_iter().chain([Instant::now() + GROUP_PACE]).min();
            }
            if self.finishing && self.children.is_empty() {
                let gave_up = self.closing.as_ref().is_some_and(|closing| closing.has_given_up(Instant::now()));
                if !self.has_descendants() || gave_up {
                    return;
                }
            }
            for source in self.ready(wake) {
                match source {
                    Source::Output(child, stream) => self.children[child].pump(stream, &mut self.buffer),
                    Source::Stdin(child) => self.children[child].feed(),
                    Source::Leftovers => self.leftovers.drain(&mut self.buffer),
                    Source::Owner => self.listen(),
                    Source::Signals => {
                        let _ = self.signals.read(&mut self.buffer);
                        self.reap();
                        if self.terminated.load(Ordering::Relaxed) {
                            self.abandon();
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
        for pipe in &self.leftovers.pipes {
            sources.push(Source::Leftovers);
            fds.push(PollFd::new(pipe, PollFlags::IN));
        }
        if let Some(owner) = &self.owner {
            sources.push(Source::Owner);
            fds.push(PollFd::new(owner, PollFlags::IN));
        }
        let left = wake.map(|at| at.saturating_duration_since(Instant::now()).min(Duration::from_hours(1)));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        if poll(&mut fds, timeout.as_ref()).is_err_and(|error| error != Errno::INTR) {
            std::thread::sleep(PACE);
        }
        sources.into_iter().zip(fds).filter(|(_, fd)| !fd.revents().is_empty()).map(|(source, _)| source).collect()
    }

    fn listen(&mut self) {
        let Some(owner) = &mut self.owner else { return };
        let requests = match owner.read(&mut self.buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return,
            Ok(length @ 1..) => {
                self.inbox.extend(&self.buffer[..length]);
                protocol::receive(&mut self.inbox).ok()
            }
            _ => None,
        };
        let Some(requests) = requests else {
            self.owner = None;
            return self.abandon();
        };
        for request in requests {
            self.obey(request);
        }
    }

    fn obey(&mut self, request: Request) {
        let are_chores_over = self.chores_until.is_some_and(|until| until <= Instant::now());
        match request {
            Request::Launch(..) if let Some((_, waiting)) = &mut self.frozen => waiting.push(request),
            Request::Launch(id, launch) if self.closing.is_some() && (!launch.chore || are_chores_over) => {
                self.reply(id, &Ended::unstarted(Ending::Stopped));
            }
            Request::Launch(id, launch) => match Child::start(id, *launch, &self.inherited, &self.null) {
                Ok(child) => self.children.push(child),
                Err(how) => {
                    if matches!(how, Ending::Shortage(_)) {
                        self.leftovers.pipes.clear();
                    }
                    self.reply(id, &Ended::unstarted(how));
                }
            },
            Request::Stop(id) => {
                self.reap();
                if let Some(child) = self.children.iter_mut().find(|child| child.id == id) {
                    child.stop(Ending::Stopped, GRACE);
                }
            }
            Request::StopAll(grace) => self.stop_all(grace, if grace.is_zero() { grace } else { CHORE_GRACE }),
            Request::Finish => self.finishing = true,
            Request::Settle(patience) => (self.settle_by, self.finishing) = (Some(Instant::now() + patience), true),
            Request::Suspend(true) if self.frozen.is_none() && self.closing.is_none() => self.freeze(),
            Request::Suspend(true) => {}
            Request::Suspend(false) => self.thaw(),
        }
    }

    /// Nobody is left to use any result.
    fn abandon(&mut self) {
        self.finishing = true;
        self.stop_all(SHORT_GRACE, Duration::ZERO);
    }

    fn stop_all(&mut self, grace: Duration, for_chores: Duration) {
        // An item that has already ended must keep its result.
        self.reap();
        for child in self.children.iter_mut().filter(|child| !child.chore) {
            child.stop(Ending::Stopped, grace);
        }
        self.closing.get_or_insert_with(|| Stopping::new(grace)).hasten(grace);
        self.chores_until = self.chores_until.into_iter().chain([Instant::now() + for_chores]).min();
        self.thaw();
    }

    /// What runs on a node is out of reach, and goes on.
    fn freeze(&mut self) {
        let families: Vec<_> = self.children.iter().filter(|child| !child.is_remote()).map(Child::family).collect();
        let frozen = Frozen::take(&self.spawned(), |census| {
            let members = families.iter().flat_map(|family| census.members(family));
            members.chain(census.adopted()).chain(census.in_groups(&self.leftovers.groups)).collect()
        });
        self.frozen = Some((frozen, Vec::new()));
    }

    fn thaw(&mut self) {
        let Some((frozen, waiting)) = self.frozen.take() else { return };
        self.children.iter_mut().for_each(|child| child.postpone(frozen.since.elapsed()));
        self.settle_by = self.settle_by.map(|at| at + frozen.since.elapsed());
        drop(frozen);
        for request in waiting {
            self.obey(request);
        }
    }

    fn spawned(&self) -> HashSet<i32> {
        self.children.iter().filter(|child| child.is_running()).map(|child| child.pid).collect()
    }

    fn has_descendants(&mut self) -> bool {
        self.reap() || !self.leftovers.groups.is_empty()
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
        self.leftovers.forget_empty_groups();
        if self.settle_by.take_if(|at| *at <= now || self.leftovers.pipes.is_empty()).is_some() {
            self.abandon();
        }
        if self.chores_until.is_some_and(|until| until <= now) {
            let chores = self.children.iter_mut().filter(|child| child.chore);
            chores.for_each(|chore| chore.stop(Ending::Stopped, SHORT_GRACE));
        }
        let (running, adopts) = (self.children.iter().filter(|child| child.is_running()).count(), self.adopts);
        let has_orphans =
            |group| if adopts { table::child_count().is_none_or(|count| count > running) } else { has_members(group) };
        let limits = self.children.iter_mut().filter_map(|child| child.tick(now, &has_orphans));
        let wake = limits.chain(self.settle_by).min();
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
        if !self.has_descendants() && self.children.is_empty() {
            self.next_census = Instant::now() + GROUP_PACE;
            return false;
        }
        let census = Census::take(&self.spawned());
        let mut claimed = HashSet::new();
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
            self.leftovers.groups.retain(|group| !census.in_groups(&[*group]).is_empty());
            let orphans = [census.adopted(), census.in_groups(&self.leftovers.groups)].concat();
            closing.step(census, orphans.into_iter().filter(|orphan| !claimed.contains(orphan)).collect(), None);
        } else if let Some(closing) = &mut self.closing {
            self.leftovers.groups.iter().for_each(|group| closing.step_blind(*group));
        }
        true
    }

    fn report(&mut self) {
        let now = Instant::now();
        let over: Vec<Child> = self.children.extract_if(.., |child| child.is_over(now)).collect();
        for child in over {
            let (id, group) = (child.id, child.pid);
            let (ended, pipes) = child.finish(&mut self.buffer);
            self.leftovers.keep(pipes);
            self.leftovers.groups.extend((!self.adopts && has_members(group)).then_some(group));
            self.reply(id, &ended);
        }
    }

    fn reply(&self, id: u64, ended: &Ended) {
        // If the owner has gone, the next read says so.
        let _ = self.owner.as_ref().map(|owner| protocol::send(owner, &(id, ended)));
    }
}
