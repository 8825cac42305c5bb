//! The schedule under random outcomes, limits, cancels and crashes, with no process and no clock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{Action, Budget, Event, Facts, Outcome, Rules, Schedule, Task, Throttle, Trouble, Worker, Workplace};
use crate::run::record::replay::{Replay, header};
use crate::run::state::{
    Answer, Controls, End, Entry, Halt, Phase, Problem, ProblemKind, Report, State, Status, Step, Usage,
};

#[derive(Debug, Clone)]
enum Happening {
    /// The n-th thing that is under way ends like this, having used this many tokens.
    End(usize, Result<Outcome, ProblemKind>, u64),
    /// The n-th running agent waits out a limit of this many seconds.
    Limit(usize, u32),
    Wait(u64),
    Cancel,
    Drain,
    /// The owner dies, and another resumes, with or without `retry_failed`.
    Crash(bool),
}

/// All that is outside the schedule. It holds no policy: it does what it is told, and checks that this is sound.
struct World {
    rules: Rules,
    max_concurrency: Option<usize>,
    schedule: Schedule,
    throttle: Throttle,
    now: u64,
    journal: Vec<u8>,
    /// The statuses at the end of each batch of lines.
    history: Vec<(usize, Vec<Status>)>,
    running: BTreeMap<usize, Task>,
    preparing: BTreeSet<usize>,
    places: usize,
    wants_seats: bool,
    is_halted: bool,
    is_finished: bool,
    /// Items whose work has passed and has not been turned down, and those whose last step has passed.
    paid: BTreeSet<usize>,
    passed: BTreeSet<usize>,
    /// In a shared checkout: the items whose check has run beside an agent, and those of this turn whose check then failed.
    disturbed: BTreeSet<usize>,
    doubted: BTreeSet<usize>,
    /// Items that have failed in this turn.
    failed: BTreeSet<usize>,
}

impl World {
    fn new(total: usize, rules: Rules, max_concurrency: Option<usize>) -> Self {
        let (schedule, _) = Schedule::begin(State::new(total), rules.clone(), Controls::default(), false, 0, 0);
        let (throttle, running, preparing, paid, passed) = Default::default();
        let (journal, history) = (header().into_bytes(), vec![(0, vec![Status::Pending; total])]);
        let mut world = Self {
            rules,
            max_concurrency,
            schedule,
            throttle,
            now: 1,
            journal,
            history,
            running,
            preparing,
            places: 0,
            wants_seats: false,
            is_halted: false,
            is_finished: false,
            paid,
            passed,
            disturbed: BTreeSet::new(),
            doubted: BTreeSet::new(),
            failed: BTreeSet::new(),
        };
        world.resume(false);
        world
    }

    fn replayed(&self, length: usize) -> State {
        let mut replay = Replay::new(self.schedule.state().counts.total());
        replay.read(&self.journal[..length], |_, _| true).unwrap();
        assert_eq!(replay.state.damaged_lines, [0; 0]);
        Arc::unwrap_or_clone(replay.state)
    }

    fn resume(&mut self, retry_failed: bool) {
        let mut state = self.replayed(self.journal.len());
        state.abandon();
        let (schedule, begin) =
            Schedule::begin(state, self.rules.clone(), Controls::default(), retry_failed, self.now, self.now);
        (self.schedule, self.places, self.wants_seats, self.is_halted, self.is_finished) =
            (schedule, 0, false, false, false);
        self.running.clear();
        self.doubted.clear();
        self.failed.clear();
        self.preparing.clear();
        self.throttle.join("", self.now, self.max_concurrency);
        self.write(&begin);
        self.tell(Event::Time);
    }

    fn write(&mut self, entry: &Entry) {
        self.journal.extend(serde_json::to_vec(entry).unwrap());
        self.journal.push(b'\n');
    }

    fn tell(&mut self, event: Event) {
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for action in self.schedule.handle(self.now, event) {
                events.extend(self.act(action));
            }
        }
        let state = self.schedule.state();
        let statuses: Vec<_> = state.items().map(|(_, item)| item.status).collect();
        for status in Status::ALL {
            assert_eq!(state.counts.of(status), statuses.iter().filter(|it| **it == status).count());
        }
        assert!(state.items().all(|(index, item)| (item.status == Status::Ok) == self.passed.contains(&index)));
        assert!(state.phase != Phase::Stopped(Halt::Done), "done, with items left");
        let working = self.running.values().filter(|task| task.step == Step::Work).count();
        assert_eq!(self.places, if self.rules.agent.is_some() { working } else { 0 }, "a place covers the work alone");
        let is_under_way = !self.running.is_empty() || !self.preparing.is_empty() || self.wants_seats;
        assert!(self.is_finished || is_under_way || self.schedule.wake_at().is_some(), "stuck: {:?}", self.schedule);
        self.history.push((self.journal.len(), statuses));
    }

    fn act(&mut self, action: Action) -> Option<Event> {
        match action {
            Action::Append(entry) => self.write(&entry),
            Action::Start(task) => self.start(task),
            Action::Prepare(slot, seat) => {
                assert!(self.preparing.insert(slot) && seat.is_some() == self.rules.workplace.seat);
            }
            Action::AskPlace => {
                let answer = self.throttle.enter("", self.now, 0);
                self.places += usize::from(answer.is_ok());
                assert!(self.max_concurrency.is_none_or(|most| self.places <= most));
                return Some(Event::Place(answer));
            }
            Action::ReleasePlace { succeeded } => {
                self.places -= 1;
                self.throttle.leave("", self.now, succeeded);
            }
            Action::Limit(seconds) => return Some(Event::Paused(self.throttle.limited("", self.now, seconds))),
            Action::AskSeats(_) => assert!(!std::mem::replace(&mut self.wants_seats, true) && self.running.is_empty()),
            Action::Finish { .. } => {
                assert!(self.running.is_empty() && self.preparing.is_empty() && !self.wants_seats);
                self.is_finished = true;
                return Some(Event::Closed);
            }
            Action::Flush | Action::GiveUp(_) | Action::StopAll(_) | Action::WithdrawSeats => {}
        }
        None
    }

    fn start(&mut self, task: Task) {
        assert!(!self.is_finished && !self.passed.contains(&task.index), "an ok item runs again");
        assert_eq!(task.step == Step::Check, self.paid.contains(&task.index), "work is repeated, or skipped: {task:?}");
        assert!((1..=self.rules.slots).contains(&task.slot) && !self.preparing.contains(&task.slot));
        assert_eq!(task.seat.is_some(), self.rules.workplace.seat);
        let shares = |other: &Task| other.index == task.index || (other.seat.is_some() && other.seat == task.seat);
        assert!(!self.running.values().any(shares));
        if task.step == Step::Work {
            assert!(!self.is_halted && self.rules.budget.exhausted(self.schedule.state()).is_none());
            assert!(self.schedule.state().retry_at(self.now).is_none(), "a start in a pause");
        }
        if task.step == Step::Work && task.attempt == 1 && !self.doubted.is_empty() {
            let state = self.schedule.state();
            let failed = self.failed.iter().filter(|index| state.item(**index).status.is_failure()).count();
            let is_retry = state.item(task.index).feedback.is_some();
            assert!(is_retry || self.rules.max_failures.is_none_or(|most| failed + self.doubted.len() < most));
        }
        self.disturbed.remove(&task.index);
        assert!(self.running.insert(task.slot, task).is_none());
        if self.rules.workplace.shared && self.running.values().any(|task| task.step == Step::Work) {
            self.disturbed.extend(self.running.values().filter(|task| task.step == Step::Check).map(|task| task.index));
            assert!(
                self.running.values().all(|task| !self.doubted.contains(&task.index)),
                "a second check is disturbed"
            );
        }
        let checking = self.running.values().filter(|task| task.step == Step::Check).count();
        assert!(checking <= self.rules.checks.unwrap_or(0));
    }

    fn end(&mut self, slot: usize, how: Result<Outcome, ProblemKind>, tokens: u64) {
        let Task { index, step, .. } = self.running.remove(&slot).unwrap();
        let is_agent = self.rules.agent.is_some() && step == Step::Work;
        let how = match how {
            Ok(Outcome::Limited(_)) | Err(ProblemKind::Auth | ProblemKind::Collision | ProblemKind::Agent)
                if !is_agent =>
            {
                Err(ProblemKind::Exit { code: 1 })
            }
            Ok(Outcome::Stranded { .. }) if !self.rules.workplace.seat => Ok(Outcome::Passed),
            how => how,
        };
        let answer = (is_agent && how == Ok(Outcome::Passed)).then(Answer::default);
        let is_rejected =
            self.rules.agent.is_some() && how.is_err() && (step == Step::Check || how == Err(ProblemKind::Schema));
        let end = End {
            usage: is_agent.then(|| Usage { input_tokens: tokens, ..Usage::default() }),
            report: Some(Arc::new(Report { answer, denied: Vec::new() })),
            error: how.clone().err().map(|kind| Arc::new(Problem { kind, step, line: String::new() })),
            feedback: is_rejected.then(Arc::default),
            ..End::default()
        };
        let is_doubted = self.disturbed.remove(&index) && how.as_ref().is_err_and(|kind| *kind != ProblemKind::Unfit);
        if !matches!(how, Ok(Outcome::Shortage(_) | Outcome::Stranded { .. })) {
            self.doubted.remove(&index);
        }
        match (&how, step) {
            _ if is_doubted => drop(self.doubted.insert(index)),
            (Ok(Outcome::Passed), Step::Work) if self.rules.checks.is_some() => drop(self.paid.insert(index)),
            (Ok(Outcome::Passed), _) => drop(self.passed.insert(index)),
            (Err(_), _) => drop(self.paid.remove(&index)),
            _ => {}
        }
        let was_stranded = matches!(how, Ok(Outcome::Stranded { .. }));
        self.tell(Event::Ended(
            slot,
            Box::new(Facts { outcome: how.unwrap_or(Outcome::Failed), end, ..Facts::default() }),
        ));
        if was_stranded && self.schedule.state().item(index).status == Status::Failed {
            self.paid.remove(&index);
            self.doubted.remove(&index);
        }
        let item = self.schedule.state().item(index);
        assert!(
            !is_doubted || (!item.status.is_failure() && item.step == Step::Check),
            "a disturbed check is believed"
        );
        self.failed.extend(item.status.is_failure().then_some(index));
    }

    fn happen(&mut self, happening: Happening) {
        let nth = |slots: Vec<usize>, nth: usize| slots.get(nth % slots.len().max(1)).copied();
        match happening {
            Happening::Crash(retry_failed) => self.resume(retry_failed),
            _ if self.is_finished => {}
            Happening::End(count, ..) if self.wants_seats => {
                self.wants_seats = false;
                self.tell(Event::Seats(1 + count % 4));
            }
            Happening::End(which, how, tokens) => {
                match nth(self.running.keys().chain(&self.preparing).copied().collect(), which) {
                    Some(slot) if self.preparing.remove(&slot) => self.tell(Event::Prepared(slot, Outcome::Passed)),
                    Some(slot) => self.end(slot, how, tokens),
                    None => self.happen(Happening::Wait(self.schedule.wake_at().unwrap() - self.now)),
                }
            }
            Happening::Limit(which, seconds) => {
                let agents = self.running.values().filter(|task| task.step == Step::Work && self.rules.agent.is_some());
                if let Some(slot) = nth(agents.map(|task| task.slot).collect(), which) {
                    self.tell(Event::Trouble(slot, Trouble::RateLimit(Some(seconds), String::new())));
                }
            }
            Happening::Wait(ms) => {
                self.now += ms;
                self.tell(Event::Time);
            }
            Happening::Drain => {
                self.is_halted = true;
                self.tell(Event::Halt(Halt::Drained));
            }
            Happening::Cancel => {
                self.is_halted = true;
                self.tell(Event::Cancel(Halt::Cancelled, Duration::ZERO));
                for slot in self.running.keys().copied().collect::<Vec<_>>() {
                    self.end(slot, Ok(Outcome::Stopped), 0);
                }
            }
        }
    }
}

fn happenings() -> impl Strategy<Value = Vec<Happening>> {
    let stranded = |started| Ok(Outcome::Stranded { started, why: String::new(), has_cause: true });
    let others = vec![
        Err(ProblemKind::Exit { code: 1 }),
        Err(ProblemKind::Exit { code: 127 }),
        Err(ProblemKind::Agent),
        Err(ProblemKind::Schema),
        Err(ProblemKind::Unfit),
        Err(ProblemKind::Collision),
        Err(ProblemKind::TimedOut { ms: 1 }),
        Err(ProblemKind::Silent { ms: 1 }),
        Ok(Outcome::Shortage(String::new())),
        Ok(Outcome::Limited(None)),
        stranded(true),
        stranded(false),
    ];
    let how = prop_oneof![20 => Just(Ok(Outcome::Passed)), 14 => prop::sample::select(others), 1 => Just(Err(ProblemKind::Auth))];
    let tokens = prop_oneof![Just(0), 1..50u64];
    let happening = prop_oneof![
        80 => (any::<usize>(), how, tokens).prop_map(|(nth, how, tokens)| Happening::End(nth, how, tokens)),
        2 => (any::<usize>(), prop_oneof![0..5u32, Just(7200)]).prop_map(|(nth, seconds)| Happening::Limit(nth, seconds)),
        10 => (0..2000u64).prop_map(Happening::Wait),
        1 => Just(Happening::Cancel),
        1 => Just(Happening::Drain),
        6 => any::<bool>().prop_map(Happening::Crash),
    ];
    prop::collection::vec(happening, 0..120)
}

fn sometimes(most: usize) -> impl Strategy<Value = Option<usize>> {
    prop::option::weighted(0.25, 1..most)
}

fn rules() -> impl Strategy<Value = Rules> {
    let limits = (sometimes(6), sometimes(12), sometimes(600), prop::option::of(1..4usize));
    (1..6usize, 0..3u32, limits, any::<[bool; 5]>()).prop_map(|(slots, retries, limits, switches)| {
        let ((max_failures, max_items, cap, checks), [is_agent, worktree, seat, is_detached, shared]) =
            (limits, switches);
        let budget = Budget { tokens: cap.filter(|_| is_agent).map(|cap| cap as u64), ..Budget::default() };
        let agent = is_agent.then(|| Worker { reports_tokens: true, ..Worker::default() });
        Rules {
            slots,
            retries,
            max_failures,
            max_items,
            checks,
            agent,
            budget,
            workplace: Workplace { worktree: worktree && !shared, seat, shared: shared && is_agent },
            is_detached,
        }
    })
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(500))]
    #[test]
    fn no_limit_is_broken_no_work_is_repeated_and_a_resume_always_finishes(
        total in 0..20usize, rules in rules(), max_concurrency in sometimes(4), happenings in happenings(),
    ) {
        let mut world = World::new(total, rules, max_concurrency);
        for happening in happenings {
            world.happen(happening);
        }
        world.rules = Rules { max_failures: None, max_items: None, budget: Budget::default(), ..world.rules.clone() };
        world.now += 86_400_000;
        world.happen(Happening::Crash(true));
        (0..3 * total + 9).for_each(|_| world.happen(Happening::End(0, Ok(Outcome::Passed), 1)));
        let state = world.replayed(world.journal.len());
        prop_assert_eq!((&state.phase, state.counts.of(Status::Ok)), (&Phase::Finished, total));
    }

    #[test]
    fn no_slot_is_idle_while_a_command_waits(total in 0..20usize, slots in 1..6usize, ends in prop::collection::vec(any::<(usize, bool)>(), 20)) {
        let mut world = World::new(total, Rules { slots, ..Rules::default() }, None);
        for (nth, passes) in ends {
            prop_assert_eq!(world.running.len(), slots.min(total - world.schedule.state().counts.ended()));
            world.happen(Happening::End(nth, if passes { Ok(Outcome::Passed) } else { Err(ProblemKind::Unfit) }, 0));
        }
    }

    #[test]
    fn items_of_one_price_end_less_than_one_over_the_cap(
        rules in rules(), price in 1..60u64, cap in 1..600u64, order in prop::collection::vec(any::<usize>(), 200),
    ) {
        let budget = Budget { tokens: Some(cap), ..Budget::default() };
        let mut world = World::new(40, Rules { agent: Some(Worker::default()), budget, ..rules }, None);
        for nth in order {
            world.happen(Happening::End(nth, Ok(Outcome::Passed), price));
        }
        prop_assert!(world.is_finished && world.schedule.state().spent.unwrap().tokens() < cap + price);
    }
}

proptest! {
    #![proptest_config(seeded(8))]
    #[test]
    fn a_journal_cut_anywhere_replays_to_what_was_true_then(rules in rules(), happenings in happenings()) {
        let mut world = World::new(8, rules, None);
        happenings.into_iter().take(40).for_each(|happening| world.happen(happening));
        for (length, statuses) in &world.history {
            let next_line = world.journal[*length..].iter().position(|byte| *byte == b'\n').unwrap_or(0);
            for torn in [0, next_line / 2, next_line] {
                prop_assert!(world.replayed(length + torn).items().map(|(_, item)| item.status).eq(statuses.iter().copied()));
            }
        }
    }
}

#[test]
fn an_item_that_pays_for_limit_after_limit_fails_and_one_that_pays_nothing_waits() {
    for (tokens, status) in [(5, Status::Failed), (0, Status::Pending)] {
        let rules = Rules { slots: 1, agent: Some(Worker::default()), is_detached: true, ..Rules::default() };
        let mut world = World::new(1, rules, None);
        while !world.is_finished && world.schedule.state().item(1).attempts < 30 {
            world.happen(Happening::End(0, Ok(Outcome::Limited(None)), tokens));
        }
        world.happen(Happening::End(0, Ok(Outcome::Limited(None)), tokens));
        assert_eq!(world.schedule.state().item(1).status, status);
    }
}
