//! A bound on what validation costs. The validator has none, and cannot be stopped: with a recursive schema, its errors
//! multiply at each level of the answer. So every subschema gets one more keyword, ours, which unwinds out of it.

use std::cell::{Cell, OnceCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use jsonschema::paths::Location;
use jsonschema::{Keyword, ValidationError};
use serde_json::{Map, Value};

pub const KEYWORD: &str = "x-par5-meter";
const TIME: Duration = Duration::from_secs(20);
const TIME_PER_BYTE: Duration = Duration::from_micros(1);
const PACE: Duration = Duration::from_millis(20);
/// For references that lead through each other at each of an answer's 128 levels.
const STACK: usize = 64 << 20;
/// Fuel is counted in values, each about a hundred bytes, since an error may hold a copy of the one that it is about.
const FUEL: usize = 200_000;
const PER_VISIT: usize = 10;

thread_local! {
    /// Dead once nobody waits for this thread's result.
    static WANTED: OnceCell<Weak<()>> = const { OnceCell::new() };
    static FUEL_LEFT: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Does the work on an answer of `bytes` on a thread of its own, and waits no longer than that should take.
pub fn bounded(
    bytes: usize,
    give_up: &dyn Fn() -> bool,
    work: impl FnOnce() -> Result<String, String> + Send + 'static,
) -> Result<String, String> {
    let deadline = Instant::now() + TIME + TIME_PER_BYTE * u32::try_from(bytes).unwrap_or(u32::MAX);
    let (waiting, (sender, result)) = (Arc::new(()), channel());
    let wanted = Arc::downgrade(&waiting);
    let thread = std::thread::Builder::new().name("schema".into()).stack_size(STACK).spawn(move || {
        let _ = WANTED.with(|cell| cell.set(wanted));
        let _ = sender.send(work());
    });
    thread.map_err(|error| format!("the answer could not be checked: {error}"))?;
    loop {
        match result.recv_timeout(PACE) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Disconnected) => return Err("the answer could not be checked".into()),
            Err(_) if give_up() => return Err("checking the answer was stopped".into()),
            Err(_) if Instant::now() > deadline => return Err("checking the answer took too long".into()),
            Err(_) => {}
        }
    }
}

/// Ends the thread if nobody waits for it any more. Unlike a panic, this prints nothing.
pub fn check_in() {
    if WANTED.with(|cell| cell.get().is_some_and(|wanted| wanted.strong_count() == 0)) {
        resume_unwind(Box::new(()));
    }
}

/// For work that collects errors about `value`. `None` if they would take more memory than a few copies of it.
pub fn rationed<T>(value: &Value, work: impl FnOnce() -> T) -> Option<T> {
    FUEL_LEFT.set(Some(FUEL + 8 * size(value)));
    let result = catch_unwind(AssertUnwindSafe(work)).ok();
    FUEL_LEFT.set(None);
    result
}

#[allow(clippy::unnecessary_wraps, reason = "the validator asks for this type")]
pub fn keyword<'a>(
    _: &'a Map<String, Value>,
    _: &'a Value,
    _: Location,
) -> Result<Box<dyn for<'i> Keyword<'i>>, ValidationError<'a>> {
    Ok(Box::new(Meter))
}

struct Meter;

impl<'i> Keyword<'i> for Meter {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        check_in();
        if let Some(left) = FUEL_LEFT.get() {
            let Some(left) = left.checked_sub(PER_VISIT + size(instance)) else { resume_unwind(Box::new(())) };
            FUEL_LEFT.set(Some(left));
        }
        Ok(())
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        check_in();
        true
    }
}

fn size(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / 100,
        Value::Array(values) => values.iter().map(size).sum(),
        Value::Object(fields) => fields.iter().map(|(key, value)| 1 + key.len() / 100 + size(value)).sum(),
        _ => 0,
    }
}
