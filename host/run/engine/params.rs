//! Each option, defined once. A tool's schema and a subcommand's flags are both made from these, and both front ends
//! hand the engine the same checked arguments.

use anyhow::{Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::config::MAX_CONCURRENCY;
use crate::run::state::Status;
use crate::worktree::MergeResult;

#[derive(Debug, Clone, Copy)]
pub struct Param {
    pub name: &'static str,
    pub kind: Kind,
    pub help: &'static str,
    pub required: bool,
    /// The most bytes that it may have as a string.
    pub longest: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Texts,
    /// Item indexes.
    Indexes,
    /// JSON in a string, or JSON itself.
    Json,
    Choice(&'static [&'static str]),
    /// Its least and greatest value.
    Whole(i64, i64),
    /// 0 or more, fractions too.
    Amount,
    Switch,
}

/// Linux passes no longer argument to a program, so no longer command could reach its shell.
const LONGEST: usize = 128 << 10;

pub const fn optional(name: &'static str, kind: Kind, help: &'static str) -> Param {
    Param { name, kind, help, required: false, longest: LONGEST }
}

pub const fn required(name: &'static str, kind: Kind, help: &'static str) -> Param {
    Param { name, kind, help, required: true, longest: LONGEST }
}

pub const FROM_0: Kind = Kind::Whole(0, i64::MAX);
pub const FROM_1: Kind = Kind::Whole(1, i64::MAX);

pub const COMMAND: Param = required("command", Kind::Text, "For bash, such as: wc -l $item");
pub const PROMPT: Param = Param {
    longest: 4 << 20,
    ..required("prompt", Kind::Text, "{{item}} is the item; also {{item.name|stem|ext|dir|index|contents}}")
};
pub const CWD: Param = optional("cwd", Kind::Text, "Folder to run in. Default: where the list was made");
pub const CONCURRENCY: Param =
    optional("concurrency", Kind::Whole(1, MAX_CONCURRENCY as i64), "Items at once. Default 10");
pub const TIMEOUT: Param = optional("timeout_seconds", Kind::Amount, "Limit per attempt; 0 = none");
pub const MAX_ITEMS: Param = optional("max_items", FROM_1, "Pilot: run this many and leave the rest for a resume");
pub const CHECK_CONCURRENCY: Param =
    optional("check_concurrency", Kind::Whole(1, MAX_CONCURRENCY as i64), "Checks at once, if fewer than the items");
pub const DETACH: Param = optional("detach", Kind::Switch, "Go on when the client is gone, and wait out usage limits");
pub const DRAIN: Param = optional("drain", Kind::Switch, "Let the running items finish first");
pub const LAUNCHER: Param = optional("launcher", Kind::Text, "Run through this launcher of par5.toml");
pub const MODEL: Param = optional("model", Kind::Text, "The CLI's name for the model");
pub const MAX_COST: Param = optional("max_cost_usd", Kind::Amount, "Start nothing new once the run will cost this");
pub const MAX_TOKENS: Param = optional("max_total_tokens", FROM_0, "The same cap in input + output tokens");

pub const RUN: &[Param] = &[
    CWD,
    CONCURRENCY,
    TIMEOUT,
    optional("retries", Kind::Whole(0, 100), "Further attempts after a failure. Default 0"),
    optional("max_failures", FROM_1, "Start nothing new after this many"),
    MAX_ITEMS,
    optional("dry_run", Kind::Switch, "Show what would run, and start nothing"),
    optional("check", Kind::Text, "Shell command (may use $item) that must pass after each item"),
    CHECK_CONCURRENCY,
    optional("worktree", Kind::Switch, "Isolate each item's edits in a git worktree, to merge afterwards"),
    optional("base", Kind::Text, "With worktree: start from this branch or commit, not from the checkout"),
    optional("setup", Kind::Text, "Shell command run once per worktree, in place of copying ignored files"),
    LAUNCHER,
    DETACH,
];

pub const AGENT: &[Param] = &[
    MODEL,
    optional(
        "access",
        Kind::Choice(&["none", "read_only", "edit", "full"]),
        "Default full: any edit or command, unasked. none: no tools, far cheaper",
    ),
    optional("output_schema", Kind::Json, "JSON Schema that each answer must match"),
    MAX_COST,
    MAX_TOKENS,
];

pub const RESUME: &[Param] = &[
    optional("retry_failed", Kind::Switch, "Also run failed and timed-out items"),
    CONCURRENCY,
    CHECK_CONCURRENCY,
    TIMEOUT,
    MODEL,
    MAX_ITEMS,
    MAX_COST,
    MAX_TOKENS,
    DETACH,
];

pub const MERGE: &[Param] = &[
    optional("indexes", Kind::Indexes, "Only these items, failed ones too. Default: the ok items"),
    optional("check", Kind::Text, "Shell command that the result must pass. Default: the run's, if it has no $item"),
    optional(
        "timeout_seconds",
        Kind::Amount,
        "Limit per check; 0 = none. Default: 10 times a passing one, at least 300",
    ),
    optional("union", Kind::Texts, "Globs of files that keep both sides' lines, such as CHANGELOG.md"),
    optional("branch", Kind::Text, "Commit each item to this branch, not to the files. {{item.dir}} etc. give several"),
    optional("message", Kind::Text, "For the commits; may use {{item}}. Equal messages share a commit"),
    optional("repair", Kind::Switch, "Redo what is left out on the merged result, and merge that too"),
    optional("dry_run", Kind::Switch, "Show what would land, and change nothing"),
    optional("discard", Kind::Switch, "Drop the unmerged changes (all, or of indexes) and merge nothing"),
    optional("revert", Kind::Switch, "Take merged items (all, or indexes) back out of the working tree"),
];

/// An item's status, or what a merge made of it.
const STATUSES: [&str; Status::NAMES.len() + MergeResult::NAMES.len()] = {
    let mut names = [""; _];
    let (statuses, outcomes) = names.split_at_mut(Status::NAMES.len());
    statuses.copy_from_slice(&Status::NAMES);
    outcomes.copy_from_slice(&MergeResult::NAMES);
    names
};

pub const STATUS: Param = optional("status", Kind::Choice(&STATUSES), "Only items with this status");

pub const PAGE: &[Param] = &[optional("offset", FROM_0, "Runs to skip"), optional("limit", FROM_1, "")];

pub const MATCH: Param = optional("match", Kind::Text, "Only items whose output has a line matching this regex");

pub const READING: &[Param] = &[
    optional("column", Kind::Text, "The table's column that is the item. Default: the first"),
    optional("header", FROM_0, "The header's line number, or 0 for none. Default: found"),
    optional("encoding", Kind::Text, "If not UTF-8, such as windows-1252 or shift_jis"),
    optional("sheet", Kind::Text, "Of a workbook. Default: the first"),
];

pub const SQL: Param = required("sql", Kind::Text, "");

pub const FILTER: &[Param] =
    &[STATUS, MATCH, optional("offset", FROM_0, "Items to skip"), optional("limit", FROM_1, "Most items to show")];

/// Arguments whose types and ranges have been checked.
#[derive(Debug, Default)]
pub struct Arguments {
    values: Map<String, Value>,
}

impl Arguments {
    /// Models send `null` or `""` for what they mean to leave out, and `"3"` for 3, so those are accepted.
    pub fn check(params: &[Param], mut given: Map<String, Value>) -> Result<Self> {
        let mut values = Map::new();
        for param in params {
            let is_blank = |value: &Value| value.is_null() || (!param.required && value.as_str() == Some(""));
            let as_text = |value: Value| match (param.kind, value) {
                (Kind::Json, json @ Value::Object(_)) => json.to_string().into(),
                (_, value) => value,
            };
            match given.remove(param.name).filter(|value| !is_blank(value)).map(as_text) {
                Some(Value::String(text)) if text.len() > param.longest => bail!(
                    "`{}` has {} bytes, and the limit is {} KiB. Shorten it, or keep the long part in a file.",
                    param.name,
                    text.len(),
                    param.longest >> 10
                ),
                Some(value) => {
                    let wrong = || anyhow!("`{}` must be {}.", param.name, param.kind.expectation());
                    values.insert(param.name.to_owned(), param.kind.accept(value).ok_or_else(wrong)?);
                }
                None if param.required => bail!("`{}` is missing. Give {}.", param.name, param.kind.expectation()),
                None => {}
            }
        }
        Ok(Self { values })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(T::deserialize(&self.values)?)
    }

    pub fn get(&self, name: &str) -> &Value {
        self.values.get(name).unwrap_or(&Value::Null)
    }

    /// Empty if it was left out.
    pub fn text(&self, name: &str) -> &str {
        self.get(name).as_str().unwrap_or_default()
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name) == true
    }
}

impl Kind {
    pub fn accept(self, value: Value) -> Option<Value> {
        match (self, value) {
            (Self::Text | Self::Json, text @ Value::String(_)) => Some(text),
            (Self::Choice(names), Value::String(text)) => {
                names.iter().find(|name| name.eq_ignore_ascii_case(&text.replace('-', "_"))).map(|name| (*name).into())
            }
            (_, Value::String(text)) => {
                let leading_zero = if text.starts_with('.') { "0" } else { "" };
                let inner: Value = serde_json::from_str(&format!("{leading_zero}{text}")).ok()?;
                self.accept(Some(inner).filter(|inner| !inner.is_string())?)
            }
            (Self::Texts, Value::Array(values)) => values.iter().all(Value::is_string).then_some(values.into()),
            (Self::Indexes, Value::Array(values)) => values.into_iter().map(|value| FROM_1.accept(value)).collect(),
            (Self::Whole(least, most), Value::Number(number)) => {
                let whole = number.as_i64().or(number.as_f64().filter(|n| n.fract() == 0.0).map(|n| n as i64));
                whole.filter(|whole| (least..=most).contains(whole)).map(Value::from)
            }
            (Self::Amount, Value::Number(number)) => number.as_f64().filter(|n| *n >= 0.0).map(Value::from),
            (Self::Switch, on @ Value::Bool(_)) => Some(on),
            _ => None,
        }
    }

    pub fn expectation(self) -> String {
        match self {
            Self::Text => "a string".into(),
            Self::Texts => "an array of strings".into(),
            Self::Indexes => "an array of item indexes, from 1".into(),
            Self::Json => "a JSON object, or a string that holds one".into(),
            Self::Choice(names) => format!("one of {}", names.join(", ")),
            Self::Whole(i64::MIN, _) => "a whole number".into(),
            Self::Whole(least, i64::MAX) => format!("a whole number, {least} or more"),
            Self::Whole(least, most) => format!("a whole number from {least} to {most}"),
            Self::Amount => "a number, 0 or more".into(),
            Self::Switch => "true or false".into(),
        }
    }
}
