//! One process in the guard's care, from its spawn until its output is saved and its descendants are accounted for.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use super::output::Output;
use super::protocol::{Ended, Ending, GRACE, Launch, SHORT_GRACE};
use super::step::Step;
use super::stopping::{Family, Stopping};
use crate::system::is_shortage;
use crate::system::spawn::{Inherited, spawn};
use crate::system::table;

/// How long a process that has exited may wait for what still holds its pipes, such as a `tee` that is finishing.
const LINGER: Duration = Duration::from_millis(250);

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
    /// Set when this is the `srun` of a process on a node.
    step: Option<Step>,
}

impl Child {
    pub fn start(id: u64, mut launch: Launch, inherited: &Inherited, null: &File) -> Result<Self, Ending> {
        let (stdout, out) = Output::open(launch.stdout.as_ref())?;
        if launch.wide {
            stdout.widen();
        }
        let stderr = launch.stderr.as_ref().map(|path| Output::open(path.as_ref())).transpose()?;
        let request = Step::divert(&mut launch).map_err(|error| not_started(&launch, &error))?;
        let is_step = request.is_some();
        let stdin = request.or(launch.stdin.take().map(String::into_bytes)).map(|text| {
            let (reader, writer) = io::pipe()?;
            rustix::io::ioctl_fionbio(&writer, true)?;
            Ok((reader, (writer, text, 0)))
        });
        let stdin = stdin.transpose().map_err(|error| not_started(&launch, &error))?;
        let step = stdin.as_ref().filter(|_| is_step).map(|(_, (writer, ..))| Step::new(writer));
        let (step, complaints) = step.transpose().map_err(|error| not_started(&launch, &error))?.unzip();
        let stdio = [
            stdin.as_ref().map_or(null.as_fd(), |(reader, _)| reader.as_fd()),
            out.as_fd(),
            complaints.as_ref().or(stderr.as_ref().map(|(_, writer)| writer)).unwrap_or(&out).as_fd(),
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
            step,
        })
    }

    pub fn is_running(&self) -> bool {
        self.exit.is_none()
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
        let Some(step) = &mut self.step else { return self.save(stream, &buffer[..length]) };
        for (stream, bytes) in step.receive(&buffer[..length]) {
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
            Err(why) => {
                self.room = 0;
                self.verdict.get_or_insert(why.clone());
                self.stop(why, GRACE);
            }
        }
    }

    /// One that has already exited keeps its own result.
    pub fn stop(&mut self, why: Ending, grace: Duration) {
        if self.is_running() {
            self.verdict.get_or_insert(why);
            if let Some(step) = self.step.as_mut().filter(|_| self.stopping.is_none()) {
                return step.stop(grace);
            }
        }
        self.stopping.get_or_insert_with(|| Stopping::new(grace)).hasten(grace);
    }

    /// Acts on whichever time limit has passed, and returns when to look again.
    pub fn tick(&mut self, now: Instant, has_orphans: &dyn Fn() -> bool) -> Option<Instant> {
        if let Some((_, at)) = self.exit {
            if self.is_drained(now) && std::mem::take(&mut self.sweep) && has_orphans() {
                self.stop(Ending::Stopped, GRACE);
            }
            return Some(at + LINGER).filter(|until| *until > now);
        }
        if let Some(at) = self.step.as_ref().and_then(|step| step.give_up_at) {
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

    pub fn finish(mut self, buffer: &mut [u8]) -> Ended {
        // The buffer holds a whole pipe, so nothing written before the exit is left behind.
        for stream in 0..self.outputs.len() {
            self.pump(stream, buffer);
        }
        let bytes = |stream: usize| self.outputs.get(stream).map_or(0, |output| output.bytes);
        let (stdout_bytes, stderr_bytes) = (bytes(0), bytes(1));
        self.outputs.into_iter().for_each(Output::close);
        if let Some(step) = self.step {
            return Ended { started: step.started, how: step.ending(self.verdict), stdout_bytes, stderr_bytes };
        }
        let how = self.verdict.or(self.exit.map(|(how, _)| how)).unwrap_or(Ending::Stopped);
        Ended { how, started: true, stdout_bytes, stderr_bytes }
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
