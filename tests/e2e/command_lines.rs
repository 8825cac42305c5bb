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
    ] {
        let args = args_with(agent, &format!("{users} --kept"), json!({"access": "read_only"}));
        let kept: Vec<_> = args.split(' ').filter(|arg| users.split(' ').any(|theirs| theirs == *arg)).collect();
        let ours_too = ["--tools", "--allowed-mcp-server-names", "--agent"];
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
        ("[]", json!({"model": "big"}), "have no {{model}}"),
        ("[]", json!({"max_cost_usd": 1}), "reports no usage"),
        (r#"["{{model}}"]"#, json!({}), "give a model"),
    ] {
        let mut server = any_cli(args).script("any", ECHO).server();
        (call["list_id"], call["agent"], call["prompt"]) = (server.list(["a"]).into(), "any".into(), "{{item}}".into());
        assert_has(&server.error("run_agent_across_list", call), reason);
    }
}
