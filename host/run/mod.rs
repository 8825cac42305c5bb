//! The engine: what to run, a scheduler that does no I/O, the executor, and the record.

mod agent;
mod agent_attempt;
mod attempt;
mod clock;
mod engine;
mod entry;
mod explain;
mod handle;
mod history;
mod job;
mod journal;
mod launcher;
pub mod options;
mod outputs;
pub mod params;
mod preview;
mod record;
mod scheduler;
mod schema;
mod session;
mod slurm;
mod spec;
mod state;
mod store;
mod tail;
mod throttle;
mod transcript;
mod workspace;

pub use clock::{now_ms, seconds};
pub use engine::{Engine, Started};
pub use entry::{Status, StopReason, Usage};
pub use handle::Run;
pub use outputs::Stream;
pub use preview::Preview;
pub use spec::Spec;
pub use state::{Counts, Item, Phase, State};
