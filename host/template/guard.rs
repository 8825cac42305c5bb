//! Places where no quoting can keep a value from being read as code. There, an item that could be is refused.

use anyhow::{Result, bail};

use super::field::Value;
use crate::lists::Row;

#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    /// None of these bytes.
    Without(String),
    /// Letters, digits and these bytes.
    Only(&'static str),
    /// Digits and these bytes.
    Digits(&'static str),
}

/// What means nothing to any shell.
pub const PLAIN: Rule = Rule::Only("_-./:@+,=%");

#[derive(Clone, Debug, PartialEq)]
pub struct Guard {
    pub value: Value,
    pub rule: Rule,
    /// Completes "the item has X, which …", with the fix.
    pub danger: String,
}

impl Guard {
    pub fn check(&self, row: &Row) -> Result<()> {
        let allowed = |byte: &u8| match &self.rule {
            Rule::Without(bytes) => !bytes.as_bytes().contains(byte),
            Rule::Only(bytes) => !byte.is_ascii() || byte.is_ascii_alphanumeric() || bytes.as_bytes().contains(byte),
            Rule::Digits(bytes) => byte.is_ascii_digit() || bytes.as_bytes().contains(byte),
        };
        let Some(byte) = self.value.of(row).iter().copied().find(|byte| !allowed(byte)) else { return Ok(()) };
        let what = match byte {
            // One wording, so that a reply groups these items under one cause.
            _ if matches!(self.rule, Rule::Digits(_)) => "more than a number".to_owned(),
            b' ' => "a space".to_owned(),
            b'\n' | b'\r' => "a line break".to_owned(),
            _ if byte.is_ascii_graphic() => format!("a {}", char::from(byte)),
            _ => "a control character".to_owned(),
        };
        bail!("the item has {what}, which {}", self.danger)
    }
}
