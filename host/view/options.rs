//! What was asked of a run, under the names of the arguments.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::View;
use crate::run::{Controls, Spec, Work};

/// These belong to one list or one sitting, and not to the job.
const PASSING: [&str; 3] = ["cwd", "max_items", "detach"];

/// Those that were given, as redos and resumes have left them.
pub fn options_json(spec: &Spec, controls: &Controls) -> Map<String, Value> {
    let spec = spec.clone().revised(controls);
    let work = match &spec.work {
        Work::Shell { command } => json!({ "command": command }),
        Work::Agent { agent, prompt, access, output_schema } => json!({
            "agent": agent,
            "model": controls.model,
            "prompt": prompt,
            "access": access,
            "output_schema": output_schema,
        }),
    };
    let rest = json!({
        "batch": spec.batch,
        "check": spec.check,
        "may_change": spec.may_change,
        "judge": spec.judge,
        "judge_agent": controls.judge_agent,
        "retries": (spec.retries > 0).then_some(spec.retries),
        "fallback": spec.fallback,
        "worktree": spec.base.as_ref().map(|_| true),
        "base": spec.from,
        "setup": spec.setup,
        "launcher": spec.launcher,
        "concurrency": controls.concurrency,
        "check_concurrency": controls.check_concurrency,
        "timeout_seconds": controls.timeout_seconds,
        "max_failures": spec.max_failures,
        "max_cost_usd": controls.max_cost_usd,
        "max_total_tokens": controls.max_total_tokens,
        "cwd": spec.cwd,
        "max_items": controls.max_items,
        "detach": controls.detach,
    });
    let all =
        [work, rest].into_iter().filter_map(|part| if let Value::Object(part) = part { Some(part) } else { None });
    all.flatten().filter(|(_, value)| !value.is_null() && *value != json!([])).collect()
}

impl View<'_> {
    pub(super) fn job(&self) -> Result<String> {
        let mut options = options_json(&self.spec, &self.state.controls);
        options.retain(|name, _| !PASSING.contains(&name.as_str()));
        Ok(toml::to_string_pretty(&options)?)
    }
}
