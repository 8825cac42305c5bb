//! How far an item has got, and how many have got that far.

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Pending,
    Running,
    Ok,
    Failed,
    TimedOut,
    Interrupted,
}

impl Status {
    pub const ALL: [Self; 6] =
        [Self::Pending, Self::Running, Self::Ok, Self::Failed, Self::TimedOut, Self::Interrupted];
    pub const NAMES: [&str; 6] = ["pending", "running", "ok", "failed", "timed_out", "interrupted"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Its name in a sentence.
    pub fn words(self) -> &'static str {
        if self == Self::TimedOut { "timed out" } else { self.name() }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut)
    }

    /// Whether a resume would run it.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Pending | Self::Interrupted)
    }
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Counts([usize; Status::ALL.len()]);

impl Counts {
    pub(super) fn pending(total: usize) -> Self {
        let mut counts = Self::default();
        counts.0[Status::Pending as usize] = total;
        counts
    }

    pub(super) fn shift(&mut self, from: Status, to: Status) {
        self.0[from as usize] -= 1;
        self.0[to as usize] += 1;
    }

    pub fn of(&self, status: Status) -> usize {
        self.0[status as usize]
    }

    pub fn total(&self) -> usize {
        self.0.iter().sum()
    }

    pub fn failures(&self) -> usize {
        self.of(Status::Failed) + self.of(Status::TimedOut)
    }

    pub fn ended(&self) -> usize {
        self.of(Status::Ok) + self.failures()
    }
}
