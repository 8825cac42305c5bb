//! The clock that interrupts a running guest. It ticks only during calls, so an idle server never wakes.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

pub const TICK: Duration = Duration::from_millis(100);

pub struct Ticker {
    /// One reference for each `Ticking` alive, and this one.
    calls: Arc<()>,
    wake: SyncSender<()>,
}

/// The clock ticks while one of these is alive.
#[must_use]
pub struct Ticking {
    _call: Arc<()>,
}

impl Ticker {
    pub fn start(tick: impl Fn() + Send + 'static) -> Result<Self> {
        let calls = Arc::new(());
        let watched = Arc::downgrade(&calls);
        // The one buffered message covers a call that begins between the last count and the next `recv`.
        let (wake, woken) = sync_channel(1);
        thread::Builder::new()
            .name("adapter-clock".into())
            .spawn(move || {
                while woken.recv().is_ok() {
                    loop {
                        thread::sleep(TICK);
                        tick();
                        if watched.strong_count() <= 1 {
                            break;
                        }
                    }
                }
            })
            .context("cannot start a thread to time adapters")?;
        Ok(Self { calls, wake })
    }

    pub fn run(&self) -> Ticking {
        let ticking = Ticking { _call: Arc::clone(&self.calls) };
        // A full channel means that a wake-up is already on its way.
        self.wake.try_send(()).ok();
        ticking
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn ticks_during_a_call_and_then_rests() {
        let (sender, ticks) = channel();
        let ticker = Ticker::start(move || sender.send(()).unwrap_or_default()).unwrap();
        for _ in 0..2 {
            let call = ticker.run();
            assert_eq!(ticks.iter().take(3).count(), 3);
            drop(call);
            let rests = (0..100).any(|_| ticks.recv_timeout(TICK * 4).is_err());
            assert!(rests, "still ticking with no call");
        }
    }
}
