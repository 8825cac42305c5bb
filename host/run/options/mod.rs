//! What a caller asks of a run, parsed from the arguments that `params` defines.

mod choice;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub use self::choice::{Again, Choice};
use crate::config::Access;
use crate::run::state::{Controls, Spec};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    /// With an agent, `prompt` is used; without, `command`.
    pub agent: Option<String>,
    pub command: String,
    pub prompt: String,
    pub access: Option<Access>,
    pub output_schema: Option<String>,
    pub cwd: Option<PathBuf>,
    pub retries: u32,
    pub max_failures: Option<usize>,
    pub dry_run: bool,
    pub check: Option<String>,
    pub may_change: Vec<String>,
    pub fallback: Vec<String>,
    pub judge: Option<String>,
    pub batch: Option<usize>,
    pub worktree: bool,
    pub base: Option<String>,
    pub setup: Option<String>,
    pub launcher: Option<String>,
    #[serde(flatten)]
    pub controls: Controls,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ResumeOptions {
    pub retry_failed: bool,
    #[serde(flatten)]
    pub controls: Controls,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RedoOptions {
    pub prompt: Option<String>,
    pub command: Option<String>,
    #[serde(flatten)]
    pub again: Again,
    #[serde(flatten)]
    pub controls: Controls,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
#[serde(default)]
#[allow(clippy::struct_excessive_bools, reason = "they are the call's switches")]
pub struct MergeOptions {
    pub indexes: Option<BTreeSet<usize>>,
    pub check: Option<String>,
    pub timeout_seconds: Option<f64>,
    pub union: Vec<String>,
    pub branch: Option<String>,
    pub message: Option<String>,
    pub repair: bool,
    pub max_cost_usd: Option<f64>,
    pub max_total_tokens: Option<u64>,
    pub dry_run: bool,
    pub discard: bool,
    pub revert: bool,
}

impl RunOptions {
    /// Refuses those that cannot work together.
    pub fn check(&self) -> Result<()> {
        let of_worktrees = [
            (self.setup.is_some(), "setup prepares worktrees"),
            (self.base.is_some(), "base is what worktrees start from"),
            (!self.may_change.is_empty(), "may_change needs each item's own change"),
        ];
        for (is_given, why) in of_worktrees {
            ensure!(self.worktree || !is_given, "{why}. Set worktree, or leave it out.");
        }
        ensure!(
            !self.worktree || self.batch.is_none_or(|batch| batch == 1),
            "batch gives one agent several items, and worktree keeps each item's change apart. Leave one of them out."
        );
        Ok(())
    }
}

impl MergeOptions {
    /// Those that replace the run's, for a repair.
    pub fn caps(&self) -> Controls {
        Controls { max_cost_usd: self.max_cost_usd, max_total_tokens: self.max_total_tokens, ..Controls::default() }
    }
}

impl ResumeOptions {
    pub fn split(self) -> (Choice, Controls) {
        (Choice::Rest { retry_failed: self.retry_failed }, self.controls)
    }
}

impl RedoOptions {
    /// `spec` is the run's, as earlier redos have left it.
    pub fn split(self, spec: &Spec) -> Result<(Choice, Controls)> {
        let Self { prompt, command, again, controls } = self;
        let has_agent = spec.agent().is_some();
        ensure!(has_agent || prompt.is_none(), "this run has a shell command, so it takes command and not prompt.");
        ensure!(!has_agent || command.is_none(), "this run has an agent, so it takes prompt and not command.");
        ensure!(
            prompt.is_none() || again.follow_up.is_none(),
            "prompt starts items from nothing, and follow_up goes on with their work. Give one of them."
        );
        let agent = controls.agent.clone().filter(|agent| Some(&**agent) != spec.agent());
        Ok((Choice::Again(again), Controls { template: prompt.or(command), agent, ..controls }))
    }
}
