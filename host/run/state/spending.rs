//! What a run has used, by who used it.

use std::sync::Arc;

use super::{Item, Start, Step, Usage};

/// One agent and model, in one role and asked the same. Its steps cost about the same, so a cap takes their mean for the next.
#[derive(Debug, Default, Clone)]
pub struct Account {
    /// `None` for a command, and in a record that does not say.
    pub agent: Option<Arc<String>>,
    pub model: Option<Arc<String>>,
    pub role: Role,
    /// The follow-up, or else the prompt if it is not the run's first.
    asked: Option<Arc<String>>,
    /// By steps that have ended.
    pub spent: Option<Usage>,
    /// How many of those used something, and how many did not say.
    pub metered: usize,
    pub unmetered: usize,
    /// Of the tokens in `spent`, those that came with no cost, as from a CLI that was stopped before its total.
    pub unpriced_tokens: u64,
    pub has_answered: bool,
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub enum Role {
    #[default]
    Work,
    /// An item's share of the work on several.
    Batch,
    /// Mending what a check or a judge found, in the same conversation.
    Retry,
    Judge,
}

impl Account {
    /// The position of the one that pays for this step, which is added if it is new.
    pub(super) fn open(accounts: &mut Vec<Self>, start: &Start, item: &Item, template: Option<&Arc<String>>) -> usize {
        let role = match start {
            Start { step: Step::Judge, .. } => Role::Judge,
            Start { with: Some(_), .. } => Role::Batch,
            _ if item.continues() && item.feedback.is_some() => Role::Retry,
            _ => Role::Work,
        };
        let (agent, model) = (start.agent.as_ref(), start.model.as_ref());
        let asked =
            item.last_follow_up().filter(|_| item.is_followed_up()).or(template).filter(|_| role != Role::Judge);
        let is_it = |it: &Self| {
            (it.agent.as_deref(), it.model.as_deref(), it.role, it.asked.as_ref()) == (agent, model, role, asked)
        };
        accounts.iter().position(is_it).unwrap_or_else(|| {
            let (agent, model) = (agent.cloned().map(Arc::new), model.cloned().map(Arc::new));
            accounts.push(Self { agent, model, role, asked: asked.cloned(), ..Self::default() });
            accounts.len() - 1
        })
    }

    /// One with no name may be any agent's.
    pub fn is_of(&self, agent: &str) -> bool {
        self.agent.as_ref().is_none_or(|name| **name == agent)
    }

    pub(super) fn charge(&mut self, usage: Option<Usage>) {
        let Some(used) = usage else { return self.unmetered += 1 };
        self.metered += usize::from(used.is_something());
        if used.cost_usd.is_none() {
            self.unpriced_tokens = self.unpriced_tokens.saturating_add(used.tokens());
        }
        self.spent = Usage::sum(self.spent, usage);
    }
}
