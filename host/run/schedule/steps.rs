//! What follows from an outcome: the next step, a retry, or the item's end.

use std::time::Duration;

use super::halts::Sign;
use super::{Action, Facts, Held, Outcome, Schedule, Task, Trouble};
use crate::run::state::{End, Entry, Halt, Problem, ProblemKind, Status, Step};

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
enum Next {
    Ok,
    /// It keeps its slot, for this step from this time on.
    Hold(Step, u64),
    /// It has gone back to the queue, or waits for a resume.
    Pending,
    /// Its check is to be run again, when no agent is at work.
    Doubted,
    /// A resume does this step again.
    Interrupted,
    Failed(Option<Sign>),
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
        match trouble {
            Trouble::Auth(words) => {
                self.halt(Halt::Auth { agent: self.agent_name(), index: self.busy[&slot].index, words });
                self.actions.push(Action::GiveUp(slot));
            }
            Trouble::RateLimit(wait_seconds, words) => self.limit(wait_seconds, words, Some(slot)),
        }
    }

    pub(super) fn ended(&mut self, slot: usize, facts: Facts) {
        let Some(task) = self.busy.remove(&slot) else { return };
        self.limits.iter_mut().for_each(|(_, waiting)| *waiting = waiting.filter(|waiting| *waiting != slot));
        if !matches!(facts.outcome, Outcome::Shortage(_)) {
            (self.ceiling, self.starved_since) = (self.rules.slots.min(self.ceiling + 1), None);
        }
        let next = self.decide(&task, &facts);
        let Facts { outcome, mut end, took, .. } = facts;
        end.feedback.take_if(|_| matches!(next, Next::Doubted));
        if !matches!(next, Next::Hold(Step::Check, _)) {
            self.doubts.ended(&task);
        }
        let (index, step, problem) = (task.index, task.step, end.error.clone());
        let kind = problem.as_ref().map(|problem| &problem.kind);
        let has_timed_out = matches!(kind, Some(ProblemKind::TimedOut { .. } | ProblemKind::Silent { .. }));
        if self.rules.agent.is_some() && step == Step::Work {
            self.release_place(end.report.as_ref().is_some_and(|report| report.answer.is_some()));
        }
        let (status, next_step) = match next {
            Next::Ok => (Status::Ok, Step::Work),
            Next::Hold(Step::Check, _) => (Status::Running, Step::Check),
            Next::Hold(Step::Work, _) | Next::Pending => (Status::Pending, Step::Work),
            Next::Doubted => (Status::Pending, Step::Check),
            Next::Interrupted => (Status::Interrupted, step),
            Next::Failed(_) => (if has_timed_out { Status::TimedOut } else { Status::Failed }, Step::Work),
        };
        self.is_untidy |= has_timed_out || status == Status::Interrupted;
        self.append(Entry::End(End { at: self.now, index, step, status, next: next_step, ..end }));
        // Only an agent's work is dear enough to wait for the disk.
        self.actions.extend(self.rules.agent.is_some().then_some(Action::Flush));

        if next_step == Step::Work || status != Status::Running {
            self.seats.leave(slot);
        }
        if let Next::Hold(step, due) = next {
            let time_used = task.time_used + if outcome == Outcome::Passed { took } else { Duration::ZERO };
            let time_used = if step == Step::Work { Duration::ZERO } else { time_used };
            return self.held.push_back(Held { slot, index, step, time_used, due });
        }
        if kind == Some(&ProblemKind::DeletedWorktree) { &mut self.unprepared } else { &mut self.free }.insert(slot);
        match next {
            Next::Ok => self.halts.succeeded(),
            Next::Failed(sign) => {
                let line = problem.as_ref().map_or("", |problem| &problem.line);
                let indexes = self.halts.failed(index, sign, line, self.rules.max_failures);
                if !indexes.is_empty() {
                    self.append(Entry::Spared { indexes });
                }
            }
            _ => {}
        }
    }

    fn decide(&mut self, task: &Task, facts: &Facts) -> Next {
        let (&Task { slot, index, step, .. }, now) = (task, self.now);
        let problem = facts.end.error.as_deref();
        self.worked += usize::from(step == Step::Work && facts.outcome == Outcome::Passed);
        match (&facts.outcome, problem) {
            (Outcome::Passed, _) if step == Step::Work && self.rules.checks.is_some() => Next::Hold(Step::Check, now),
            (Outcome::Passed, _) => Next::Ok,
            (Outcome::Failed, Some(problem)) => self.after_failure(task, facts, problem),
            (Outcome::Failed, None) => Next::Failed(None),
            (Outcome::Limited(wait_seconds), _) => {
                self.limit(*wait_seconds, problem.map(|it| it.line.clone()).unwrap_or_default(), None);
                if self.is_limited_alone(index, facts) { Next::Failed(None) } else { self.again(task, None) }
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
                let goes_again = self.seats.stranded(slot, index, *started, why, *has_cause);
                if goes_again { self.again(task, None) } else { Next::Failed(None) }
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
        let Task { index, step, budget_usd, .. } = *task;
        let (counted, free) = self.tries.get(&index).copied().unwrap_or_default();
        let usage = facts.end.usage;
        let is_costless = self.rules.agent.as_ref().is_some_and(|agent| agent.reports_tokens)
            && step == Step::Work
            && !usage.is_some_and(|usage| usage.is_something());
        let has_reached_cap =
            usage.and_then(|usage| usage.cost_usd).zip(budget_usd).is_some_and(|(cost, left)| cost >= left);
        let sign = self.sign(task, facts, problem, is_costless);
        if self.doubt(task, &problem.kind, sign.is_some()) {
            return Next::Doubted;
        }
        match problem.kind {
            ProblemKind::Auth => {
                self.halt(Halt::Auth { agent: self.agent_name(), index, words: problem.line.clone() });
                return Next::Pending;
            }
            // The CLI stopped itself at the run's cap, which is no fault of the item.
            ProblemKind::Agent if has_reached_cap => {
                self.halt(self.rules.budget.cost_reached());
                return Next::Pending;
            }
            // The conversation is what failed, and the end has dropped it.
            ProblemKind::Agent if is_costless && facts.has_continued => return Next::Hold(Step::Work, self.now),
            ProblemKind::Collision if free < FREE_RETRIES => {
                self.tries.insert(index, (counted, free + 1));
                self.queue.back_off(index, free, self.now);
                return Next::Pending;
            }
            // Another attempt would go the same way, and might pay for the work again.
            ProblemKind::Unfit
            | ProblemKind::NotSpawned
            | ProblemKind::TooMuchOutput
            | ProblemKind::Adapter
            | ProblemKind::Unsavable
            | ProblemKind::DeletedWorktree => return Next::Failed(sign),
            _ => self.worked += usize::from(step == Step::Work),
        }
        if counted >= self.rules.retries {
            return Next::Failed(sign);
        }
        self.tries.insert(index, (counted + 1, free));
        if facts.end.feedback.is_some() {
            return Next::Hold(Step::Work, self.now);
        }
        self.queue.back_off(index, counted, self.now);
        Next::Pending
    }

    fn sign(&self, task: &Task, facts: &Facts, problem: &Problem, is_costless: bool) -> Option<Sign> {
        let costless = || (!self.state.has_no_excuse(task.index)).then(|| Sign::costless(problem));
        self.rules.agent.as_ref()?;
        match (task.step, &problem.kind) {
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

    /// For a step that is not to blame. It spends no retry, and a check does not send its work round again.
    fn again(&mut self, task: &Task, due: Option<u64>) -> Next {
        match (task.step, due) {
            (Step::Check, _) if self.is_halted() => return Next::Interrupted,
            (Step::Check, _) => return Next::Hold(Step::Check, due.unwrap_or(self.now)),
            (Step::Work, Some(due)) => self.queue.delay(task.index, due),
            (Step::Work, None) => self.queue.push(task.index),
        }
        Next::Pending
    }

    fn limit(&mut self, wait_seconds: Option<u32>, words: String, waiting: Option<usize>) {
        self.limits.push_back((words, waiting));
        self.actions.push(Action::Limit(wait_seconds));
    }

    fn broken(&mut self, halt: Halt) {
        // What a guard had in its care has no limits and no output any more.
        if halt == Halt::GuardLost { self.cancel(halt, Duration::ZERO) } else { self.halt(halt) }
    }
}
