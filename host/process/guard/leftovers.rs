//! What processes that have ended left in the background.

use std::collections::VecDeque;
use std::io::{ErrorKind, PipeReader, Read};

use rustix::process::{Pid, test_kill_process_group};

/// Each takes a descriptor, which running items need more.
const MOST_PIPES: usize = 128;

#[derive(Default)]
pub struct Leftovers {
    /// Output that something still holds, such as a `>(…)` that is finishing. What comes of it is dropped.
    pub pipes: VecDeque<PipeReader>,
    /// Where orphans cannot be adopted, the groups that they are in. A group's id is not reused while it has a member.
    pub groups: Vec<i32>,
}

impl Leftovers {
    pub fn keep(&mut self, pipes: impl IntoIterator<Item = PipeReader>) {
        self.pipes.extend(pipes);
        self.pipes.drain(..self.pipes.len().saturating_sub(MOST_PIPES));
    }

    pub fn drain(&mut self, buffer: &mut [u8]) {
        self.pipes.retain_mut(|pipe| match pipe.read(buffer) {
            Ok(length) => length > 0,
            Err(error) => matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted),
        });
    }

    pub fn forget_empty_groups(&mut self) {
        self.groups.retain(|group| has_members(*group));
    }
}

pub fn has_members(group: i32) -> bool {
    Pid::from_raw(group).is_some_and(|group| test_kill_process_group(group).is_ok())
}
