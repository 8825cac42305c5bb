//! The items that wait for a slot.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::Rules;
use crate::run::state::{Item, State, Step};

#[derive(Debug)]
pub struct Queue {
    /// Those whose work is done. It has been paid for, so they go first.
    pub worked: VecDeque<usize>,
    /// No lane is empty.
    work: BTreeMap<Lane, VecDeque<usize>>,
    /// Those that wait out a backoff, by when they are due.
    delayed: BTreeSet<(u64, usize, Lane)>,
    random: fastrand::Rng,
}

/// Items that need the same in order to start, so that none waits behind one that cannot. Later lanes go first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane {
    /// The slot in which they go on with a conversation.
    pub home: Option<usize>,
    /// The first of the crew that may take them.
    pub rank: usize,
    /// No batch takes them.
    pub is_alone: bool,
}

impl Lane {
    pub fn of(item: &Item, rules: &Rules) -> Self {
        let home = Some(item.home.into())
            .filter(|home| rules.workplace.worktree && item.continues() && (1..=rules.slots).contains(home));
        let is_alone = rules.batch > 1 && (item.is_tried || item.last_follow_up().is_some());
        Self { home, rank: item.rank.into(), is_alone }
    }
}

impl Queue {
    pub fn new(state: &State, rules: &Rules, indexes: &[usize], seed: u64) -> Self {
        let (worked, work, delayed) = Default::default();
        let mut this = Self { worked, work, delayed, random: fastrand::Rng::with_seed(seed) };
        for &index in indexes {
            match state.item(index) {
                item if item.first_step() == Step::Work => this.push(index, Lane::of(item, rules)),
                _ => this.worked.push_back(index),
            }
        }
        this
    }

    pub fn is_empty(&self) -> bool {
        self.worked.is_empty() && self.work.is_empty() && self.delayed.is_empty()
    }

    /// Those with an item that could start now.
    pub fn lanes(&self) -> impl Iterator<Item = Lane> {
        self.work.keys().rev().copied()
    }

    /// How many of those that could start now can do so in any slot.
    pub fn homeless(&self) -> usize {
        self.worked.len()
            + self.work.iter().filter(|(lane, _)| lane.home.is_none()).map(|(_, it)| it.len()).sum::<usize>()
    }

    pub fn next_due(&self, now: u64) -> Option<u64> {
        self.delayed.iter().map(|(at, ..)| *at).find(|at| *at > now)
    }

    /// Puts those whose backoff is over at the front.
    pub fn ripen(&mut self, now: u64) {
        let mut due = Vec::new();
        while self.delayed.first().is_some_and(|(at, ..)| *at <= now) {
            due.extend(self.delayed.pop_first());
        }
        for (_, index, lane) in due.into_iter().rev() {
            self.work.entry(lane).or_default().push_front(index);
        }
    }

    /// Up to `most` of a lane.
    pub fn take(&mut self, lane: Lane, most: usize) -> Vec<usize> {
        let Some(waiting) = self.work.get_mut(&lane) else { return Vec::new() };
        let taken = waiting.drain(..most.min(waiting.len())).collect();
        if waiting.is_empty() {
            self.work.remove(&lane);
        }
        taken
    }

    /// For a lane whose slot cannot be had.
    pub fn evict(&mut self, lane: Lane) {
        for index in self.take(lane, usize::MAX) {
            self.push(index, Lane { home: None, ..lane });
        }
    }

    pub fn push(&mut self, index: usize, lane: Lane) {
        self.work.entry(lane).or_default().push_back(index);
    }

    pub fn delay(&mut self, index: usize, lane: Lane, until: u64) {
        self.delayed.insert((until, index, lane));
    }

    /// Half a second, doubling up to 32, less up to half of that by chance.
    pub fn backoff(&mut self, earlier: u32) -> u64 {
        let longest = 500 << earlier.min(6);
        self.random.u64(longest / 2..=longest)
    }
}
