//! Holding an agent's answer to the run's JSON Schema.

use anyhow::{Result, anyhow};
use serde_json::Value;

/// Bounds the search in an answer that is full of brackets.
const MOST_STARTS: usize = 200;

pub struct Schema {
    pub text: String,
    validator: jsonschema::Validator,
}

impl Schema {
    pub fn parse(text: &str) -> Result<Self> {
        let json: Value =
            serde_json::from_str(text).map_err(|error| anyhow!("output_schema is not JSON: {error}. Correct it."))?;
        let validator = jsonschema::validator_for(&json)
            .map_err(|error| anyhow!("output_schema is not a valid JSON Schema: {error}. Correct it."))?;
        Ok(Self { text: json.to_string(), validator })
    }

    /// The answer's value, or what is wrong with it. Models wrap JSON in prose and fences, so the last valid one counts.
    pub fn read(&self, answer: &str) -> Result<Value, String> {
        let mut candidates = serde_json::from_str(answer).map_or_else(|_| embedded(answer), |whole| vec![whole]);
        if let Some(position) = candidates.iter().rposition(|value| self.validator.is_valid(value)) {
            return Ok(candidates.swap_remove(position));
        }
        let likeliest = candidates.iter().max_by_key(|value| value.to_string().len());
        let errors = self.validator.iter_errors(likeliest.ok_or("the answer holds no JSON")?).take(5);
        let place = |path: String| if path.is_empty() { path } else { format!("{path}: ") };
        let errors: Vec<_> =
            errors.map(|error| format!("{}{error}", place(error.instance_path().to_string()))).collect();
        Err(errors.join("; "))
    }
}

fn embedded(answer: &str) -> Vec<Value> {
    let fenced = answer.split("```").skip(1).step_by(2).map(|block| block.strip_prefix("json").unwrap_or(block));
    let fenced: Vec<Value> = fenced.filter_map(|block| serde_json::from_str(block).ok()).collect();
    let (mut values, mut rest) = (Vec::new(), answer);
    for _ in 0..MOST_STARTS {
        let Some(start) = rest.find(['{', '[']) else { break };
        let mut stream = serde_json::Deserializer::from_str(&rest[start..]).into_iter();
        let value = stream.next().and_then(Result::ok);
        rest = &rest[start + if value.is_some() { stream.byte_offset() } else { 1 }..];
        values.extend(value);
    }
    values.extend(fenced);
    values
}
