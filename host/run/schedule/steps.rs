//! What follows from an outcome: the next step, a retry, a fallback, or the item's end.

use std::sync::Arc;
use std::time::Duration;

use super::halts::{SAME_IN_A_ROW, Sign};
use super::queue::Lane;
use super::{Action, Facts, Held, Outcome, Schedule, Task, Trouble};
use crate::run::state::{End, Entry, Halt, Problem, ProblemKind, Status, Step};

/// Further tries of a judge that gave no verdict.
const JUDGE_RETRIES: u32 = 1;
/// Further tries of a CLI that collided with another instance of itself, which cost nothing.
const FREE_RETRIES: u32 = 6;
/// An item that meets this many limits is likely their cause, if it paid for each or others succeeded in between.
const OWN_LIMITS: u32 = 10;
/// How long even a single process may fail to start for want of resources.
const STARVED_MS: u64 = 30_000;
const SHORTAGE_MS: u64 = 100;
/// What a shell exits with when it cannot find a program.
const NOT_FOUND: ProblemKind = ProblemKind::Exit { code: 127 };

/// What becomes of an item whose step has ended.
pub(super) enum Next {
    Ok,
    /// It keeps its slot, for this step from this time on.
    Hold(Step, u64),
    /// It waits for a slot, for this later step.
    Await(Step),
    /// It waits for a slot, to be worked on again now or from this time on.
    Queue(Option<u64>),
    /// The same, with this member and those after it.
    HandOn(usize),
    /// It waits for a resume.
    Pending,
    /// Its check is to be run again, when no agent is at work.
    Doubted,
    /// A resume does this step again.
    Interrupted,
    Failed(Option<Sign>),
    /// It has failed, and only its judging need be done again.
    Unjudged,
}

impl Schedule {
    pub(super) fn prepared(&mut self, slot: usize, outcome: Outcome) {
        self.preparing.remove(&slot);
        if outcome == Outcome::Passed { &mut self.free } else { &mut self.unprepared }.insert(slot);
        match outcome {
            Outcome::Stranded { started, why, has_cause } => {
                if !self.seats.stranded(slot, 0, started, &why, has_cause) {
                    self.halt(Halt::error(why));
                }
            }
            // Unlike an item, a slot has no queue to wait in.
            Outcome::Shortage(why)
                if self.preparing.len() + self.free.len() + self.busy.len() + self.held.len() == 0 =>
            {
                self.halt(Halt::Starved { why });
            }
            Outcome::Shortage(_) => self.unprepared.clear(),
            Outcome::Broken(halt) => self.broken(halt),
            Outcome::Stopped => self.halt(Halt::Interrupted),
            Outcome::Passed | Outcome::Failed | Outcome::Limited(_) => {}
        }
        self.seats.leave(slot);
    }

    pub(super) fn trouble(&mut self, slot: usize, trouble: Trouble) {
        let Task { index, member: Some(member), .. } = self.busy[&slot] else { return };
        match trouble {
            Trouble::Auth(words) => {
                self.refused_sign_in(member, index, words);
                self.actions.push(Action::GiveUp(slot));
            }
            Trouble::RateLimit(wait_seconds, words) => self.limit(member, wait_seconds, words, Some(slot)),
        }
    }

    pub(super) fn ended(&mut self, slot: usize, facts: Facts) {
        let Some(task) = self.busy.remove(&slot) else { return };
        self.limits.iter_mut().for_each(|(.., waiting)| *waiting = waiting.filter(|waiting| *waiting != slot));
        if !matches!(facts.outcome, Outcome::Shortage(_)) {
            (self.ceiling, self.starved_since) = (self.rules.slots.min(self.ceiling + 1), None);
        }
        let has_answer = facts.end.has_answer() || facts.outcome == Outcome::Passed;
        let is_deleted = facts.end.error.as_ref().is_some_and(|problem| problem.kind == ProblemKind::DeletedWorktree);
        let held = if task.mates.is_empty() {
            let next = self.decide(&task, &facts);
            let held = if let Next::Hold(step, due) = next {
                let took = if facts.outcome == Outcome::Passed { facts.took } else { Duration::ZERO };
                let time_used = if step == Step::Check { task.time_used + took } else { Duration::ZERO };
                Some(Held { slot, index: task.index, step, time_used, due })
            } else {
                None
            };
            self.settle(&task, task.index, facts.end, next);
            held
        } else {
            self.batch_ended(&task, facts);
            None
        };
        task.member.into_iter().for_each(|member| self.release_place(member, has_answer));
        // Only an agent's work is dear enough to wait for the disk.
        self.actions.extend((!self.crew.is_empty()).then_some(Action::Flush));
        if !held.as_ref().is_some_and(|held| held.step == Step::Check) {
            self.doubts.ended(&task);
        }
        if held.as_ref().is_none_or(|held| held.step == Step::Work) {
            self.seats.leave(slot);
        }
        match held {
            Some(held) => self.held.push_back(held),
            None => _ = if is_deleted { &mut self.unprepared } else { &mut self.free }.insert(slot),
        }
    }

    /// Records the end of an item's step, and sends the item on.
    pub(super) fn settle(&mut self, task: &Task, index: usize, mut end: End, next: Next) {
        let (step, problem) = (task.step, end.error.clone());
        let kind = problem.as_ref().map(|problem| &problem.kind);
        let has_timed_out = matches!(kind, Some(ProblemKind::TimedOut { .. } | ProblemKind::Silent { .. }));
        let failure = if has_timed_out { Status::TimedOut } else { Status::Failed };
        let (status, next_step) = match next {
            Next::Ok => (Status::Ok, Step::Work),
            Next::Hold(Step::Work, _) | Next::Queue(_) | Next::HandOn(_) | Next::Pending => {
                (Status::Pending, Step::Work)
            }
            Next::Hold(step, _) => (Status::Running, step),
            Next::Await(step) => (Status::Pending, step),
            Next::Doubted => (Status::Pending, Step::Check),
            Next::Interrupted => (Status::Interrupted, step),
            Next::Failed(_) => (failure, Step::Work),
            Next::Unjudged => (failure, Step::Judge),
        };
        let line = problem.as_ref().map_or("", |problem| &problem.line);
        end.feedback.take_if(|_| matches!(next, Next::Doubted));
        if let Next::HandOn(member) = next {
            let why = if has_timed_out { "It ran out of time." } else { line };
            (end.fallback, end.feedback) = (member as u8, end.feedback.or_else(|| Some(Arc::new(why.into()))));
        }
        self.is_untidy |= has_timed_out || status == Status::Interrupted;
        self.append(Entry::End(End { at: self.now, index, step, status, next: next_step, ..end }));
        let lane = Lane::of(self.state.item(index), &self.rules);
        match next {
            Next::Ok => self.halts.succeeded(),
            Next::Await(_) => self.queue.worked.push_back(index),
            Next::Queue(Some(due)) => self.queue.delay(index, lane, due),
            Next::Queue(None) | Next::HandOn(_) => self.queue.push(index, lane),
            Next::Failed(sign) => self.failed(index, sign, line),
            Next::Unjudged => self.failed(index, Some(Sign::Unjudgeable), line),
            Next::Hold(..) | Next::Pending | Next::Doubted | Next::Interrupted => {}
        }
    }

    fn failed(&mut self, index: usize, sign: Option<Sign>, line: &str) {
        let indexes = self.halts.failed(index, sign, line, self.rules.max_failures);
        if !indexes.is_empty() {
            self.append(Entry::Spared { indexes });
        }
    }

    /// The step that follows one that has passed.
    pub(super) fn after(&self, step: Step) -> Option<Step> {
        match step {
            Step::Work if self.rules.checks.is_some() => Some(Step::Check),
            Step::Work | Step::Check if !self.rules.judges.is_empty() => Some(Step::Judge),
            _ => None,
        }
    }

    pub(super) fn decide(&mut self, task: &Task, facts: &Facts) -> Next {
        let (&Task { slot, index, step, member, .. }, now) = (task, self.now);
        let problem = facts.end.error.as_deref();
        if let Some(member) = member.filter(|_| facts.outcome == Outcome::Passed) {
            (self.crew[member].worked, self.crew[member].costless) = (self.crew[member].worked + 1, 0);
        }
        match (&facts.outcome, problem) {
            (Outcome::Passed, _) => self.after(step).map_or(Next::Ok, |step| Next::Hold(step, now)),
            (Outcome::Failed, Some(problem)) => self.after_failure(task, facts, problem),
            (Outcome::Failed, None) => Next::Failed(None),
            (Outcome::Limited(wait_seconds), _) => {
                let words = problem.map(|it| it.line.clone()).unwrap_or_default();
                self.limit(member.unwrap_or_default(), *wait_seconds, words, None);
                if self.is_limited_alone(index, facts) {
                    self.give_up(task, None, None)
                } else {
                    self.again(task, None)
                }
            }
            (Outcome::Shortage(why), _) => {
                let others = self.busy.len() + self.preparing.len();
                self.ceiling = others.max(1);
                if others == 0 && now.saturating_sub(*self.starved_since.get_or_insert(now)) >= STARVED_MS {
                    self.halt(Halt::Starved { why: why.clone() });
                }
                self.again(task, Some(now + SHORTAGE_MS))
            }
            (Outcome::Stranded { started, why, has_cause }, _) => {
                match (self.seats.stranded(slot, index, *started, why, *has_cause), step) {
                    (true, _) => self.again(task, None),
                    (false, Step::Judge) => Next::Unjudged,
                    (false, _) => Next::Failed(None),
                }
            }
            (Outcome::Stopped | Outcome::Broken(_), _) => {
                match &facts.outcome {
                    Outcome::Broken(halt) => self.broken(halt.clone()),
                    // If we did not ask for it, the guard itself was told to end.
                    _ if !self.is_halted() => self.halt(Halt::Interrupted),
                    _ => {}
                }
                if step == Step::Work && facts.end.unstarted { Next::Pending } else { Next::Interrupted }
            }
        }
    }

    fn after_failure(&mut self, task: &Task, facts: &Facts, problem: &Problem) -> Next {
        let Task { index, step, member, budget_usd, .. } = *task;
        let (usage, worker) = (facts.end.usage, member.map(|member| &self.rules.crew[member]));
        let is_costless = worker.is_some_and(|it| it.reports_tokens) && !usage.is_some_and(|it| it.is_something());
        let has_reached_cap =
            usage.and_then(|usage| usage.cost_usd).zip(budget_usd).is_some_and(|(cost, left)| cost >= left);
        let cap = worker.filter(|_| has_reached_cap).and_then(|it| self.rules.budget.cost_left(&self.state, it));
        let sign = self.sign(task, facts, problem, is_costless);
        if self.doubt(task, &problem.kind, sign.is_some()) {
            return Next::Doubted;
        }
        let tries = self.tries.entry(index).or_default();
        match (&problem.kind, cap) {
            (ProblemKind::Auth, _) => {
                self.refused_sign_in(member.unwrap_or_default(), index, problem.line.clone());
                return self.again(task, None);
            }
            // The CLI stopped itself at the run's cap, which is no fault of the item.
            (ProblemKind::Agent, Some((_, halt))) => {
                self.halt(halt);
                return self.again(task, None);
            }
            // The conversation is what failed, and the end has dropped it.
            (ProblemKind::Agent, _) if is_costless && facts.has_continued => return Next::Hold(Step::Work, self.now),
            (ProblemKind::Collision, _) if tries.free < FREE_RETRIES => {
                tries.free += 1;
                let due = self.now + self.queue.backoff(tries.free - 1);
                return self.again(task, Some(due));
            }
            // Another attempt would go the same way, and might pay for the work again.
            (ProblemKind::Unfit, _) if step != Step::Judge => return Next::Failed(sign),
            (
                ProblemKind::Unfit
                | ProblemKind::NotSpawned
                | ProblemKind::TooMuchOutput
                | ProblemKind::Adapter
                | ProblemKind::Unsavable
                | ProblemKind::DeletedWorktree,
                _,
            ) => return self.give_up(task, sign, Some(problem)),
            _ => member.into_iter().for_each(|member| self.crew[member].worked += 1),
        }
        let (used, most) = match (step, &problem.kind) {
            (Step::Work | Step::Check, _) | (Step::Judge, ProblemKind::Refused) => {
                (&mut tries.counted, self.rules.retries)
            }
            (Step::Judge, _) => (&mut tries.unjudged, JUDGE_RETRIES),
        };
        if *used >= most {
            return self.give_up(task, sign, Some(problem));
        }
        *used += 1;
        if facts.end.feedback.is_some() {
            return Next::Hold(Step::Work, self.now);
        }
        let due = self.now + self.queue.backoff(*used - 1);
        if step == Step::Judge { Next::Hold(step, due) } else { Next::Queue(Some(due)) }
    }

    /// For an item that its agent is not to try again.
    fn give_up(&mut self, task: &Task, sign: Option<Sign>, problem: Option<&Problem>) -> Next {
        if task.step == Step::Judge && problem.is_none_or(|problem| problem.kind != ProblemKind::Refused) {
            return Next::Unjudged;
        }
        let member = usize::from(self.state.item(task.index).worked_as);
        if member + 1 >= self.rules.workers || !task.mates.is_empty() {
            return Next::Failed(sign);
        }
        let costless = &mut self.crew[member].costless;
        *costless = if matches!(sign, Some(Sign::Costless(..))) { *costless + 1 } else { 0 };
        if *costless >= SAME_IN_A_ROW {
            self.found_broken(member, problem.map(|problem| problem.line.clone()).unwrap_or_default());
        }
        self.tries.remove(&task.index);
        self.limited.remove(&task.index);
        Next::HandOn(member + 1)
    }

    fn sign(&self, task: &Task, facts: &Facts, problem: &Problem, is_costless: bool) -> Option<Sign> {
        let costless = || (!self.state.has_no_excuse(task.index)).then(|| Sign::costless(problem));
        self.crew.first()?;
        match (task.step, &problem.kind) {
            (Step::Judge, _) => None,
            (Step::Check, kind) => (*kind == NOT_FOUND).then_some(Sign::Uncheckable),
            (_, ProblemKind::Silent { .. }) => Some(Sign::Silent),
            (_, ProblemKind::TimedOut { .. }) => (!facts.has_printed).then_some(Sign::Silent),
            (_, ProblemKind::NotSpawned) => costless(),
            (_, ProblemKind::Agent | ProblemKind::Collision) if is_costless => costless(),
            _ => None,
        }
    }

    /// A request can be too large for an account's rate, or break a provider that then calls itself overloaded.
    fn is_limited_alone(&mut self, index: usize, facts: &Facts) -> bool {
        let ok = self.state.counts.of(Status::Ok);
        let (count, ok_before) = self.limited.entry(index).or_insert((0, ok));
        *count +=
            u32::from(std::mem::replace(ok_before, ok) < ok || facts.end.usage.is_some_and(|it| it.is_something()));
        *count >= OWN_LIMITS
    }

    /// For a step that is not to blame. It spends no retry, and a later step does not send its work round again.
    fn again(&self, task: &Task, due: Option<u64>) -> Next {
        match task.step {
            Step::Work => Next::Queue(due),
            Step::Check if self.is_halted() => Next::Interrupted,
            step => Next::Hold(step, due.unwrap_or(self.now)),
        }
    }

    fn limit(&mut self, member: usize, wait_seconds: Option<u32>, words: String, waiting: Option<usize>) {
        self.limits.push_back((member, words, waiting));
        self.actions.push(Action::Limit(member, wait_seconds));
    }

    fn broken(&mut self, halt: Halt) {
        // What a guard had in its care has no limits and no output any more.
        if halt == Halt::GuardLost { self.cancel(halt, Duration::ZERO) } else { self.halt(halt) }
    }
}
