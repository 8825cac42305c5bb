//! One process in the guard's care, from its spawn until its output is saved and its descendants are accounted for.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use super::output::Output;
use crate::process::protocol::{Ended, Ending, GRACE, Launch, SHORT_GRACE};
use crate::process::remote::Remote;
use crate::process::stopping::{Family, Stopping};
use crate::system::is_shortage;
use crate::system::spawn::{Inherited, spawn};
use crate::system::table;

/// How long a process that has exited may wait for what still holds its pipes, such as a `tee` that is finishing.
const LINGER: Duration = Duration::from_millis(250);

/// Between two looks at a file that a child writes itself.
const LOOK: Duration = Duration::from_millis(50);

pub struct Child {
    pub id: u64,
    pub pid: i32,
    pub stopping: Option<Stopping>,
    /// Its stdout, then its stderr if that is separate.
    pub outputs: Vec<Output>,
    /// The pipe, the text, and how much of it has been taken.
    pub stdin: Option<(PipeWriter, Vec<u8>, usize)>,
    exit: Option<(Ending, Instant)>,
    /// Why we ended it, which overrides whatever it exits with.
    verdict: Option<Ending>,
    marker: Option<OsString>,
    deadline: Option<Instant>,
    idle: Option<Duration>,
    last_output: Instant,
    room: u64,
    sweep: bool,
    unpiped: bool,
    pub chore: bool,
    began: Instant,
    printed_before_stop: Option<[u64; 2]>,
    /// Set when this is the `srun` of a process on a node.
    remote: Option<Remote>,
}

impl Child {
    pub fn start(id: u64, mut launch: Launch, inherited: &Inherited, null: &File) -> Result<Self, Ending> {
        let request = Remote::divert(&mut launch).map_err(|error| not_started(&launch, &error))?;
        let (stdout, out) = if launch.unpiped { Output::open_unpiped } else { Output::open }(launch.stdout.as_ref())?;
        let stderr = launch.stderr.as_ref().map(|path| Output::open(path.as_ref())).transpose()?;
        let is_remote = request.is_some();
        let stdin = request.or(launch.stdin.take()).map(|text| {
            let (reader, writer) = io::pipe()?;
            rustix::io::ioctl_fionbio(&writer, true)?;
            Ok((reader, (writer, text, 0)))
        });
        let stdin = stdin.transpose().map_err(|error| not_started(&launch, &error))?;
        let remote = stdin.as_ref().filter(|_| is_remote).map(|(_, (writer, ..))| Remote::new(writer));
        let (remote, complaints) = remote.transpose().map_err(|error| not_started(&launch, &error))?.unzip();
        let stdio = [
            stdin.as_ref().map_or(null.as_fd(), |(reader, _)| reader.as_fd()),
            out.as_fd(),
            complaints.as_ref().map_or(stderr.as_ref().map_or(&out, |(_, writer)| writer).as_fd(), AsFd::as_fd),
        ];
        let pid = spawn_either(&launch, inherited, stdio).map_err(|error| not_started(&launch, &error))?;
        let now = Instant::now();
        Ok(Self {
            id,
            pid,
            stopping: None,
            outputs: [Some(stdout), stderr.map(|(output, _)| output)].into_iter().flatten().collect(),
            stdin: stdin.map(|(_, feed)| feed),
            exit: None,
            verdict: None,
            marker: launch.env.into_iter().find(|(name, _)| name == table::MARKER).and_then(|(_, value)| value),
            deadline: launch.timeout.and_then(|timeout| now.checked_add(timeout)),
            idle: launch.idle,
            last_output: now,
            room: launch.max_output,
            sweep: launch.sweep,
            unpiped: launch.unpiped,
            chore: launch.chore,
            began: now,
            printed_before_stop: None,
            remote,
        })
    }

    pub fn is_running(&self) -> bool {
        self.exit.is_none()
    }

    pub fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    /// Moves its time limits on, after it has been suspended.
    pub fn postpone(&mut self, time: Duration) {
        self.deadline = self.deadline.and_then(|deadline| deadline.checked_add(time));
        self.last_output += time;
        self.began += time;
    }

    pub fn exited(&mut self, how: Ending) {
        self.exit = Some((how, Instant::now()));
        self.stdin = None;
    }

    pub fn feed(&mut self) {
        let Some((pipe, text, taken)) = &mut self.stdin else { return };
        match pipe.write(&text[*taken..]) {
            Ok(length) if *taken + length < text.len() => *taken += length,
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            _ => self.stdin = None,
        }
    }

    pub fn pump(&mut self, stream: usize, buffer: &mut [u8]) {
        let length = self.outputs[stream].read(buffer);
        let Some(remote) = &mut self.remote else { return self.save(stream, &buffer[..length]) };
        for (stream, bytes) in remote.receive(&buffer[..length]) {
            self.save(stream.min(self.outputs.len() - 1), &bytes);
        }
    }

    fn save(&mut self, stream: usize, bytes: &[u8]) {
        match self.outputs[stream].write(bytes, self.room) {
            Ok(0) => {}
            Ok(length) => {
                self.room -= length as u64;
                self.last_output = Instant::now();
            }
            Err(why) => self.refuse_output(why, GRACE),
        }
    }

    fn look_at_file(&mut self) {
        let growth = if self.unpiped { self.outputs[0].growth() } else { 0 };
        if growth > 0 {
            self.last_output = Instant::now();
        }
        match self.room.checked_sub(growth) {
            Some(room) => self.room = room,
            // Nothing holds it back in a grace.
            None => self.refuse_output(Ending::TooMuchOutput, Duration::ZERO),
        }
    }

    fn refuse_output(&mut self, why: Ending, grace: Duration) {
        self.room = 0;
        self.verdict.get_or_insert(why.clone());
        self.stop(why, grace);
    }

    fn printed(&self) -> [u64; 2] {
        [0, 1].map(|stream| self.outputs.get(stream).map_or(0, |output| output.bytes))
    }

    /// One that has already exited keeps its own result.
    pub fn stop(&mut self, why: Ending, grace: Duration) {
        if self.is_running() {
            self.verdict.get_or_insert(why);
            if self.printed_before_stop.is_none() {
                self.printed_before_stop = Some([0; 2]);
                self.look_at_file();
                self.printed_before_stop = Some(self.printed());
            }
            if let Some(remote) = self.remote.as_mut().filter(|_| self.stopping.is_none()) {
                return remote.stop(grace);
            }
        }
        self.stopping.get_or_insert_with(|| Stopping::new(grace)).hasten(grace);
    }

    /// Acts on whichever time limit has passed, and returns when to look again.
    pub fn tick(&mut self, now: Instant, has_orphans: &dyn Fn(i32) -> bool) -> Option<Instant> {
        self.look_at_file();
        let look = (self.unpiped && self.is_running()).then(|| now + LOOK);
        self.keep_limits(now, has_orphans).into_iter().chain(look).min()
    }

    fn keep_limits(&mut self, now: Instant, has_orphans: &dyn Fn(i32) -> bool) -> Option<Instant> {
        if let Some((_, at)) = self.exit {
            if self.is_drained(now) && std::mem::take(&mut self.sweep) && has_orphans(self.pid) {
                self.stop(Ending::Stopped, GRACE);
            }
            return Some(at + LINGER).filter(|until| *until > now);
        }
        if let Some(at) = self.remote.as_ref().and_then(|remote| remote.give_up_at) {
            if at <= now {
                self.stopping.get_or_insert_with(|| Stopping::new(SHORT_GRACE));
            }
            return Some(at);
        }
        if self.verdict.is_some() {
            return None;
        }
        let silence = self.idle.and_then(|idle| self.last_output.checked_add(idle));
        let limits = [(self.deadline, Ending::TimedOut), (silence, Ending::Silent)];
        let (at, why) = limits.into_iter().filter_map(|(at, why)| Some((at?, why))).min_by_key(|(at, _)| *at)?;
        if at <= now {
            self.stop(why, GRACE);
        }
        Some(at)
    }

    pub fn family(&self) -> Family {
        let pipes =
            self.outputs.iter().filter_map(|output| Some(rustix::fs::fstat(output.pipe.as_ref()?).ok()?.st_ino));
        Family { leader: self.pid, marker: self.marker.clone(), pipes: pipes.collect() }
    }

    pub fn is_over(&self, now: Instant) -> bool {
        match &self.stopping {
            Some(stopping) => stopping.has_given_up(now) || (stopping.is_done() && self.is_drained(now)),
            None => self.is_drained(now) && !self.sweep,
        }
    }

    fn is_drained(&self, now: Instant) -> bool {
        let closed = self.outputs.iter().all(|output| output.pipe.is_none());
        self.exit.as_ref().is_some_and(|(_, at)| closed || now >= *at + LINGER)
    }

    /// Also gives those of its pipes that something still holds.
    pub fn finish(mut self, buffer: &mut [u8]) -> (Ended, Vec<PipeReader>) {
        // The buffer holds a whole pipe, so nothing written before the exit is left behind.
        for stream in 0..self.outputs.len() {
            self.pump(stream, buffer);
        }
        self.look_at_file();
        let [stdout_bytes, stderr_bytes] = self.printed();
        let (how, at) = self.exit.unwrap_or_else(|| (Ending::Stopped, Instant::now()));
        let full_disk =
            self.outputs.first().filter(|_| self.unpiped && how != Ending::Exited(0)).and_then(Output::full_disk);
        let ended = Ended {
            how: self.verdict.clone().or(full_disk).unwrap_or(how),
            started: true,
            stdout_bytes,
            stderr_bytes,
            printed_before_stop: self.printed_before_stop,
            took: at.saturating_duration_since(self.began),
        };
        let pipes = self.outputs.into_iter().filter_map(Output::close).collect();
        match self.remote {
            Some(remote) => (remote.ended(&ended, self.verdict), Vec::new()),
            None => (ended, pipes),
        }
    }
}

fn spawn_either(launch: &Launch, inherited: &Inherited, stdio: [BorrowedFd; 3]) -> io::Result<i32> {
    let start = |argv: &[OsString]| spawn(argv, inherited, &launch.env, &launch.cwd, stdio);
    if let Some(Ok(pid)) = launch.direct.as_deref().map(start) {
        return Ok(pid);
    }
    start(&launch.argv)
}

fn not_started(launch: &Launch, error: &io::Error) -> Ending {
    let program = launch.argv.first().cloned().unwrap_or_default();
    if is_shortage(error) {
        Ending::Shortage(format!("cannot start {}: {error}", program.display()))
    } else if error.kind() == ErrorKind::ArgumentListTooLong {
        let why = "too long for a command line (128 KiB an argument on Linux). Save it to a file and list the path";
        Ending::NotStarted(why.into())
    } else if !Path::new(&launch.cwd).is_dir() {
        Ending::NotStarted(format!("the folder {} no longer exists", launch.cwd.display()))
    } else {
        Ending::NotStarted(format!("cannot start {}: {error}", program.display()))
    }
}
