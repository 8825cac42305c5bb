//! Whoever holds a run's lock.

mod account;
pub mod edits;
mod merge;
pub mod session;
