//! The engine: what to run, a scheduler that does no I/O, the executor, and the record.

mod engine;
mod owner;

mod attempt;
mod plan;

mod launcher;
mod record;
mod schedule;
mod state;

pub use engine::{Engine, Preview, Started, options, params};
pub use record::{Run, Stream};
pub use state::{Counts, Item, MergeEnd, Phase, Spec, State, Status, StopReason, Usage, Work, now_ms, seconds};
