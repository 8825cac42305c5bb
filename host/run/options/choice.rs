//! Which items a resume or a redo runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::run::state::{Item, Redo, Spec, State, Status};
use crate::template::Prompt;
use crate::worktree::MergeResult;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Choice {
    /// Those that wait.
    Rest {
        retry_failed: bool,
    },
    Again(Again),
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Again {
    pub indexes: Option<BTreeSet<usize>>,
    pub status: Option<String>,
    pub follow_up: Option<Arc<String>>,
}

impl Choice {
    /// In the order in which they run. A redo that has none is an error.
    pub fn choose(&self, spec: &Spec, state: &State, max_items: Option<usize>) -> Result<Vec<usize>> {
        let most = max_items.unwrap_or(usize::MAX);
        Ok(match self {
            Self::Rest { retry_failed } => state.due(*retry_failed).take(most).collect(),
            Self::Again(again) => again.choose(spec, state)?.into_iter().take(most).collect(),
        })
    }

    pub fn redo(&self) -> Option<Redo> {
        let Self::Again(again) = self else { return None };
        Some(Redo { follow_up: again.follow_up.clone() })
    }
}

impl Again {
    fn choose(&self, spec: &Spec, state: &State) -> Result<Vec<usize>> {
        let Self { indexes, status, follow_up } = self;
        ensure!(indexes.is_none() || status.is_none(), "indexes and status both choose the items. Give one of them.");
        if let Some(message) = follow_up {
            ensure!(
                spec.agent().is_some(),
                "follow_up needs an agent, and this run has a shell command. Give a new command."
            );
            ensure!(!message.trim().is_empty(), "follow_up is empty. Say what else to do.");
            Prompt::parse(message, &spec.columns).context("in follow_up")?;
        }
        if let Some(index) = indexes.iter().flatten().find(|index| **index > spec.total) {
            anyhow::bail!("the run has no item {index}. Give indexes from 1 to {}.", spec.total);
        }
        let is_chosen = |index: usize, item: &Item| match (indexes, status) {
            (Some(indexes), _) => indexes.contains(&index),
            (_, Some(status)) => item.is(status),
            _ if follow_up.is_some() => item.status == Status::Ok,
            _ if item.merge() == Some(&MergeResult::Discarded) => false,
            _ => item.status.is_failure() || item.merge().is_some_and(MergeResult::is_left_out),
        };
        let mut chosen: Vec<_> = state.items().filter(|(index, item)| is_chosen(*index, item)).collect();
        let is_able = |(_, item): &(usize, &Item)| self.obstacle(item).is_none();
        if indexes.is_none() && status.is_none() && chosen.iter().any(is_able) {
            chosen.retain(is_able);
        }
        if let Some((index, why)) = chosen.iter().find_map(|(index, item)| Some((index, self.obstacle(item)?))) {
            anyhow::bail!("item {index} {why}");
        }
        let none = match (indexes, status) {
            (Some(_), _) => "indexes is empty".into(),
            (_, Some(status)) => format!("no item is {status}"),
            _ if follow_up.is_some() => "no item is ok".into(),
            _ => "no item has failed or was left out of a merge".to_owned(),
        };
        ensure!(!chosen.is_empty(), "{none}, so nothing was redone or replaced. Choose items with indexes or status.");
        Ok(chosen.into_iter().map(|(index, _)| index).collect())
    }

    /// What keeps the item from this redo, in words that follow its number.
    fn obstacle(&self, item: &Item) -> Option<&'static str> {
        let edit = item.edit.as_deref();
        Some(match &self.follow_up {
            _ if item.merge().is_some_and(MergeResult::is_partial) => {
                "is partly merged, by a call that was interrupted. Merge it, or discard it, first."
            }
            Some(_) if item.attempts == 0 || item.is_fresh() => {
                "has not run yet, so there is nothing to follow up. Leave it out."
            }
            Some(_) if item.merge() == Some(&MergeResult::Discarded) => "was discarded. Redo it without follow_up.",
            None if edit.is_some_and(|edit| !edit.on_branches.is_empty()) => {
                "is on a branch. Send it a follow_up, or start a new run."
            }
            None if edit.is_some_and(|edit| edit.in_checkout().is_some()) => {
                "is merged. Take it out with revert first, or send it a follow_up."
            }
            _ => return None,
        })
    }
}
