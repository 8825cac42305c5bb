//! What the built-in adapters start, seen by a fake CLI. `tests/agents` tries the same lines on the real ones.

use crate::support::{Sandbox, Value, assert_has, json};

/// Prints its arguments, each in brackets, and then its stdin.
const ECHO: &str = "printf '[%s]' \"$@\"; echo; cat";
const BOUNDED: &str = "-c features.unbounded_connection_retries=false";

fn started(sandbox: Sandbox, agent: &str, prompt: &str, options: Value) -> (String, String) {
    let mut server = sandbox.script(agent, ECHO).server();
    let run = server.agent(agent, "{{item}}", [prompt], options);
    run.assert_all_ok();
    let stdout = run.stdouts().remove(0);
    let (args, stdin) = stdout.split_once('\n').unwrap();
    (args.replace("][", " ").trim_matches(['[', ']']).into(), stdin.trim_end().into())
}

fn args_with(agent: &str, users: &str, options: Value) -> String {
    started(Sandbox::new().env("PAR5_AGENT_ARGS", users), agent, "task", options).0
}

#[test]
fn the_model_is_a_flag_and_the_prompt_goes_to_stdin() {
    for (agent, args) in [
        ("claude", "-p --dangerously-skip-permissions --output-format stream-json --verbose --model m"),
        ("gemini", "--skip-trust --yolo --output-format stream-json --model m"),
        ("codex", &format!("exec --dangerously-bypass-approvals-and-sandbox --json {BOUNDED} --model m")),
        ("opencode", "run --auto --format json --title par5 --model m"),
        ("pi", "-p --mode json --model m"),
    ] {
        assert_eq!(started(Sandbox::new(), agent, "--help", json!({"model": "m"})), (args.into(), "--help".into()));
    }
}

#[test]
fn no_flag_is_passed_twice() {
    assert_eq!(
        args_with("gemini", "-y -o=text -m other --debug", json!({"model": "m"})),
        "--skip-trust --model m -y -o=text --debug"
    );
    assert_eq!(
        args_with("codex", "--json -mother -s read-only", json!({"model": "m"})),
        format!("exec --skip-git-repo-check {BOUNDED} --model m --json -s read-only")
    );
}

#[test]
fn a_users_arguments_do_not_widen_the_access_asked_for() {
    for (agent, users) in [
        ("claude", "--dangerously-skip-permissions --permission-mode=auto --tools Bash Edit --mcp-config servers.json"),
        ("gemini", "-y --approval-mode=yolo --allowed-mcp-server-names one two"),
        ("codex", "--yolo -s danger-full-access --approve-for-me"),
        ("opencode", "--auto --agent build"),
        ("pi", "--approve --tools bash"),
        ("copilot", "--yolo --allow-all-tools --available-tools bash create"),
    ] {
        let args = args_with(agent, &format!("{users} --kept"), json!({"access": "read_only"}));
        let kept: Vec<_> = args.split(' ').filter(|arg| users.split(' ').any(|theirs| theirs == *arg)).collect();
        let ours_too = ["--tools", "--allowed-mcp-server-names", "--agent", "--available-tools"];
        assert!(kept.iter().all(|arg| ours_too.contains(arg)) && kept.len() <= 1, "{args}");
        assert_has(&args, "--kept");
    }
}

#[test]
fn a_cap_keeps_the_output_format_that_reports_usage() {
    for (agent, users, ours) in [
        ("claude", "--output-format text", "stream-json"),
        ("gemini", "-o text", "stream-json"),
        ("opencode", "--format default", "--format json"),
        ("pi", "--mode text", "--mode json"),
    ] {
        let args = args_with(agent, users, json!({"max_total_tokens": 1000}));
        assert!(args.contains(ours) && !args.contains(users), "{args}");
    }
}

#[test]
fn a_slash_command_runs_if_the_caller_wrote_it_and_is_text_if_an_item_did() {
    for agent in ["claude", "gemini"] {
        let sent = |settings: &str, prompt: &str, item: &str| {
            let sandbox = Sandbox::new().script(agent, "cat").config(format!("[agents.{agent}.settings]\n{settings}"));
            sandbox.server().agent(agent, prompt, [item], json!({})).stdouts().remove(0)
        };
        assert_eq!(sent("", "/review {{item}}", "x"), "/review x\n");
        assert_eq!(sent("", "{{item}}", "/clear"), " /clear\n");
        assert_eq!(sent("", "/{{item}}", "clear"), " /clear\n");
        assert_eq!(sent("", "{{item}}", "/src/main.rs"), "/src/main.rs\n");
        assert_eq!(sent("slash_commands = 'true'", "{{item}}", "/review x"), "/review x\n");
        assert_eq!(sent("slash_commands = 'false'", "/review {{item}}", "x"), " /review x\n");
    }
}

#[test]
fn claude_is_told_its_budget_and_not_that_it_is_nested() {
    let sandbox = Sandbox::new().env("CLAUDECODE", "1").script("claude", "echo \"${CLAUDECODE-unset} $*\"");
    let run = sandbox.server().agent("claude", "{{item}}", ["one"], json!({"max_cost_usd": 2.5}));
    let line = run.stdouts().remove(0);
    assert!(line.starts_with("unset ") && line.contains("--max-budget-usd 2.5"), "{line}");
}

fn any_cli(args: &str) -> Sandbox {
    Sandbox::new().config(format!("[agents.any]\nadapter = \"command\"\nprogram = \"any\"\nargs = {args}"))
}

#[test]
fn the_command_adapter_fills_in_the_prompt_and_the_model_once() {
    let sandbox = || any_cli(r#"["--model={{model}}", "-m", "{{prompt}}"]"#);
    let with_model = |prompt| started(sandbox(), "any", prompt, json!({"model": "big"}));
    assert_eq!(with_model("say {{model}}"), ("--model=big -m say {{model}}".into(), String::new()));
    assert_eq!(with_model("--help").0, "--model=big -m  --help");
    assert_eq!(started(any_cli(r#"["go"]"#), "any", "task", json!({})), ("go".into(), "task".into()));
}

#[test]
fn the_command_adapter_refuses_what_it_cannot_honour() {
    for (args, mut call, reason) in [
        ("[]", json!({"access": "read_only"}), "cannot limit"),
        ("[]", json!({"access": "none"}), "cannot run without tools"),
        ("[]", json!({"model": "big"}), "have no {{model}}"),
        ("[]", json!({"max_cost_usd": 1}), "reports no usage"),
        (r#"["{{model}}"]"#, json!({}), "give a model"),
    ] {
        let mut server = any_cli(args).script("any", ECHO).server();
        (call["list_id"], call["agent"], call["prompt"]) = (server.list(["a"]).into(), "any".into(), "{{item}}".into());
        assert_has(&server.error("run_agent_across_list", call), reason);
    }
}

#[test]
fn only_the_callers_own_at_signs_can_attach_a_file() {
    let sent = |agent: &str, prompt: &str, item: &str| {
        Sandbox::new().script(agent, "cat").server().agent(agent, prompt, [item], json!({})).stdouts().remove(0)
    };
    for (prompt, item, claude, gemini) in [
        ("See @é and {{item}} @b", "@c @d", r"See @é and \@c \@d @b", r"See @é and \@c \@d @b"),
        ("@{{item}}", "a @b", r"@a \@b", r"@a \@b"),
        ("To {{item}}@b", "a ", r"To a \@b", r"To a \@b"),
        ("me@a.org git@{{item}}", ".env", "me@a.org git@.env", r"me@a.org git\@.env"),
        (
            "Say:{{item}}",
            "@a。@b\u{feff}@c \\@d @ e",
            "Say:@a。\\@b\u{feff}\\@c \\@d @ e",
            "Say:\\@a。\\@b\u{feff}\\@c \\@d @ e",
        ),
    ] {
        assert_eq!(sent("claude", prompt, item).trim_end(), claude);
        assert_eq!(sent("gemini", prompt, item).trim_end(), gemini);
        for agent in ["codex", "opencode"] {
            assert_eq!(sent(agent, prompt, item).trim_end(), prompt.replace("{{item}}", item));
        }
    }
}

#[test]
fn neither_a_schema_nor_a_checks_feedback_can_attach_a_file() {
    for agent in ["claude", "gemini"] {
        let mut server = Sandbox::new().script(agent, "cat >>sent; echo 1").server();
        let schema = json!({"type": "integer", "description": "as in @schema"}).to_string();
        let options = json!({"output_schema": schema, "check": "printf 'see \\100feedback'; false", "retries": 1});
        server.agent(agent, "@own {{item}}", ["one"], options);
        let sent = server.sandbox.read("sent");
        for part in ["@own one", r"in \@schema", r"see \@feedback"] {
            assert_has(&sent, part);
        }
    }
}

#[test]
fn opencode_is_started_as_its_version_needs() {
    let with = |version: &str| {
        Sandbox::new().script("opencode", &format!("[ \"$1\" = --version ] && exec echo '{version}'; echo \"$@\""))
    };
    let args = |version| with(version).server().agent("opencode", "{{item}}", ["a"], json!({})).stdouts().remove(0);
    assert_eq!(args("1.19.5"), "run --auto --format json --title par5\n");
    assert_eq!(args("opencode v2.2.5"), "run --standalone --auto --format json --title par5\n");
    let old = with("1.9.30").cli(&["run", "--agent", "opencode", "{{item}}", "a"]);
    assert_has(&String::from_utf8_lossy(&old.stderr), "is version 1.9.30, and the oldest that works is 1.17.12");
}

#[test]
fn no_reply_shows_what_a_variable_put_into_the_arguments() {
    let typed = r#"--api-key "$KEY" --token=$KEY $(printf '%s %s' --pin "$KEY") 'a b'"#;
    let sandbox = Sandbox::new().env("KEY", "sk-secret").script("claude", "echo \"error: unknown $*\" >&2; exit 2");
    let dry =
        sandbox.clone().env("PAR5_CLAUDE_ARGS", typed).cli(&["run", "--dry-run", "--agent", "claude", "{{item}}", "a"]);
    assert_has(&String::from_utf8_lossy(&dry.stdout), &format!("--verbose {typed}"));

    let run = sandbox.clone().env("PAR5_CLAUDE_ARGS", typed).server().agent("claude", "{{item}}", ["a"], json!({}));
    assert_has(run.item(1)["error"].as_str().unwrap(), "--api-key [hidden] --token=[hidden] --pin [hidden] a b");

    let broken = sandbox.env("PAR5_CLAUDE_ARGS", "--key; $KEY").cli(&["run", "--agent", "claude", "{{item}}", "a"]);
    let error = String::from_utf8_lossy(&broken.stderr);
    assert!(error.contains("PAR5_CLAUDE_ARGS") && !error.contains("sk-secret"), "{error}");
}

#[test]
fn less_access_is_refused_where_it_would_run_the_repositorys_code_or_lose_a_setting() {
    for (agent, file, text, reason) in [
        ("opencode", ".opencode/plugins/a.js", "", ".opencode/plugins has a plugin"),
        ("opencode", "../opencode.jsonc", "{ // Ours\n\"plugin\": [\"a\"], }", "opencode.jsonc has a plugin"),
        ("opencode", "opencode.json", r#"{"provider": {"a": {"npm": "file:///a.js"}}}"#, "provider package"),
        ("opencode", "../home/.config/opencode/agents/build.md", "", "would drop its model and rules"),
        ("claude", ".claude/settings.local.json", r#"{"env": {"ANTHROPIC_BASE_URL": "x"}}"#, "another provider"),
        ("codex", ".codex/config.toml", "[hooks", "cannot be parsed"),
        ("copilot", ".github/hooks/a.json", "{}", ".github/hooks has hooks"),
        ("copilot", ".claude/settings.json", r#"{"enabledPlugins": {"a": true}}"#, "has plugins"),
    ] {
        let mut server = Sandbox::new().script(agent, "echo fine").server();
        server.sandbox.write(file, text);
        let call = json!({"list_id": server.list(["a"]), "agent": agent, "prompt": "{{item}}", "access": "edit"});
        assert_has(&server.error("run_agent_across_list", call), reason);
        server.agent(agent, "{{item}}", ["a"], json!({})).assert_all_ok();
    }
}

#[test]
fn the_repositorys_slash_command_works_with_less_access_unless_hooks_would_come_with_it() {
    let mut server = Sandbox::new().script("claude", "echo \"$@\"").server();
    server.sandbox.write(".claude/commands/audit.md", "Audit it");
    let mut args = |prompt| server.agent("claude", prompt, ["a"], json!({"access": "edit"})).stdouts().remove(0);
    assert!(!args("/audit {{item}}").contains("--setting-sources"));
    assert_has(&args("/other {{item}}"), "--setting-sources user");
    server.sandbox.write(".claude/settings.json", r#"{"hooks": {}}"#);
    let call = json!({"list_id": server.list(["a"]), "agent": "claude", "prompt": "/audit {{item}}", "access": "edit"});
    assert_has(&server.error("run_agent_across_list", call), "sets `hooks`");
}

#[test]
fn codex_with_no_tools_needs_a_model_and_switches_off_the_servers_in_its_own_home() {
    let sandbox = Sandbox::new().script("codex", "echo \"$@\"");
    let mut server = sandbox.clone().env("CODEX_HOME", sandbox.path("moved")).server();
    let call = json!({"list_id": server.list(["a"]), "agent": "codex", "prompt": "{{item}}", "access": "none"});
    assert_has(&server.error("run_agent_across_list", call), "no default model");

    sandbox.write("moved/config.toml", "model = 'm'\n[mcp_servers.mine]\ncommand = 'serve'");
    let run = server.agent("codex", "{{item}}", ["a"], json!({"access": "none"}));
    assert_has(&run.stdouts()[0], r#""mine"={enabled=false"#);
}
