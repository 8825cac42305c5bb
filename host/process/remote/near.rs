//! What a guard keeps for a process that runs on a node, behind `srun`. See `node.rs`.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::time::{Duration, Instant};

use super::node::{Frame, GREETING, Report};
use crate::process::protocol::{self, Ended, Ending, Launch, Request};

/// How long the node has, beyond any grace, to say that it has finished and for `srun` to exit.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Remote {
    /// The node has taken the process on.
    pub started: bool,
    /// When to stop waiting for the node, and end `srun`.
    pub give_up_at: Option<Instant>,
    reported: Option<Ended>,
    /// `srun`'s stdin. Closing it stops the process.
    control: Option<PipeWriter>,
    /// `srun`'s stderr, which is not the item's.
    complaints: PipeReader,
    inbox: Vec<u8>,
}

impl Remote {
    /// If `launch` is for a node, turns it into the launch of its `srun`, and returns what to send there. The time
    /// limits go too, so that they start when the process does.
    pub fn divert(launch: &mut Launch) -> io::Result<Option<Vec<u8>>> {
        let Some(route) = launch.route.take() else { return Ok(None) };
        let here = Launch {
            env: route.env,
            stderr: launch.stderr.clone(),
            ..Launch::new(route.argv, launch.cwd.as_ref(), launch.stdout.as_ref())
        };
        let mut request = Vec::new();
        protocol::send(&mut request, &Request::Launch(0, Box::new(std::mem::replace(launch, here))))?;
        Ok(Some(request))
    }

    /// Also returns `srun`'s stderr.
    pub fn new(stdin: &PipeWriter) -> io::Result<(Self, PipeWriter)> {
        let (complaints, stderr) = io::pipe()?;
        // It is read only at the end, so a full pipe must not hold `srun` up.
        rustix::io::ioctl_fionbio(&stderr, true)?;
        rustix::io::ioctl_fionbio(&complaints, true)?;
        let control = Some(stdin.try_clone()?);
        Ok((Self { started: false, give_up_at: None, reported: None, control, complaints, inbox: Vec::new() }, stderr))
    }

    /// Takes bytes of `srun`'s stdout, and returns the process's output in them, by stream.
    pub fn receive(&mut self, bytes: &[u8]) -> Vec<(usize, Vec<u8>)> {
        self.inbox.extend(bytes);
        if !self.started {
            let greeted = memchr::memmem::find(&self.inbox, GREETING).map(|at| at + GREETING.len());
            self.inbox.drain(..greeted.unwrap_or(self.inbox.len().saturating_sub(GREETING.len())));
            self.started = greeted.is_some();
            if !self.started {
                return Vec::new();
            }
        }
        let Ok(frames) = protocol::receive::<Frame>(&mut self.inbox) else {
            self.inbox.clear();
            self.wait_at_most(Duration::ZERO);
            return Vec::new();
        };
        let mut output = Vec::new();
        for (report, _) in frames {
            match report {
                Report::Output(stream, bytes) => output.push((stream, bytes)),
                Report::Ended(ended) => {
                    self.reported = Some(ended);
                    self.wait_at_most(protocol::GRACE + PATIENCE);
                }
            }
        }
        output
    }

    /// Asks the node to stop the process, as a signal to `srun` would leave it no grace.
    pub fn stop(&mut self, grace: Duration) {
        let asked = |control| protocol::send(control, &Request::StopAll(grace)).is_ok();
        if self.started && self.control.as_ref().is_some_and(asked) {
            self.wait_at_most(grace + PATIENCE);
        } else {
            self.control = None;
            self.wait_at_most(Duration::ZERO);
        }
    }

    /// `here` is how `srun` ended, and `verdict` why this guard stopped it, if it did.
    pub fn ended(mut self, here: &Ended, verdict: Option<Ending>) -> Ended {
        // The node's guard dies with its step, and the node's pipes are no fault of the results folder.
        let reported = self.reported.take().filter(|it| !matches!(it.how, Ending::Lost | Ending::Unwritable(_)));
        let (printed_before_stop, took) =
            reported.as_ref().map_or((here.printed_before_stop, here.took), |it| (it.printed_before_stop, it.took));
        let how = match (verdict, reported.map(|it| it.how)) {
            // The node stops a process by itself only when Slurm has told it to.
            (None, None | Some(Ending::Stopped)) => Ending::Stranded { why: self.complaint(), started: self.started },
            (None | Some(Ending::Stopped), Some(how)) | (Some(how), _) => how,
        };
        Ended { how, started: self.started, printed_before_stop, took, ..*here }
    }

    fn complaint(&mut self) -> String {
        let mut bytes = Vec::new();
        let _ = self.complaints.read_to_end(&mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        // The node's own words, else the first error that has a cause. They come in no fixed order.
        let own = lines.clone().find_map(|line| line.strip_prefix("error: "));
        let error = || lines.clone().filter(|line| line.contains("error")).min_by_key(|line| lacks_cause(line));
        let cause = own.or_else(error).or_else(|| lines.next());
        cause.unwrap_or("srun ended with no word from the node").to_owned()
    }

    fn wait_at_most(&mut self, time: Duration) {
        let at = Instant::now() + time;
        self.give_up_at = Some(self.give_up_at.map_or(at, |earlier| earlier.min(at)));
    }
}

/// Whether a line of `srun`'s says only that the task failed.
pub fn lacks_cause(complaint: &str) -> bool {
    complaint.contains("Exited with exit code")
}
