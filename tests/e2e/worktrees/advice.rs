//! What replies tell the caller to do next, and that doing it works.

use super::{APPEND, small};
use crate::support::{BINARY, Value, assert_has, json};

#[test]
fn a_conflict_is_answered_with_union_or_a_repair_of_the_same_call() {
    let mut server = small().fake_claude("echo $item >>log; answer ok").server();
    server.sandbox.write(".git/info/exclude", "started");
    let run = server.agent("claude", "{{item}}", ["one", "two"], json!({"worktree": true}));
    let reply = server.text("merge_run", json!({"run_id": run.id(), "check": "test -f a"}));
    for part in [r#"union=["log"], check="test -f a")"#, r#"repair=true, check="test -f a")"#] {
        assert_has(&reply, part);
    }
    assert_eq!(server.merge(&run, json!({"union": ["log"]})), ["merged", "merged"]);
}

#[test]
fn edits_left_by_a_crash_are_pointed_out() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run =
        server.isolated("echo edited >>$item; echo >>$TMPDIR/ready; sleep 600", ["a"], json!({"wait_seconds": 0}));
    sandbox.until_lines("../tmp/ready", 1);
    sandbox.kill_all(&["par5-mcp", "par5-owner"]);
    let mut server = sandbox.server();
    assert_has(&server.summary(&run), "dry_run=true");
    server.merge(&run, json!({"dry_run": true}));
    assert_has(&server.patch(&run, 1), "+edited");
}

#[test]
fn a_merges_check_has_no_item_but_may_have_a_variable_of_that_name() {
    let mut server = small().server();
    let run = server.isolated(APPEND, ["a"], json!({}));
    assert_has(&server.error("merge_run", json!({"run_id": run.id(), "check": "grep -q . $item"})), "has no item");
    assert_eq!(server.merge(&run, json!({"check": "for item in a b; do test -s $item; done"})), ["merged"]);
}

#[test]
fn a_run_whose_base_is_gone_says_so_and_stays_as_it_was() {
    let mut server = small().server();
    server.sandbox.sh(&format!("git checkout -q --detach; {} --allow-empty -m passing", super::COMMIT));
    let run = server.isolated(APPEND, ["a", "b"], json!({"max_items": 1}));
    server.merge(&run, json!({"discard": true}));
    assert_has(&server.text("merge_run", json!({"run_id": run.id()})), "1 item had been discarded");
    server.sandbox.sh("git checkout -q main; git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_has(&server.error("resume_run", json!({"run_id": run.id()})), "Start a new run");
    assert_eq!(server.get(run.id())["stop_reason"], "max_items");
}

#[test]
fn cancelling_a_merge_says_that_it_was_the_merge() {
    let mut server = small().server();
    let run = server.isolated(APPEND, ["a"], json!({}));
    server.text("merge_run", json!({"run_id": run.id(), "check": "sleep 600", "wait_seconds": 0}));
    assert!(server.text("cancel_run", json!({"run_id": run.id()})).starts_with("The merge was cancelled."));
}

#[test]
fn a_terminals_repair_command_works_and_its_exit_status_says_what_is_left_out() {
    let sandbox = small();
    std::os::unix::fs::symlink(BINARY, sandbox.root.join("bin/par5-mcp")).unwrap();
    sandbox.write("../tmp/rows.csv", "file,text\na,one\na,two\nb,three\nc,four\n");
    let run = sandbox.sh("par5-mcp run --worktree --json --from ../tmp/rows.csv 'echo ${item.text} >>$item'");
    let id = serde_json::from_str::<Value>(&run).unwrap()["run_id"].as_str().unwrap().to_owned();
    let merge = |flags: &[&str]| sandbox.cli(&[&["merge", &id], flags].concat());
    let reply = String::from_utf8(merge(&["--indexes", "1-3", "--check", "! grep three b"]).stdout).unwrap();
    assert_eq!(merge(&["--indexes", "4"]).status.code(), Some(0));
    assert_eq!(merge(&["--discard", "--indexes", "2", "--dry-run"]).status.code(), Some(0));
    assert_has(&String::from_utf8_lossy(&merge(&["--repair"]).stderr), "Give that check again");

    let repair = reply.lines().find(|line| line.contains("--repair")).expect(&reply).split_once(": ").unwrap().1;
    assert_has(&sandbox.sh(&format!("{repair} || echo exit $?")), &format!("redo {} --indexes 3\n", &id[..8]));
    assert_eq!(sandbox.sh("tail -qn2 a b"), "one\ntwo\nb8\nb9\n");
    assert_eq!(merge(&[]).status.code(), Some(1));
}
