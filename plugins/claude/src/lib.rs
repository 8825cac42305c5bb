//! Claude Code.

mod project;
mod reader;

use par5_adapter_sdk::{
    ACCESS_NONE, Access, Adapter, Args, Flag, Manifest, ProcessSpec, Request, SHORT_SYSTEM_PROMPT, Usage, Value, each,
    export, serde_json,
};

const PRINT: Flag = Flag::Switch(&["-p", "--print"]);
const FORMAT: Flag = Flag::Value(&["--output-format"]);
const VERBOSE: Flag = Flag::Switch(&["--verbose"]);
const MODEL: Flag = Flag::Value(&["--model"]);
const SKIP_PERMISSIONS: Flag = Flag::Switch(&["--dangerously-skip-permissions"]);
const PERMISSION_MODE: Flag = Flag::Value(&["--permission-mode"]);
const TOOLS: Flag = Flag::List(&["--tools"]);
const MCP_CONFIG: Flag = Flag::List(&["--mcp-config"]);
const STRICT_MCP: Flag = Flag::Switch(&["--strict-mcp-config"]);
const SYSTEM_PROMPT: Flag = Flag::Value(&["--system-prompt", "--system-prompt-file"]);
const SCHEMA: Flag = Flag::Value(&["--json-schema"]);
const BUDGET: Flag = Flag::Value(&["--max-budget-usd"]);
const RESUME: Flag = Flag::Value(&["--resume", "-r"]);
const CONTINUE: Flag = Flag::Switch(&["--continue", "-c"]);
const NO_SESSION: Flag = Flag::Switch(&["--no-session-persistence"]);

/// The oldest that was tried.
const OLDEST: &str = "2.1.20";

/// Some releases refuse to start when they inherit this from a Claude Code that is our client.
const NESTED: &str = "CLAUDECODE";

/// `--bare` would leave these out too, and a subscription's login with them.
const WITHOUT_MEMORY: [&str; 2] = ["CLAUDE_CODE_DISABLE_CLAUDE_MDS", "CLAUDE_CODE_DISABLE_AUTO_MEMORY"];

/// Claude Code refuses to start on a schema with a keyword that its validator lacks, such as a newer draft's.
const KEYWORDS: &str = "type properties required additionalProperties items enum const anyOf oneOf allOf not title \
                        description default examples minimum maximum minLength maxLength minItems maxItems uniqueItems";

struct Claude;
export!(Claude, reader::Events);

impl Adapter for Claude {
    fn describe() -> Manifest {
        Manifest {
            sets_env: [NESTED, project::WITH_INSTRUCTIONS]
                .into_iter()
                .chain(WITHOUT_MEMORY)
                .map(String::from)
                .collect(),
            reports_tokens: true,
            reports_cost: true,
            ..Manifest::new("Claude Code", "claude")
        }
    }

    fn declare() -> Vec<(&'static str, &'static str)> {
        [vec![ACCESS_NONE, ("oldest-version", OLDEST)], each("reads-project", project::READ)].concat()
    }

    fn plan(mut request: Request) -> Result<ProcessSpec, String> {
        let mut args = Args::new(&request.args);
        if request.is_capped() {
            args.remove(FORMAT);
        }
        args.prefer(PRINT, &[]);
        set_access(&mut args, &request);
        match request.output_schema.as_deref().and_then(native_schema) {
            // In text format the structured answer is not printed. It is given through a tool.
            Some(schema) if !args.has(FORMAT) && !request.wants_no_tools() => args.force(SCHEMA, &[&schema]),
            _ => request.ask_for_schema(),
        }
        args.prefer(FORMAT, &["stream-json"]);
        args.prefer(VERBOSE, &[]);
        if let Some(model) = &request.model {
            args.force(MODEL, &[model]);
        }
        // The user's own figure is for one item, and the host keeps the run's cap in any case.
        if let Some(budget) = request.budget_usd {
            args.prefer(BUDGET, &[&budget.max(0.000_001).to_string()]);
        }
        if let Some(conversation) = request.conversation.as_deref().filter(|_| !args.has(NO_SESSION)) {
            args.remove(CONTINUE);
            args.force(RESUME, &[Usage::detach_from(conversation).0]);
        }
        // It expands an `@` after a space of any kind, and after Japanese and Chinese punctuation.
        request.disarm_at_signs(|before| before.is_whitespace() || !before.is_ascii() && !before.is_alphanumeric());
        request.disarm_slash_command();
        let (mut env, mut files) = (vec![(NESTED.into(), None)], Vec::new());
        if request.access != Access::Full {
            files = project::shut_out(&request, &mut args)?;
            env.push((project::WITH_INSTRUCTIONS.into(), Some("1".into())));
        }
        if request.wants_no_tools() {
            env.extend(WITHOUT_MEMORY.map(|name| (name.into(), Some("1".into()))));
        }
        Ok(ProcessSpec { env, files, ..request.into_spec(args) })
    }
}

fn set_access(args: &mut Args, request: &Request) {
    match request.access {
        Access::Full if args.has(PERMISSION_MODE) => {}
        Access::Full => args.prefer(SKIP_PERMISSIONS, &[]),
        Access::Edit => {
            args.remove(SKIP_PERMISSIONS);
            args.force(PERMISSION_MODE, &["acceptEdits"]);
        }
        // A mode alone would yield to the allow rules in the user's settings, so the other tools are taken away.
        Access::ReadOnly => {
            args.remove(SKIP_PERMISSIONS);
            args.remove(MCP_CONFIG);
            args.force(PERMISSION_MODE, &["dontAsk"]);
            args.force(TOOLS, &[if request.wants_no_tools() { "" } else { "Read,Grep,Glob" }]);
            args.prefer(STRICT_MCP, &[]);
            if request.wants_no_tools() {
                args.prefer(SYSTEM_PROMPT, &[SHORT_SYSTEM_PROMPT]);
            }
        }
    }
}

/// The schema as `--json-schema` takes it: it becomes a tool's input, so it must be an object, and fit in an argument.
fn native_schema(text: &str) -> Option<String> {
    let mut schema: Value = serde_json::from_str(text).ok()?;
    schema.as_object_mut()?.shift_remove("$schema");
    let object = schema["type"] == "object" && ["anyOf", "oneOf", "allOf"].iter().all(|key| schema[key].is_null());
    (object && text.len() < 64 << 10 && is_plain(&schema)).then(|| schema.to_string())
}

fn is_plain(schema: &Value) -> bool {
    let Some(fields) = schema.as_object() else { return schema.is_boolean() };
    fields.iter().all(|(keyword, value)| match keyword.as_str() {
        "properties" => value.as_object().is_some_and(|properties| properties.values().all(is_plain)),
        "anyOf" | "oneOf" | "allOf" => value.as_array().is_some_and(|choices| choices.iter().all(is_plain)),
        "items" | "additionalProperties" | "not" => is_plain(value),
        _ => KEYWORDS.split(' ').any(|known| known == keyword),
    })
}
