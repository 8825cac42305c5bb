//! An item, as its latest attempt left it. An attempt is the item's work, and then each later step that it reaches.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Account, Answer, Conversation, Edit, End, Problem, ProblemKind, Report, Start, Status, Steer, Usage};
use crate::worktree::{Change, MergeResult};

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// The command, or the agent.
    #[default]
    Work,
    Check,
    Judge,
}

#[derive(Debug, Default, Clone)]
pub struct Item {
    pub status: Status,
    /// The step that it is in, or goes on with.
    pub step: Step,
    /// It holds its slot, and waits for its turn at that step.
    pub is_between_steps: bool,
    /// Its work is only in a slot's worktree so far.
    pub is_unsaved: bool,
    /// An agent has answered or failed for it, so no batch takes it.
    pub is_tried: bool,
    pub attempts: u32,
    /// Among the run's agent, 0, and its fallbacks: the first that may do its work, and the one that did the latest.
    pub rank: u8,
    pub worked_as: u8,
    /// The position in `State::accounts` of its latest work or judge.
    pub account: u16,
    /// The slot of its latest work, from whose folder alone its conversation may go on.
    pub home: u16,
    /// From 1.
    pub slot: u16,
    /// The turn in which its failure was put down to the account or the set-up, or 0.
    pub spared_in: u16,
    /// Of its latest step.
    pub started_at: u64,
    /// Over the attempt's steps that have ended.
    pub duration_ms: Option<u32>,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
    pub error: Option<Arc<Problem>>,
    /// Over all its attempts that have ended.
    pub usage: Option<Arc<Usage>>,
    pub report: Option<Arc<Report>>,
    pub conversation: Option<Arc<Conversation>>,
    pub feedback: Option<Arc<String>>,
    /// Of its latest work.
    pub agent: Option<Arc<String>>,
    pub model: Option<Arc<String>>,
    /// The prompt that it had for its task, if that was not the run's first.
    pub template: Option<Arc<String>>,
    /// What the judge of its work said.
    pub verdict: Option<Arc<String>>,
    pub steer: Option<Arc<Steer>>,
    pub edit: Option<Arc<Edit>>,
}

impl Item {
    /// Whether that names its status, or what a merge made of it.
    pub fn is(&self, status: &str) -> bool {
        status == self.status.name() || self.merge().is_some_and(|merge| status == merge.name())
    }

    /// Where a resume takes it up. Work that was lost with its worktree has nothing left to check.
    pub fn first_step(&self) -> Step {
        if self.is_unsaved { Step::Work } else { self.step }
    }

    /// For an item that holds a slot: whether its step may be costing something.
    pub fn is_paying(&self) -> bool {
        self.step != Step::Check && !self.is_between_steps
    }

    /// Whether it may itself be what stopped the run.
    pub fn is_suspect(&self) -> bool {
        self.spared_in > 0 || self.error.as_ref().is_some_and(|error| error.kind == ProblemKind::Auth)
    }

    /// An agent's final answer. `Record::open_answer` has all of a long one.
    pub fn answer(&self) -> Option<&Answer> {
        self.report.as_ref()?.answer.as_ref()
    }

    pub fn has_output(&self) -> bool {
        self.answer().map_or(self.stdout_bytes + self.stderr_bytes > 0, |answer| !answer.text.is_empty())
    }

    pub fn change(&self) -> Option<&Change> {
        self.edit.as_ref()?.change.as_ref()
    }

    pub fn unmerged(&self) -> Option<&Change> {
        self.edit.as_ref()?.unmerged()
    }

    pub fn merge(&self) -> Option<&MergeResult> {
        self.edit.as_ref()?.merge.as_ref()
    }

    pub fn denied(&self) -> &[String] {
        self.report.as_ref().map_or(&[], |report| &report.denied)
    }

    pub(super) fn start(&mut self, start: &Start, account: Option<(usize, &Account)>, template: Option<Arc<String>>) {
        if let (Step::Work, Some((_, Account { agent, model, .. }))) = (start.step, account) {
            if self.is_fresh() {
                self.steer.iter_mut().for_each(|steer| Arc::make_mut(steer).is_fresh = false);
                (self.conversation, self.feedback, self.edit) = (None, None, None);
            }
            self.conversation.take_if(|_| self.agent.is_some() && self.agent != *agent);
            *self = Self {
                status: self.status,
                attempts: self.attempts + 1,
                spared_in: self.spared_in,
                is_tried: self.is_tried,
                rank: self.rank,
                worked_as: start.fallback,
                home: start.slot as u16,
                agent: agent.clone(),
                model: model.clone(),
                template: if self.is_followed_up() { self.template.take() } else { template },
                steer: self.steer.take(),
                usage: self.usage.take(),
                // These must outlive a crash of the attempt that they are for.
                conversation: self.conversation.take(),
                feedback: self.feedback.take(),
                edit: self.edit.take(),
                ..Self::default()
            };
        }
        (self.step, self.slot, self.started_at, self.error) = (start.step, start.slot as u16, start.at, None);
        (self.is_between_steps, self.account) = (false, account.map_or(self.account, |(position, _)| position as u16));
        self.edit.iter_mut().for_each(|edit| Arc::make_mut(edit).reopen());
    }

    pub(super) fn end(&mut self, end: End) {
        let is_own = |problem: &Arc<Problem>| !problem.kind.is_setback();
        self.is_tried |= end.has_answer() || end.error.as_ref().is_some_and(is_own);
        let took: u32 = end.at.saturating_sub(self.started_at).try_into().unwrap_or(u32::MAX);
        self.duration_ms = Some(self.duration_ms.unwrap_or(0).saturating_add(took));
        (self.step, self.is_unsaved, self.error) = (end.next, end.unsaved, end.error);
        self.is_between_steps = end.status == Status::Running;
        self.feedback = end.feedback.or(self.feedback.take()).filter(|_| end.status != Status::Ok);
        self.verdict = end.verdict;
        if end.step == Step::Work {
            // An item that can never start has had its attempt; one that will start later has not.
            self.attempts = self.attempts.saturating_sub((end.unstarted && end.status == Status::Pending).into());
            (self.exit_code, self.signal, self.report) = (end.exit_code, end.signal, end.report);
            (self.stdout_bytes, self.stderr_bytes) = (end.stdout_bytes, end.stderr_bytes);
            if !end.unstarted {
                self.conversation = end.conversation;
            }
        }
        if end.fallback > 0 {
            self.hand_on(end.fallback);
        }
    }

    pub(super) fn keep(&mut self, change: Option<Change>) {
        self.is_unsaved = false;
        if change.is_some() || self.edit.is_some() {
            Arc::make_mut(self.edit.get_or_insert_default()).change = change;
        }
    }

    pub(super) fn merged(&mut self, outcome: MergeResult) {
        if outcome == MergeResult::Discarded {
            self.step = Step::Work;
        }
        Arc::make_mut(self.edit.get_or_insert_default()).settle(outcome);
    }
}
