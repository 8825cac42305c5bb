//! What every test builds on: a scratch machine, a client, and a way to wait.

mod fake;
mod linux;
mod processes;
mod run;
mod sandbox;
mod server;
pub mod terminal;
mod unruly;

use std::time::{Duration, Instant};

pub use fake::Turn;
pub use processes::{is_alive, is_stopped};
pub use run::Run;
pub use rustix::process::Signal;
pub use sandbox::{BINARY, Sandbox};
pub use serde_json::{Value, json};
pub use server::Server;
pub use unruly::{UNRULY, unruly_with};

/// Only a hang takes this long, even on a crowded machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until the condition holds.
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The items "1" to "count".
pub fn numbers(count: usize) -> Vec<String> {
    (1..=count).map(|number| number.to_string()).collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// `base` with the fields of `more`.
pub fn merged(mut base: Value, more: Value) -> Value {
    if let Value::Object(more) = more {
        base.as_object_mut().unwrap().extend(more);
    }
    base
}
