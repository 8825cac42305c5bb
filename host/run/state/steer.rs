//! How an item's work differs from a plain first try, after a redo or a fallback.

use std::sync::Arc;

use super::{Answer, Item, Redo, Step, Usage};
use crate::worktree::MergeResult;

#[derive(Debug, Default, Clone)]
pub struct Steer {
    /// How many attempts it had had at its latest redo.
    pub since: u32,
    /// What it had used by then.
    pub spent: Option<Usage>,
    /// What its task took, before the follow-ups.
    pub on_task: Option<Usage>,
    /// Its next attempt starts from the base, in a new conversation.
    pub is_fresh: bool,
    /// How the agent before this one failed.
    pub handed_on: Option<Arc<String>>,
    /// Why a merge left out the work that it had at its latest redo.
    pub left_out: Option<MergeResult>,
    /// That redo is a merge's repair, of which it gets one.
    pub is_repaired: bool,
    /// The messages that have followed the task.
    pub follow_ups: Vec<Arc<String>>,
    /// How many of the messages, the task first, its work has behind it. Its next attempt is asked for the rest.
    pub dealt_with: usize,
    /// The answer to those.
    pub answer: Option<Answer>,
}

impl Item {
    pub fn is_fresh(&self) -> bool {
        self.steer.as_ref().is_some_and(|steer| steer.is_fresh)
    }

    pub fn is_repaired(&self) -> bool {
        self.steer.as_ref().is_some_and(|steer| steer.is_repaired)
    }

    /// Whether its task is behind it, and its work is for a follow-up.
    pub fn is_followed_up(&self) -> bool {
        self.steer.as_ref().is_some_and(|steer| steer.dealt_with > 0)
    }

    pub fn last_follow_up(&self) -> Option<&Arc<String>> {
        self.steer.as_ref()?.follow_ups.last()
    }

    /// Whether its next attempt has something to say in its conversation.
    pub fn continues(&self) -> bool {
        self.conversation.is_some() && !self.is_fresh() && (self.feedback.is_some() || self.is_followed_up())
    }

    /// Since its latest redo.
    pub fn tries(&self) -> u32 {
        self.attempts.saturating_sub(self.steer.as_ref().map_or(0, |steer| steer.since))
    }

    /// What its latest task took, or else its latest follow-up.
    pub fn usage_for(&self, follow_up: bool) -> Option<Usage> {
        let steer = self.steer.as_deref();
        if follow_up == self.is_followed_up() {
            Some(self.usage.as_deref()?.less(steer.and_then(|steer| steer.spent).unwrap_or_default()))
        } else {
            steer?.on_task.filter(|_| !follow_up)
        }
    }

    /// Called while it has its old status. A follow-up goes to the agent that did the work, unless the call named another.
    /// Without one, the item is asked again for all that it had been, unless a new prompt replaces that.
    pub(super) fn redo(&mut self, redo: &Redo, has_new_agent: bool, has_new_prompt: bool) {
        let (on_task, spent, since) = (self.usage_for(false), self.usage.as_deref().copied(), self.attempts);
        let earlier = self.steer.take().map(Arc::unwrap_or_clone).unwrap_or_default();
        let steer = if let Some(message) = &redo.follow_up {
            self.rank = if has_new_agent { 0 } else { self.worked_as };
            Steer {
                since,
                spent,
                on_task,
                dealt_with: if self.status.is_waiting() { earlier.dealt_with } else { earlier.follow_ups.len() + 1 },
                follow_ups: [earlier.follow_ups, vec![message.clone()]].concat(),
                answer: self.answer().cloned().or(earlier.answer),
                ..Steer::default()
            }
        } else {
            (self.rank, self.is_tried) = (0, false);
            Steer {
                since,
                spent,
                is_fresh: true,
                left_out: self.merge().filter(|it| it.is_left_out()).cloned(),
                follow_ups: if has_new_prompt { Vec::new() } else { earlier.follow_ups },
                ..Steer::default()
            }
        };
        (self.steer, self.step, self.is_unsaved, self.spared_in) = (Some(Arc::new(steer)), Step::Work, false, 0);
    }

    /// The work that a follow-up builds on has passed, so it is not thrown away.
    pub(super) fn hand_on(&mut self, rank: u8) {
        let (is_fresh, handed_on) = (!self.is_followed_up(), self.feedback.take());
        let steer = Arc::make_mut(self.steer.get_or_insert_default());
        (steer.is_fresh, steer.handed_on) = (is_fresh, handed_on);
        (self.rank, self.conversation) = (rank, None);
    }
}
