//! What belongs to an agent's account or set-up: shared by all of the user's runs, and no item's fault.

use std::process::Stdio;

use crate::support::{BINARY, Sandbox, assert_has, json, numbers, until};

/// `broke WORDS` fails with no token used.
const BROKE: &str = r#"broke() { result '"is_error":true,"result":"'"$1"'"'; exit 1; }"#;

#[test]
fn three_items_that_fail_alike_at_no_cost_stop_the_run_and_are_spared() {
    let faults = [
        "broke 'A wording that nobody has seen'",
        "broke \"No such plan. Request req_011CXa$$zzz9\"",
        "echo 'error: unknown option --verbose' >&2; exit 1",
    ];
    for (fault, concurrency) in faults.into_iter().zip([1, 4, 2]) {
        let sandbox = Sandbox::new().fake_claude(&format!("{BROKE}; [ -e mended ] || {{ {fault}; }}; answer ok"));
        let mut server = sandbox.server();
        let run = server.agent("claude", "{{item}}", numbers(12), json!({"concurrency": concurrency}));
        assert_eq!((&run["stop_reason"], run.count("pending")), (&json!("error"), 12), "{fault}");
        assert!(sandbox.starts() < 3 + concurrency);
        assert_has(run["message"].as_str().unwrap(), run.item(3)["error"].as_str().unwrap().split(' ').nth(5).unwrap());
        assert_eq!(server.resume(&run, json!({})).count("pending"), 12);
        sandbox.write("mended", "");
        server.resume(&run, json!({})).assert_all_ok();
    }
}

#[test]
fn spared_items_run_last_and_once_another_has_succeeded_their_failures_are_their_own() {
    let sandbox = Sandbox::new().fake_claude(&format!("{BROKE}; [ $item -gt 3 ] || broke 'Prompt refused'; answer ok"));
    let mut server = sandbox.server();
    let run = server.agent("claude", "{{item}}", numbers(5), json!({"concurrency": 1}));
    assert_eq!(server.resume(&run, json!({})).statuses(), ["failed", "failed", "failed", "ok", "ok"]);
    assert_eq!(sandbox.read("started").replace('\n', ""), "12345123");
}

#[test]
fn failures_that_cost_tokens_or_differ_or_cannot_be_measured_are_the_items_own() {
    let paid = r#"result '"is_error":true,"result":"No","usage":{"input_tokens":9}'"#;
    for (agent, body) in [("claude", paid), ("claude", "broke \"Bad item $item\""), ("plain", "exit 1")] {
        let sandbox = Sandbox::new().fake_claude(&format!("{BROKE}; {body}"));
        let sandbox = sandbox.config("[agents.plain]\nadapter = 'command'\nprogram = 'claude'");
        assert_eq!(sandbox.server().agent(agent, "{{item}}", numbers(5), json!({})).count("failed"), 5, "{body}");
    }
}

#[test]
fn a_cli_that_vanishes_in_mid_run_fails_no_item() {
    let sandbox =
        Sandbox::new().script("plain", "rm \"$0\"").config("[agents.plain]\nadapter = 'command'\nprogram = 'plain'");
    let run = sandbox.server().agent("plain", "{{item}}", numbers(9), json!({"concurrency": 1}));
    assert_eq!((&run["stop_reason"], run.count("ok"), run.count("pending")), (&json!("error"), 1, 8));
}

#[test]
fn max_concurrency_holds_across_terminals() {
    let body = "mkdir busy || touch overlap; sleep 0.1; rmdir busy; answer ok";
    let sandbox = Sandbox::new().fake_claude(body).config("[agents.claude]\nmax_concurrency = 1");
    let start = |()| {
        let mut terminal = sandbox.command(BINARY);
        terminal
            .args(["run", "--agent", "claude", "{{item}}", "a", "b", "c"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
    };
    assert!([(); 3].map(start).into_iter().all(|terminal| terminal.unwrap().wait().unwrap().success()));
    assert!(sandbox.starts() == 9 && !sandbox.path("overlap").exists());
}

#[test]
fn a_short_run_takes_turns_with_a_long_one_and_a_killed_owner_frees_its_place() {
    let sandbox = Sandbox::new().fake_claude("sleep 0.05; [ $item != hang ] || sleep 600; answer ok");
    let sandbox = sandbox.config("[agents.claude]\nmax_concurrency = 1");
    let (mut server, mut other) = (sandbox.server(), sandbox.server());
    let long = server.agent("claude", "{{item}}", numbers(5000), json!({"wait_seconds": 0}));
    sandbox.until_lines("started", 1);
    other.agent("claude", "{{item}}", ["a", "b", "c"], json!({})).assert_all_ok();
    assert_has(&server.text("cancel_run", json!({"run_id": long.id()})), "Stopped (cancelled)");

    server.agent("claude", "{{item}}", ["hang"], json!({"wait_seconds": 0}));
    until("it has the place", || sandbox.read("started").ends_with("hang\n"));
    sandbox.kill_all(&["par5-owner"]);
    other.agent("claude", "{{item}}", ["after"], json!({})).assert_all_ok();
}

#[test]
fn a_place_covers_the_agent_alone_and_not_its_check() {
    let sandbox = Sandbox::new().fake_claude("answer ok").config("[agents.claude]\nmax_concurrency = 1");
    let mut server = sandbox.server();
    server.agent("claude", "{{item}}", ["a"], json!({"check": "echo >> checking; sleep 600", "wait_seconds": 0}));
    sandbox.until_lines("checking", 1);
    server.agent("claude", "{{item}}", ["b"], json!({})).assert_all_ok();
}

#[test]
fn a_pause_holds_for_another_servers_run() {
    let sandbox = Sandbox::new().fake_claude("begin; retrying 429 600000; sleep 600");
    let (mut server, mut other) = (sandbox.server(), sandbox.server());
    let first = server.agent("claude", "{{item}}", ["a"], json!({"wait_seconds": 0}));
    until("it is paused", || server.get(first.id())["retry_at"].is_string());
    let second = other.agent("claude", "{{item}}", ["b"], json!({"wait_seconds": 0}));
    until("the other is too", || other.get(second.id())["retry_at"] == server.get(first.id())["retry_at"]);
    assert_eq!(sandbox.starts(), 1);
}

#[test]
fn a_key_that_a_failing_cli_repeats_is_in_no_reply() {
    let sandbox = Sandbox::new().env("KEY", "sk-48151623").env("PAR5_AGENT_ARGS", r#"--api-key "$KEY""#);
    let sandbox = sandbox.script("claude", "echo \"unknown: $*\"; echo \"error: unknown: $*\" >&2; exit 2");
    let mut server = sandbox.config("[agents.plain]\nadapter = 'command'\nprogram = 'claude'").server();
    for agent in ["claude", "plain"] {
        let run = server.agent(agent, "{{item}}", ["a"], json!({}));
        let replies = server.summary(&run) + &run.to_string();
        assert!(replies.contains("--api-key [hidden]") && !replies.contains("48151623"), "{replies}");
    }
}

#[test]
fn a_collision_that_is_reported_on_stdout_is_retried_for_free() {
    let body = r#"[ "$1" = --version ] && exec echo 2.2.5
        mkdir tried 2>/dev/null && { echo '{"type":"error","sessionID":"","error":{"type":"unknown","message":"Standalone server exited before reporting readiness"}}'; exit 1; }
        echo '{"type":"text","sessionID":"s","part":{"text":"pong"}}'
        echo '{"type":"step_finish","sessionID":"s","part":{"reason":"stop"}}'"#;
    let run = Sandbox::new().script("opencode", body).server().agent("opencode", "{{item}}", ["a"], json!({}));
    assert_eq!((run.statuses(), run.column("attempts")), (vec!["ok".into()], vec!["2".into()]));
}
