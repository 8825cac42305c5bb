//! The next step, as its reader would take it: a tool call for a model, a command for a person.

use std::time::Duration;

use serde_json::Value;

use crate::run::{Controls, Status, Stream};

#[derive(Debug, Clone, Copy)]
pub enum Voice {
    /// With the longest wait, if there is one.
    Tools(Option<Duration>),
    Terminal,
}

impl Voice {
    pub fn wait(self, id: &str) -> String {
        match self {
            Self::Tools(longest) => {
                let seconds = longest.map_or(3600.0, |longest| longest.as_secs_f64());
                format!("get_run(run_id=\"{id}\", wait_seconds={seconds})")
            }
            Self::Terminal => format!("par5-mcp watch {id}"),
        }
    }

    pub fn resume(self, id: &str) -> String {
        self.call(("resume_run", "resume"), id, &[])
    }

    /// The call with each cap that the run has, for which the reader has to choose a higher value.
    pub fn raising(self, call: String, controls: &Controls) -> String {
        let given =
            [controls.max_cost_usd.map(|_| "max_cost_usd"), controls.max_total_tokens.map(|_| "max_total_tokens")];
        given.into_iter().flatten().fold(call, |call, cap| match self {
            Self::Tools(_) => format!("{}, {cap}=<higher>)", call.strip_suffix(')').unwrap_or(&call)),
            Self::Terminal => format!("{call} --{} <higher>", cap.replace('_', "-")),
        })
    }

    pub fn page(self, id: &str, status: Option<&str>, pattern: Option<&str>, offset: usize) -> String {
        let mut arguments = Vec::new();
        arguments.extend(status.map(|status| ("status", status.into())));
        arguments.extend(pattern.map(|pattern| ("match", pattern.into())));
        arguments.extend((offset > 0 || arguments.is_empty()).then(|| ("offset", offset.into())));
        self.call(("get_run", "show"), id, &arguments)
    }

    pub fn runs(self, all: bool, offset: usize) -> String {
        let arguments = [all.then(|| ("all", true.into())), (offset > 0).then(|| ("offset", Value::from(offset)))];
        let arguments = arguments.iter().flatten();
        match self {
            Self::Tools(_) => {
                let arguments: Vec<_> = arguments.map(|(name, value)| format!("{name}={value}")).collect();
                format!("list_runs({})", arguments.join(", "))
            }
            Self::Terminal => {
                format!("par5-mcp runs{}", arguments.map(|(name, it)| flag(name, it)).collect::<String>())
            }
        }
    }

    pub fn query(self, sql: &str) -> String {
        match self {
            Self::Tools(_) => format!("query(sql={})", Value::from(sql)),
            Self::Terminal => format!("par5-mcp query {}", crate::template::quote(sql.as_bytes())),
        }
    }

    pub fn with_status(self, id: &str, status: Status, offset: usize) -> String {
        self.page(id, Some(status.name()), None, offset)
    }

    pub fn read(self, id: &str, index: usize, stream: Stream, offset: u64) -> String {
        let mut arguments = vec![("index", index.into())];
        arguments.extend((stream != Stream::Stdout).then(|| ("stream", stream.name().into())));
        arguments.extend((offset > 0).then(|| ("offset", offset.into())));
        self.call(("read_output", "show"), id, &arguments)
    }

    pub fn call(self, (tool, subcommand): (&str, &str), id: &str, arguments: &[(&str, Value)]) -> String {
        let arguments = arguments.iter().map(|(name, value)| match self {
            Self::Tools(_) => format!(", {name}={value}"),
            Self::Terminal => flag(name, value),
        });
        match self {
            Self::Tools(_) => format!("{tool}(run_id=\"{id}\"{})", arguments.collect::<String>()),
            Self::Terminal => format!("par5-mcp {subcommand} {id}{}", arguments.collect::<String>()),
        }
    }
}

/// An argument as a flag, after a space.
pub fn flag(name: &str, value: &Value) -> String {
    let name = name.replace('_', "-");
    let text = match value {
        Value::Bool(true) => return format!(" --{name}"),
        Value::String(text) => text.clone(),
        Value::Array(values) => {
            let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            values.iter().map(text).collect::<Vec<_>>().join(",")
        }
        other => other.to_string(),
    };
    format!(" --{name} {}", crate::template::quote(text.as_bytes()))
}
