//! The items that wait for a slot.

use std::collections::{BTreeSet, VecDeque};

use crate::run::state::{State, Step};

#[derive(Debug)]
pub struct Queue {
    /// Those whose work is done, from an earlier turn. They cost nothing, so they go first.
    pub checks: VecDeque<usize>,
    work: VecDeque<usize>,
    /// Those that wait out a backoff, by when they are due.
    delayed: BTreeSet<(u64, usize)>,
    /// Whether `max_items` left any out.
    pub is_partial: bool,
    random: fastrand::Rng,
}

impl Queue {
    pub fn new(state: &State, retry_failed: bool, max_items: Option<usize>, seed: u64) -> Self {
        let mut ordered = state.due(retry_failed);
        let chosen = ordered.by_ref().take(max_items.unwrap_or(usize::MAX));
        let (work, checks) = chosen.partition(|index| state.item(*index).first_step() == Step::Work);
        let random = fastrand::Rng::with_seed(seed);
        Self { checks, work, delayed: BTreeSet::new(), is_partial: ordered.next().is_some(), random }
    }

    pub fn work(&self) -> impl Iterator<Item = usize> {
        self.work.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.checks.is_empty() && self.work.is_empty() && self.delayed.is_empty()
    }

    /// Whether more than `count` could start now.
    pub fn has_more_than(&self, count: usize, now: u64) -> bool {
        let due = self.delayed.range(..=(now, usize::MAX)).take(count + 1).count();
        self.checks.len() + self.work.len() + due > count
    }

    pub fn next_due(&self, now: u64) -> Option<u64> {
        self.delayed.range((now + 1, 0)..).next().map(|(at, _)| *at)
    }

    pub fn pop_work(&mut self, now: u64) -> Option<usize> {
        if self.delayed.first().is_some_and(|(at, _)| *at <= now) {
            return self.delayed.pop_first().map(|(_, index)| index);
        }
        self.work.pop_front()
    }

    pub fn push(&mut self, index: usize) {
        self.work.push_back(index);
    }

    pub fn delay(&mut self, index: usize, until: u64) {
        self.delayed.insert((until, index));
    }

    /// Half a second, doubling up to 32, less up to half of that by chance.
    pub fn back_off(&mut self, index: usize, earlier: u32, now: u64) {
        let longest = 500 << earlier.min(6);
        let pause = self.random.u64(longest / 2..=longest);
        self.delay(index, now + pause);
    }
}
