//! Format 1's journal entries as today's. Nothing else knows that format.

use serde_json::{Value, json};

use crate::run::state::{Entry, State};

/// `state` is the fold of the lines before this one.
pub fn upgrade(line: &[u8], state: &State) -> Option<Entry> {
    let mut entry: Value = serde_json::from_slice(line).ok()?;
    match entry.get("event")?.as_str()? {
        "begin" if entry["retry_failed"] == true => {
            entry["again"] =
                state.items().filter(|(_, item)| item.status.is_failure()).map(|(index, _)| index).collect();
        }
        "end" => end(&mut entry)?,
        "stop" => entry["halt"] = halt(&entry["halt"]),
        "waiting" => entry["on"] = entry["on"].as_str().map(holdup).into(),
        "merging" => entry["stage"] = entry["step"].take(),
        "merge_end" => {
            entry["failure"] = match entry["error"].as_str() {
                Some("the merge was cancelled.") => "cancelled".into(),
                Some("the merge was interrupted. Merge again to complete it.") => "interrupted".into(),
                error => error.map(|error| json!({ "error": error })).into(),
            };
        }
        _ => {}
    }
    serde_json::from_value(entry).ok()
}

/// One entry stood for the work and its check together.
fn end(entry: &mut Value) -> Option<()> {
    if let Some(error) = entry.get_mut("error") {
        let kind = if error.get("cause")? == "could not sign in" { "auth" } else { "worded" };
        *error = json!({ "kind": kind, "words": error["cause"], "line": error["line"] });
    }
    let Some(report) = entry.get_mut("report") else { return Some(()) };
    let structured = report.as_object()?.contains_key("value");
    report["answer"] = report["answer"].as_str().map(|text| json!({ "text": text, "structured": structured })).into();
    let follow_up = report["follow_up"].take();
    entry["feedback"] = follow_up["feedback"].clone();
    entry["conversation"] =
        follow_up["conversation"].as_str().map(|id| json!({ "id": id, "folder": follow_up["folder"] })).into();
    Some(())
}

fn halt(halt: &Value) -> Value {
    let Some(words) = halt["message"].as_str() else { return json!({ "kind": halt["reason"] }) };
    let at_cap = || {
        let (cap, rest) = words.strip_prefix("Spending reached ")?.split_once(" (")?;
        let (amount, rest) = rest.split_once(')')?;
        Some(json!({ "kind": "at_cap", "cap": cap, "amount": amount.parse::<f64>().ok()?, "is_ceiling": rest != "." }))
    };
    at_cap().unwrap_or_else(|| json!({ "kind": "worded", "reason": halt["reason"], "words": words }))
}

fn holdup(words: &str) -> Value {
    match words.strip_prefix("a Slurm allocation") {
        Some(said) => {
            json!({ "kind": "allocation", "said": Vec::from_iter(said.strip_prefix(" (").and_then(|it| it.strip_suffix(')'))) })
        }
        None => json!({ "kind": "places" }),
    }
}
