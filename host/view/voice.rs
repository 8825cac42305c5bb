//! The next step, as its reader would take it: a tool call for a model, a command for a person.

use std::time::Duration;

use crate::run::{Status, Stream};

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

    pub fn page(self, id: &str, status: Option<&str>, pattern: Option<&str>, offset: usize) -> String {
        let mut arguments = Vec::new();
        arguments.extend(status.map(|status| ("status", status.into())));
        arguments.extend(pattern.map(|pattern| ("match", pattern.into())));
        arguments.extend((offset > 0 || arguments.is_empty()).then(|| ("offset", offset.into())));
        self.call(("get_run", "show"), id, &arguments)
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

    pub fn call(self, (tool, subcommand): (&str, &str), id: &str, arguments: &[(&str, serde_json::Value)]) -> String {
        let arguments = arguments.iter().map(|(name, value)| match self {
            Self::Tools(_) => format!(", {name}={value}"),
            Self::Terminal => {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                format!(" --{} {}", name.replace('_', "-"), crate::template::quote(text.as_bytes()))
            }
        });
        match self {
            Self::Tools(_) => format!("{tool}(run_id=\"{id}\"{})", arguments.collect::<String>()),
            Self::Terminal => format!("par5-mcp {subcommand} {id}{}", arguments.collect::<String>()),
        }
    }
}
