//! What was asked. Both types are stored, so a new field needs a default.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::config::Access;
use crate::worktree::Base;

/// The record's format, as `docs/record.md` describes it.
pub const FORMAT: u32 = 2;

/// Fixed when the run is made.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Spec {
    pub version: u32,
    pub id: String,
    pub created_at: u64,
    /// The folder of the server or terminal that made it.
    pub started_in: PathBuf,
    pub cwd: PathBuf,
    pub output_dir: PathBuf,
    pub total: usize,
    pub columns: Vec<String>,
    pub item_column: usize,
    pub work: Work,
    pub check: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_change: Vec<String>,
    /// Each `NAME` or `NAME:MODEL`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fallback: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub judge: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub batch: Option<usize>,
    pub retries: u32,
    pub max_failures: Option<usize>,
    pub launcher: Option<String>,
    /// What its worktrees start from, if it has any.
    pub base: Option<Base>,
    /// The branch or commit that the caller named for that.
    pub from: Option<String>,
    /// What prepares each of them, in place of the setting.
    pub setup: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Shell { command: String },
    Agent { agent: String, prompt: String, access: Access, output_schema: Option<String> },
}

/// What a resume may change, as the caller gave it. The settings fill the gaps each time.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Controls {
    pub concurrency: Option<usize>,
    pub timeout_seconds: Option<f64>,
    pub model: Option<String>,
    pub max_items: Option<usize>,
    pub max_cost_usd: Option<f64>,
    pub max_total_tokens: Option<u64>,
    pub check_concurrency: Option<usize>,
    pub detach: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub judge_agent: Option<String>,
    /// These replace the spec's: see `Spec::revised`.
    #[serde(skip_serializing_if = "is_default")]
    pub template: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub check: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub judge: Option<String>,
}

impl Spec {
    /// Enough of the id to name the run in a call.
    pub fn short_id(&self) -> &str {
        self.id.get(..8).unwrap_or(&self.id)
    }

    pub fn agent(&self) -> Option<&str> {
        match &self.work {
            Work::Shell { .. } => None,
            Work::Agent { agent, .. } => Some(agent),
        }
    }

    /// As redos have left it.
    pub fn revised(mut self, controls: &Controls) -> Self {
        let (template, agent) = match &mut self.work {
            Work::Shell { command } => (command, None),
            Work::Agent { prompt, agent, .. } => (prompt, Some(agent)),
        };
        for (own, newer) in [(Some(template), &controls.template), (agent, &controls.agent)] {
            own.zip(newer.as_ref()).into_iter().for_each(|(own, newer)| own.clone_from(newer));
        }
        Self { check: controls.check.clone().or(self.check), judge: controls.judge.clone().or(self.judge), ..self }
    }

    /// The command or the prompt.
    pub fn template(&self) -> &str {
        match &self.work {
            Work::Shell { command } => command,
            Work::Agent { prompt, .. } => prompt,
        }
    }
}

impl Controls {
    /// A pilot's `max_items` is the one value that a resume does not inherit.
    pub fn over(self, earlier: &Self) -> Self {
        // One CLI's name for a model means nothing to another.
        let earlier_model = earlier.model.clone().filter(|_| self.agent.is_none());
        Self {
            concurrency: self.concurrency.or(earlier.concurrency),
            timeout_seconds: self.timeout_seconds.or(earlier.timeout_seconds),
            model: self.model.or(earlier_model),
            max_items: self.max_items,
            max_cost_usd: self.max_cost_usd.or(earlier.max_cost_usd),
            max_total_tokens: self.max_total_tokens.or(earlier.max_total_tokens),
            check_concurrency: self.check_concurrency.or(earlier.check_concurrency),
            detach: self.detach.or(earlier.detach),
            judge_agent: self.judge_agent.or_else(|| earlier.judge_agent.clone()),
            judge: self.judge.or_else(|| earlier.judge.clone()),
            template: self.template.or_else(|| earlier.template.clone()),
            check: self.check.or_else(|| earlier.check.clone()),
            agent: self.agent.or_else(|| earlier.agent.clone()),
        }
    }
}
