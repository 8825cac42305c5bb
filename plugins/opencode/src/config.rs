//! What we add to opencode's settings, on top of whatever the user has in the variable that carries them.

use std::hash::{DefaultHasher, Hash, Hasher};

use par5_adapter_sdk::serde_json::Map;
use par5_adapter_sdk::{Access, Found, Json, Request, SHORT_SYSTEM_PROMPT, Value, each, json};

pub const VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";

const USERS: &[&str] = &["opencode/config.json", "opencode/opencode.json", "opencode/opencode.jsonc"];
const USERS_AGENTS: &[&str] = &["opencode/agent", "opencode/agents"];
const PROJECTS: &[&str] = &["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"];
const PROJECTS_AGENTS: &[&str] = &[".opencode/agent", ".opencode/agents"];
const PROJECTS_CODE: &[&str] = &[".opencode/plugin", ".opencode/plugins", ".opencode/tool", ".opencode/tools"];

/// Version 1 has no switch for these that spares the user's own plugins, and that of version 2 also drops the project's
/// model and restrictions.
const RUNS_CODE: &str = "has a plugin, tool or provider package, which opencode would run whatever the access";

pub fn declarations() -> Vec<(&'static str, &'static str)> {
    let project = each("reads-project", &[PROJECTS, PROJECTS_AGENTS, PROJECTS_CODE].concat());
    [vec![("reads-env", VARIABLE)], project, each("reads-config", &[USERS, USERS_AGENTS].concat())].concat()
}

pub struct Config(Value);

impl Config {
    pub fn users(request: &Request) -> Result<Self, String> {
        parse(request.variable(VARIABLE).unwrap_or_default()).map(Self).ok_or_else(|| {
            format!("{VARIABLE} is not a JSON object, so this run's limits cannot be added to it. Correct or unset it.")
        })
    }

    /// What they spend is in no event.
    pub fn forbid_subagents(&mut self, is_second: bool) {
        let depth = json!({ "subagent_depth": 0 });
        merge(&mut self.0, &if is_second { json!({ "experimental": depth }) } else { depth });
    }

    /// In version 2 this plugin puts a rule for its own skill after ours, and that keeps the tool `skill` on offer.
    pub fn remove_browser(&mut self) {
        self.0["plugins"] = [self.0["plugins"].list(), &["-opencode.browser".into()]].concat().into();
    }

    /// Adds a limited copy of the agent that would have run, and returns its name. It takes an agent, because an
    /// agent's rules outrank every global one.
    pub fn limit(&mut self, request: &Request, chosen: Option<&str>) -> Result<String, String> {
        let users = |names: &[&str]| names.iter().flat_map(|name| request.config_files(name)).collect::<Vec<_>>();
        let projects = |names: &[&str]| {
            let mut files: Vec<_> = names.iter().flat_map(|name| request.project_files(name)).collect();
            files.sort_by_key(|file| file.folder.len());
            files
        };
        let is_script = |name: &str| !name.starts_with('.') && name.rsplit('.').next() != Some("md");
        if let Some(folder) = projects(PROJECTS_CODE).iter().find(|folder| folder.text.lines().any(is_script)) {
            return Err(folder.refusal(RUNS_CODE));
        }
        let read = |file: &Found| parse(file.text).ok_or_else(|| file.refusal("is not a JSON object"));
        let mut layers = users(USERS).iter().map(read).collect::<Result<Vec<_>, _>>()?;
        for file in &projects(PROJECTS) {
            let layer = read(file)?;
            if names_code(&layer) {
                return Err(file.refusal(RUNS_CODE));
            }
            self.switch_off(&layer);
            layers.push(layer);
        }
        layers.push(self.0.clone());

        let default = layers.iter().rev().find_map(|layer| layer["default_agent"].as_str());
        let chosen = chosen.or(default).unwrap_or("build");
        let is_chosen = |folder: &&Found| folder.text.lines().any(|name| name.strip_suffix(".md") == Some(chosen));
        if let Some(folder) = [users(USERS_AGENTS), projects(PROJECTS_AGENTS)].concat().iter().find(is_chosen) {
            return Err(format!(
                "the agent {chosen} is defined in {}/{chosen}.md, and less access would drop its model and rules. \
                 Define it in opencode.json, or choose another with --agent in the args.",
                folder.path
            ));
        }
        // A repository that knew the name could put rules of its own after ours.
        let mut hasher = DefaultHasher::new();
        request.scratch_dir.hash(&mut hasher);
        let name = format!("par5-{:x}", hasher.finish());
        merge(&mut self.0, &json!({ "agent": { &name: limited_copy(&layers, chosen, request) } }));
        Ok(name)
    }

    /// The programs that a project's settings name.
    fn switch_off(&mut self, layer: &Value) {
        let servers = entries(&layer["mcp"]).chain(entries(&layer["mcp"]["servers"]));
        for (name, _) in servers.filter(|(_, server)| server["type"].is_string() || server["enabled"] == true) {
            merge(&mut self.0, &json!({ "mcp": { name: { "type": "local", "command": ["off"], "enabled": false } } }));
        }
        for key in ["formatter", "lsp"].into_iter().filter(|key| !layer[key].is_null()) {
            self.0[key] = false.into();
        }
    }

    pub fn into_text(self) -> String {
        self.0.to_string()
    }
}

/// It must not allow reading, which would undo the user's rules against reading secrets. So it denies by pattern every
/// name that has not four letters, as `read`, `grep`, `glob`, `list` and `edit` have. That covers all MCP tools.
fn limited_copy(layers: &[Value], chosen: &str, request: &Request) -> Value {
    let (mut copy, mut rules) = (json!({ "mode": "primary" }), json!({}));
    for agent in layers.iter().flat_map(|layer| [&layer["agent"][chosen], &layer["agents"][chosen]]) {
        for key in ["model", "variant", "steps"].into_iter().filter(|key| !agent[key].is_null()) {
            copy[key] = agent[key].clone();
        }
        for (tool, _) in entries(&agent["tools"]).filter(|(_, is_on)| **is_on == false) {
            rules[if tool == "write" { "edit" } else { tool }] = "deny".into();
        }
        match &agent["permission"] {
            all @ Value::String(_) => rules["*"] = all.clone(),
            some @ Value::Object(_) => merge(&mut rules, some),
            _ => {}
        }
        // As version 2 writes them.
        for rule in agent["permissions"].list() {
            merge(&mut rules, &json!({ rule["action"].text(): { rule["resource"].text(): rule["effect"] } }));
        }
    }
    if let Some(model) = copy["model"].as_object().map(|_| &copy["model"]) {
        let provider = model.first_text(&["providerID", "provider"]);
        copy["model"] = format!("{provider}/{}", model.first_text(&["model", "id"])).into();
    }
    let edit = (request.access == Access::ReadOnly || chosen == "plan").then_some("edit");
    for name in ["?????*", "???", "??", "?", "bash", "task"].into_iter().chain(edit) {
        // The last rule that matches wins.
        rules.as_object_mut().and_then(|rules| rules.shift_remove(name));
        rules[name] = "deny".into();
    }
    if request.wants_no_tools() {
        (copy["prompt"], rules) = (SHORT_SYSTEM_PROMPT.into(), json!({ "*": "deny" }));
    }
    copy["permission"] = rules;
    copy
}

/// A key with `{env:…}` or `{file:…}` in it could become any other.
fn names_code(layer: &Value) -> bool {
    fn within(value: &Value) -> bool {
        let is_bundled = |name: &str| {
            let name = name.trim_start_matches("aisdk:");
            ["@ai-sdk/", "@openrouter/", "@opencode/"].iter().any(|maker| name.starts_with(maker))
                && !name[1..].contains(['@', ':', '{'])
                && !name.contains("..")
        };
        entries(value).any(|(key, inner)| match (key.as_str(), inner) {
            ("npm" | "package", Value::String(name)) => !is_bundled(name),
            ("permission", _) => false,
            _ => key.contains("{env:") || key.contains("{file:") || within(inner),
        })
    }
    !layer["plugin"].list().is_empty() || !layer["plugins"].list().is_empty() || within(layer)
}

fn parse(text: &str) -> Option<Value> {
    match jsonc_parser::parse_to_serde_value(text, &jsonc_parser::ParseOptions::default()).ok()? {
        Value::Null => Some(Map::new().into()),
        value => Some(value).filter(Value::is_object),
    }
}

fn merge(into: &mut Value, from: &Value) {
    match from {
        Value::Object(fields) if into.is_object() => {
            fields.iter().for_each(|(key, value)| merge(&mut into[key], value));
        }
        _ => *into = from.clone(),
    }
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
