//! What a front end and the owner that it started say to each other.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::run::options::{Choice, MergeOptions};
use crate::run::record::Unrecorded;
use crate::run::state::{Controls, Halt, Spec};

/// The argument that makes this binary a run's owner.
pub const OWNER_ARGUMENT: &str = "--owner-process";

#[derive(Serialize, Deserialize)]
pub enum Instruction {
    /// Always the first.
    Begin(Box<Order>),
    /// With the grace for the run's processes.
    Interrupt(Duration),
    Cancel,
    Drain,
    Suspend(bool),
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    /// The record's folder.
    pub dir: OsString,
    /// The settings file, if one was named.
    pub config: Option<OsString>,
    /// Worked out by the front end, since a detached process loses its ancestors.
    pub depth: usize,
    pub tie: Tie,
    pub job: Job,
}

/// What the owner's life depends on.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Tie {
    /// It stops when the server goes, and until then looks after what commands left in the background.
    Server,
    /// It stops when the terminal's command goes, which ends with the run.
    Terminal,
    Detached,
}

#[derive(Serialize, Deserialize)]
pub enum Job {
    /// Of a record that has its items and no `run.json` yet.
    Start {
        spec: Box<Spec>,
        worktree: bool,
        controls: Controls,
        notes: Vec<String>,
    },
    Resume {
        controls: Controls,
        choice: Choice,
    },
    Merge(MergeOptions),
}

#[derive(Serialize, Deserialize)]
pub enum Word {
    /// The run shows as active in the journal's first `offset` bytes.
    Begun {
        offset: u64,
    },
    /// A resume has no item to run, or has this reason to run none.
    Idle(Option<Halt>),
    Refused(String),
    /// The locks are free.
    Released(Option<Unrecorded>),
}
