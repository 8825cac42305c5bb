//! opencode.

mod reader;

use par5_adapter_sdk::{Access, Adapter, Args, Flag, Manifest, ProcessSpec, Request, export, json};

const AUTO: Flag = Flag::Switch(&["--auto"]);
const AGENT: Flag = Flag::Value(&["--agent"]);
const FORMAT: Flag = Flag::Value(&["--format"]);
const TITLE: Flag = Flag::Value(&["--title"]);
const MODEL: Flag = Flag::Value(&["--model", "-m"]);
const SESSION: Flag = Flag::Value(&["--session", "-s"]);
const CONTINUE: Flag = Flag::Switch(&["--continue", "-c"]);

const CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
const LIMITED_AGENT: &str = "par5-limited";

struct Opencode;
export!(Opencode, reader::Events);

impl Adapter for Opencode {
    fn describe() -> Manifest {
        Manifest {
            sets_env: vec![CONFIG.into()],
            // All instances share one SQLite file.
            start_gap_ms: 300,
            reports_tokens: true,
            reports_cost: true,
            ..Manifest::new("opencode", "opencode")
        }
    }

    fn plan(mut request: Request) -> Result<ProcessSpec, String> {
        let mut args = Args::new(&request.args);
        if request.is_capped() {
            args.remove(FORMAT);
        }
        let mut env = Vec::new();
        args.add(&["run"]);
        if request.access == Access::Full {
            args.prefer(AUTO, &[]);
        } else {
            args.remove(AUTO);
            args.force(AGENT, &[LIMITED_AGENT]);
            env.push((CONFIG.into(), Some(limited_agent(request.access))));
        }
        args.prefer(FORMAT, &["json"]);
        // Without a title, each item pays for a request that invents one and is missing from the reported usage.
        args.prefer(TITLE, &["par5"]);
        if let Some(model) = &request.model {
            args.force(MODEL, &[model]);
        }
        if let Some(conversation) = &request.conversation {
            args.remove(CONTINUE);
            args.force(SESSION, &[conversation]);
        }
        request.ask_for_schema();
        Ok(ProcessSpec { env, ..request.into_spec(args) })
    }
}

/// An agent of our own, because an agent's rules outrank every global one, `OPENCODE_PERMISSION` included.
///
/// For the same reason it must not allow reading, which would undo the user's rules against reading secrets. So it
/// denies by pattern every name that has not four letters, as `read`, `grep`, `glob`, `list` and `edit` have. That
/// covers all MCP tools.
fn limited_agent(access: Access) -> String {
    let mut permission = json!({ "?????*": "deny", "???": "deny", "??": "deny", "bash": "deny", "task": "deny" });
    if access == Access::ReadOnly {
        permission["edit"] = "deny".into();
    }
    json!({ "agent": { LIMITED_AGENT: { "mode": "primary", "permission": permission } } }).to_string()
}
