//! What an owner and its guard say to each other. Both are the same build, so the encoding is free to change.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// From TERM to KILL.
pub const GRACE: Duration = Duration::from_secs(2);
/// The same when the server is leaving, for which a client may allow only half a second.
pub const SHORT_GRACE: Duration = Duration::from_millis(250);

pub const CHORE_GRACE: Duration = Duration::from_secs(5);

const MAX_OUTPUT: u64 = 1 << 30;

/// A process to run in a session of its own, with its output copied to files.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Launch {
    pub argv: Vec<OsString>,
    /// Tried first; `argv` runs if this cannot be spawned.
    pub direct: Option<Vec<OsString>>,
    /// Changes to the guard's environment, of which the last for a name wins. `None` removes it.
    pub env: Vec<(OsString, Option<OsString>)>,
    pub cwd: OsString,
    pub stdin: Option<Vec<u8>>,
    pub stdout: OsString,
    /// `None` joins it to stdout.
    pub stderr: Option<OsString>,
    pub timeout: Option<Duration>,
    /// The longest time without output.
    pub idle: Option<Duration>,
    pub max_output: u64,
    /// Whether to end what it leaves in the background.
    pub sweep: bool,
    /// Gives it the stdout file itself, for a program that may exit without waiting for a full pipe to drain.
    pub unpiped: bool,
    /// It keeps a run's results, so it has `CHORE_GRACE` more when all else is stopped.
    pub chore: bool,
    /// Runs it on a cluster's node. Its output files stay here.
    pub route: Option<Route>,
}

/// A command that starts this binary's `NODE_ARGUMENT` mode on a node, and connects its stdin and stdout.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Route {
    pub argv: Vec<OsString>,
    pub env: Vec<(OsString, Option<OsString>)>,
}

impl Launch {
    pub fn new(argv: Vec<OsString>, cwd: &Path, stdout: &Path) -> Self {
        Self {
            argv,
            direct: None,
            env: Vec::new(),
            cwd: cwd.into(),
            stdin: None,
            stdout: stdout.into(),
            stderr: None,
            timeout: None,
            idle: None,
            max_output: MAX_OUTPUT,
            sweep: false,
            unpiped: false,
            chore: false,
            route: None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    /// It printed nothing for its `idle` time.
    Silent,
    /// The owner asked.
    Stopped,
    TooMuchOutput,
    /// Its output could not be saved, so it was stopped, or never started.
    Unwritable(String),
    /// The system has no descriptor or process to spare for now.
    Shortage(String),
    NotStarted(String),
    /// The guard died.
    Lost,
    /// Its route ended with no word from the node, before or after it had started there.
    Stranded {
        started: bool,
        why: String,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ended {
    pub how: Ending,
    pub started: bool,
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
    /// If we stopped it, how much it had printed on each stream by then.
    pub printed_before_stop: Option<[u64; 2]>,
    /// Without the time for which it was suspended.
    pub took: Duration,
}

impl Ended {
    pub fn unstarted(how: Ending) -> Self {
        Self { how, started: false, stdout_bytes: 0, stderr_bytes: 0, printed_before_stop: None, took: Duration::ZERO }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Launch(u64, Box<Launch>),
    Stop(u64),
    /// Ends every descendant, with this grace, and starts no more.
    StopAll(Duration),
    /// Exit once no descendant is left.
    Finish,
    /// Wait this long at most for what holds the output of processes that have ended, then end everything and exit.
    Settle(Duration),
    Suspend(bool),
}

pub type Reply = (u64, Ended);

pub fn send(mut output: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = (frame.len() - 4) as u32;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    output.write_all(&frame)
}

/// Takes the whole messages off the front of `inbox`.
pub fn receive<T: DeserializeOwned>(inbox: &mut Vec<u8>) -> io::Result<Vec<T>> {
    let mut messages = Vec::new();
    let mut rest = inbox.as_slice();
    while let Some((length, body)) = rest.split_first_chunk()
        && let Some((body, after)) = body.split_at_checked(u32::from_le_bytes(*length) as usize)
    {
        messages.push(postcard::from_bytes(body).map_err(io::Error::other)?);
        rest = after;
    }
    inbox.drain(..inbox.len() - rest.len());
    Ok(messages)
}
