//! Less access, in a repository that has settings of its own.
//!
//! In a folder that the user has once trusted, Copilot runs the programs that those name. Only its MCP servers can be
//! switched off for one run.

use par5_adapter_sdk::{Args, Found, Request, Value};

const HOOKS: &[&str] = &[".github/hooks"];
const SETTINGS: &[&str] = &[
    ".github/copilot/settings.json",
    ".github/copilot/settings.local.json",
    ".github/copilot/config.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
];
const SERVERS: &[&str] = &[".mcp.json", ".github/mcp.json"];
const LANGUAGE_SERVERS: &[&str] = &[".github/lsp.json"];
pub const READ: [&[&str]; 4] = [HOOKS, SETTINGS, SERVERS, LANGUAGE_SERVERS];

pub fn shut_out(request: &Request, args: &mut Args) -> Result<(), String> {
    let files = |names: &'static [&str]| names.iter().flat_map(|name| request.project_files(name));
    let runs = |file: Found, what: &str| {
        Err(file.refusal(&format!("has {what}, which Copilot runs in a trusted folder whatever the access")))
    };
    if let Some(folder) = files(HOOKS).find(|folder| !folder.text.is_empty()) {
        return runs(folder, "hooks");
    }
    if let Some(file) = files(LANGUAGE_SERVERS).next() {
        return runs(file, "language servers");
    }
    for file in files(SETTINGS) {
        let settings = parse(&file)?;
        for (key, what) in [("hooks", "hooks"), ("enabledPlugins", "plugins")] {
            if names(&settings[key]).next().is_some() {
                return runs(file, what);
            }
        }
    }
    for file in files(SERVERS) {
        let servers = parse(&file)?;
        for name in names(servers.get("mcpServers").unwrap_or(&servers)) {
            args.add(&[&format!("--disable-mcp-server={name}")]);
        }
    }
    Ok(())
}

fn parse(file: &Found) -> Result<Value, String> {
    jsonc_parser::parse_to_serde_value(file.text, &jsonc_parser::ParseOptions::default())
        .map_err(|_| file.refusal("cannot be parsed, so what it would run cannot be switched off"))
}

fn names(object: &Value) -> impl Iterator<Item = &String> {
    object.as_object().into_iter().flatten().map(|(name, _)| name)
}
