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

    /// The answer's value, or what is wrong with it. Of several, the last valid one counts.
    pub fn read(&self, answer: &str) -> Result<Value, String> {
        let mut candidates = serde_json::from_str(answer).map_or_else(|_| embedded(answer), |whole| vec![whole]);
        if let Some(position) = candidates.iter().rposition(|value| self.validator.is_valid(value)) {
            return Ok(candidates.swap_remove(position));
        }
        let likeliest = candidates.iter().max_by_key(|value| length(value));
        let errors = self.validator.iter_errors(likeliest.ok_or("the answer holds no JSON")?).take(5);
        let place = |path: String| if path.is_empty() { path } else { format!("{path}: ") };
        let errors: Vec<_> =
            errors.map(|error| format!("{}{error}", place(error.instance_path().to_string()))).collect();
        Err(errors.join("; "))
    }
}

/// What may be the answer's value: JSON in fences or on lines of its own, or failing that the longest within a sentence.
/// Prose and code are full of `[]`, `{}` and `[1]`, which pass many a schema and would read as "nothing found".
fn embedded(answer: &str) -> Vec<Value> {
    let (mut set_off, mut inline, mut end) = (Vec::new(), Vec::new(), 0);
    for _ in 0..MOST_STARTS {
        let Some(start) = answer[end..].find(['{', '[']).map(|at| end + at) else { break };
        let mut stream = serde_json::Deserializer::from_str(&answer[start..]).into_iter();
        let value: Option<Value> = stream.next().and_then(Result::ok);
        end = start + if value.is_some() { stream.byte_offset() } else { 1 };
        let Some(value) = value else { continue };
        let (before, after) = (answer[..start].trim_end_matches(' '), answer[end..].trim_start_matches([' ', '\r']));
        let is_part = before.ends_with("\":") || answer[..start].ends_with(|c: char| c.is_alphanumeric() || c == '_');
        let concludes = before.trim_end_matches([' ', '`']).ends_with(':') && after.trim_end().len() <= 2;
        if (before.is_empty() || before.ends_with('\n')) && (after.is_empty() || after.starts_with('\n')) {
            set_off.push(value);
        } else if !is_part && (concludes || !is_empty(&value)) {
            inline.push(value);
        }
    }
    let fenced = answer.split("```").skip(1).step_by(2).map(|block| block.strip_prefix("json").unwrap_or(block));
    set_off.extend(fenced.filter_map(|block| serde_json::from_str(block).ok()));
    if set_off.is_empty() {
        return inline.into_iter().max_by_key(length).into_iter().collect();
    }
    if !set_off.iter().all(is_empty) {
        set_off.retain(|value| !is_empty(value));
    }
    set_off
}

fn is_empty(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(serde_json::Map::is_empty)
}

fn length(value: &Value) -> usize {
    value.to_string().len()
}

#[cfg(test)]
mod tests {
    use super::Schema;

    #[test]
    fn brackets_in_prose_do_not_pass_for_the_answer() {
        let schema = Schema::parse(r#"{"type":"array","items":{"type":"object","required":["bug"]}}"#).unwrap();
        let found = r#"[{"bug":"overflow"}]"#;
        for (answer, expected) in [
            (format!("{found}\nThe cause is `char buf[]` on line 3."), Some(found)),
            (format!("I found {found} in `x = []`, see [1]."), Some(found)),
            (format!("```json\n{found}\n```\nIt returns:\n```\n[]\n```"), Some(found)),
            (format!("It reads:\n```\n{{\"a\": 1}}\n```\nSo:\n{found}"), Some(found)),
            ("Nothing is wrong: `[]`.".into(), Some("[]")),
            ("Nothing is wrong.\n\n[]".into(), Some("[]")),
            ("I could not read the file.\n- [ ] try again".into(), None),
            ("```json\n[{\"issue\":\"x\"}]\n```\nsee string[] use".into(), None),
            ("[{\"bug\": \"x\", \"tags\": []".into(), None),
        ] {
            assert_eq!(schema.read(&answer).ok().map(|value| value.to_string()).as_deref(), expected, "{answer}");
        }
    }
}
