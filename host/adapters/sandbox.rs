//! The wasm engine, and calls into a guest that end in time and fail in plain words.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use wasmtime::component::Linker;
use wasmtime::{Config, Engine, Store, Trap, UpdateDeadline};
use wasmtime_wasi::I32Exit;

use super::cache::Cache;
use super::guest::{Breach, Guest};
use super::ticker::{TICK, Ticker};
use super::vet::excerpt;
use crate::system::processor_time;

/// Processor time for one call, so that a busy machine does not fail a sound adapter.
const PROCESSOR_LIMIT: Duration = Duration::from_secs(3);
/// Hundreds of looping instances would need many minutes to use up their processor time.
const WAIT_LIMIT: Duration = Duration::from_mins(1);

pub struct Sandbox {
    pub engine: Engine,
    pub linker: Linker<Guest>,
    pub cache: Option<Cache>,
    ticker: Ticker,
}

impl Sandbox {
    pub fn new(cache_dir: Option<&Path>) -> Result<Self> {
        let mut config = Config::new();
        config
            .epoch_interruption(true)
            // The default of 4 GiB a memory saves bounds checks, but is 4 TiB for 1,024 items at once, and more
            // than a `ulimit -v` allows for one. A memory that outgrows this much is moved.
            .memory_reservation(8 << 20)
            .memory_reservation_for_growth(32 << 20)
            .memory_guard_size(64 << 10)
            // Mach ports do not survive `fork`.
            .macos_use_mach_ports(false);
        let unusable = |error| anyhow!("cannot run adapters on this machine: {error:#}");
        let engine = Engine::new(&config).map_err(unusable)?;
        let mut linker = Linker::new(&engine);
        Guest::link(&mut linker).map_err(unusable)?;
        let timed = engine.clone();
        let ticker = Ticker::start(move || timed.increment_epoch())?;
        Ok(Self { engine, linker, cache: cache_dir.and_then(Cache::open), ticker })
    }
}

/// The store of one instance.
pub struct Cell {
    sandbox: Arc<Sandbox>,
    store: Store<Guest>,
    /// The adapter, as errors name it.
    label: Arc<str>,
    /// A guest that has trapped cannot be entered again, so later calls repeat the reason.
    failure: Option<String>,
}

impl Cell {
    pub fn new(sandbox: &Arc<Sandbox>, label: &Arc<str>) -> Self {
        let mut store = Store::new(&sandbox.engine, Guest::new());
        store.limiter(|guest| guest);
        Self { sandbox: Arc::clone(sandbox), store, label: Arc::clone(label), failure: None }
    }

    /// `during` says what the guest was asked to do, as in "while planning".
    pub fn call<T>(&mut self, during: &str, call: impl FnOnce(&mut Store<Guest>) -> wasmtime::Result<T>) -> Result<T> {
        if let Some(failure) = &self.failure {
            return Err(anyhow!("{failure}"));
        }
        self.limit_time();
        let _ticking = self.sandbox.ticker.run();
        call(&mut self.store).map_err(|error| {
            let failure = self.explain(during, &error);
            anyhow!("{}", self.failure.insert(failure))
        })
    }

    pub fn take_stderr(&self) -> String {
        self.store.data().take_stderr()
    }

    fn limit_time(&mut self) {
        let mut first_tick = None;
        let mut waited = Duration::ZERO;
        let mut last_tick = Instant::now();
        self.store.set_epoch_deadline(1);
        // Nearly every call ends before a tick, and so never pays for reading the thread's clock.
        self.store.epoch_deadline_callback(move |_| {
            let now = processor_time();
            // A long gap is a stopped process or a closed laptop, and not the guest's doing.
            waited += std::mem::replace(&mut last_tick, Instant::now()).elapsed().min(TICK * 50);
            let limit = match now.saturating_sub(*first_tick.get_or_insert(now)) {
                used if used > PROCESSOR_LIMIT => format!("{} s of processor time", PROCESSOR_LIMIT.as_secs()),
                _ if waited > WAIT_LIMIT => format!("{} s", WAIT_LIMIT.as_secs()),
                _ => return Ok(UpdateDeadline::Continue(1)),
            };
            Err(Breach::trap("ran too long", format!("the limit is {limit} a call")))
        });
    }

    fn explain(&self, during: &str, error: &wasmtime::Error) -> String {
        let label = &self.label;
        if let Some(Breach { deed, rule }) = error.downcast_ref::<Breach>() {
            return format!("the adapter {label} {deed} {during}; {rule}");
        }
        if let Some(I32Exit(_)) = error.downcast_ref() {
            return format!("the adapter {label} exited {during}");
        }
        let Some(trap) = error.downcast_ref::<Trap>() else {
            return format!("the adapter {label} failed {during}: {}", excerpt(&error.root_cause().to_string()));
        };
        let reason = last_words(&self.take_stderr()).unwrap_or_else(|| trap.to_string().replace("wasm trap: ", ""));
        format!("the adapter {label} trapped {during}: {}", excerpt(&reason))
    }
}

/// What a dying guest said, on one line: the end of a Python traceback, else a Rust panic, else its last line.
fn last_words(stderr: &str) -> Option<String> {
    let lines: Vec<&str> =
        stderr.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("note: ")).collect();
    // First, because Python's runtime follows the traceback with a Rust panic that says nothing.
    if let Some(start) = lines.iter().rposition(|line| line.starts_with("Traceback (")) {
        let frames = lines[start + 1..].iter().take_while(|line| line.starts_with(' '));
        let place = frames.clone().filter(|line| line.starts_with("  File ")).last();
        if let (Some(exception), Some(place)) = (lines.get(start + 1 + frames.count()), place) {
            return Some(format!("{exception} ({})", place.trim()));
        }
    }
    let panic = lines.iter().enumerate().rev().find_map(|(at, line)| Some((at, line.split_once(" panicked at ")?.1)));
    match panic {
        Some((at, place)) => Some(format!("{} ({})", lines[at + 1..].join(" "), place.trim_end_matches(':'))),
        None => lines.last().map(ToString::to_string),
    }
}

#[cfg(test)]
mod tests {
    use super::last_words;

    #[test]
    fn a_rust_panic_is_its_message_and_place() {
        let stderr = "debug\n\nthread '<unnamed>' (1) panicked at src/lib.rs:9:5:\nno model\nnote: run with it\n";
        assert_eq!(last_words(stderr).unwrap(), "no model (src/lib.rs:9:5)");
    }

    #[test]
    fn a_python_traceback_is_its_exception_and_last_frame() {
        let stderr = "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n    g()\n  \
            File \"a.py\", line 7, in g\nKeyError: 'x'\n\nthread 'a' panicked at lib.rs:1:1:\nunexpected exception\n";
        assert_eq!(last_words(stderr).unwrap(), "KeyError: 'x' (File \"a.py\", line 7, in g)");
    }

    #[test]
    fn other_text_is_its_last_line() {
        assert_eq!(last_words("one\ntwo\n\n").unwrap(), "two");
        assert_eq!(last_words("\n"), None);
    }
}
