//! Gemini CLI.

mod reader;

use par5_adapter_sdk::{
    ACCESS_NONE, Access, Adapter, Args, Flag, Json, Manifest, ProcessSpec, Request, SHORT_SYSTEM_PROMPT, Value, export,
    json,
};

const SKIP_TRUST: Flag = Flag::Switch(&["--skip-trust"]);
const YOLO: Flag = Flag::Switch(&["--yolo", "-y"]);
const APPROVAL_MODE: Flag = Flag::Value(&["--approval-mode"]);
const MCP_SERVERS: Flag = Flag::List(&["--allowed-mcp-server-names"]);
const FORMAT: Flag = Flag::Value(&["--output-format", "-o"]);
const MODEL: Flag = Flag::Value(&["--model", "-m"]);
const RESUME: Flag = Flag::Value(&["--resume", "-r"]);

/// Gemini CLI reads its settings before its flags. With this `false` and `--skip-trust`, it works as in a trusted folder,
/// but without the folder's own settings, and so without their hooks, MCP servers and commands.
const TRUST: &str = "GEMINI_CLI_TRUST_WORKSPACE";
const PROJECT_SETTINGS: &str = ".gemini/settings.json";

const SYSTEM_PROMPT: &str = "GEMINI_SYSTEM_MD";
const SYSTEM_PROMPT_FILE: &str = "system.md";

const POLICY_FILE: &str = "policy.toml";
/// With no terminal, Gemini CLI approves its own plan and then approves everything.
const PLAN_TOOLS: &[&str] = &["enter_plan_mode", "exit_plan_mode"];
/// The default mode withholds these only until the user's own settings allow one.
const WRITING_TOOLS: &[&str] =
    &["write_file", "replace", "run_shell_command", "save_memory", "discovered_tool_*", "mcp_*"];

struct Gemini;
export!(Gemini, reader::Events);

impl Adapter for Gemini {
    fn describe() -> Manifest {
        let sets_env = vec![TRUST.into(), SYSTEM_PROMPT.into()];
        Manifest { sets_env, reports_tokens: true, ..Manifest::new("Gemini CLI", "gemini") }
    }

    fn declare() -> Vec<(&'static str, &'static str)> {
        vec![ACCESS_NONE, ("oldest-version", "0.39.1"), ("reads-project", PROJECT_SETTINGS)]
    }

    fn plan(mut request: Request) -> Result<ProcessSpec, String> {
        // Gemini CLI would take the path for a list, find no policy there, and carry on.
        if request.access != Access::Full && request.scratch_dir.contains(',') {
            return Err("gemini cannot read its access policy from a path with a comma: change results_dir".into());
        }
        let mut args = Args::new(&request.args);
        if request.is_capped() {
            args.remove(FORMAT);
        }
        let (mut env, mut files) = (Vec::new(), Vec::new());
        let excluded = excluded_by_project(&request);
        args.prefer(SKIP_TRUST, &[]);
        let mut limit = |args: &mut Args, mode: &str, denied: &[&str]| {
            args.remove(YOLO);
            args.force(APPROVAL_MODE, &[mode]);
            // `--policy` would replace the user's own policies, and this adds to them.
            args.add(&["--admin-policy", &request.scratch_path(POLICY_FILE)]);
            env.push((TRUST.into(), Some("false".into())));
            let denied: Vec<&str> = denied.iter().copied().chain(excluded.iter().map(String::as_str)).collect();
            let rule = format!("[[rule]]\ntoolName = {}\ndecision = \"deny\"\npriority = 999\n", json!(denied));
            files.push((POLICY_FILE.into(), rule));
        };
        match request.access {
            Access::Full if args.has(APPROVAL_MODE) => {}
            Access::Full => args.prefer(YOLO, &[]),
            Access::Edit => limit(&mut args, "auto_edit", PLAN_TOOLS),
            Access::ReadOnly => {
                let denied = if request.wants_no_tools() { vec!["*"] } else { [PLAN_TOOLS, WRITING_TOOLS].concat() };
                limit(&mut args, "default", &denied);
                args.force(MCP_SERVERS, &["par5-no-servers"]);
            }
        }
        if request.wants_no_tools() {
            env.push((SYSTEM_PROMPT.into(), Some(request.scratch_path(SYSTEM_PROMPT_FILE))));
            files.push((SYSTEM_PROMPT_FILE.into(), SHORT_SYSTEM_PROMPT.into()));
        }
        args.prefer(FORMAT, &["stream-json"]);
        if let Some(model) = &request.model {
            args.force(MODEL, &[model]);
        }
        if let Some(conversation) = &request.conversation {
            args.force(RESUME, &[conversation]);
        }
        request.ask_for_schema();
        request.disarm_at_signs(|before| before != '\\');
        request.disarm_slash_command();
        Ok(ProcessSpec { env, files, ..request.into_spec(args) })
    }
}

/// The tools that the folder's settings take away. One that they only narrow, as `tool(argument)`, goes whole.
fn excluded_by_project(request: &Request) -> Vec<String> {
    let file = request.project_files(PROJECT_SETTINGS).into_iter().find(|file| request.is_here(file));
    let parsed = file.map(|file| jsonc_parser::parse_to_serde_value(file.text, &jsonc_parser::ParseOptions::default()));
    let settings: Value = parsed.and_then(Result::ok).unwrap_or_default();
    let names = settings["tools"]["exclude"].list().iter().filter_map(|entry| entry.text().split('(').next());
    // Gemini CLI would skip a policy with a name that it finds invalid, and our rules with it.
    let is_plain =
        |name: &&str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    names.filter(is_plain).map(String::from).collect()
}
