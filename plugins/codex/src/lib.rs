//! Codex CLI.

mod project;
mod reader;
mod toolless;

use par5_adapter_sdk::{
    ACCESS_NONE, Access, Adapter, Args, Flag, Json, Manifest, ProcessSpec, Request, Usage, Value, each, export,
    serde_json,
};

const BYPASS: Flag = Flag::Switch(&["--dangerously-bypass-approvals-and-sandbox", "--yolo"]);
const SANDBOX: Flag = Flag::Value(&["--sandbox", "-s"]);
const AUTO_REVIEW: Flag = Flag::Switch(&["--approve-for-me"]);
const IGNORE_RULES: Flag = Flag::Switch(&["--ignore-rules"]);
const ANY_FOLDER: Flag = Flag::Switch(&["--skip-git-repo-check"]);
const JSON: Flag = Flag::Switch(&["--json", "--experimental-json"]);
const MODEL: Flag = Flag::Value(&["--model", "-m"]);
const SCHEMA: Flag = Flag::Value(&["--output-schema"]);
const NO_SESSION: Flag = Flag::Switch(&["--ephemeral"]);

/// Before it, subagents cannot be switched off.
const OLDEST: &str = "0.145.0";
const SCHEMA_FILE: &str = "schema.json";

/// The sandbox does not cover MCP tools, and a server can be switched off only by name, which we do not know. So a
/// hook blocks them all. Codex runs a hook only if it is given the hash that its `hooks/list` method reports for it:
/// the two change together.
const BLOCK_MCP: &str = "hooks.PreToolUse=[{matcher=\"^mcp__\",hooks=[{type=\"command\",\
                         command=\"echo MCP tools are off under read_only >&2; exit 2\"}]}]";
const BLOCK_MCP_HASH: &str = "\"/<session-flags>/config.toml:pre_tool_use:0:0\"=\
    {trusted_hash=\"sha256:7b023392fab67ae3be23eb3993b14542398871d389359b5fd5c90f98cd58ca20\"}";

struct Codex;
export!(Codex, reader::Events);

impl Adapter for Codex {
    fn describe() -> Manifest {
        Manifest { reports_tokens: true, ..Manifest::new("Codex", "codex") }
    }

    fn declare() -> Vec<(&'static str, &'static str)> {
        let own = vec![ACCESS_NONE, ("oldest-version", OLDEST), ("reads-home", toolless::USERS_CONFIG)];
        [own, each("reads-project", project::READ)].concat()
    }

    fn plan(mut request: Request) -> Result<ProcessSpec, String> {
        let mut args = Args::new(&request.args);
        let mut files = Vec::new();
        args.add(&["exec"]);
        // These go after the user's words, since of two `-c` for one key the later wins.
        let mut last = set_access(&mut args, request.access);
        let mut overrides = project::Overrides::switching_off(&request)?;
        if request.access == Access::ReadOnly {
            overrides.hook_states.push(BLOCK_MCP_HASH.into());
        }
        let mut toolless = Vec::new();
        if request.wants_no_tools() {
            toolless = toolless::settings(&request, &args, &mut overrides, &mut files)?;
        }
        last.extend(toolless.iter().flat_map(|setting| ["-c", setting]));
        let overrides: Vec<String> = overrides.into_args().collect();
        last.extend(overrides.iter().map(String::as_str));
        // What subagents spend is in no event.
        if request.is_capped() {
            last.extend(["-c", "features.multi_agent=false", "-c", "agents.enabled=false"]);
        }
        args.prefer(JSON, &[]);
        // With no network Codex would retry for ever, and say so often enough never to count as idle.
        args.add(&["-c", "features.unbounded_connection_retries=false"]);
        if let Some(model) = &request.model {
            args.force(MODEL, &[model]);
        }
        match request.output_schema.as_deref().and_then(native_schema) {
            Some(schema) => {
                args.force(SCHEMA, &[&request.scratch_path(SCHEMA_FILE)]);
                files.push((SCHEMA_FILE.into(), schema));
            }
            None => request.ask_for_schema(),
        }
        if let Some(conversation) = request.conversation.as_deref().filter(|_| !args.has(NO_SESSION)) {
            last.extend(["resume", Usage::detach_from(conversation).0, "-"]);
        }
        let mut args = Vec::from(args);
        args.extend(last.into_iter().map(String::from));
        Ok(ProcessSpec { files, ..request.into_spec(args) })
    }
}

fn set_access(args: &mut Args, access: Access) -> Vec<&'static str> {
    if access == Access::Full && !args.has(SANDBOX) && !args.has(AUTO_REVIEW) {
        args.prefer(BYPASS, &[]);
        return Vec::new();
    }
    args.prefer(ANY_FOLDER, &[]);
    if access == Access::Full {
        return Vec::new();
    }
    args.remove(BYPASS);
    args.remove(AUTO_REVIEW);
    // Otherwise a reviewer in the user's settings could approve a way out of the sandbox.
    let mut last = vec!["-c", "approval_policy=\"never\""];
    if access == Access::ReadOnly {
        last.extend(["-c", BLOCK_MCP]);
        args.force(SANDBOX, &["read-only"]);
        // A command that one of the user's rules allows runs outside the sandbox.
        args.prefer(IGNORE_RULES, &[]);
    } else {
        args.force(SANDBOX, &["workspace-write"]);
    }
    last
}

/// Codex sends the schema in the API's strict mode, which fails the request on any schema outside its subset.
fn native_schema(text: &str) -> Option<String> {
    let mut schema: Value = serde_json::from_str(text).ok()?;
    schema.as_object_mut()?.shift_remove("$schema");
    (schema["type"] == "object" && is_strict(&schema)).then(|| schema.to_string())
}

fn is_strict(schema: &Value) -> bool {
    let Some(fields) = schema.as_object().filter(|fields| fields.contains_key("type")) else { return false };
    let is = |kind: &str| schema["type"] == kind || schema["type"].list().iter().any(|one| one == kind);
    let closed = schema["additionalProperties"] == false
        && schema["properties"].as_object().is_some_and(|properties| {
            let required = schema["required"].list();
            required.len() == properties.len()
                && properties.iter().all(|(name, value)| required.iter().any(|one| one == name) && is_strict(value))
        });
    let known = ["type", "properties", "required", "additionalProperties", "items", "enum", "title", "description"];
    fields.keys().all(|keyword| known.contains(&keyword.as_str()))
        && (!is("object") || closed)
        && (!is("array") || is_strict(&schema["items"]))
}
