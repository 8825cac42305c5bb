//! Each option, defined once. A tool's schema and a subcommand's flags are both made from these, and both front ends
//! hand the engine the same checked arguments.

mod table;

use anyhow::{Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use self::table::*;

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
            (Self::Texts, Value::String(text)) if serde_json::from_str::<Value>(&text).is_err() => Some([text].into()),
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
