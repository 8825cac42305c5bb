//! A tool: its description for clients, and its handler.

use anyhow::{Result, ensure};
use rmcp::model::ToolAnnotations;
use serde_json::{Map, Value, json};

use super::call::{Call, Reply};
use crate::run::params::{Kind, Param};
use crate::view::text::line;

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub params: &'static [&'static [Param]],
    pub effect: Effect,
    pub handler: fn(&Call) -> Result<Reply>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    /// It adds to the server's memory and changes nothing.
    Adds,
    /// It replaces or ends something of the server's own.
    Removes,
    /// It runs programs, which may do anything.
    Runs,
}

impl Tool {
    pub fn params(&self) -> Vec<Param> {
        self.params.concat()
    }

    /// The arguments that it does not have, by name. Any of them may have been meant to hold a run back, so a tool that
    /// runs programs refuses them.
    pub fn ignored(&self, given: &Map<String, Value>) -> Result<Option<String>> {
        let known: Vec<_> = self.params().iter().map(|param| param.name).collect();
        // Clients add these to any call; the second is Gemini CLI's.
        let is_the_clients = |name: &str| name.starts_with('_') || name == "wait_for_previous";
        let given = given.iter().filter(|(_, value)| !value.is_null()).map(|(name, _)| name.as_str());
        let unknown = given.filter(|name| !known.contains(name) && !is_the_clients(name));
        let unknown: Vec<_> = unknown.take(10).map(|name| format!("`{}`", line(name.as_bytes(), 40))).collect();
        ensure!(
            unknown.is_empty() || self.effect != Effect::Runs,
            "{} has no {}, so nothing was done. Its arguments are {}.",
            self.name,
            unknown.join(" or "),
            known.join(", ")
        );
        Ok((!unknown.is_empty()).then(|| unknown.join(", ")))
    }

    /// `choices` has the parameters whose values depend on the settings. One with no values is left out, and so is the
    /// whole tool if it needs that one.
    pub fn describe(&self, choices: &[(&str, Vec<String>)]) -> Option<rmcp::model::Tool> {
        let (mut properties, mut required) = (Map::new(), Vec::new());
        for param in self.params() {
            let mut schema = schema(&param);
            match choices.iter().find(|(name, _)| *name == param.name) {
                Some((_, values)) if values.is_empty() && param.required => return None,
                Some((_, values)) if values.is_empty() => continue,
                Some((_, values)) => schema["enum"] = json!(values),
                None => {}
            }
            properties.insert(param.name.into(), schema);
            required.extend(param.required.then_some(param.name));
        }
        let schema = [("type", "object".into()), ("properties", properties.into()), ("required", required.into())];
        let schema: Map<_, _> = schema.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        let mut tool = rmcp::model::Tool::new(self.name, self.description, schema);
        let (reads, runs) = (self.effect == Effect::Reads, self.effect == Effect::Runs);
        // The protocol gives it no meaning for a tool that only reads.
        let destructive = (!reads).then_some(runs || self.effect == Effect::Removes);
        tool.annotations = Some(ToolAnnotations::from_raw(None, Some(reads), destructive, None, Some(runs)));
        Some(tool)
    }
}

/// One plain `type`, and no `$ref`, `format` or `null`: each of those breaks some client.
fn schema(param: &Param) -> Value {
    let mut schema = match param.kind {
        Kind::Text | Kind::Json => json!({ "type": "string" }),
        Kind::Texts => json!({ "type": "array", "items": { "type": "string" } }),
        Kind::Indexes => json!({ "type": "array", "items": { "type": "integer" } }),
        Kind::Choice(names) => json!({ "type": "string", "enum": names }),
        Kind::Whole(..) => json!({ "type": "integer" }),
        Kind::Amount => json!({ "type": "number" }),
        Kind::Switch => json!({ "type": "boolean" }),
    };
    if !param.help.is_empty() {
        schema["description"] = param.help.into();
    }
    schema
}
