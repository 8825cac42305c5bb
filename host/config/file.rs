//! `par5.toml` as it is written. Each value is checked while it is parsed, so an error has its line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::settings::{MAX_CONCURRENCY, Wait};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    #[serde(deserialize_with = "concurrency")]
    pub concurrency: Option<usize>,
    #[serde(deserialize_with = "wait")]
    pub wait_seconds: Option<Wait>,
    #[serde(deserialize_with = "whole")]
    pub max_reply_bytes: Option<usize>,
    pub results_dir: Option<PathBuf>,
    #[serde(deserialize_with = "amount")]
    pub keep_days: Option<f64>,
    pub agent_args: Vec<String>,
    #[serde(deserialize_with = "amount")]
    pub agent_idle_seconds: Option<f64>,
    #[serde(deserialize_with = "whole")]
    pub max_depth: Option<usize>,
    pub shell: Option<String>,
    pub detach: bool,
    pub notify: Option<String>,
    pub agents: BTreeMap<String, Agent>,
    pub worktree: Worktree,
    pub launchers: BTreeMap<String, Launcher>,
}

#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    pub enabled: Option<bool>,
    pub adapter: Option<String>,
    pub program: Option<String>,
    pub args: Vec<String>,
    pub model: Option<String>,
    pub env: BTreeMap<String, String>,
    #[serde(deserialize_with = "concurrency")]
    pub max_concurrency: Option<usize>,
    #[serde(deserialize_with = "amount")]
    pub max_cost_usd: Option<f64>,
    #[serde(deserialize_with = "whole")]
    pub max_total_tokens: Option<usize>,
    pub access: Option<Access>,
    pub prices: Option<Prices>,
    pub settings: BTreeMap<String, String>,
}

/// What an agent may do, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// No tools at all.
    None,
    ReadOnly,
    Edit,
    Full,
}

impl Access {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::ReadOnly => "read_only",
            Self::Edit => "edit",
            Self::Full => "full",
        }
    }
}

/// USD per million tokens.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    #[serde(deserialize_with = "number")]
    pub input: f64,
    /// The input price, unless given.
    #[serde(default, deserialize_with = "amount")]
    pub cached: Option<f64>,
    #[serde(deserialize_with = "number")]
    pub output: f64,
}

#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Worktree {
    pub setup: Option<String>,
    pub copy: Vec<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "LauncherTable")]
pub struct Launcher {
    pub kind: LauncherKind,
    /// As it is named where the processes run.
    pub shell: Option<PathBuf>,
}

#[derive(Debug, Clone)]
pub enum LauncherKind {
    Slurm(Vec<String>),
    Prefix(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct LauncherTable {
    slurm: Option<Vec<String>>,
    #[serde(deserialize_with = "command")]
    prefix: Option<Vec<String>>,
    shell: Option<PathBuf>,
}

impl TryFrom<LauncherTable> for Launcher {
    type Error = &'static str;

    fn try_from(LauncherTable { slurm, prefix, shell }: LauncherTable) -> Result<Self, Self::Error> {
        match (slurm, prefix) {
            (Some(options), None) => Ok(Self { kind: LauncherKind::Slurm(options), shell }),
            (None, Some(words)) => Ok(Self { kind: LauncherKind::Prefix(words), shell }),
            _ => Err("expected either `slurm` or `prefix`"),
        }
    }
}

impl File {
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        // `decode` follows a byte order mark, so UTF-16 works too.
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        toml::from_str(&text).map_err(|error| {
            let at = error.span().map_or(0, |span| span.start);
            let before = text.get(..at).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            let key = key_at(&text, at).map(|key| format!(", `{key}`")).unwrap_or_default();
            let why = without_value(error.message().trim());
            anyhow!("{}, line {line}{key}: {why}. Correct it and try again.", path.display())
        })
    }
}

/// A value may be a secret. Serde quotes what it found before it says what it expected, and of that only a key may stay.
fn without_value(message: &str) -> &str {
    let Some(at) = message.rfind(", expected") else { return message };
    let quotes_a_value = message[..at].contains(['`', '"']) && !message.starts_with("unknown field");
    if quotes_a_value { &message[at + 2..] } else { message }
}

/// The key or table whose entry holds that offset. An entry starts where all before it is whole, so no line of a long
/// value is taken for one.
fn key_at(text: &str, offset: usize) -> Option<&str> {
    let starts = text.get(..offset)?.rmatch_indices('\n').map(|(at, _)| at + 1).chain([0]);
    let start = starts.take(20).find(|start| text[..*start].parse::<toml::Table>().is_ok())?;
    let entry = text[start..].lines().next()?.trim();
    let key = if entry.starts_with('[') { entry.split_inclusive(']').next()? } else { entry.split_once('=')?.0.trim() };
    Some(key).filter(|key| key.len() <= 100 && !key.contains([' ', ':']))
}

fn number<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    let value = f64::deserialize(input).ok().filter(|value| value.is_finite() && *value >= 0.0);
    value.ok_or_else(|| D::Error::custom("expected a number, 0 or more"))
}

fn amount<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    number(input).map(Some)
}

fn whole<'de, D: Deserializer<'de>>(input: D) -> Result<Option<usize>, D::Error> {
    usize::deserialize(input).map(Some).map_err(|_| D::Error::custom("expected a whole number, 0 or more"))
}

fn concurrency<'de, D: Deserializer<'de>>(input: D) -> Result<Option<usize>, D::Error> {
    let value = usize::deserialize(input).ok().filter(|value| (1..=MAX_CONCURRENCY).contains(value));
    value.map(Some).ok_or_else(|| D::Error::custom("expected a whole number from 1 to 1,024"))
}

fn wait<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Wait>, D::Error> {
    let text = match toml::Value::deserialize(input)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    Wait::parse(&text).map(Some).ok_or_else(|| D::Error::custom("expected seconds or \"forever\""))
}

fn command<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    let words = Vec::<String>::deserialize(input)?;
    if words.is_empty() { Err(D::Error::custom("expected a program and its arguments")) } else { Ok(Some(words)) }
}
