//! An attempt's steps: work that is done is never paid for again, and checks take turns.

use crate::support::{Sandbox, Server, assert_has, json, numbers, until};

const CHECK_WAITS: &str = "echo $item >> ~/checking; until [ -e ~/go ]; do sleep 0.02; done; grep -q done f$item";

#[test]
fn a_cancel_or_a_crash_in_the_check_repeats_the_check_alone() {
    let stops: [fn(&mut Server, &str); 2] = [
        |server, id| drop(server.text("cancel_run", json!({"run_id": id}))),
        |server, _| server.sandbox.kill_all(&["par5-mcp", "par5-owner", "par5-guard"]),
    ];
    for (stop, worktree) in stops.into_iter().flat_map(|stop| [(stop, false), (stop, true)]) {
        let sandbox = Sandbox::new()
            .fake_claude("echo >> ~/paid; echo done > f$item; answer \"did $item\"")
            .repository("touch a");
        let mut server = sandbox.server();
        let options = json!({"check": CHECK_WAITS, "check_concurrency": 1, "worktree": worktree, "wait_seconds": 0});
        let run = server.agent("claude", "{{item}}", numbers(2), options);
        until("both have answered", || server.get(run.id()).column("output") == ["did 1", "did 2"]);
        sandbox.until_lines("../home/checking", 1);
        stop(&mut server, run.id());

        let mut server = sandbox.server();
        assert_eq!(server.get(run.id()).statuses(), ["interrupted"; 2]);
        sandbox.write("../home/go", "");
        // Even with nothing left to spend.
        let run = server.resume(&run, json!({"max_cost_usd": 0.5}));
        run.assert_all_ok();
        assert_eq!((sandbox.read("../home/paid").len(), run.column("attempts")), (2, vec!["1".to_owned(); 2]));
        assert_eq!(
            (run.column("output"), &run["usage"]["cost_usd"]),
            (vec!["did 1".into(), "did 2".into()], &json!(0.5))
        );
    }
}

#[test]
fn work_that_was_lost_with_its_worktree_is_done_again_and_not_checked() {
    let sandbox = Sandbox::new().repository("touch a");
    let mut server = sandbox.server();
    let check = "echo >> ~/checking; [ -e ~/go ] || sleep 600";
    let run =
        server.shell_with("echo done > f$item", ["1"], json!({"check": check, "worktree": true, "wait_seconds": 0}));
    sandbox.until_lines("../home/checking", 1);
    sandbox.kill_all(&["par5-mcp", "par5-owner", "par5-guard"]);
    sandbox.sh("touch ~/go; rm -rf ~/.local/state/par5/runs/*/git/par5-*");
    let run = sandbox.server().resume(&run, json!({}));
    assert_eq!((&run.item(1)["status"], &run.item(1)["changes"]["paths"]), (&json!("ok"), &json!(["f1"])));
}

#[test]
fn an_agent_is_told_of_a_check_that_timed_out() {
    let body = "case $item in *'time limit of 5 s'*'so far'*) touch fixed;; esac; answer ok";
    let options = json!({"check": "echo so far; [ -e fixed ] || sleep 600", "timeout_seconds": 5, "retries": 1});
    Sandbox::new().fake_claude(body).server().agent("claude", "{{item}}", ["a"], options).assert_all_ok();
}

#[test]
fn checks_take_turns_and_the_wait_for_one_counts_against_no_timeout() {
    let mut server = Server::start();
    let options =
        json!({"check": "mkdir turn && sleep 0.7 && rmdir turn", "check_concurrency": 1, "timeout_seconds": 4});
    server.shell_with("echo $item >> worked", numbers(8), options).assert_all_ok();
    let list = server.list(["a"]);
    let call = json!({"list_id": list, "command": "true", "check_concurrency": 2});
    assert_has(&server.error("run_shell_across_list", call), "check_concurrency needs a check");
}

#[test]
fn an_item_that_its_check_cannot_take_is_not_paid_for() {
    let sandbox = Sandbox::new().fake_claude("answer ok");
    let run = sandbox.server().agent("claude", "{{item}}", ["2", "two"], json!({"check": "[ $(($item + 1)) = 3 ]"}));
    assert_eq!((run.statuses(), sandbox.starts()), (vec!["ok".into(), "failed".into()], 1));
}

#[test]
fn a_drain_lets_running_items_finish_with_their_checks_and_starts_no_other() {
    let sandbox = Sandbox::new();
    let (mut server, mut other) = (sandbox.server(), sandbox.server());
    let options = json!({"concurrency": 2, "check": "echo $item >> checked", "wait_seconds": 0});
    let run = server.shell_with("echo $item >> started; until [ -e go ]; do sleep 0.02; done", numbers(5), options);
    sandbox.until_lines("started", 2);
    let drain = other.send_call("cancel_run", json!({"run_id": run.id(), "drain": true}));
    until("the owner has heard", || server.summary(&run).contains("Draining"));
    sandbox.write("go", "");
    other.receive(drain);
    let run = server.finish(run.id());
    assert_eq!((&run["stop_reason"], run.count("ok"), run.count("pending")), (&json!("cancelled"), 2, 3));
    server.resume(&run, json!({"concurrency": 3})).assert_all_ok();
    assert_eq!((sandbox.starts(), sandbox.read("checked").lines().count()), (5, 5));
}

#[test]
fn failures_that_a_pilot_does_not_reach_stay_failures() {
    let mut server = Server::start();
    let run = server.shell("[ -e mended$item ]", numbers(5));
    server.sandbox.write("mended1", "");
    let run = server.resume(&run, json!({"retry_failed": true, "max_items": 1}));
    assert_eq!(run.statuses(), ["ok", "failed", "failed", "failed", "failed"]);
}

#[test]
fn a_conversation_that_is_gone_gives_way_to_a_new_one_with_no_retry_spent() {
    let body = r#"case "$*" in *--resume*) echo 'No conversation found with session ID: talk1' >&2; exit 1;; esac
        begin; case $item in *'not accepted'*) touch made;; esac; answer ok"#;
    let sandbox = Sandbox::new().fake_claude(body);
    sandbox.server().agent("claude", "{{item}}", ["a"], json!({"check": "[ -e made ]", "retries": 1})).assert_all_ok();
    assert_eq!(sandbox.starts(), 3);
}

#[test]
fn a_long_answer_is_kept_whole_from_a_cli_that_does_not_wait_for_its_pipe() {
    // Like Node at exit, it drops what does not fit.
    let body = r#"{ printf '{"type":"result","subtype":"success","is_error":false,"result":"'; head -c $item /dev/zero | tr '\0' x; echo 'end"}'; } > long$PAR5_INDEX
        exec dd if=long$PAR5_INDEX bs=4M oflag=nonblock status=none"#;
    let sandbox = Sandbox::new().fake_claude(body);
    let items: Vec<_> = ["2700000"].into_iter().chain(["100000"; 39]).collect();
    let run = sandbox.server().agent("claude", "{{item}}", items, json!({"concurrency": 40}));
    run.assert_all_ok();
    assert!(sandbox.read(sandbox.record(run.id()).join("journal.jsonl")).len() < 200_000);

    std::fs::remove_dir_all(run["output_dir"].as_str().unwrap()).unwrap();
    let whole = "x".repeat(2_700_000) + "end";
    assert!(sandbox.cli(&["show", run.id(), "--index", "1"]).stdout == whole.as_bytes());
    assert!(String::from_utf8(sandbox.cli(&["export", run.id()]).stdout).unwrap().contains(&whole));
    assert!(sandbox.cli(&["run", "--agent", "claude", "{{item}}", "2700000"]).stdout == (whole + "\n").as_bytes());
    assert_eq!(
        sandbox.server().json("get_run", json!({"run_id": run.id(), "match": "xend"}))["items"][39]["index"],
        40
    );
}
