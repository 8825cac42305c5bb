//! The engine. Imports point down this list, and `docs/architecture.md` follows an item through it.

mod engine;

mod owner;

mod attempt;

mod plan;

mod launcher;

mod account;

mod record;

mod schedule;

pub mod options;

mod state;

pub use engine::{Engine, Front, Listing, Preview, Resumed, Started, params};
pub use owner::link::OWNER_ARGUMENT;
pub use owner::own;
pub use record::{Attempt, History, Run, Source, Span, Stream};
pub use state::{
    Account, Aim, Begin, Cap, Controls, Counts, Halt, Holdup, Item, MergeEnd, MergeFailure, Phase, Problem,
    ProblemKind, Repaired, Role, Spec, State, Status, Step, StopReason, Usage, Work, now_ms, seconds,
};
