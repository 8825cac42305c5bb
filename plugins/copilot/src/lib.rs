//! GitHub Copilot CLI.

mod project;
mod reader;

use par5_adapter_sdk::{ACCESS_NONE, Access, Adapter, Args, Flag, Manifest, ProcessSpec, Request, Usage, each, export};

const FORMAT: Flag = Flag::Value(&["--output-format"]);
const MODEL: Flag = Flag::Value(&["--model"]);
const USAGE: Flag = Flag::Value(&["--usage-output-file"]);
const ALLOW_ALL: Flag = Flag::Switch(&["--allow-all", "--yolo"]);
const ALLOW_MUCH: Flag = Flag::Switch(&[
    "--allow-all-tools",
    "--allow-all-paths",
    "--allow-all-urls",
    "--assisted-approval",
    "--trust-folder",
]);
const TOOLS: Flag = Flag::List(&["--available-tools"]);
const NO_TEMP: Flag = Flag::Switch(&["--disallow-temp-dir"]);
const NO_GITHUB: Flag = Flag::Switch(&["--disable-builtin-mcps"]);
const NO_INSTRUCTIONS: Flag = Flag::Switch(&["--no-custom-instructions"]);
const SESSIONS: [Flag; 3] =
    [Flag::Value(&["--resume", "-r"]), Flag::Value(&["--session-id", "--name", "-n"]), Flag::Switch(&["--continue"])];

/// The first that says when it leaves work in the background unfinished.
const OLDEST: &str = "1.0.88";
/// Its events have no token counts.
const USAGE_FILE: &str = "usage.json";
/// Each allows every tool, or runs the repository's code.
const WIDENING: [&str; 5] = [
    "COPILOT_ALLOW_ALL",
    "COPILOT_ASSISTED_APPROVAL",
    "GITHUB_COPILOT_PROMPT_MODE_EXTENSIONS",
    "GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS",
    "GITHUB_COPILOT_PROMPT_MODE_WORKSPACE_MCP",
];

struct Copilot;
export!(Copilot, reader::Events);

impl Adapter for Copilot {
    fn describe() -> Manifest {
        Manifest {
            sets_env: WIDENING.map(String::from).into(),
            reports_tokens: true,
            ..Manifest::new("GitHub Copilot CLI", "copilot")
        }
    }

    fn declare() -> Vec<(&'static str, &'static str)> {
        let own = vec![ACCESS_NONE, ("oldest-version", OLDEST), ("reads-back", USAGE_FILE)];
        [own, each("reads-project", &project::READ.concat())].concat()
    }

    fn plan(mut request: Request) -> Result<ProcessSpec, String> {
        let mut args = Args::new(&request.args);
        let mut env = Vec::new();
        if request.access == Access::Full {
            args.prefer(ALLOW_ALL, &[]);
        } else {
            limit(&request, &mut args);
            project::shut_out(&request, &mut args)?;
            env.extend(WIDENING.map(|name| (name.into(), None)));
        }
        args.prefer(FORMAT, &["json"]);
        args.force(USAGE, &[&request.scratch_path(USAGE_FILE)]);
        if let Some(model) = &request.model {
            args.force(MODEL, &[model]);
        }
        if let Some(conversation) = &request.conversation {
            for flag in SESSIONS {
                args.remove(flag);
            }
            args.add(&[&format!("--resume={}", Usage::detach_from(conversation).0)]);
        }
        request.ask_for_schema();
        request.disarm_trimmed_slash_command();
        Ok(ProcessSpec { env, files: vec![(USAGE_FILE.into(), String::new())], ..request.into_spec(args) })
    }
}

/// With nobody to ask, it denies whatever has not been allowed.
fn limit(request: &Request, args: &mut Args) {
    args.remove(ALLOW_ALL);
    args.remove(ALLOW_MUCH);
    if request.access == Access::Edit {
        args.add(&["--allow-tool=write"]);
        return args.prefer(NO_TEMP, &[]);
    }
    args.prefer(NO_GITHUB, &[]);
    if request.wants_no_tools() {
        // An empty list would mean all.
        args.force(TOOLS, &["par5-no-tools"]);
        args.prefer(NO_INSTRUCTIONS, &[]);
    } else {
        // Some models know `grep` as `rg`.
        args.force(TOOLS, &["view,grep,rg,glob"]);
    }
}
