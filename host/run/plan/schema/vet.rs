//! A schema's slips. JSON Schema ignores what it does not know, so a slip would let every answer pass.

use std::sync::OnceLock;

use anyhow::{Result, bail, ensure};
use jsonschema::Draft;
use serde_json::{Map, Value, json};

use super::meter;

/// Keywords that say nothing about which values pass.
const NEUTRAL: [&str; 20] = [
    "$anchor",
    "$comment",
    "$defs",
    "$dynamicAnchor",
    "$id",
    "$recursiveAnchor",
    "$schema",
    "$vocabulary",
    "contentEncoding",
    "contentMediaType",
    "contentSchema",
    "default",
    "definitions",
    "deprecated",
    "description",
    "examples",
    "id",
    "readOnly",
    "title",
    "writeOnly",
];
/// Keywords that hold a subschema under each of their keys.
const NAMED: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];
/// Keywords that hold a subschema, or an array of them.
const NESTED: [&str; 16] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// Refuses the slips, and makes the schema ready for the validator. An error reads on from the schema's name.
pub fn prepare(root: &mut Value) -> Result<()> {
    let mut references = Vec::new();
    let said_nothing = root.as_object().is_none_or(Map::is_empty);
    visit(root, Draft::default(), "", &mut references)?;
    ensure!(
        said_nothing || root.as_object().into_iter().flat_map(Map::keys).any(|keyword| !is_neutral(keyword)),
        "has only notes and definitions, so every answer would pass. Add a `type`, with fields under `properties`."
    );
    for reference in references {
        let target = reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer)).and_then(Value::as_object);
        ensure!(
            target.is_none_or(|target| target.contains_key(meter::KEYWORD)),
            "refers to {reference}, which is not a subschema. Keep those under `$defs`."
        );
    }
    Ok(())
}

pub fn formats() -> Vec<String> {
    jsonschema::options().known_formats(Draft::Draft202012).into_iter().map(str::to_owned).collect()
}

/// Whether a string has that format, as the latest draft defines it.
pub fn format_check(name: &str) -> impl Fn(&str) -> bool + use<> {
    let (schema, validator) = (json!({ "format": name }), OnceLock::new());
    move |text| {
        let validator =
            validator.get_or_init(|| jsonschema::options().should_validate_formats(true).build(&schema).ok());
        validator.as_ref().is_some_and(|validator| validator.is_valid(&text.into()))
    }
}

fn is_neutral(keyword: &str) -> bool {
    keyword.starts_with("x-") || NEUTRAL.contains(&keyword)
}

fn visit(schema: &mut Value, draft: Draft, path: &str, references: &mut Vec<String>) -> Result<()> {
    let draft = draft.detect(schema);
    let Value::Object(keywords) = schema else { return Ok(()) };
    let place = if path.is_empty() { String::new() } else { format!(" at {path}") };
    for keyword in keywords.keys().filter(|keyword| !is_neutral(keyword)) {
        require_effect(keyword, keywords, draft, &place)?;
    }
    references.extend(keywords.get("$ref").and_then(Value::as_str).map(str::to_owned));
    if let Some(Value::String(pattern)) = keywords.get_mut("pattern") {
        *pattern = exact_pattern(pattern, &place)?;
    }
    if let Some(Value::Object(patterns)) = keywords.get_mut("patternProperties") {
        let exact = std::mem::take(patterns).into_iter().map(|(key, value)| Ok((exact_pattern(&key, &place)?, value)));
        *patterns = exact.collect::<Result<_>>()?;
    }
    for (keyword, value) in &mut *keywords {
        let inner: Vec<(String, &mut Value)> = match value {
            Value::Object(named) if NAMED.contains(&keyword.as_str()) => {
                named.iter_mut().map(|(name, value)| (format!("/{name}"), value)).collect()
            }
            _ if !NESTED.contains(&keyword.as_str()) => continue,
            Value::Array(values) => values.iter_mut().enumerate().map(|(at, it)| (format!("/{at}"), it)).collect(),
            value => vec![(String::new(), value)],
        };
        for (step, schema) in inner {
            visit(schema, draft, &format!("{path}/{keyword}{step}"), references)?;
        }
    }
    keywords.insert(meter::KEYWORD.into(), true.into());
    Ok(())
}

fn require_effect(keyword: &str, siblings: &Map<String, Value>, draft: Draft, place: &str) -> Result<()> {
    if !Draft::Draft202012.is_known_keyword(keyword) {
        let name = &keyword[..keyword.floor_char_boundary(100)];
        let fix = match siblings.get("schema").or(siblings.get("json_schema")) {
            Some(Value::Object(_)) => "Give the schema itself, without the wrapper around it",
            _ => "Correct or remove it. Fields go under `properties`, and a note's name starts with x-",
        };
        bail!("has `{name}`{place}, which is no keyword of JSON Schema and would check nothing. {fix}.");
    }
    let has = |name: &str| siblings.contains_key(name);
    let can_be_string =
        |kind: &Value| kind == "string" || kind.as_array().is_some_and(|it| it.contains(&"string".into()));
    let why = match (keyword, &siblings[keyword]) {
        _ if !draft.is_known_keyword(keyword) => "in the draft that `$schema` names. Remove `$schema`",
        ("$ref" | "type", _) => return Ok(()),
        _ if has("$ref") && draft < Draft::Draft201909 => "beside `$ref` in this draft. Put both in an `allOf`",
        ("$recursiveRef", _) if draft != Draft::Draft201909 => "in this draft. Use `$ref`",
        ("then" | "else", _) if !has("if") => "without `if`. Add that",
        ("if", _) if !has("then") && !has("else") => "without `then` or `else`. Add one",
        ("minContains" | "maxContains", _) if !has("contains") => "without `contains`. Add that",
        ("additionalItems", _) if has("prefixItems") => "beside `prefixItems`. Use `items`",
        // Generators describe numbers with formats such as int32, which mean no check.
        ("format", Value::String(name))
            if siblings.get("type").is_none_or(can_be_string) && !formats().contains(name) =>
        {
            bail!("has the unknown format `{name}`{place}. Use a `pattern`, or one of {}.", formats().join(", "))
        }
        _ => return Ok(()),
    };
    bail!("has `{keyword}`{place}, which would check nothing {why}.")
}

/// JSON Schema's patterns are JavaScript's. To the validator's engine `\<` is the start of a word, and `é` part of one.
fn exact_pattern(pattern: &str, place: &str) -> Result<String> {
    ensure!(
        format_check("regex")(pattern),
        "has a pattern{place} that is not a regular expression of JavaScript with the u flag, as JSON Schema asks: \
         {pattern:.200}. Correct it."
    );
    let (mut exact, mut chars, mut in_class) = (String::new(), pattern.chars(), false);
    while let Some(c) = chars.next() {
        match (c, (c == '\\').then(|| chars.next()).flatten()) {
            (_, Some('<')) => exact += r"\x3c",
            (_, Some('>')) => exact += r"\x3e",
            (_, Some('b')) if !in_class => exact += r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))",
            (_, Some('B')) => exact += r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))",
            (_, Some(escaped)) => exact.extend([c, escaped]),
            (_, None) => {
                in_class = c == '[' || (in_class && c != ']');
                exact.push(c);
            }
        }
    }
    Ok(exact)
}
