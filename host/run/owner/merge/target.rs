//! The branch that each item goes to, and the message of its commit.

use anyhow::{Context, Result, ensure};

use crate::run::options::MergeOptions;
use crate::run::record::Record;
use crate::run::state::Spec;
use crate::template::Prompt;
use crate::worktree::{History, Parcel};

/// Of an item's text, in the first line of a message that the caller did not give.
const LONGEST_SUBJECT: usize = 65;

pub struct Targets {
    branch: Prompt,
    message: Option<Prompt>,
}

impl Targets {
    /// `None` for a merge into the files.
    pub fn parse(spec: &Spec, options: &MergeOptions) -> Result<Option<Self>> {
        let parse = |name: &str, text: &String| {
            ensure!(!text.trim().is_empty(), "{name} is empty. Give one, or leave it out.");
            ensure!(
                text.contains("{{item") || !(text.contains("$item") || text.contains("${item")),
                "{name} has $item, which only commands use. Write {{{{item}}}}."
            );
            Prompt::parse(text, &spec.columns).with_context(|| format!("in {name}"))
        };
        let message = options.message.as_ref().map(|text| parse("message", text)).transpose()?;
        options.branch.as_ref().map(|text| Ok(Self { branch: parse("branch", text)?, message })).transpose()
    }

    pub fn branch(&self, record: &Record, index: usize) -> Result<String> {
        render(&self.branch, record, index).with_context(|| format!("item {index} gives no branch"))
    }

    pub fn parcel(&self, record: &Record, history: History, is_settled: bool) -> Result<Parcel> {
        let index = history.index;
        let message = if let Some(message) = &self.message {
            render(message, record, index).with_context(|| format!("item {index} gives no message"))?
        } else {
            let item = String::from_utf8_lossy(record.list.item(index));
            let subject: String = item.chars().take_while(|it| !it.is_control()).take(LONGEST_SUBJECT).collect();
            format!("Update {subject}\n\nItem {index} of par5-mcp run {}.", record.spec.short_id())
        };
        ensure!(
            !message.trim().is_empty() && !message.contains('\0'),
            "item {index} gives a message that is empty or has a NUL, so nothing was committed. Give another message."
        );
        Ok(Parcel {
            history,
            is_settled,
            branch: self.branch(record, index)?,
            message: message.trim().to_owned() + "\n",
        })
    }
}

fn render(template: &Prompt, record: &Record, index: usize) -> Result<String> {
    Ok(template.render(&record.list.row(index), &record.spec.cwd)?.0)
}
