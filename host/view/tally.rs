//! Many structured answers in few lines: counts of their enum and boolean fields, some examples, and a query.

use serde_json::Value;

use super::View;
use super::rows::{Column, columns, sql_name};
use super::text::{clip, line, plural};
use crate::run::Status;

const MOST_FIELDS: usize = 8;
const MOST_VALUES: usize = 12;
const EXAMPLES: usize = 3;

/// For each field's path: each value, how often it came, and the first item that gave it.
type Counts = Vec<(String, Vec<(Value, usize, usize)>)>;

impl View<'_> {
    /// `None` if there are no such answers, or they cannot be read.
    pub fn tally(&self, room: usize) -> Option<String> {
        let (schema, mut counts) = (self.schema()?, Counts::new());
        let ok: Vec<_> = self.state.items().filter(|(_, item)| item.status == Status::Ok).map(|item| item.0).collect();
        ok.first()?;
        for &index in &ok {
            let answer = serde_json::from_str(&self.structured_answer(index).ok()??).ok()?;
            count(&answer, &[&schema], &schema, "", index, &mut counts);
        }
        let mut text = format!("{}:\n", plural(ok.len(), "answer"));
        for (path, values) in &mut counts {
            values.sort_by_key(|(_, count, _)| std::cmp::Reverse(*count));
            let name = |value: &Value| clip(&value.as_str().map_or_else(|| value.to_string(), str::to_owned), 60);
            let shown = values.iter().take(MOST_VALUES).map(|(value, count, _)| format!("{count} {}", name(value)));
            let rest: usize = values.iter().skip(MOST_VALUES).map(|value| value.1).sum();
            let shown: Vec<_> = shown.chain((rest > 0).then(|| format!("{rest} others"))).collect();
            let path = if path.is_empty() { "answer" } else { path };
            text += &format!("  {}\n", line(format!("{path}: {}", shown.join(", ")).as_bytes(), room / 4));
        }
        // The rare values are most often the ones that were looked for.
        let rare = counts.first().into_iter().flat_map(|(_, values)| values.iter().rev().map(|value| value.2));
        let mut examples = Vec::new();
        for index in rare.chain(ok.iter().copied()) {
            if examples.len() < EXAMPLES && !examples.contains(&index) {
                examples.push(index);
            }
        }
        text += "Such as:\n";
        for index in examples {
            let answer = self.structured_answer(index).ok()??;
            text += &format!("  {index} {}: {}\n", self.name(index), line(answer.as_bytes(), (room / 8).min(300)));
        }
        Some(text + &format!("To choose among them: {}\n", self.voice.query(&self.next_query(&counts)?)))
    }

    fn next_query(&self, counts: &Counts) -> Option<String> {
        let columns = columns(&self.run.list, Some(&self.answer_fields().ok()?.0));
        let fields = columns.iter().filter_map(|(name, column)| match column {
            Column::Answer(key) => Some((key, sql_name(name))),
            _ => None,
        });
        let fields: Vec<_> = fields.collect();
        let condition = counts.iter().find_map(|(path, values)| {
            let (_, name) = fields.iter().find(|(key, _)| *key == path)?;
            Some(match &values.last()?.0 {
                Value::String(text) => format!(" WHERE {name} = '{}'", text.replace('\'', "''")),
                other => format!(" WHERE {name} IS {other}"),
            })
        });
        let names: Vec<_> = fields.iter().take(MOST_FIELDS).map(|(_, name)| name.as_str()).collect();
        let names = if names.is_empty() { "answer".into() } else { names.join(", ") };
        Some(format!("SELECT item, {names} FROM \"{}\"{}", self.id(), condition.unwrap_or_default()))
    }
}

/// Follows an answer through the properties and arrays that its schemas name.
fn count(value: &Value, schemas: &[&Value], root: &Value, path: &str, index: usize, counts: &mut Counts) {
    let mut schemas = schemas.to_vec();
    // References may form a circle.
    for at in 0..32 {
        let Some(&schema) = schemas.get(at) else { break };
        schemas.extend(schema["$ref"].as_str().and_then(|to| root.pointer(to.strip_prefix('#')?)));
        schemas.extend(["allOf", "anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten());
    }
    match value {
        Value::Object(fields) => {
            for (key, value) in fields {
                let inner: Vec<_> = schemas.iter().filter_map(|it| it["properties"].get(key)).take(32).collect();
                if !inner.is_empty() {
                    let dot = if path.is_empty() { "" } else { "." };
                    count(value, &inner, root, &format!("{path}{dot}{key}"), index, counts);
                }
            }
        }
        Value::Array(values) => {
            let inner: Vec<_> = schemas.iter().filter_map(|schema| schema.get("items")).take(32).collect();
            for value in values {
                count(value, &inner, root, &format!("{path}[]"), index, counts);
            }
        }
        _ if value.is_boolean() || schemas.iter().any(|it| is_choice(it, value)) => {
            if counts.len() < MOST_FIELDS && counts.iter().all(|(known, _)| known != path) {
                counts.push((path.to_owned(), Vec::new()));
            }
            let Some((_, values)) = counts.iter_mut().find(|(known, _)| known == path) else { return };
            match values.iter_mut().find(|(known, ..)| known == value) {
                Some((_, count, _)) => *count += 1,
                None => values.push((value.clone(), 1, index)),
            }
        }
        _ => {}
    }
}

fn is_choice(schema: &Value, value: &Value) -> bool {
    schema["enum"].as_array().is_some_and(|choices| choices.contains(value)) || schema.get("const") == Some(value)
}
