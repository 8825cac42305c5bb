//! What an item must be like for a command in which no quoting can keep it from doing harm.

use anyhow::{Result, bail};

use super::field::Value;
use crate::lists::Row;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// Not empty, unless one of these is not.
    Filled(Vec<Value>),
    /// Digits and these bytes.
    Digits(&'static str),
    /// Letters, digits and these bytes.
    Only(&'static str),
    /// None of these bytes.
    Without(String),
}

/// What means nothing to any shell.
pub const PLAIN: Rule = Rule::Only("_-./:@+,=%");
/// What neither ends a program's string nor, should the program hand that to a shell, starts a command.
pub const WORDS: Rule = Rule::Only("_-./:@+,=% ");

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Guard {
    pub rule: Rule,
    pub value: Value,
    /// With the fix. But for an empty value, it completes "the item has X, which …".
    pub danger: &'static str,
}

impl Guard {
    pub fn check(&self, row: &Row) -> Result<()> {
        let value = self.value.of(row);
        let refused = value.iter().copied().find(|byte| match &self.rule {
            Rule::Filled(_) => false,
            Rule::Digits(bytes) => !byte.is_ascii_digit() && !bytes.as_bytes().contains(byte),
            Rule::Only(bytes) => byte.is_ascii() && !byte.is_ascii_alphanumeric() && !bytes.as_bytes().contains(byte),
            Rule::Without(bytes) => bytes.as_bytes().contains(byte),
        });
        let what = match (&self.rule, refused) {
            (Rule::Filled(rest), _) if value.is_empty() && rest.iter().all(|it| it.of(row).is_empty()) => {
                bail!(self.danger)
            }
            (_, None) => return Ok(()),
            // One wording, so that a reply groups these items under one cause.
            (Rule::Digits(_), _) => "more than a number".to_owned(),
            (_, Some(b' ')) => "a space".to_owned(),
            (_, Some(b'\n' | b'\r')) => "a line break".to_owned(),
            (_, Some(byte)) if byte.is_ascii_graphic() => format!("a {}", char::from(byte)),
            _ => "a control character".to_owned(),
        };
        bail!("the item has {what}, which {}", self.danger)
    }
}
