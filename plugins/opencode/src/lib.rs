//! opencode.

mod config;
mod reader;

use par5_adapter_sdk::{ACCESS_NONE, Access, Adapter, Args, Flag, Manifest, ProcessSpec, Request, export};

use crate::config::Config;

const AUTO: Flag = Flag::Switch(&["--auto"]);
const AGENT: Flag = Flag::Value(&["--agent"]);
const FORMAT: Flag = Flag::Value(&["--format"]);
const TITLE: Flag = Flag::Value(&["--title"]);
const MODEL: Flag = Flag::Value(&["--model", "-m"]);
const SESSION: Flag = Flag::Value(&["--session", "-s"]);
const CONTINUE: Flag = Flag::Switch(&["--continue", "-c"]);
const STANDALONE: Flag = Flag::Switch(&["--standalone"]);
const SERVER: Flag = Flag::Value(&["--server", "--attach"]);

struct Opencode;
export!(Opencode, reader::Events);

impl Adapter for Opencode {
    fn describe() -> Manifest {
        Manifest {
            sets_env: vec![config::VARIABLE.into()],
            // All instances share one SQLite file.
            start_gap_ms: 300,
            reports_tokens: true,
            reports_cost: true,
            ..Manifest::new("opencode", "opencode")
        }
    }

    fn declare() -> Vec<(&'static str, &'static str)> {
        [vec![ACCESS_NONE, ("oldest-version", "1.17.12"), ("reads-version", "true")], config::declarations()].concat()
    }

    fn plan(mut request: Request) -> Result<ProcessSpec, String> {
        let mut args = Args::new(&request.args);
        if request.is_capped() {
            args.remove(FORMAT);
        }
        args.add(&["run"]);
        let major = request.setting("par5.version").and_then(|version| version.split('.').next()?.parse::<u32>().ok());
        let is_second = major.is_some_and(|major| major >= 2) || args.has(STANDALONE);
        let is_limited = request.access != Access::Full;
        // A server that is already running would not see our settings.
        if is_limited || request.is_capped() {
            args.remove(SERVER);
        }
        // Otherwise version 2 hands every item to one service, which ends with the item that started it.
        if is_second && !args.has(SERVER) {
            args.prefer(STANDALONE, &[]);
        }
        let mut env = Vec::new();
        if is_limited || request.is_capped() {
            let mut config = Config::users(&request)?;
            if is_limited {
                let agent = config.limit(&request, args.value(AGENT))?;
                args.remove(AUTO);
                args.force(AGENT, &[&agent]);
            } else {
                config.forbid_subagents(is_second);
            }
            if is_second && request.wants_no_tools() {
                config.remove_browser();
            }
            env.push((config::VARIABLE.into(), Some(config.into_text())));
        }
        if !is_limited {
            args.prefer(AUTO, &[]);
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
