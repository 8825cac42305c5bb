//! The scheduler under random outcomes, cancels and restarts, with no process and no clock.

use std::collections::{BTreeMap, HashSet};
use std::io::Cursor;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Budget, Next, Outcome, Rules, Scheduler};
use crate::run::record::journal::replay;
use crate::run::state::{Controls, End, Entry, Phase, State, Status, StopReason, Usage};

#[derive(Debug, Clone)]
enum Step {
    /// The n-th running attempt ends, having used this many tokens.
    End(usize, Outcome, u64),
    Wait(u64),
    Cancel,
    /// The owner dies, and another resumes, with or without `retry_failed`.
    Crash(bool),
}

/// What `Session` does, with the statuses also kept the plain way, to compare.
struct Model {
    rules: Rules,
    state: State,
    scheduler: Scheduler,
    now: u64,
    busy: BTreeMap<usize, usize>,
    left: HashSet<usize>,
    truth: Vec<Status>,
    journal: Vec<u8>,
    /// The truth at the end of each line.
    history: Vec<(usize, Vec<Status>)>,
}

impl Model {
    fn new(total: usize, rules: Rules) -> Self {
        let (state, truth) = (State::new(total), vec![Status::Pending; total]);
        let scheduler = Scheduler::new(&state, rules.clone(), 0);
        let history = vec![(0, truth.clone())];
        let (busy, left, journal) = Default::default();
        let mut model = Self { rules, state, scheduler, now: 0, busy, left, truth, journal, history };
        model.begin(false);
        model
    }

    fn write(&mut self, entry: Entry) {
        self.journal.extend(serde_json::to_vec(&entry).unwrap());
        self.journal.push(b'\n');
        self.history.push((self.journal.len(), self.truth.clone()));
        self.state.apply(entry);
        assert_true(&self.state, &self.truth);
    }

    fn begin(&mut self, retry_failed: bool) {
        self.truth = abandoned(&self.truth);
        self.truth.iter_mut().filter(|status| retry_failed && status.is_failure()).for_each(|it| *it = Status::Pending);
        self.write(Entry::Begin { at: self.now, controls: Controls::default(), slots: self.rules.slots, retry_failed });
        self.scheduler = Scheduler::new(&self.state, self.rules.clone(), self.now);
        self.busy.clear();
        self.left.clear();
        self.fill();
    }

    fn fill(&mut self) {
        for slot in 1..=self.rules.slots {
            if self.busy.contains_key(&slot) || self.left.contains(&slot) {
                continue;
            }
            match self.scheduler.next(slot, &self.state, self.now, || Ok(())) {
                Next::Start(index) => {
                    assert!(self.truth[index - 1].is_waiting(), "{index} was {:?}", self.truth[index - 1]);
                    assert!(self.rules.budget.exhausted(&self.state).is_none());
                    self.truth[index - 1] = Status::Running;
                    self.busy.insert(slot, index);
                    self.write(Entry::Start { at: self.now, index, slot });
                }
                Next::Wait(_) => {}
                Next::Done => drop(self.left.insert(slot)),
            }
        }
        let it = &self.scheduler;
        assert!(self.state.counts.of(Status::Running) <= self.rules.slots && it.running == self.busy.len());
        let work_waits =
            !it.queue.is_empty() || !it.held.is_empty() || it.delayed.iter().any(|(at, _)| *at <= self.now);
        let held_back = it.halt.is_some() || it.running >= it.ceiling || it.rules.budget.is_committed(&self.state);
        assert!(!work_waits || held_back, "a slot is idle while work waits: {it:?}");
    }

    fn end(&mut self, slot: usize, outcome: Outcome, tokens: u64) {
        let index = self.busy.remove(&slot).unwrap();
        let was_ok = outcome == Outcome::Ok;
        let status = self.scheduler.settle(slot, index, outcome, self.now);
        assert_eq!(status == Status::Ok, was_ok);
        self.truth[index - 1] = status;
        let usage = Some(Usage { input_tokens: tokens, ..Usage::default() });
        self.write(Entry::End(End { at: self.now, index, status, usage, ..End::default() }));
    }

    fn step(&mut self, step: Step) {
        match step {
            Step::End(nth, outcome, tokens) => {
                if let Some(slot) = self.busy.keys().nth(nth % self.busy.len().max(1)) {
                    self.end(*slot, outcome, tokens);
                }
            }
            Step::Wait(ms) => self.now += ms,
            Step::Cancel => {
                self.scheduler.halt(StopReason::Cancelled.halt());
                for slot in self.busy.keys().copied().collect::<Vec<_>>() {
                    self.end(slot, Outcome::Interrupted, 0);
                }
            }
            Step::Crash(retry_failed) => self.begin(retry_failed),
        }
        self.fill();
        if self.left.len() == self.rules.slots && self.state.is_active() {
            let halt = self.scheduler.verdict();
            assert!(halt.reason != StopReason::Done || !self.truth.iter().any(|status| status.is_waiting()));
            self.write(Entry::Stop { at: self.now, halt });
        }
    }
}

fn abandoned(truth: &[Status]) -> Vec<Status> {
    truth.iter().map(|status| if *status == Status::Running { Status::Interrupted } else { *status }).collect()
}

fn assert_true(state: &State, truth: &[Status]) {
    assert!(state.items().map(|(_, item)| item.status).eq(truth.iter().copied()));
    for status in Status::ALL {
        assert_eq!(state.counts.of(status), truth.iter().filter(|it| **it == status).count());
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let others = vec![
        Outcome::Failed,
        Outcome::Rejected,
        Outcome::Uncheckable,
        Outcome::Unfit,
        Outcome::TimedOut { silent: true },
        Outcome::TimedOut { silent: false },
        Outcome::Shortage(String::new()),
        Outcome::Collision,
        Outcome::Deferred,
    ];
    let auth = Outcome::Halted(StopReason::Auth.halt());
    let outcome = prop_oneof![12 => Just(Outcome::Ok), 12 => prop::sample::select(others), 1 => Just(auth)];
    let step = prop_oneof![
        30 => (any::<usize>(), outcome, 0..50u64).prop_map(|(nth, outcome, tokens)| Step::End(nth, outcome, tokens)),
        8 => (0..2000u64).prop_map(Step::Wait),
        1 => Just(Step::Cancel),
        3 => any::<bool>().prop_map(Step::Crash),
    ];
    prop::collection::vec(step, 0..80)
}

fn rules() -> impl Strategy<Value = Rules> {
    let sometimes = |most: usize| prop::option::weighted(0.25, 1..most);
    (1..6usize, 0..3u32, sometimes(6), sometimes(12), sometimes(600)).prop_map(
        |(slots, retries, failures, items, cap)| {
            let budget = Budget { tokens: cap.map(|cap| cap as u64), ..Budget::default() };
            Rules { slots, retries, max_failures: failures, max_items: items, budget }
        },
    )
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(400))]
    #[test]
    fn slots_are_never_overfull_or_idle_and_a_resume_always_finishes(total in 0..25usize, rules in rules(), steps in steps()) {
        let mut model = Model::new(total, rules);
        for step in steps {
            model.step(step);
        }
        model.rules = Rules { slots: model.rules.slots, ..Rules::default() };
        model.step(Step::Crash(true));
        (0..total).for_each(|_| model.step(Step::End(0, Outcome::Ok, 1)));
        prop_assert_eq!((&model.state.phase, model.state.counts.of(Status::Ok)), (&Phase::Finished, total));
    }
}

proptest! {
    #![proptest_config(seeded(8))]
    #[test]
    fn a_journal_cut_at_any_byte_replays_to_what_was_true_then(rules in rules(), steps in steps()) {
        let mut model = Model::new(8, rules);
        steps.into_iter().take(25).for_each(|step| model.step(step));
        for cut in 0..=model.journal.len() {
            let mut state = State::new(8);
            let offset = replay(Cursor::new(&model.journal[..cut]), 0, &mut state).unwrap();
            let (line_end, truth) = model.history.iter().rfind(|(line_end, _)| *line_end <= cut).unwrap();
            prop_assert_eq!(offset, *line_end as u64);
            state.abandon();
            assert_true(&state, &abandoned(truth));
        }
    }
}
