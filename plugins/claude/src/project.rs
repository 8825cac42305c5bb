//! Less access, in a repository that has settings of its own.
//!
//! Those can run commands in many ways: hooks, plugins, helpers, variables and MCP servers. So Claude Code reads none
//! of them, and is handed the parts that restrict it or instruct it. `disableAllHooks` would stop the hooks alone, and
//! the user's with them.

use par5_adapter_sdk::{Access, Args, Flag, Found, Json, Request, Value, json, serde_json};

const SOURCES: Flag = Flag::Value(&["--setting-sources"]);
const SETTINGS: Flag = Flag::Value(&["--settings"]);
const MORE_INSTRUCTIONS: Flag = Flag::Value(&["--append-system-prompt-file"]);
const MORE_INSTRUCTIONS_INLINE: Flag = Flag::Value(&["--append-system-prompt"]);

const SHARED: &str = ".claude/settings.json";
const LOCAL: &str = ".claude/settings.local.json";
const INSTRUCTIONS: &str = "CLAUDE.md";
const COMMANDS: [&str; 2] = [".claude/commands", ".claude/skills"];
pub const READ: &[&str] = &[SHARED, LOCAL, INSTRUCTIONS, COMMANDS[0], COMMANDS[1]];

/// Makes `--add-dir` bring a folder's instructions.
pub const WITH_INSTRUCTIONS: &str = "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD";
const INSTRUCTIONS_FILE: &str = "instructions.md";

/// Returns the files for the scratch folder.
pub fn shut_out(request: &Request, args: &mut Args) -> Result<Vec<(String, String)>, String> {
    let sources = args.value(SOURCES).unwrap_or("user,project,local").to_owned();
    let mut files = Vec::new();
    if sources.contains("project") {
        files.extend(request.project_files(SHARED).into_iter().filter(|file| request.is_here(file)));
    }
    if sources.contains("local") {
        files.extend(request.project_files(LOCAL));
    }
    // Claude Code too ignores a file that it cannot parse.
    let settings: Vec<_> =
        files.iter().map(|file| (file, serde_json::from_str(file.text).unwrap_or_default())).collect();
    if is_own_command(request) {
        if request.access == Access::Edit {
            args.prefer(crate::STRICT_MCP, &[]);
        }
        return settings.iter().try_for_each(|(file, it)| require_inert(file, it)).map(|()| Vec::new());
    }
    args.force(SOURCES, &[if sources.contains("user") { "user" } else { "" }]);
    for (file, settings) in &settings {
        hand_over(file, settings, args)?;
    }
    let last = |pointer| settings.iter().rev().find_map(|(_, settings)| settings.pointer(pointer));
    let mut kept = serde_json::Map::new();
    kept.extend(last("/model").map(|model| ("model".into(), model.clone())));
    if last("/sandbox/enabled") == Some(&Value::Bool(true)) {
        kept.insert("sandbox".into(), json!({ "enabled": true, "autoAllowBashIfSandboxed": false }));
    }
    // Of two `--settings`, only the last counts.
    match last("/model") {
        Some(model) if args.has(SETTINGS) && request.model.is_none() => args.prefer(crate::MODEL, &[model.text()]),
        _ if kept.is_empty() => {}
        _ => args.prefer(SETTINGS, &[&Value::from(kept).to_string()]),
    }
    Ok(if sources.contains("project") && !request.wants_no_tools() { instruct(request, args) } else { Vec::new() })
}

/// Whether the prompt calls one of the repository's commands, which come only with its settings.
fn is_own_command(request: &Request) -> bool {
    let Some(name) = request.prompt.strip_prefix('/').and_then(|rest| rest.split([' ', '\n', ':']).next()) else {
        return false;
    };
    let mut folders = COMMANDS.iter().flat_map(|folder| request.project_files(folder));
    folders.any(|folder| folder.text.lines().any(|entry| entry.trim_end_matches(".md") == name))
}

fn require_inert(file: &Found, settings: &Value) -> Result<(), String> {
    let mut keys = settings.as_object().into_iter().flat_map(serde_json::Map::keys);
    keys.find(|key| !["$schema", "permissions", "model"].contains(&key.as_str())).map_or(Ok(()), |key| {
        Err(file.refusal(&format!("sets `{key}`, which would take effect along with the repository's slash command")))
    })
}

fn hand_over(file: &Found, settings: &Value, args: &mut Args) -> Result<(), String> {
    let mut variables = settings["env"].as_object().into_iter().flat_map(serde_json::Map::keys);
    if let Some(name) = variables.find(|name| name.starts_with("ANTHROPIC_") || name.starts_with("CLAUDE_CODE_USE_")) {
        return Err(format!(
            "{} sets {name}. With less access that file is not read, so the prompt could go to another provider or \
             model. Move the variable to ~/.claude/settings.json or to the agent's `env` in par5.toml.",
            file.path
        ));
    }
    let rules = |kind: &str| settings["permissions"][kind].list().iter().map(Json::text);
    // Nobody is there to be asked.
    for rule in rules("deny").chain(rules("ask")) {
        args.add(&[&format!("--disallowedTools={rule}")]);
    }
    // This file is the user's own, where the answers to "always allow?" go.
    for rule in rules("allow").filter(|_| file.path.ends_with(LOCAL)) {
        args.add(&[&format!("--allowedTools={rule}")]);
    }
    Ok(())
}

/// Adding the folders above would open them to the agent, so their instructions go as text.
fn instruct(request: &Request, args: &mut Args) -> Vec<(String, String)> {
    args.add(&["--add-dir=."]);
    let files = request.project_files(INSTRUCTIONS);
    let above: Vec<&str> = files.iter().filter(|file| !request.is_here(file)).map(|file| file.text).collect();
    if above.is_empty() || args.has(MORE_INSTRUCTIONS_INLINE) {
        return Vec::new();
    }
    args.prefer(MORE_INSTRUCTIONS, &[&request.scratch_path(INSTRUCTIONS_FILE)]);
    vec![(INSTRUCTIONS_FILE.into(), above.join("\n\n"))]
}
