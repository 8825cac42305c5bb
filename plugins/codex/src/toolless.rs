//! The access level `none`. Codex has no one switch for its tools, so each source of them is stopped.

use par5_adapter_sdk::{Args, Request, SHORT_SYSTEM_PROMPT, Value, json};

use crate::project::Overrides;

pub const USERS_CONFIG: &str = "CODEX_HOME=.codex/config.toml";

const INSTRUCTIONS_FILE: &str = "instructions.md";
const CATALOG_FILE: &str = "models.json";

const FEATURES: &str = "apps code_mode code_mode_only context_management current_time_reminder goals image_generation \
                        memories multi_agent multi_agent_v2 plugins request_permissions_tool shell_tool sleep_tool \
                        standalone_web_search token_budget tool_suggest unified_exec view_image";
const SETTINGS: &[&str] = &[
    "agents.enabled=false",
    "web_search=\"disabled\"",
    "tools.experimental_request_user_input.enabled=false",
    "tools.update_plan.enabled=false",
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
    "include_permissions_instructions=false",
    "include_environment_context=false",
];

/// Returns the values for `-c`, and adds the files that they name.
pub fn settings(
    request: &Request,
    args: &Args,
    overrides: &mut Overrides,
    files: &mut Vec<(String, String)>,
) -> Result<Vec<String>, String> {
    let users: Value = toml::from_str(request.home_file(USERS_CONFIG).unwrap_or_default())
        .map_err(|_| "Codex's config.toml cannot be parsed, so its MCP servers cannot be switched off. Correct it.")?;
    overrides.servers(&users);
    // Codex's default is the first model in its catalog, and we replace that.
    if request.model.is_none() && !args.has(crate::MODEL) && !users["model"].is_string() {
        return Err("with access none Codex has no default model. Give `model`, or set one in its config.toml.".into());
    }
    // A model's entry in the catalog brings tools that no setting takes away, and a catalog may not be empty.
    let stand_in = json!({
        "slug": "par5-no-model", "display_name": "", "base_instructions": "", "visibility": "none", "priority": 0,
        "shell_type": "disabled", "experimental_supported_tools": [], "supported_reasoning_levels": [],
        "supported_in_api": true, "support_verbosity": false, "supports_parallel_tool_calls": false,
        "truncation_policy": { "mode": "bytes", "limit": 10_000 },
    });
    files.push((CATALOG_FILE.into(), json!({ "models": [stand_in] }).to_string()));
    files.push((INSTRUCTIONS_FILE.into(), SHORT_SYSTEM_PROMPT.into()));
    let paths = [("model_catalog_json", CATALOG_FILE), ("model_instructions_file", INSTRUCTIONS_FILE)];
    let paths = paths.map(|(key, name)| format!("{key}={}", json!(request.scratch_path(name))));
    let features = FEATURES.split(' ').map(|name| format!("features.{name}=false"));
    Ok(features.chain(SETTINGS.iter().map(|&setting| setting.into())).chain(paths).collect())
}
