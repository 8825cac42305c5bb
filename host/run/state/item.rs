//! An item, as its latest attempt left it. An attempt is the item's work, and then each later step that it reaches.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Answer, Conversation, Edit, End, Problem, ProblemKind, Report, Start, Status, Usage};
use crate::worktree::{Change, MergeResult};

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// The command, or the agent.
    #[default]
    Work,
    Check,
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
    pub attempts: u32,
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
    pub model: Option<Arc<String>>,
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

    pub(super) fn start(&mut self, start: &Start) {
        if start.step == Step::Work {
            *self = Self {
                status: self.status,
                attempts: self.attempts + 1,
                spared_in: self.spared_in,
                model: start.model.clone().map(Arc::new),
                usage: self.usage.take(),
                // These must outlive a crash of the attempt that they are for.
                conversation: self.conversation.take(),
                feedback: self.feedback.take(),
                edit: self.edit.take(),
                ..Self::default()
            };
        }
        (self.step, self.slot, self.started_at, self.error) = (start.step, start.slot as u16, start.at, None);
        self.is_between_steps = false;
        self.edit.iter_mut().for_each(|edit| Arc::make_mut(edit).reopen());
    }

    pub(super) fn end(&mut self, end: End) {
        let took: u32 = end.at.saturating_sub(self.started_at).try_into().unwrap_or(u32::MAX);
        self.duration_ms = Some(self.duration_ms.unwrap_or(0).saturating_add(took));
        (self.step, self.is_unsaved, self.error) = (end.next, end.unsaved, end.error);
        self.is_between_steps = end.status == Status::Running;
        self.feedback = end.feedback.or(self.feedback.take()).filter(|_| end.status != Status::Ok);
        if end.step != Step::Work {
            return;
        }
        // An item that can never start has had its attempt; one that will start later has not.
        self.attempts = self.attempts.saturating_sub((end.unstarted && end.status == Status::Pending).into());
        (self.exit_code, self.signal, self.report) = (end.exit_code, end.signal, end.report);
        (self.stdout_bytes, self.stderr_bytes) = (end.stdout_bytes, end.stderr_bytes);
        if !end.unstarted {
            self.conversation = end.conversation;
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
