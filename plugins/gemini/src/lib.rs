//! Gemini CLI.

mod reader;

use par5_adapter_sdk::{Access, Adapter, Args, Flag, Manifest, ProcessSpec, Request, export, json};

const SKIP_TRUST: Flag = Flag::Switch(&["--skip-trust"]);
const YOLO: Flag = Flag::Switch(&["--yolo", "-y"]);
const APPROVAL_MODE: Flag = Flag::Value(&["--approval-mode"]);
const MCP_SERVERS: Flag = Flag::List(&["--allowed-mcp-server-names"]);
const FORMAT: Flag = Flag::Value(&["--output-format", "-o"]);
const MODEL: Flag = Flag::Value(&["--model", "-m"]);
const RESUME: Flag = Flag::Value(&["--resume", "-r"]);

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
        Manifest { reports_tokens: true, ..Manifest::new("Gemini CLI", "gemini") }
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
        let mut files = Vec::new();
        args.prefer(SKIP_TRUST, &[]);
        let mut limit = |args: &mut Args, mode: &str, denied: &[&str]| {
            args.remove(YOLO);
            args.force(APPROVAL_MODE, &[mode]);
            // `--policy` would replace the user's own policies, and this adds to them.
            args.add(&["--admin-policy", &request.scratch_path(POLICY_FILE)]);
            let rule = format!("[[rule]]\ntoolName = {}\ndecision = \"deny\"\npriority = 999\n", json!(denied));
            files.push((POLICY_FILE.into(), rule));
        };
        match request.access {
            Access::Full if args.has(APPROVAL_MODE) => {}
            Access::Full => args.prefer(YOLO, &[]),
            Access::Edit => limit(&mut args, "auto_edit", PLAN_TOOLS),
            Access::ReadOnly => {
                limit(&mut args, "default", &[PLAN_TOOLS, WRITING_TOOLS].concat());
                args.force(MCP_SERVERS, &["par5-no-servers"]);
            }
        }
        args.prefer(FORMAT, &["stream-json"]);
        if let Some(model) = &request.model {
            args.force(MODEL, &[model]);
        }
        if let Some(conversation) = &request.conversation {
            args.force(RESUME, &[conversation]);
        }
        request.ask_for_schema();
        request.disarm_slash_command();
        Ok(ProcessSpec { files, ..request.into_spec(args) })
    }
}
