//! All that is outside the schedule. It holds no policy: it does what it is told, and checks that this is sound.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use crate::run::record::replay::{Replay, header};
use crate::run::schedule::{Action, Event, Facts, Outcome, Round, Rules, Schedule, Task, Throttle, Trouble};
use crate::run::state::{
    Answer, Controls, Conversation, End, Entry, Halt, Phase, Problem, ProblemKind, Redo, Report, State, Status, Step,
    Usage,
};

pub type How = Result<Outcome, ProblemKind>;

#[derive(Debug, Clone)]
pub enum Happening {
    /// The n-th thing that is under way ends like this, having used this many tokens.
    End(usize, How, u64),
    /// The n-th running agent waits out a limit of this many seconds.
    Limit(usize, u32),
    Wait(u64),
    Cancel,
    Drain,
    /// The owner dies, and another resumes, with or without `retry_failed`.
    Crash(bool),
    /// The owner dies, and another redoes the items of these bits, with or without a follow-up.
    Redo(u32, bool),
}

pub struct World {
    pub rules: Rules,
    pub max_items: Option<usize>,
    pub schedule: Schedule,
    pub now: u64,
    pub journal: Vec<u8>,
    /// The statuses at the end of each batch of lines.
    pub history: Vec<(usize, Vec<Status>)>,
    pub running: BTreeMap<usize, Task>,
    pub is_finished: bool,
    /// By every process that has ended.
    pub tokens: u64,
    max_concurrency: Option<usize>,
    /// By member.
    throttles: Vec<Throttle>,
    places: Vec<usize>,
    preparing: BTreeSet<usize>,
    wants_seats: bool,
    is_halted: bool,
    /// For each item with a step that has passed and stands, the next one; `None` after the last.
    progress: BTreeMap<usize, Option<Step>>,
    /// Items that must start from nothing, and those that no batch may take.
    fresh: BTreeSet<usize>,
    answered: BTreeSet<usize>,
    /// In a shared checkout: the items whose check has run beside an agent, and those of this turn whose check then failed.
    disturbed: BTreeSet<usize>,
    doubted: BTreeSet<usize>,
    /// Items that have failed in this turn.
    failed: BTreeSet<usize>,
}

impl World {
    pub fn new(total: usize, rules: Rules, max_items: Option<usize>, max_concurrency: Option<usize>) -> Self {
        let (schedule, _) =
            Schedule::begin(State::new(total), rules.clone(), Controls::default(), Round::default(), 0, 0);
        let (running, preparing, progress, fresh, answered, disturbed, doubted, failed) = Default::default();
        let mut world = Self {
            throttles: vec![Throttle::default(); rules.crew.len()],
            places: Vec::new(),
            rules,
            max_items,
            max_concurrency,
            schedule,
            now: 1,
            journal: header().into_bytes(),
            history: vec![(0, vec![Status::Pending; total])],
            running,
            preparing,
            tokens: 0,
            wants_seats: false,
            is_halted: false,
            is_finished: false,
            progress,
            fresh,
            answered,
            disturbed,
            doubted,
            failed,
        };
        world.happen(Happening::Crash(false));
        world
    }

    pub fn replayed(&self, length: usize) -> State {
        let mut replay = Replay::new(self.schedule.state().counts.total());
        replay.read(&self.journal[..length], |_, _| true).unwrap();
        assert_eq!(replay.state.damaged_lines, [0; 0]);
        Arc::unwrap_or_clone(replay.state)
    }

    fn resume(&mut self, choose: impl FnOnce(&State) -> Vec<usize>, redo: Option<Redo>) {
        let mut state = self.replayed(self.journal.len());
        state.abandon();
        let indexes: Vec<_> = choose(&state).into_iter().take(self.max_items.unwrap_or(usize::MAX)).collect();
        for (index, redo) in indexes.iter().filter_map(|index| Some((index, redo.as_ref()?))) {
            self.progress.remove(index);
            if redo.follow_up.is_none() {
                self.fresh.insert(*index);
                self.answered.remove(index);
            }
        }
        let (schedule, begin) = Schedule::begin(
            state,
            self.rules.clone(),
            Controls::default(),
            Round { indexes, redo },
            self.now,
            self.now,
        );
        (self.schedule, self.wants_seats, self.is_halted, self.is_finished) = (schedule, false, false, false);
        (self.running, self.doubted, self.failed, self.preparing) = Default::default();
        self.places = vec![0; self.rules.crew.len()];
        self.throttles.iter_mut().for_each(|throttle| throttle.join("", self.now, self.max_concurrency));
        self.write(&begin);
        self.tell(Event::Time);
    }

    fn write(&mut self, entry: &Entry) {
        if let Entry::End(end) = entry {
            self.fresh.extend(
                (end.fallback > 0 && !self.schedule.state().item(end.index).is_followed_up()).then_some(end.index),
            );
        }
        self.journal.extend(serde_json::to_vec(entry).unwrap());
        self.journal.push(b'\n');
    }

    fn tell(&mut self, event: Event) {
        let (mut events, mut count) = (VecDeque::from([event]), 0);
        while let Some(event) = events.pop_front() {
            count += 1;
            assert!(count < 1000, "it asks for ever: {:?}", self.schedule);
            for action in self.schedule.handle(self.now, event) {
                events.extend(self.act(action));
            }
        }
        let state = self.schedule.state();
        let statuses: Vec<_> = state.items().map(|(_, item)| item.status).collect();
        for status in Status::ALL {
            assert_eq!(state.counts.of(status), statuses.iter().filter(|it| **it == status).count());
        }
        let has_passed = |index| self.progress.get(&index) == Some(&None);
        assert!(state.items().all(|(index, item)| (item.status == Status::Ok) == has_passed(index)), "an untrue ok");
        assert!(state.phase != Phase::Stopped(Halt::Done), "done, with items left: {:?}", self.schedule);
        assert_eq!(state.usage().unwrap_or_default().tokens(), self.tokens);
        for (member, places) in self.places.iter().enumerate() {
            let working = self.running.values().filter(|task| task.member == Some(member)).count();
            assert_eq!(*places, working, "a place covers an agent's process alone");
        }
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
            Action::AskPlace(member) => {
                let answer = self.throttles[member].enter("", self.now, 0);
                self.places[member] += usize::from(answer.is_ok());
                assert!(self.max_concurrency.is_none_or(|most| self.places[member] <= most));
                return Some(Event::Place(member, answer));
            }
            Action::ReleasePlace { member, succeeded } => {
                self.places[member] -= 1;
                self.throttles[member].leave("", self.now, succeeded);
            }
            Action::Limit(member, seconds) => {
                return Some(Event::Paused(self.throttles[member].limited("", self.now, seconds)));
            }
            Action::AskSeats(_) => assert!(!std::mem::replace(&mut self.wants_seats, true) && self.running.is_empty()),
            Action::Finish { .. } => {
                assert!(self.running.is_empty() && self.preparing.is_empty() && !self.wants_seats);
                self.is_finished = true;
                return Some(Event::Closed);
            }
            Action::Flush | Action::GiveUp(_) | Action::StopAll(_) | Action::WithdrawSeats | Action::Pass(_) => {}
        }
        None
    }

    fn start(&mut self, task: Task) {
        assert!(!self.is_finished && task.items().count() <= self.rules.batch);
        for (index, _) in task.items() {
            let due = self.progress.get(&index).copied().unwrap_or(Some(Step::Work));
            assert_eq!(Some(task.step), due, "a step is repeated, or skipped: {task:?}");
            assert!(self.running.values().flat_map(Task::items).all(|(other, _)| other != index));
            assert!(task.mates.is_empty() || !self.answered.contains(&index), "a second attempt is in a batch");
            if self.fresh.remove(&index) {
                assert!(task.conversation.is_none() && task.feedback.is_none(), "it does not start from nothing");
            }
        }
        assert!((1..=self.rules.slots).contains(&task.slot) && !self.preparing.contains(&task.slot));
        assert_eq!(task.seat.is_some(), self.rules.workplace.seat);
        assert!(task.seat.is_none() || self.running.values().all(|other| other.seat != task.seat));
        assert_eq!(task.member.is_some(), !self.rules.crew.is_empty() && task.step != Step::Check);
        if let Some(member) = task.member {
            assert!(if task.step == Step::Judge {
                self.rules.judges.contains(&member)
            } else {
                member < self.rules.workers
            });
            assert!(self.rules.budget.0.iter().all(|cap| (self.tokens as f64) < cap.amount), "a start at the cap");
            assert!(task.conversation.as_ref().is_none_or(|it| it.id == member.to_string()), "another's conversation");
        }
        assert!(task.step != Step::Work || !self.is_halted);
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

    /// The nearest to `how` that this task can do.
    fn possible(&self, task: &Task, how: How) -> How {
        use ProblemKind::{Agent, Auth, Collision, Exit, Refused};
        match how {
            Ok(Outcome::Limited(_)) | Err(Auth | Collision | Agent | Refused) if task.member.is_none() => {
                Err(Exit { code: 1 })
            }
            Err(Refused) if task.step != Step::Judge => Err(ProblemKind::Schema),
            Ok(Outcome::Stranded { .. }) if !self.rules.workplace.seat => Ok(Outcome::Passed),
            how => how,
        }
    }

    fn pass(&mut self, index: usize, step: Step) {
        let later = [self.rules.checks.map(|_| Step::Check), self.rules.judges.first().map(|_| Step::Judge)];
        self.progress.insert(index, later.into_iter().skip(step as usize).flatten().next());
        self.answered.insert(index);
    }

    fn end(&mut self, slot: usize, how: How, tokens: u64) {
        let task = self.running.remove(&slot).unwrap();
        let (&Task { index, step, member, .. }, how) = (&task, self.possible(&task, how));
        let (has_passed, is_work) = (how == Ok(Outcome::Passed), step == Step::Work && member.is_some());
        let is_rejected = matches!(
            (step, &how),
            (Step::Work, Err(ProblemKind::Schema)) | (Step::Check, Err(_)) | (Step::Judge, Err(ProblemKind::Refused))
        );
        let problem = |kind| Arc::new(Problem { kind, step, line: String::new() });
        let conversation =
            |member: usize| Arc::new(Conversation { id: member.to_string(), folder: slot.to_string().into() });
        let end = End {
            usage: member.map(|_| Usage { input_tokens: tokens, ..Usage::default() }),
            report: is_work.then(|| Arc::new(Report { answer: has_passed.then(Answer::default), denied: Vec::new() })),
            conversation: member.filter(|_| is_work && task.mates.is_empty()).map(conversation),
            error: how.clone().err().map(problem),
            feedback: (is_rejected && !self.rules.crew.is_empty() && task.mates.is_empty()).then(Arc::default),
            verdict: (step == Step::Judge && (has_passed || is_rejected)).then(Arc::default),
            ..End::default()
        };
        self.tokens += member.map_or(0, |_| tokens);
        let mut parts = Vec::new();
        for (position, (index, _)) in task.items().enumerate().filter(|_| !task.mates.is_empty()) {
            let usage = end.usage.map(|usage| usage.share(position, task.items().count()));
            if has_passed && (tokens + position as u64) % 5 == 4 {
                parts.push(End { usage, error: Some(problem(ProblemKind::Unanswered)), ..End::default() });
                self.answered.insert(index);
            } else {
                parts.push(End { usage, ..end.clone() });
                has_passed.then(|| self.pass(index, step));
            }
        }
        let is_doubted = self.disturbed.remove(&index) && how.as_ref().is_err_and(|kind| *kind != ProblemKind::Unfit);
        if !matches!(how, Ok(Outcome::Shortage(_) | Outcome::Stranded { .. })) {
            self.doubted.remove(&index);
        }
        if is_doubted {
            self.doubted.insert(index);
        } else if has_passed && task.mates.is_empty() {
            self.pass(index, step);
        } else if is_rejected {
            self.progress.remove(&index);
        }
        let was_stranded = matches!(how, Ok(Outcome::Stranded { .. }));
        let facts = Facts { outcome: how.unwrap_or(Outcome::Failed), end, parts, ..Facts::default() };
        self.tell(Event::Ended(slot, Box::new(facts)));
        let item = self.schedule.state().item(index);
        if was_stranded && step == Step::Check && item.status == Status::Failed {
            self.progress.remove(&index);
            self.doubted.remove(&index);
        }
        assert!(
            !is_doubted || (!item.status.is_failure() && item.step == Step::Check),
            "a disturbed check is believed"
        );
        self.failed.extend(item.status.is_failure().then_some(index));
    }

    /// With no slot to end, lets all else come to pass.
    pub fn end_or_wait(&mut self, slot: Option<usize>, how: How, tokens: u64) {
        match slot {
            Some(slot) => self.end(slot, how, tokens),
            None => self.happen(Happening::End(0, how, tokens)),
        }
    }

    pub fn happen(&mut self, happening: Happening) {
        let nth = |slots: Vec<usize>, nth: usize| slots.get(nth % slots.len().max(1)).copied();
        match happening {
            Happening::Crash(retry_failed) => self.resume(|state| state.due(retry_failed).collect(), None),
            Happening::Redo(bits, follows_up) => {
                let follow_up = (follows_up && !self.rules.crew.is_empty()).then(Arc::default);
                let choose = |state: &State| {
                    let able = state.items().filter(|(_, item)| !follows_up || (item.attempts > 0 && !item.is_fresh()));
                    able.map(|(index, _)| index).filter(|index| bits >> (index % 32) & 1 == 1).collect()
                };
                self.resume(choose, Some(Redo { follow_up }));
            }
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
                let agents = self.running.values().filter(|task| task.member.is_some());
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
