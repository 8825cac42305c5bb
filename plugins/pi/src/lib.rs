//! pi.

mod reader;

use par5_adapter_sdk::{
    ACCESS_NONE, Access, Adapter, Args, Flag, Manifest, ProcessSpec, Request, SHORT_SYSTEM_PROMPT, Value, export,
    serde_json,
};

const PRINT: Flag = Flag::Switch(&["-p", "--print"]);
const MODE: Flag = Flag::Value(&["--mode"]);
const MODEL: Flag = Flag::Value(&["--model"]);
const TOOLS: Flag = Flag::Value(&["--tools", "-t"]);
const NO_TOOLS: Flag = Flag::Switch(&["--no-tools", "-nt"]);
const NO_BUILT_IN_TOOLS: Flag = Flag::Switch(&["--no-builtin-tools", "-nbt"]);
const NO_MCP: Flag = Flag::Switch(&["--no-mcp"]);
const NO_SKILLS: Flag = Flag::Switch(&["--no-skills", "-ns"]);
const NO_INSTRUCTIONS: Flag = Flag::Switch(&["--no-context-files", "-nc"]);
const SYSTEM_PROMPT: Flag = Flag::Value(&["--system-prompt"]);
const TRUST: Flag = Flag::Switch(&["--approve", "-a"]);
const DISTRUST: Flag = Flag::Switch(&["--no-approve", "-na"]);
const SESSION: Flag = Flag::Value(&["--session"]);
const NO_SESSION: Flag = Flag::Switch(&["--no-session"]);
const OTHER_SESSIONS: [Flag; 3] =
    [Flag::Switch(&["--continue", "-c"]), Flag::Value(&["--session-id"]), Flag::Value(&["--fork"])];

/// The first with `--no-mcp`.
const OLDEST: &str = "1.0.4";
const PROJECT_SETTINGS: &str = ".pi/settings.json";
const EXTENSION_FILE: &str = "confine.js";

struct Pi;
export!(Pi, reader::Events);

impl Adapter for Pi {
    fn describe() -> Manifest {
        Manifest { reports_tokens: true, reports_cost: true, ..Manifest::new("pi", "pi") }
    }

    fn declare() -> Vec<(&'static str, &'static str)> {
        vec![ACCESS_NONE, ("oldest-version", OLDEST), ("reads-project", PROJECT_SETTINGS)]
    }

    fn plan(mut request: Request) -> Result<ProcessSpec, String> {
        let mut args = Args::new(&request.args);
        if request.is_capped() {
            args.remove(MODE);
        }
        args.prefer(PRINT, &[]);
        args.prefer(MODE, &["json"]);
        let files = if request.access == Access::Full { Vec::new() } else { limit(&request, &mut args) };
        match (&request.model, projects_model(&request)) {
            (Some(model), _) => args.force(MODEL, &[model]),
            (None, Some(model)) => args.prefer(MODEL, &[&model]),
            (None, None) => {}
        }
        if let Some(conversation) = request.conversation.as_deref().filter(|_| !args.has(NO_SESSION)) {
            for flag in OTHER_SESSIONS {
                args.remove(flag);
            }
            args.force(SESSION, &[conversation]);
        }
        request.ask_for_schema();
        request.disarm_trimmed_slash_command();
        Ok(ProcessSpec { files, ..request.into_spec(args) })
    }
}

/// pi asks no permission, so it is limited by the tools that it has. Returns the files for the scratch folder.
fn limit(request: &Request, args: &mut Args) -> Vec<(String, String)> {
    // The repository's extensions, packages and MCP servers come with its settings.
    args.remove(TRUST);
    args.prefer(DISTRUST, &[]);
    args.prefer(NO_MCP, &[]);
    args.remove(TOOLS);
    if request.wants_no_tools() {
        for flag in [NO_TOOLS, NO_SKILLS, NO_INSTRUCTIONS] {
            args.prefer(flag, &[]);
        }
        args.prefer(SYSTEM_PROMPT, &[SHORT_SYSTEM_PROMPT]);
    } else if args.has(NO_TOOLS) || args.has(NO_BUILT_IN_TOOLS) {
        args.prefer(NO_TOOLS, &[]);
    } else if request.access == Access::ReadOnly {
        args.prefer(TOOLS, &["read,grep,find,ls"]);
    } else {
        args.prefer(TOOLS, &["read,grep,find,ls,edit,write"]);
        // If an extension does not load, pi does not start.
        args.add(&["--extension", &request.scratch_path(EXTENSION_FILE)]);
        return vec![(EXTENSION_FILE.into(), include_str!("confine.js").into())];
    }
    Vec::new()
}

/// With less access pi does not read the file that names it.
fn projects_model(request: &Request) -> Option<String> {
    let file = request.project_files(PROJECT_SETTINGS).into_iter().find(|file| request.is_here(file))?;
    let settings: Value = serde_json::from_str(file.text).ok()?;
    let provider = settings["defaultProvider"].as_str().map(|name| format!("{name}/")).unwrap_or_default();
    Some(provider + settings["defaultModel"].as_str()?)
}
