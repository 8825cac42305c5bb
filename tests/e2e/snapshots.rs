//! The main replies, whole, as a model reads them.

use insta::assert_snapshot;
use regex::Regex;

use crate::support::{Run, Sandbox, Server, json, numbers, until};

/// Without what differs from one run to the next.
fn steady(server: &Server, reply: &str) -> String {
    let changing = [
        (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "RUN_ID"),
        (r"\b[0-9a-f]{8}\b", "RUN"),
        (r"\d{4}-\d\d-\d\dT[\d:]+Z", "DATE"),
        (r"\b(in|after|about|for|,) [\d.]+ (s|min|h \d+ min)\b", "$1 TIME"),
        (r"[\d.]+ s ago", "TIME ago"),
        (r#"ID is "[a-z-]+""#, r#"ID is "LIST""#),
    ];
    let reply = reply.replace(server.sandbox.root.to_str().unwrap(), "");
    changing
        .into_iter()
        .fold(reply, |text, (pattern, name)| Regex::new(pattern).unwrap().replace_all(&text, name).into())
}

fn summary(server: &mut Server, run: &Run) -> String {
    let reply = server.summary(run);
    steady(server, &reply)
}

#[test]
fn commands() {
    let mut server = Server::start();
    let command = "case $item in 17) echo 'SyntaxError: never closed' >&2; exit 1;; 2|40) echo warning $item;; esac";
    let run = server.shell(command, ["2", "17", "30"]);
    assert_snapshot!("a_few_commands", summary(&mut server, &run));
    let run = server.shell(command, numbers(300));
    assert_snapshot!("many_commands", summary(&mut server, &run));
    let page = server.text("get_run", json!({"run_id": run.id(), "status": "failed"}));
    assert_snapshot!("a_page_of_failures", steady(&server, &page));
    let runs = server.text("list_runs", json!({}));
    assert_snapshot!("the_list_of_runs", steady(&server, &runs));
    let (list, check) = (server.list(["a b.py", "c.py"]), "test -s $item");
    let options = json!({"list_id": list, "command": "wc -l $item", "check": check, "check_concurrency": 1, "detach": true, "dry_run": true});
    let dry_run = server.text("run_shell_across_list", options);
    assert_snapshot!("a_dry_run", steady(&server, &dry_run));
}

#[test]
fn agents() {
    let mut server = Sandbox::new().fake_claude("begin; answer \"Item $item is fine.\"").server();
    let run = server.agent("claude", "{{item}}", numbers(40), json!({"max_items": 3, "check": "[ $item != 2 ]"}));
    assert_snapshot!("a_pilot", summary(&mut server, &run));
    let run = server.resume(&run, json!({"max_cost_usd": 1.25}));
    assert_snapshot!("at_the_cap", summary(&mut server, &run));
}

#[test]
fn an_audit() {
    let mut server =
        crate::passes::auditor().config("[agents.auditor]\nadapter = 'command'\nprogram = 'auditor'").server();
    let files = (1..=40).map(|number| format!("src/f{number}.py"));
    let run = server.agent("auditor", "Audit {{item}}", files, json!({"output_schema": crate::passes::SCHEMA}));
    assert_snapshot!("a_tally", summary(&mut server, &run));
    let sql = format!("SELECT item, line, finding FROM \"{}\" WHERE severity = 'high'", run.id());
    let rows = server.text("query", json!({"sql": sql}));
    assert_snapshot!("a_query", steady(&server, &rows));
}

#[test]
fn a_poll() {
    let mut server = Server::start();
    let command = "case $item in 7) echo 'no such module' >&2; exit 1;; 40) sleep 600;; *) echo fine $item;; esac";
    let run = server.shell_with(command, numbers(40), json!({"wait_seconds": 0}));
    until("one is left", || server.get(run.id()).count("ok") == 38 && server.get(run.id()).count("failed") == 1);
    assert_snapshot!("a_poll", summary(&mut server, &run));
}

#[test]
fn trouble_with_the_account() {
    let body = r#"begin; case $item in
        key*) retrying 401 500;; limit*) retrying 429 7200000;;
        *) result '"is_error":true,"result":"This plan has ended."'; exit 1;; esac; sleep 600"#;
    let mut server = Sandbox::new().fake_claude(body).server();
    for (name, prompt) in [("not_signed_in", "key {{item}}"), ("the_same_failure", "{{item}}")] {
        let run = server.agent("claude", prompt, numbers(40), json!({"concurrency": 1}));
        assert_snapshot!(name, summary(&mut server, &run));
    }
    let run = server.agent(
        "claude",
        "limit {{item}}",
        numbers(40),
        json!({"concurrency": 1, "detach": true, "wait_seconds": 0}),
    );
    until("it sleeps", || server.sandbox.starts() == 5 && server.get(run.id()).count("pending") == 40);
    let asleep = summary(&mut server, &run);
    server.text("cancel_run", json!({"run_id": run.id()}));
    assert_snapshot!("detached_and_asleep", asleep);
}

#[test]
fn worktrees() {
    let mut server = Sandbox::new().repository("echo log > log; touch a").server();
    let items = ["echo one >> log", "echo two >> log", "echo new > a", "true"];
    let run = server.shell_with("eval $item", items, json!({"worktree": true}));
    assert_snapshot!("changes_to_merge", summary(&mut server, &run));
    let merge = server.text("merge_run", json!({"run_id": run.id(), "check": "test -f a"}));
    assert_snapshot!("a_merge_with_a_conflict", steady(&server, &merge));
}
