//! Less access, in a repository that has settings of its own.
//!
//! Its hooks, plugins and MCP servers are switched off one by one. To call the project untrusted would do that too, but
//! would also drop its model, its restrictions and its `AGENTS.md`.

use par5_adapter_sdk::{Found, Json, Request, Value, json, serde_json};

const CONFIG: &str = ".codex/config.toml";
const HOOKS: &str = ".codex/hooks.json";
pub const READ: &[&str] = &[CONFIG, HOOKS];

/// Entries of inline TOML tables.
#[derive(Default)]
pub struct Overrides {
    pub hook_states: Vec<String>,
    servers: Vec<String>,
    plugins: Vec<String>,
}

impl Overrides {
    pub fn switching_off(request: &Request) -> Result<Self, String> {
        let mut overrides = Self::default();
        let unreadable = |file: &Found| file.refusal("cannot be parsed, so what it would run cannot be switched off");
        for file in request.project_files(HOOKS).iter().filter(|file| !file.text.trim().is_empty()) {
            overrides.hooks(file, &serde_json::from_str(file.text).map_err(|_| unreadable(file))?);
        }
        for file in &request.project_files(CONFIG) {
            let config: Value = toml::from_str(file.text).map_err(|_| unreadable(file))?;
            overrides.hooks(file, &config);
            overrides.servers(&config);
            entries(&config["plugins"]).for_each(|(name, _)| put(&mut overrides.plugins, name, ""));
        }
        Ok(overrides)
    }

    pub fn servers(&mut self, config: &Value) {
        for (name, server) in entries(&config["mcp_servers"]) {
            // Where the project is not trusted this entry stands alone, and must still say how it would connect.
            let how = ["command", "url"].into_iter().find(|key| server[key].is_string());
            let how = how.map(|key| format!(",{key}=\"off\"")).unwrap_or_default();
            put(&mut self.servers, name, &how);
        }
    }

    /// Codex knows a hook by its file, its event and its place in the lists.
    fn hooks(&mut self, file: &Found, config: &Value) {
        for (event, groups) in entries(&config["hooks"]) {
            let words = event.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase()));
            let event: String = words.skip(1).collect();
            for (group, hooks) in groups.list().iter().enumerate() {
                for hook in 0..hooks["hooks"].list().len() {
                    put(&mut self.hook_states, &format!("{}:{event}:{group}:{hook}", file.path), "");
                }
            }
        }
    }

    pub fn into_args(self) -> impl Iterator<Item = String> {
        let tables = [("hooks.state", self.hook_states), ("mcp_servers", self.servers), ("plugins", self.plugins)];
        let tables = tables.into_iter().filter(|(_, entries)| !entries.is_empty());
        tables.flat_map(|(key, entries)| ["-c".into(), format!("{key}={{{}}}", entries.join(","))])
    }
}

/// A key that came twice would make the table invalid.
fn put(table: &mut Vec<String>, name: &str, more: &str) {
    let key = format!("{}=", json!(name)).replace('\x7f', "\\u007f");
    if !table.iter().any(|entry| entry.starts_with(&key)) {
        table.push(format!("{key}{{enabled=false{more}}}"));
    }
}

fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}
