//! Holding an agent's answer to the run's JSON Schema.

mod explain;
mod meter;
#[cfg(test)]
mod tests;
mod vet;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use jsonschema::Validator;
use serde_json::Value;

use crate::run::plan::json_in_prose::{self, Found};

/// Keys and values in one answer, each of which takes about a hundred bytes to check.
const MOST_VALUES: usize = 1_000_000;

#[derive(Clone)]
pub struct Schema {
    pub text: String,
    rules: Arc<Rules>,
}

struct Rules {
    validator: Validator,
    /// The schema describes an object's fields and forgets to ask for an object, so any other value would pass.
    implies_object: bool,
}

impl Schema {
    pub fn parse(text: &str) -> Result<Self> {
        let mut json: Value =
            serde_json::from_str(text).map_err(|error| anyhow!("output_schema is not JSON: {error}. Correct it."))?;
        vet::prepare(&mut json).map_err(|why| anyhow!("output_schema {why}"))?;
        let options = jsonschema::options().should_validate_formats(true).with_keyword(meter::KEYWORD, meter::keyword);
        // An old draft lacks the newer formats.
        let options = vet::formats().into_iter().fold(options, |options, name| {
            let check = vet::format_check(&name);
            options.with_format(name, check)
        });
        let validator = options.build(&json).map_err(|error| {
            anyhow!("output_schema is not a valid JSON Schema: {}. Correct it.", explain::fault(&error))
        })?;
        let has = |keywords: &[&str]| keywords.iter().any(|keyword| json.get(keyword).is_some());
        let implies_object = has(&["properties", "required"]) && !has(&["type", "items", "anyOf", "oneOf"]);
        Ok(Self { text: Compact::of(text).text, rules: Arc::new(Rules { validator, implies_object }) })
    }

    /// The answer's value as compact JSON with its numbers as they were written, or what is wrong with it.
    pub fn read(&self, answer: &str, give_up: &dyn Fn() -> bool) -> Result<String, String> {
        let (rules, answer) = (self.rules.clone(), answer.to_owned());
        meter::bounded(answer.len(), give_up, move || rules.read(&answer))
    }
}

impl Rules {
    fn read(&self, answer: &str) -> Result<String, String> {
        let is_valid = |it: &Found| self.value(it.text).is_ok_and(|value| self.validator.is_valid(&value));
        let (valid, invalid): (Vec<_>, Vec<_>) = json_in_prose::find(answer)?.into_iter().partition(is_valid);
        // Beside a real attempt that fails, an empty value says little, and one in passing is a draft or an example.
        let attempt = invalid.iter().rfind(|it| (it.is_set_off || it.concludes) && !it.is_empty());
        let is_outweighed = |it: &Found| {
            attempt.is_some_and(|other| other.is_like(it) && (it.is_empty() || (other.concludes && !it.is_set_off)))
        };
        if !valid.iter().all(is_outweighed) {
            let several = "the answer holds several different values that match. It must hold one";
            return json_in_prose::choose(valid).map(|text| Compact::of(text).text).ok_or_else(|| several.into());
        }
        let likeliest = invalid.iter().max_by_key(|it| it.text.len()).ok_or("the answer holds no JSON")?;
        Err(explain::faults(&self.validator, &self.value(likeliest.text)?))
    }

    fn value(&self, text: &str) -> Result<Value, String> {
        meter::check_in();
        let compact = Compact::of(text);
        if compact.values > MOST_VALUES {
            return Err("the answer holds more than 1,000,000 values".into());
        }
        let value: Value =
            serde_json::from_str(text).map_err(|error| format!("the answer's JSON is unusable: {error}"))?;
        // Only the last would be checked, and another reader may take the first.
        if count_keys(&value) != compact.keys {
            return Err("an object in the answer has the same key twice".into());
        }
        if self.implies_object && !value.is_object() {
            return Err("the answer is not an object".into());
        }
        Ok(value)
    }
}

/// Valid JSON without its white space, and otherwise as it was written.
struct Compact {
    text: String,
    keys: usize,
    values: usize,
}

impl Compact {
    fn of(json: &str) -> Self {
        let (mut this, mut in_string, mut escaped) = (Self { text: String::new(), keys: 0, values: 0 }, false, false);
        for c in json.chars() {
            match c {
                _ if escaped => escaped = false,
                '\\' => escaped = true,
                '"' => in_string = !in_string,
                _ if in_string => {}
                ' ' | '\t' | '\n' | '\r' => continue,
                ':' => (this.keys, this.values) = (this.keys + 1, this.values + 1),
                ',' | '[' | '{' => this.values += 1,
                _ => {}
            }
            this.text.push(c);
        }
        this
    }
}

fn count_keys(value: &Value) -> usize {
    match value {
        Value::Array(values) => values.iter().map(count_keys).sum(),
        Value::Object(fields) => fields.len() + fields.values().map(count_keys).sum::<usize>(),
        _ => 0,
    }
}
