//! The system's limits on descriptors, processes and file sizes.

use std::io;
use std::time::Duration;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};

/// In the guard: two pipes, two files, and an agent's stdin.
const PER_SLOT: u64 = 5;
const SPARE: u64 = 24;

/// How many of `wanted` slots the descriptor limit allows. It raises the soft limit only as far as they need, because
/// children inherit it and some programs misbehave under a huge one.
pub fn slots_allowed(wanted: usize) -> usize {
    let limit = getrlimit(Resource::Nofile);
    let needed = (wanted as u64 * PER_SLOT + 8 * SPARE).min(limit.maximum.unwrap_or(u64::MAX));
    if limit.current.is_some_and(|soft| soft < needed) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(needed), ..limit });
    }
    let soft = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (soft.saturating_sub(SPARE) / PER_SLOT).min(wanted as u64).max(1) as usize
}

/// Whether the same call may work once other work has ended.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN | libc::ENOMEM))
}

/// Threads count as processes, and `thread::spawn` would panic at the limit.
pub fn start_thread(name: &str, work: impl FnOnce() + Send + 'static) -> anyhow::Result<()> {
    let started = std::thread::Builder::new().name(name.into()).spawn(work);
    started.map(drop).context("cannot start a thread. Raise `ulimit -u`, or end other work")
}

/// Turns a write past `ulimit -f` into an error, where the default is death.
pub fn survive_file_size_limit() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// How much this thread has used.
pub fn processor_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}
