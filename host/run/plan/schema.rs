//! Holding an agent's answer to the run's JSON Schema.

use anyhow::{Result, anyhow};
use serde_json::Value;

use crate::run::plan::json_in_prose::{self, Found};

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

    /// The answer's value as compact JSON, or what is wrong with it.
    pub fn read(&self, answer: &str, _give_up: &dyn Fn() -> bool) -> Result<String, String> {
        let whole = |value| vec![Found { value, is_set_off: true, concludes: true }];
        let found = serde_json::from_str(answer).map_or_else(|_| json_in_prose::find(answer), whole);
        let (valid, invalid): (Vec<_>, Vec<_>) = found.into_iter().partition(|it| self.validator.is_valid(&it.value));
        // An empty value passes most schemas, so it says little beside a real attempt that does not.
        let is_outweighed =
            |it: &Found| it.is_empty() && invalid.iter().any(|other| other.is_set_off && other.is_like(it));
        if !valid.iter().all(is_outweighed) {
            let several = "the answer holds several different values that match. It must hold one";
            return json_in_prose::choose(valid).map(|value| value.to_string()).ok_or_else(|| several.into());
        }
        let likeliest = invalid.iter().map(|it| &it.value).max_by_key(|value| value.to_string().len());
        let errors = self.validator.iter_errors(likeliest.ok_or("the answer holds no JSON")?).take(5);
        let place = |path: String| if path.is_empty() { path } else { format!("{path}: ") };
        let errors: Vec<_> =
            errors.map(|error| format!("{}{error}", place(error.instance_path().to_string()))).collect();
        Err(errors.join("; "))
    }
}

#[cfg(test)]
mod tests {
    use super::Schema;

    const BUGS: &str = r#"{"type":"array","items":{"type":"object","required":["bug"]}}"#;
    const FOUND: &str = r#"[{"bug":"x"}]"#;

    fn read(schema: &str, answer: &str) -> Result<String, String> {
        Schema::parse(schema).unwrap().read(&answer.replace("FOUND", FOUND), &|| false)
    }

    #[test]
    fn the_value_is_found_among_prose_and_code() {
        for answer in [
            "FOUND\nThe cause is `char buf[]` on line 3.",
            "I found FOUND in `x = []`, see [1].",
            "It reads:\n```\n{\"a\": 1}\n```\nSo: FOUND",
            "It returns\n```\n[]\n```\nFindings: FOUND",
            "```json\n[{\"bug\":\"draft\"}]\n```\nCorrection:\nFOUND",
            "First I thought [{\"bug\":\"draft\"}], but the answer is FOUND.",
            "Verdict for \"a.py\": FOUND",
        ] {
            assert_eq!(read(BUGS, answer).as_deref(), Ok(FOUND), "{answer}");
        }
        for answer in
            ["`[]`", "None. []", "[] (none)", "Result: **[]**", "<answer>[]</answer>", "```\n{\"a\":1}\n```\n[]"]
        {
            assert_eq!(read(BUGS, answer).as_deref(), Ok("[]"), "{answer}");
        }
        assert_eq!(read(r#"{"type":"array"}"#, "[2, 3]\nSee [1].").as_deref(), Ok("[2,3]"));
        assert_eq!(read(r#"{"type":"integer"}"#, "It has:\n```json\n7\n```").as_deref(), Ok("7"));
    }

    #[test]
    fn stray_brackets_and_values_that_disagree_are_no_answer() {
        for (answer, why) in [
            ("I could not read the file.\n- [ ] try again", "no JSON"),
            ("It stops at `x = []`.", "no JSON"),
            ("[{\"bug\": \"x\", \"tags\": []", "no JSON"),
            ("```json\n[{\"issue\":\"x\"}]\n```\nIt returns []", "required"),
            ("```json\nFOUND\n```\nThat is guarded. Final answer:\n```json\n[]\n```", "several"),
            ("Of FOUND none is real: []", "several"),
        ] {
            assert!(read(BUGS, answer).is_err_and(|error| error.contains(why)), "{answer}");
        }
    }
}
