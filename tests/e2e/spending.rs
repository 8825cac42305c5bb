//! What stops a bill: auth failures, rate limits, caps and ceilings.

use crate::support::{Sandbox, assert_has, json, numbers, until};

const CODEX: &str = r#"cat >/dev/null; echo >> started
    echo '{"type":"item.completed","item":{"id":"0","type":"agent_message","text":"pong"}}'
    echo '{"type":"turn.completed","usage":{"input_tokens":1000000,"cached_input_tokens":500000,"output_tokens":100000}}'"#;

#[test]
fn an_auth_failure_stops_the_run_at_once_and_blames_no_item() {
    let sandbox = Sandbox::new().fake_claude("begin; [ -e key ] || { retrying 401 500; sleep 600; }; answer ok");
    let mut server = sandbox.server();
    let run = server.agent("claude", "{{item}}", numbers(40), json!({"retries": 2}));
    assert_eq!((&run["stop_reason"], run.count("pending")), (&json!("auth"), 40));
    assert!(sandbox.starts() <= 10);
    assert_has(&server.summary(&run), "Claude could not sign in");
    sandbox.write("key", "");
    server.resume(&run, json!({})).assert_all_ok();
}

#[test]
fn a_rate_limit_pauses_every_run_of_the_agent_and_spends_no_retry() {
    let body = "begin; if [ -e limit ]; then refuse 429; exit 1; fi; answer 'mind the rate limit (429)'";
    let sandbox = Sandbox::new().fake_claude(body);
    sandbox.write("limit", "");
    let mut server = sandbox.server();
    let runs = [100, 5].map(|count| {
        let run = server.agent("claude", "{{item}}", numbers(count), json!({"wait_seconds": 0}));
        until("the run is paused", || server.get(run.id())["retry_at"].is_string());
        run
    });
    assert!(sandbox.starts() < 20, "{}", sandbox.starts());
    std::fs::remove_file(sandbox.path("limit")).unwrap();
    for run in runs {
        server.finish(run.id()).assert_all_ok();
    }
}

#[test]
fn a_limit_that_will_last_stops_the_run_and_says_until_when() {
    let sandbox = Sandbox::new()
        .fake_claude("begin; [ $item -lt 3 ] || [ -e lifted ] || { retrying 429 7200000; sleep 600; }; answer ok");
    let mut server = sandbox.server();
    let run = server.agent("claude", "{{item}}", numbers(6), json!({"concurrency": 1}));
    assert_eq!((&run["stop_reason"], run.count("ok"), run.count("pending")), (&json!("rate_limit"), 2, 4));
    assert_has(&server.summary(&run), &format!("until {}", run["retry_at"].as_str().unwrap()));
    sandbox.write("lifted", "");
    server.resume(&run, json!({})).assert_all_ok();
}

#[test]
fn a_cap_is_not_overshot_by_a_wave_and_a_higher_one_finishes_the_run() {
    for (cap, low, high) in [("max_cost_usd", json!(0.3), json!(9)), ("max_total_tokens", json!(300), json!(9000))] {
        let sandbox = Sandbox::new().fake_claude("answer ok 0.1");
        let mut server = sandbox.server();
        let run = server.agent("claude", "{{item}}", numbers(20), json!({cap: low}));
        assert_eq!((&run["stop_reason"], run.count("ok"), sandbox.starts()), (&json!("budget"), 3, 3));
        assert_has(&server.summary(&run), "1870 tokens, $1.70.");
        assert_has(&server.summary(&run), &format!("{cap}=<higher>)"));
        assert_eq!((&server.resume(&run, json!({}))["stop_reason"], sandbox.starts()), (&json!("budget"), 3));
        let run = server.resume(&run, json!({cap: high}));
        assert_eq!((run.count("ok"), &run["usage"]["cost_usd"]), (20, &json!(2.0)));
    }
}

#[test]
fn a_call_can_lower_the_ceiling_and_not_raise_it() {
    let mut server = Sandbox::new().fake_claude("answer ok").config("[agents.claude]\nmax_cost_usd = 1").server();
    for (options, ok) in [(json!({}), 4), (json!({"max_cost_usd": 0.5}), 2), (json!({"max_cost_usd": 50}), 4)] {
        let run = server.agent("claude", "{{item}}", numbers(9), options);
        assert_eq!(run.count("ok"), ok);
        let run = server.resume(&run, json!({"max_cost_usd": 50}));
        assert_eq!(run.count("ok"), 4);
        assert_has(&server.summary(&run), "the ceiling in par5.toml");
    }
}

#[test]
fn a_cap_that_cannot_be_measured_is_refused_and_prices_make_it_measurable() {
    let sandbox = Sandbox::new().script("codex", CODEX).config("[agents.plain]\nadapter = 'command'\nprogram = 'cat'");
    let mut server = sandbox.server();
    let list = server.list(numbers(9));
    for (agent, cap, fix) in
        [("codex", "max_cost_usd", "agents.codex.prices"), ("plain", "max_total_tokens", "max_items")]
    {
        assert_has(
            &server
                .error("run_agent_across_list", json!({"list_id": list, "agent": agent, "prompt": "{{item}}", cap: 5})),
            fix,
        );
    }
    sandbox.config("[agents.codex]\nprices = { input = 2, cached = 0.5, output = 10.0 }");
    let run = server.agent("codex", "{{item}}", numbers(9), json!({"max_cost_usd": 4}));
    assert_eq!((run.count("ok"), &run.item(1)["usage"]["cost_usd"]), (2, &json!(2.25)));
}

#[test]
fn max_concurrency_holds_across_runs() {
    let body = "mkdir busy$$; count=$(ls -d busy* 2>/dev/null | wc -l); sleep 0.1; rmdir busy$$; answer $count";
    let mut server = Sandbox::new().fake_claude(body).config("[agents.claude]\nmax_concurrency = 2").server();
    let runs = [(); 3].map(|()| server.agent("claude", "{{item}}", numbers(6), json!({"wait_seconds": 0})));
    let counts: Vec<_> = runs.iter().flat_map(|run| server.finish(run.id()).column("output")).collect();
    assert!(counts.len() == 18 && counts.iter().all(|count| count == "1" || count == "2"), "{counts:?}");
}

#[test]
fn a_pilot_estimates_the_rest() {
    let mut server = Sandbox::new().fake_claude("answer ok").server();
    let run = server.agent("claude", "{{item}}", numbers(42), json!({"max_items": 2}));
    let reply = server.summary(&run);
    assert_has(&reply, "Estimate for the other 40: about ");
    assert_has(&reply, "4400 tokens, $10.00.");
}

#[test]
fn spending_survives_a_kill_in_mid_attempt() {
    let message = r#"{"type":"assistant","session_id":"s","message":{"id":"m","content":[],"usage":{"input_tokens":70,"output_tokens":7}}}"#;
    let sandbox = Sandbox::new().fake_claude(&format!("echo '{message}'; sleep 600"));
    let mut server = sandbox.server();
    let run = server.agent("claude", "{{item}}", ["a"], json!({"wait_seconds": 0}));
    until("usage is reported", || server.get(run.id())["usage"]["input_tokens"] == 70);
    server.kill(false);
    assert_eq!(sandbox.server().get(run.id()).item(1)["usage"]["output_tokens"], 7);
}

#[test]
fn tokens_that_came_with_no_cost_still_count_against_the_cap() {
    let message =
        r#"{"type":"assistant","session_id":"s","message":{"id":"m","content":[],"usage":{"input_tokens":220}}}"#;
    let mut server = Sandbox::new().fake_claude(&format!("[ $item = 2 ] && answer ok || echo '{message}'")).server();
    let run = server.agent("claude", "{{item}}", numbers(9), json!({"max_cost_usd": 1}));
    assert_eq!((&run["stop_reason"], run.count("ok"), run.count("failed")), (&json!("budget"), 1, 2));
    assert_has(&server.summary(&run), "$0.25 plus the unreported cost of 440 of those tokens");
}

#[test]
fn a_misspelt_agent_table_does_not_silently_drop_its_ceilings() {
    for table in ["Claude", "cluade", "claude-code"] {
        let sandbox = Sandbox::new().fake_claude("answer ok").config(format!("[agents.{table}]\nmax_cost_usd = 1"));
        let refused = sandbox.cli(&["run", "--agent", "claude", "{{item}}", "a"]);
        assert_has(&String::from_utf8_lossy(&refused.stderr), "Rename it to claude");
        assert_eq!(sandbox.starts(), 0);
    }
    let mut server = Sandbox::new().fake_claude("answer ok").config("[agents.gone]\nmodel = 'm'").server();
    let notes = server.agent("claude", "no placeholder", numbers(2), json!({}))["notes"].to_string();
    assert_has(&notes, "[agents.gone] in par5.toml names no agent");
    assert_has(&notes, "every agent gets the same text");
}

#[test]
fn a_check_whose_program_is_missing_stops_the_run_unless_the_agents_supply_it() {
    let sandbox =
        Sandbox::new().fake_claude("case $item in *'not accepted'*) ln -s /bin/sh made$PAR5_INDEX;; esac; answer ok");
    let mut server = sandbox.server();
    let run = server.agent("claude", "{{item}}", numbers(30), json!({"check": "pytst $item", "concurrency": 1}));
    assert_eq!((&run["stop_reason"], sandbox.starts()), (&json!("max_failures"), 3));
    server.agent("claude", "{{item}}", numbers(8), json!({"check": "./made$item", "retries": 1})).assert_all_ok();
}

#[test]
fn a_cap_that_no_attempt_gives_a_measure_for_stops_the_run() {
    let message =
        r#"{"type":"assistant","session_id":"s","message":{"id":"m","content":[],"usage":{"input_tokens":900000}}}"#;
    let cases = [
        (format!("echo '{message}'"), "max_cost_usd", json!({"max_cost_usd": 1})),
        ("begin; refuse 40$((item % 2 * 9))".into(), "max_total_tokens", json!({"max_total_tokens": 9})),
        ("begin; sleep 600".into(), "max_total_tokens", json!({"max_total_tokens": 9, "timeout_seconds": 1})),
    ];
    for (body, cap, options) in cases {
        let sandbox = Sandbox::new().fake_claude(&format!("[ -e mended ] && {{ answer ok 0.000001; exit; }}; {body}"));
        let mut server = sandbox.server();
        let run = server.agent("claude", "{{item}}", numbers(9), options);
        assert_eq!((&run["stop_reason"], run.count("pending")), (&json!("budget"), 6));
        assert_has(&server.summary(&run), &format!("so {cap} cannot be kept"));
        assert!(!server.summary(&run).contains("<higher>"));
        sandbox.write("mended", "");
        assert_eq!(server.resume(&run, json!({"max_total_tokens": 9_000_000, "timeout_seconds": 0})).count("ok"), 6);
    }
}

#[test]
fn failures_stay_failures_when_the_cap_lets_none_run_again() {
    let mut server = Sandbox::new().fake_claude("answer ok").server();
    let run = server.agent("claude", "{{item}}", numbers(2), json!({"max_cost_usd": 0.5, "check": "false"}));
    let error = server.error("resume_run", json!({"run_id": run.id(), "retry_failed": true}));
    assert_has(&error, "Spending reached max_cost_usd (0.5)");
    assert_eq!(server.get(run.id()).statuses(), ["failed"; 2]);
}

#[test]
fn an_item_that_is_always_refused_is_named_and_holds_up_no_other() {
    let mut server = Sandbox::new().fake_claude("[ $item = 2 ] && refuse 401 || answer ok").server();
    let run = server.agent("claude", "{{item}}", numbers(5), json!({"concurrency": 1}));
    assert_has(&server.summary(&run), "could not sign in, at item 2");
    assert_eq!(server.resume(&run, json!({})).statuses(), ["ok", "pending", "ok", "ok", "ok"]);
}

#[test]
fn a_resume_keeps_to_an_access_ceiling_that_was_lowered_meanwhile() {
    let sandbox = Sandbox::new().fake_claude("case $* in *acceptEdits*) answer edit;; *) answer full;; esac");
    let mut server = sandbox.server();
    let run = server.agent("claude", "{{item}}", numbers(2), json!({"max_items": 1}));
    sandbox.config("[agents.claude]\naccess = 'edit'");
    let run = server.resume(&run, json!({}));
    assert_eq!(run.column("output"), ["full", "edit"]);
    assert_has(&server.summary(&run), "access is now edit");
}

#[test]
fn a_run_says_when_it_waits_for_another_to_free_the_agent() {
    let body = "until [ -e go ]; do sleep 0.02; done; answer ok";
    let sandbox = Sandbox::new().fake_claude(body).config("[agents.claude]\nmax_concurrency = 1");
    let mut server = sandbox.server();
    server.agent("claude", "{{item}}", ["first"], json!({"wait_seconds": 0}));
    sandbox.until_lines("started", 1);
    let run = server.agent("claude", "{{item}}", ["second"], json!({"wait_seconds": 0}));
    until("it says why", || server.summary(&run).contains("Waiting for other runs"));
    sandbox.write("go", "");
    assert!(server.finish(run.id())["message"].is_null());
}
