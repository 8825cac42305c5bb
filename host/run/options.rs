//! What a caller asks of a run, parsed from the arguments that `params` defines.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::Access;
use crate::run::state::Controls;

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

#[derive(Debug, Default, Serialize, Deserialize)]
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
    pub dry_run: bool,
    pub discard: bool,
    pub revert: bool,
}
