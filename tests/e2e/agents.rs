//! Running agents: what reaches the CLI, what comes back, and a CLI that misbehaves.

use crate::support::{BINARY, Sandbox, Server, Value, assert_has, json, merged, numbers};

fn refusal(server: &mut Server, options: Value) -> String {
    let arguments = json!({"list_id": server.list(["a", "b"]), "agent": "claude", "prompt": "{{item}}"});
    let error = server.error("run_agent_across_list", merged(arguments, options));
    assert_eq!(server.sandbox.starts(), 0);
    error
}

#[test]
fn the_reply_shows_answers_and_spending_and_the_files_keep_the_rest() {
    let denied = r#"',"permission_denials":[{"tool_name":"Write","tool_input":{"file_path":"a.txt"}}]'"#;
    let mut server =
        Sandbox::new().fake_claude(&format!("begin; echo noise >&2; answer \"did $item\" 0.25 {denied}")).server();
    let run = server.agent("claude", "{{item}}", ["a", "b"], json!({}));
    assert_eq!(run["usage"], json!({"input_tokens": 200, "output_tokens": 20, "cached_tokens": 40, "cost_usd": 0.5}));
    assert_eq!(run.stdouts(), ["did a\n", "did b\n"]);
    let reply = server.summary(&run);
    for part in
        ["Completed 2 agents", "Used 200 input tokens (20% cached), 20 output, $0.50.", "ok: did b", "denied: Write"]
    {
        assert_has(&reply, part);
    }
    assert!(!reply.contains("noise"));
    assert_has(&server.text("read_output", json!({"run_id": run.id(), "index": 1, "stream": "events"})), "\"init\"");

    std::fs::remove_dir_all(run["output_dir"].as_str().unwrap()).unwrap();
    assert_eq!(server.sandbox.server().text("read_output", json!({"run_id": run.id(), "index": 2})), "did b");
    let many = server.agent("claude", "{{item}}", numbers(30), json!({}));
    for part in ["Actions denied:\n  1 1, 2 2", "Answers:\n  1 1: did 1\n"] {
        assert_has(&server.summary(&many), part);
    }
}

#[test]
fn a_prompt_arrives_whole_on_stdin_whatever_it_starts_with() {
    let sandbox = Sandbox::new().script("claude", "cat; echo \"$@\" >&2");
    let items = ["--help".into(), "- fix $& this".into(), "---\ntitle: {{item}}".into(), "x".repeat(300_000)];
    let run = sandbox.server().agent("claude", "{{item}}", &items, json!({"model": "it's"}));
    assert_eq!(run.stdouts(), items.map(|item| item + "\n"));
    assert!(run.stderrs().iter().all(|args| args.contains("--model it's") && args.len() < 200));
}

#[test]
fn an_agent_that_never_reads_a_long_prompt_blocks_nothing() {
    let run = Sandbox::new().script("claude", "echo fine").server().agent(
        "claude",
        "{{item}}",
        ["x".repeat(300_000)],
        json!({}),
    );
    run.assert_all_ok();
}

#[test]
fn an_agent_that_hangs_after_answering_is_ok_and_one_that_hangs_before_times_out() {
    let body = "begin; setsid sleep 600 & [ $item = before ] || answer kept; echo 'Update available'; sleep 600";
    let mut server = Sandbox::new().config("agent_idle_seconds = 6").fake_claude(body).server();
    let run = server.agent("claude", "{{item}}", ["after", "before"], json!({}));
    assert_eq!(run.statuses(), ["ok", "timed_out"]);
    assert_eq!((&run.item(1)["output"], &run["usage"]["cost_usd"]), (&json!("kept"), &json!(0.25)));
    assert_has(&server.summary(&run), "Timed out after 6 s without output");
    assert_has(&server.summary(&run), "1 attempt reported no usage");
    server.assert_no_strays();
}

#[test]
fn an_answer_printed_on_being_stopped_does_not_count() {
    let mut server = Sandbox::new().fake_claude("trap 'answer late; exit 0' TERM; begin; sleep 600 & wait").server();
    assert_eq!(server.agent("claude", "{{item}}", ["a"], json!({"timeout_seconds": 1})).statuses(), ["timed_out"]);
}

#[test]
fn five_silent_timeouts_in_a_row_stop_the_run() {
    let mut server = Sandbox::new().config("agent_idle_seconds = 0.1").fake_claude("sleep 600").server();
    let run = server.agent("claude", "{{item}}", numbers(9), json!({"concurrency": 1}));
    assert_eq!((&run["stop_reason"], run.count("timed_out")), (&json!("max_failures"), 5));
}

/// The stray is busy in `exec` as its item ends, which is when it is hardest to recognise.
#[test]
fn what_an_agent_leaves_in_the_background_ends_with_its_item() {
    let body = "if [ -e pid ] && kill -0 $(cat pid); then answer alive; else answer gone; fi
        setsid env env env env env env env env env env env env sleep 600 >/dev/null 2>&1 & echo $! > pid";
    let mut server = Sandbox::new().fake_claude(body).server();
    assert_eq!(
        server.agent("claude", "{{item}}", numbers(60), json!({"concurrency": 1})).column("output"),
        ["gone"; 60]
    );
}

#[test]
fn exit_0_is_not_success() {
    let body = "case $item in error) refuse 400;; half) begin;; esac; exit 0";
    let run =
        Sandbox::new().fake_claude(body).server().agent("claude", "{{item}}", ["error", "half", "mute"], json!({}));
    assert_eq!(run.statuses(), ["failed"; 3]);
    let errors = run.column("error");
    assert!(errors[0].contains("400") && errors[1] != errors[2], "{errors:?}");
}

#[test]
fn an_adapter_can_remove_a_variable_and_the_settings_can_add_one() {
    let sandbox = Sandbox::new().env("CLAUDECODE", "1").config("[agents.claude]\nenv = { EXTRA = 'given' }");
    let run = sandbox.fake_claude("answer \"${CLAUDECODE-unset} $EXTRA\"").server().agent(
        "claude",
        "{{item}}",
        ["a"],
        json!({}),
    );
    assert_eq!(run.column("output"), ["unset given"]);
}

#[test]
fn an_agent_cannot_start_agents_even_through_a_client_that_strips_the_environment() {
    let nested = format!("env -i PATH=$PATH HOME=$HOME TMPDIR=$TMPDIR XDG_CACHE_HOME=$XDG_CACHE_HOME '{BINARY}' run");
    let body = format!(
        "[ $item = inner ] || {{ {nested} 'echo $item' shell > shell; {nested} --agent claude '{{{{item}}}}' inner 2> nested; }}; answer ok"
    );
    let sandbox = Sandbox::new().fake_claude(&body);
    sandbox.server().agent("claude", "{{item}}", ["outer"], json!({})).assert_all_ok();
    assert_eq!((sandbox.starts(), &*sandbox.read("shell")), (1, "shell\n"));
    assert_has(&sandbox.read("nested"), "max_depth is 1");
    sandbox.clone().config("max_depth = 2").server().agent("claude", "{{item}}", ["outer"], json!({})).assert_all_ok();
    assert_eq!(sandbox.starts(), 3);
}

#[test]
fn a_cli_that_cannot_run_is_one_error_before_anything_starts() {
    let sandbox = Sandbox::new();
    let bin = sandbox.root.join("bin");
    let error = refusal(&mut sandbox.clone().env("PATH", &bin).server(), json!({}));
    assert_has(&error, &format!("`claude` is not on PATH ({})", bin.display()));
    assert_has(&error, "agents.claude.program");
    for line in ["#!/no/such/node", "#!/usr/bin/env no-such-node"] {
        let sandbox =
            sandbox.clone().script("far", "").config(format!("[agents.claude]\nprogram = '{}/far'", bin.display()));
        std::fs::write(bin.join("far"), line).unwrap();
        assert_has(&refusal(&mut sandbox.server(), json!({})), "the interpreter on its #! line");
    }
}

#[test]
fn costly_slips_are_refused_before_anything_starts() {
    let sandbox = Sandbox::new()
        .fake_claude("answer x")
        .config("[agents.claude]\naccess = 'edit'")
        .env("PAR5_DISABLE_CODEX", "1");
    sandbox.write("par5.toml", "[agents.local]\nadapter = 'command'");
    let mut server = sandbox.server();
    for (options, message) in [
        (json!({"access": "full"}), "above the ceiling"),
        (json!({"agent": "codex"}), "PAR5_DISABLE_CODEX"),
        (json!({"agent": "local"}), "par5.toml is not read unless"),
        (json!({"prompt": "fix $item"}), "{{item}}"),
        (json!({"prompt": "fix {{ item }}"}), "no spaces"),
        (json!({"check": "if true; then echo $item"}), "not valid shell"),
        (json!({"prompt": " "}), "the prompt is empty"),
        (json!({"check": "test {{item}}"}), "in the check"),
        (json!({"output_schema": "{"}), "not JSON"),
        (json!({"output_schema": {"type": "objekt"}}), "not a valid JSON Schema"),
    ] {
        assert_has(&refusal(&mut server, options), message);
    }
}

#[test]
fn a_collision_at_start_up_is_retried_for_free() {
    let body = r#"mkdir tried$PAR5_INDEX 2>/dev/null && [ $((PAR5_INDEX % 2)) = 0 ] && { echo 'Error: database is locked' >&2; exit 1; }
        echo '{"type":"text","sessionID":"s","part":{"text":"pong"}}'
        echo '{"type":"step_finish","sessionID":"s","part":{"reason":"stop"}}'"#;
    let run = Sandbox::new().script("opencode", body).server().agent("opencode", "{{item}}", numbers(10), json!({}));
    run.assert_all_ok();
    assert_eq!(run.column("attempts"), ["1", "2"].repeat(5));
}

#[test]
fn an_answer_is_held_to_the_schema_and_a_retry_is_told_what_was_wrong() {
    let schema = json!({"type": "object", "properties": {"size": {"type": "integer"}}, "required": ["size"]});
    let body = r#"prompt=$(cat); case $prompt in
        *'is not of type'*) echo '{"size": 2}';;
        *fenced*'"required"'*) printf 'See [1]:\n```json\n{"size": 1}\n```\nDone.';;
        *wrong*) echo '{"size": "two"}';;
        *) echo 'no idea';; esac"#;
    let sandbox = Sandbox::new().script("plain", body).config("[agents.plain]\nadapter = 'command'\nprogram = 'plain'");
    let run = sandbox.server().agent(
        "plain",
        "{{item}}",
        ["fenced", "wrong", "prose"],
        json!({"output_schema": schema, "retries": 1}),
    );
    assert_eq!(run.column("answer"), [r#"{"size":1}"#, r#"{"size":2}"#, ""]);
    assert_eq!(run.item(3)["error"], "failed the schema: the answer holds no JSON");
}

#[test]
fn after_a_failed_check_the_agent_carries_on_in_the_same_conversation_even_across_a_restart() {
    let body = r#"begin; case "$* $item" in *'--resume talk1'*task*'no file yet'*) touch made;; esac; answer done"#;
    let sandbox = Sandbox::new().fake_claude(body);
    let check = "[ -e made ] || { echo no file yet; false; }";
    let run = sandbox.server().agent("claude", "task {{item}}", ["a"], json!({"check": check}));
    assert_eq!(run.statuses(), ["failed"]);
    sandbox.server().resume(&run, json!({"retry_failed": true})).assert_all_ok();
    std::fs::remove_file(sandbox.path("made")).unwrap();
    let run = sandbox.server().agent("claude", "task {{item}}", ["a"], json!({"check": check, "retries": 3}));
    assert_eq!((run.statuses(), run.column("attempts")), (vec!["ok".to_owned()], vec!["2".to_owned()]));
}
