//! Runs that outlive their client.

use crate::support::{Run, Sandbox, Server, Signal, assert_has, json, numbers, signal, until};

const WAITS_FOR_GO: &str = "echo >> started; until [ -e go ]; do sleep 0.02; done; echo did $item";

#[test]
fn however_its_server_ends_a_detached_run_goes_on_and_a_new_server_collects_it() {
    let endings: [fn(&mut Server); 3] =
        [Server::close_stdin, |server| signal(server.pid(), Signal::TERM), |server| server.kill(true)];
    for end in endings {
        let sandbox = Sandbox::new();
        let mut server = sandbox.server();
        let run =
            server.shell_with(WAITS_FOR_GO, numbers(3), json!({"detach": true, "concurrency": 2, "wait_seconds": 0}));
        sandbox.until_lines("started", 2);
        end(&mut server);
        server.exit_status();
        let mut server = sandbox.server();
        let seen = server.get(run.id());
        assert_eq!((&seen["state"], &seen["detached"], seen.count("running")), (&json!("running"), &json!(true), 2));
        sandbox.write("go", "");
        assert_eq!(server.finish(run.id()).stdouts(), ["did 1\n", "did 2\n", "did 3\n"]);
        until("only the server is left", || sandbox.processes() == [server.pid()]);
    }
}

#[test]
fn cancelling_the_call_leaves_a_detached_run_alone_and_cancel_run_stops_it() {
    let mut server = Sandbox::new().config("detach = true").server();
    let list = server.list(["a"]);
    let call = server.send_call("run_shell_across_list", json!({"list_id": list, "command": WAITS_FOR_GO}));
    server.sandbox.until_lines("started", 1);
    server.notify("notifications/cancelled", json!({"requestId": call}));
    let id = server.json("list_runs", json!({}))["runs"][0]["run_id"].as_str().unwrap().to_owned();
    assert_eq!(server.json("get_run", json!({"run_id": id, "wait_seconds": 1}))["state"], "running");
    assert_has(&server.sandbox.server().text("cancel_run", json!({"run_id": id})), "Stopped (cancelled)");

    let attached = server.run("resume_run", json!({"run_id": id, "detach": false, "wait_seconds": 0}));
    assert_eq!(attached["detached"], false);
    let sandbox = server.sandbox.clone();
    drop(server);
    assert_eq!(sandbox.server().get(&id)["stop_reason"], "interrupted");
}

#[test]
fn the_terminal_prints_the_id_and_returns_and_notify_gets_the_reply() {
    let sandbox = Sandbox::new().config(r#"notify = 'cat > reply; echo "$PAR5_RUN_ID" >> notified'"#);
    // `cli` reads both streams to their end, so the run must hold neither.
    let output = sandbox.cli(&["run", "--detach", "--max-items=1", WAITS_FOR_GO, "a", "b"]);
    let id = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && sandbox.record(id.trim()).exists(), "{id}");
    sandbox.write("go", "");
    sandbox.until_lines("notified", 1);
    assert_eq!(sandbox.read("notified"), id);
    assert_has(&sandbox.read("reply"), "Stopped (max_items)");

    assert_eq!(sandbox.cli(&["resume", id.trim()]).stdout, b"did b\n");
    sandbox.until_lines("notified", 2);
    assert_has(&sandbox.read("reply"), "Completed 2 commands");
    assert!(sandbox.cli(&["run", "true $item", "attached"]).status.success());
    until("nothing is left", || sandbox.processes().is_empty());
    assert_eq!(sandbox.read("notified").lines().count(), 2);
}

#[test]
fn a_notify_that_fails_says_so_in_the_records_log() {
    let sandbox = Sandbox::new().config("notify = 'echo no mail here; exit 7'");
    let run = sandbox.server().shell_with("true $item", ["a"], json!({"detach": true}));
    let log = || sandbox.read(sandbox.record(run.id()).join("owner.log"));
    until("it is logged", || log().contains("notify failed"));
    assert!(log().contains("no mail here") && log().contains('7'), "{}", log());
}

#[test]
fn a_detached_run_sleeps_through_a_lasting_limit_until_another_run_finds_it_lifted() {
    let sandbox = Sandbox::new().fake_claude("begin; [ -e lifted ] || { retrying 429 7200000; sleep 600; }; answer ok");
    let mut server = sandbox.server();
    let run =
        server.agent("claude", "{{item}}", numbers(4), json!({"detach": true, "concurrency": 1, "wait_seconds": 0}));
    let is_asleep = |run: &Run| run["retry_at"].is_string() && run.count("pending") == 4;
    until("it sleeps", || is_asleep(&server.get(run.id())));
    assert_eq!(server.get(run.id())["state"], "running");

    // A new run tries one item, and stops.
    let other = sandbox.server().agent("claude", "{{item}}", numbers(9), json!({}));
    assert_eq!((&other["stop_reason"], sandbox.starts()), (&json!("rate_limit"), 2));
    sandbox.write("lifted", "");
    sandbox.server().resume(&other, json!({})).assert_all_ok();
    server.finish(run.id()).assert_all_ok();
}

#[test]
fn an_agent_cannot_escape_max_depth_by_detaching() {
    let nested =
        format!("env -u PAR5_DEPTH '{}' run --detach --agent claude '{{{{item}}}}' inner", crate::support::BINARY);
    let sandbox = Sandbox::new().fake_claude(&format!("[ $item = inner ] || {nested} 2> nested; answer ok"));
    sandbox.server().agent("claude", "{{item}}", ["outer"], json!({})).assert_all_ok();
    assert_has(&sandbox.read("nested"), "max_depth is 1");
}
