//! The signals by which a terminal or a client steers a process.

use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGSTOP, SIGTERM, SIGTSTP};

use super::start_thread;

/// A launcher such as `npx` passes on a signal that the terminal has sent to us as well. Within this time, it is that copy.
const ECHO: Duration = Duration::from_millis(300);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Signal {
    /// Ctrl-C.
    Interrupt,
    /// TERM, or the terminal has gone.
    Terminate,
    /// Ctrl-Z. The handler is to call `suspend_self`.
    Suspend,
}

/// Calls `handle` on a thread of its own. Under `nohup`, a hang-up stays ignored.
pub fn on_signals(is_job: bool, mut handle: impl FnMut(Signal) + Send + 'static) -> anyhow::Result<()> {
    let optional = [SIGHUP].into_iter().chain(is_job.then_some(SIGTSTP)).filter(|signal| !is_ignored(*signal));
    let mut signals = signal_hook::iterator::Signals::new(optional.chain([SIGINT, SIGTERM]))?;
    start_thread("signals", move || {
        let mut last: Option<(i32, Instant)> = None;
        for signal in signals.forever() {
            if signal != SIGTSTP && last.is_some_and(|(earlier, at)| earlier == signal && at.elapsed() < ECHO) {
                continue;
            }
            last = Some((signal, Instant::now()));
            handle(match signal {
                SIGINT => Signal::Interrupt,
                SIGTSTP => Signal::Suspend,
                _ => Signal::Terminate,
            });
        }
    })
}

/// Returns after `fg` or `bg`.
pub fn suspend_self() {
    let _ = signal_hook::low_level::raise(SIGSTOP);
}

fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, the call only fills in the old one, for which zeroes are valid too.
    unsafe {
        libc::sigaction(signal, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
