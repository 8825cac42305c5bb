//! What an item finds in its worktree, and what is kept of its work.

use std::collections::BTreeSet;

use super::{APPEND, small};
use crate::support::{Sandbox, assert_has, json, numbers, until};

#[test]
fn many_worktrees_start_at_once_even_while_gits_settings_are_locked() {
    let sandbox = small();
    sandbox.sh(
        "git clone -q --bare . ../remote; git remote add origin ../remote; git fetch -q; git branch -qu origin/main",
    );
    let before = sandbox.git_state();
    for prelude in ["true", "touch .git/config.lock"] {
        sandbox.sh(prelude);
        let run = sandbox.server().isolated("touch $item", numbers(24), json!({"concurrency": 12}));
        run.assert_all_ok();
        assert_eq!(sandbox.sh(&format!("git for-each-ref refs/par5/{}", run.id())).lines().count(), 25);
    }
    sandbox.sh("rm .git/config.lock");
    assert_eq!(sandbox.git_state(), before);
    sandbox.assert_no_worktree();
}

#[test]
fn a_slot_is_set_up_once_and_keeps_only_ignored_files_between_items() {
    let setup = "cat .env >>~/setups; mkdir deps; touch deps/x 'not [ignored]'; echo noise >>a";
    let sandbox = (Sandbox::new().config(format!("[worktree]\nsetup = {setup:?}\ncopy = ['.env', 'absent']")))
        .repository("printf '%s\\n' .env deps other >.gitignore; echo key >.env; touch other a");
    let mut server = sandbox.server();
    let command = "echo $PAR5_SLOT; LC_ALL=C ls -A >&2; cat a >&2; touch new$item; git add -A";
    let run = server.isolated(command, numbers(6), json!({"concurrency": 2}));
    assert_eq!(run.stderrs(), [".env\n.git\n.gitignore\na\ndeps\nnot [ignored]\n"; 6]);
    let slots = BTreeSet::from_iter(run.stdouts()).len();
    assert!(slots <= 2);
    assert!((slots..=2).any(|count| sandbox.read("../home/setups") == "key\n".repeat(count)));
    assert_eq!(server.merge(&run, json!({"check": "test -f deps/x -a -f .env"})), ["merged"; 6]);
    assert_eq!(sandbox.status(), "?? new1\n?? new2\n?? new3\n?? new4\n?? new5\n?? new6\n");

    let unignoring = server.scripts(&["rm .gitignore", "test -f .env"]);
    assert_eq!(unignoring.item(1)["changes"]["paths"], json!([".gitignore"]));
}

#[test]
fn an_agent_repairs_its_work_in_the_same_worktree_and_conversation() {
    let body = r#"begin; case "$*" in *resume*talk*) echo repaired >>new$PAR5_INDEX ;; *) echo half >new$PAR5_INDEX ;; esac; answer done"#;
    let sandbox = small().fake_claude(body);
    sandbox.write(".git/info/exclude", "started");
    let mut server = sandbox.server();
    let options = json!({"worktree": true, "check": "grep repaired new$item", "retries": 1, "concurrency": 2});
    let run = server.agent("claude", "Write new{{item}}", numbers(3), options);
    assert_eq!(server.merge(&run, json!({})), ["merged"; 3]);
    assert_eq!(sandbox.sh("cat new?"), "half\nrepaired\n".repeat(3));
}

#[test]
fn a_checks_new_files_are_in_no_change_and_its_edits_are() {
    let sandbox = small();
    let mut server = sandbox.server();
    let check = "test ! -e .coverage && echo $item >.coverage && echo formatted >>new/$item";
    let run = server.isolated("mkdir new; echo made >new/$item", numbers(3), json!({"check": check, "concurrency": 2}));
    assert_eq!(run["notes"], json!(["New files that the check left, such as .coverage, are in no item's change."]));
    assert_eq!(server.merge(&run, json!({})), ["merged"; 3]);
    assert_eq!(sandbox.status(), "?? new/1\n?? new/2\n?? new/3\n");
    assert_eq!(sandbox.read("new/2"), "made\nformatted\n");

    let renamed = server.isolated(APPEND, ["a", "fresh"], json!({"check": "mv $item $item.md"}));
    assert_eq!(server.merge(&renamed, json!({})), ["merged"; 2]);
    assert_eq!(sandbox.sh("tail -n1 a.md; cat fresh.md"), "edited\nedited\n");

    let check = "touch .coverage ~/checking; sleep 600";
    let crashed = server.isolated("touch $item", ["rescued"], json!({"check": check, "wait_seconds": 0}));
    until("the check has begun", || sandbox.root.join("home/checking").exists());
    server.kill(false);
    let salvaged = sandbox.server().run("merge_run", json!({"run_id": crashed.id(), "dry_run": true}));
    assert_eq!(salvaged.item(1)["changes"]["paths"], json!(["rescued"]));
    sandbox.assert_no_worktree();
}

#[test]
fn an_item_that_deletes_its_worktree_fails_alone() {
    let sandbox = small();
    let command = "touch new$item; if [ $item = 2 ]; then rm -rf \"$PWD\"; fi";
    let mut server = sandbox.server();
    let run = server.isolated(command, numbers(3), json!({"concurrency": 1}));
    assert_eq!(run.column("error"), ["", "deleted its worktree: its edits went with it", ""]);
    assert_eq!(server.merge(&run, json!({})), ["merged", "", "merged"]);
    sandbox.assert_no_worktree();
}

#[test]
fn a_failing_set_up_stops_the_run_with_its_reason_and_fails_no_item() {
    let sandbox = small().config("[worktree]\nsetup = 'cat ~/lockfile'");
    let mut server = sandbox.server();
    let run = server.isolated(APPEND, ["a", "b"], json!({}));
    assert_eq!((run["stop_reason"].as_str(), run.count("pending")), (Some("error"), 2));
    assert_has(&server.summary(&run), "setup failed: cat: ");
    sandbox.assert_no_worktree();
    sandbox.sh("touch ~/lockfile");
    server.resume(&run, json!({})).assert_all_ok();
}

#[test]
fn an_absolute_item_is_pointed_at_the_worktree() {
    let sandbox = small();
    let mut server = sandbox.server();
    let items = [sandbox.path("a"), sandbox.root.join("tmp/outside")].map(|path| path.display().to_string());
    let run = server.isolated(APPEND, &items, json!({"check": "grep edited $item"}));
    assert_eq!((sandbox.status(), sandbox.read("../tmp/outside")), (String::new(), "edited\n".into()));
    assert_eq!(run.column("item"), items);
    assert_eq!(server.merge(&run, json!({})), ["merged", "unchanged"]);
    let planned = server.isolated(APPEND, &items, json!({"dry_run": true}));
    assert_eq!(planned.item(1)["command"], "echo edited >>/WORKTREE/a");
}

#[test]
fn the_work_of_failed_and_timed_out_items_is_kept_and_outlives_the_temp_folder() {
    let sandbox = small();
    let mut server = sandbox.server();
    let failed = server.isolated("echo edited >>$item; false", ["a"], json!({}));
    let slow = server.isolated("echo edited >>$item; sleep 600", ["a"], json!({"timeout_seconds": 2}));
    sandbox.sh("rm -r ../tmp/par5-mcp-results; git gc -q --prune=now");
    for run in [failed, slow] {
        assert_has(&server.patch(&run, 1), "\n+edited\n");
        assert_has(&sandbox.sh(&format!("git show {}", run.item(1)["ref"].as_str().unwrap())), "\n+edited\n");
    }
}

#[test]
fn a_reply_about_many_changes_keeps_to_its_budget() {
    let mut server = small().env("PAR5_MAX_REPLY_BYTES", "1500").server();
    let run = server.isolated("echo $item >>log", numbers(60), json!({"concurrency": 2}));
    let (summary, reply) = (server.summary(&run), server.text("merge_run", json!({"run_id": run.id()})));
    assert!(summary.len() <= 1500 && reply.len() <= 1500);
    assert_has(&summary, "60 items (1-60): log");
    assert_has(&reply, "Left out whole, 59 items");
    assert_has(&reply, "discard=true)");
}

#[test]
fn an_old_run_is_pruned_only_once_it_has_no_unmerged_work() {
    let sandbox = small();
    let mut server = sandbox.server();
    let unmerged = server.isolated(APPEND, ["a"], json!({}));
    let pilot = server.isolated("true", ["a", "b"], json!({"max_items": 1}));
    let crashed = server.isolated("touch $item ~/began; sleep 600", ["rescued"], json!({"wait_seconds": 0}));
    until("the item has begun", || sandbox.root.join("home/began").exists());
    sandbox.kill_all(&["par5-mcp", "par5-owner"]);
    until("its processes are gone", || sandbox.processes().is_empty());
    let prune = || {
        sandbox.sh("touch -t 200001010000 ~/.local/state/par5/runs/*/journal.jsonl");
        sandbox.clone().config("keep_days = 14").server().shell("true", ["a new run prunes"]);
        [&unmerged, &pilot, &crashed].map(|run| sandbox.record(run.id()).exists())
    };
    assert_eq!(prune(), [true, false, true]);
    sandbox.assert_no_worktree();

    let mut server = sandbox.server();
    assert_has(&server.patch(&crashed, 1), "rescued");
    server.merge(&unmerged, json!({}));
    server.merge(&crashed, json!({"discard": true}));
    assert_eq!(prune(), [false; 3]);
    assert_eq!(sandbox.kept_refs(), [""; 0]);
}
