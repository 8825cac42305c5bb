//! A cluster's seats: each task of the allocation is one, on a known node.
//!
//! A slot takes a seat before it takes an item. So no item waits in Slurm with its clock running, and a dead node shows
//! as seats on which nothing starts.

use std::collections::{BTreeSet, HashMap};

/// Processes in a row that fail to start before a seat is given up. One may be only a busy controller.
const STRIKES: u32 = 3;
/// An item that loses its node this often is likely the cause, and running it again may cost money.
const LOSSES: u32 = 3;

#[derive(Debug, Default)]
pub struct Seats {
    /// Each with its strikes first, so that the soundest is taken.
    free: BTreeSet<(u32, usize)>,
    /// The same, by slot.
    taken: HashMap<usize, (u32, usize)>,
    /// By item, with 0 for the set-up of slots.
    losses: HashMap<usize, u32>,
    /// Why the last process failed to start.
    complaint: String,
    pub is_asking: bool,
}

impl Seats {
    pub fn granted(&mut self, count: usize) {
        (self.free, self.is_asking) = ((0..count).map(|seat| (0, seat)).collect(), false);
    }

    pub fn has_one_for(&self, slot: usize) -> bool {
        !self.free.is_empty() || self.taken.contains_key(&slot)
    }

    /// If it is time for another allocation, why the last one's seats were given up.
    pub fn ask(&mut self) -> Option<String> {
        (self.taken.is_empty() && !std::mem::replace(&mut self.is_asking, true))
            .then(|| std::mem::take(&mut self.complaint))
    }

    pub fn take(&mut self, slot: usize) -> Option<usize> {
        if !self.taken.contains_key(&slot) {
            self.taken.insert(slot, self.free.pop_first()?);
        }
        Some(self.taken[&slot].1)
    }

    pub fn leave(&mut self, slot: usize) {
        self.free.extend(self.taken.remove(&slot).map(|(_, seat)| (0, seat)));
    }

    /// For a process that ended with no word from its node. Returns whether it should run again.
    pub fn stranded(&mut self, slot: usize, index: usize, started: bool, why: &str, has_cause: bool) -> bool {
        if started {
            self.leave(slot);
            let losses = self.losses.entry(index).or_default();
            *losses += 1;
            return *losses < LOSSES;
        }
        let struck = self.taken.remove(&slot).map(|(strikes, seat)| (strikes + 1, seat));
        self.free.extend(struck.filter(|(strikes, _)| *strikes < STRIKES));
        // The line with the cause does not always reach `srun` before it exits.
        if self.complaint.is_empty() || has_cause {
            why.clone_into(&mut self.complaint);
        }
        true
    }
}
