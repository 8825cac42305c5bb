//! The far end of a step: runs one process under a guard on a cluster's node, and reports over stdin and stdout.
//!
//! `srun` alone cannot stand in for a local process. It turns TERM into KILL, hides which signal ended a task, adds its
//! own lines to stderr, waits for what the task left in the background, and exits 0 when the node dies.

use std::ffi::OsStr;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::process::protocol::{self, Request};
use crate::process::{Ended, Ending, GRACE, Guard, Launch, SHORT_GRACE};

/// The argument that makes this binary the far end of a step. The server's version follows it.
pub const NODE_ARGUMENT: &str = "--node-process";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Comes before the first report, since a site's prolog may print before it.
pub const GREETING: &[u8] = b"par5-mcp is on the node\n";

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// From stdout (0) or stderr (1).
    Output(usize, Vec<u8>),
    Ended(Ended),
}

/// A report and a newline, without which Slurm would hold its end back.
pub type Frame = (Report, u8);

pub fn serve_node(server_version: &OsStr) -> Result<()> {
    ensure!(server_version == VERSION, "the node has par5-mcp {VERSION}, and the server {}", server_version.display());
    let (sender, requests) = channel();
    thread::Builder::new().spawn(move || {
        let (mut inbox, mut buffer) = (Vec::new(), [0; 8192]);
        while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
            inbox.extend(&buffer[..length]);
            let Ok(received) = protocol::receive::<Request>(&mut inbox) else { break };
            for request in received {
                let _ = sender.send(request);
            }
        }
    })?;
    let Ok(Request::Launch(_, launch)) = requests.recv() else { return Ok(()) };
    ensure!(Path::new(&launch.cwd).is_dir(), "the node has no folder {}", launch.cwd.display());

    let guard = Arc::new(Guard::start(&[], None)?);
    let stopper = Arc::clone(&guard);
    thread::Builder::new().spawn(move || {
        while let Ok(Request::StopAll(grace)) = requests.recv() {
            stopper.stop_all(grace);
        }
        stopper.stop_all(SHORT_GRACE);
    })?;
    let ended = run(&guard, *launch).context("cannot relay output from the node")?;
    // When Slurm ends a job it signals every process, this one too. The item's death must not outrun ours, or it would
    // be recorded as the item's own failure.
    if matches!(ended.how, Ending::Signalled(_) | Ending::Exited(128..)) {
        thread::sleep(Duration::from_millis(200));
    }
    report(Report::Ended(ended));
    guard.close(GRACE);
    Ok(())
}

fn run(guard: &Guard, launch: Launch) -> io::Result<Ended> {
    // The guard copies output to paths, and these are ones that need no disk on the node.
    let path = |pipe: &PipeWriter| format!("/proc/{}/fd/{}", std::process::id(), pipe.as_raw_fd()).into();
    let file = launch.unpiped.then(tempfile::NamedTempFile::new).transpose()?;
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let ((out, stdout), (err, stderr)) = (io::pipe()?, io::pipe()?);
        let (is_over, follows) = (&is_over, file.as_ref().map(tempfile::NamedTempFile::as_file));
        thread::Builder::new().spawn_scoped(scope, move || relay(1, err))?;
        io::stdout().write_all(GREETING)?;
        thread::Builder::new().spawn_scoped(scope, move || match follows {
            Some(file) => loop {
                let is_last = is_over.load(Ordering::Acquire);
                relay(0, file);
                if is_last {
                    break;
                }
                thread::sleep(Duration::from_millis(20));
            },
            None => relay(0, out),
        })?;
        let stdout_path = file.as_ref().map_or_else(|| path(&stdout), |file| file.path().into());
        let stderr_path = launch.stderr.as_ref().map(|_| path(&stderr));
        let ended = guard.run(Launch { stdout: stdout_path, stderr: stderr_path, ..launch });
        is_over.store(true, Ordering::Release);
        Ok(ended)
    })
}

fn relay(stream: usize, mut source: impl Read) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = source.read(&mut buffer) {
        report(Report::Output(stream, buffer[..length].to_vec()));
    }
}

fn report(report: Report) {
    let frame: Frame = (report, b'\n');
    // If the server has gone, the end of stdin says so.
    let _ = protocol::send(io::stdout().lock(), &frame);
}
