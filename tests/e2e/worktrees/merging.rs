//! What lands in the user's files, what is left out, and what the reply says.

use super::{APPEND, COMMIT, small};
use crate::support::{Sandbox, assert_has, json, numbers, until};

/// Every fifth item needs a second attempt, 12 and 13 rewrite one line, and 27 breaks what only the merge checks.
const MIGRATE: &str = r#"
echo "- migrated $1" >>CHANGELOG.md
if [ $(($1 % 5)) = 0 ] && mkdir ~/tried$1; then echo half >src/$1; else echo new >src/$1; fi
case $1 in 12 | 13) echo "owner $1" >shared ;; 27) echo broken >>src/27 ;; esac"#;

#[test]
fn forty_items_become_one_passing_change_beside_the_users_own_work() {
    let sandbox = Sandbox::new().script("migrate", MIGRATE).repository(
        "mkdir src; for n in $(seq 40); do echo old >src/$n; done
         echo '# Changes' >CHANGELOG.md; echo nobody >shared; echo one >mine",
    );
    sandbox.sh("echo staged >>mine; git add mine; echo unstaged >>mine; echo draft >notes");
    let (before, status, mut server) = (sandbox.git_state(), sandbox.status(), sandbox.server());

    let check = "grep -q new src/$item && grep -q unstaged mine && test -f notes";
    let run = server.isolated("migrate $item", numbers(40), json!({"check": check, "retries": 1, "concurrency": 8}));
    run.assert_all_ok();
    assert_eq!(run.column("attempts").iter().filter(|attempts| *attempts == "2").count(), 8);
    assert_eq!(sandbox.status(), status);
    let summary = server.summary(&run);
    assert_has(&summary, "  12 12: CHANGELOG.md +1 -0, shared +1 -1, src/12 +1 -1\n");
    assert_has(&summary, &format!("merge_run(run_id=\"{}\")", &run.id()[..8]));

    let check = "echo >>\"$HOME/checks\"; ! grep -r broken src";
    let options = json!({"run_id": run.id(), "check": check, "union": ["CHANGELOG.md"]});
    let reply = server.text("merge_run", options.clone());
    assert_has(&reply, "Merged 38 items (1-12, 14-26, 28-40)");
    assert_has(&reply, "  13 13: conflict in shared\n");
    assert_has(&reply, "  27 27: fails the merge's check: src/27:broken");
    assert_has(&reply, "repair=true, union=[\"CHANGELOG.md\"], check=");
    assert!(sandbox.read("../home/checks").len() <= 15, "bisecting takes two checks a halving");

    let landed = || (1..=40).filter(|n| ![13, 27].contains(n));
    let changelog = landed().map(|n| format!("- migrated {n}\n")).collect::<Vec<_>>().concat();
    assert_eq!(sandbox.read("CHANGELOG.md"), format!("# Changes\n{changelog}"));
    assert!(landed().all(|n| sandbox.read(format!("src/{n}")) == "new\n"));
    assert_eq!(sandbox.sh("cat src/13 src/27 shared mine notes"), "old\nold\nowner 12\none\nstaged\nunstaged\ndraft\n");
    sandbox.sh(check);
    assert_eq!(sandbox.git_state(), before);
    assert_eq!(sandbox.kept_refs(), ["13", "27", "base"]);
    sandbox.assert_no_worktree();

    let files = sandbox.sh("cat CHANGELOG.md shared src/*");
    assert_has(&server.text("merge_run", options), "Nothing was merged: 38 items had been already.");
    assert_eq!(server.merge(&run, json!({}))[26], "merge_check_failed");
    assert_eq!(sandbox.sh("cat CHANGELOG.md shared src/*"), files);
}

#[test]
fn a_conflict_can_be_redone_as_a_new_run_on_the_new_base() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.isolated("echo $item >>log", ["one", "two"], json!({}));
    assert_eq!(server.merge(&run, json!({})), ["merged", "conflict"]);
    let conflict = server.get(run.id()).item(2).clone();
    assert_eq!(conflict["merge_error"], "conflict in log");
    assert_eq!(sandbox.sh(&format!("git show {}:log", conflict["ref"].as_str().unwrap())), "log\ntwo\n");

    let list = server.list_from("create_list_from_run", json!({"run_id": run.id(), "status": "conflict"}));
    let options = json!({"list_id": list, "command": "echo $item >>log", "worktree": true});
    let again = server.run("run_shell_across_list", options);
    assert_eq!(server.merge(&again, json!({})), ["merged"]);
    assert_eq!(server.merge(&run, json!({"discard": true})), ["merged", "discarded"]);
    assert_eq!(sandbox.read("log"), "log\none\ntwo\n");
    assert_eq!(sandbox.kept_refs(), [""; 0]);
}

#[test]
fn a_dry_run_forecasts_and_changes_nothing() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.scripts(&["echo 1 >a", "echo 2 >a", "true", "rm b"]);
    let forecast = server.merge(&run, json!({"dry_run": true, "check": "test -f b"}));
    assert_eq!(forecast, ["merged", "conflict", "unchanged", "merge_check_failed"]);
    assert_has(&server.summary(&run), "Dry run, nothing changed. Would merge 1 item (1)");
    assert_eq!(server.get(run.id()).column("merge"), [""; 4]);
    assert_eq!(sandbox.status(), "");
}

#[test]
fn a_failed_item_is_merged_only_when_named_and_later_only_what_it_adds() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.isolated(
        "echo $item >>$item; test $item = a || { ! mkdir ~/tried && echo b >>b; }",
        ["a", "b"],
        json!({}),
    );
    assert_eq!(server.merge(&run, json!({})), ["merged", ""]);
    assert_eq!(server.merge(&run, json!({"indexes": [2]})), ["merged", "merged"]);
    server.resume(&run, json!({"retry_failed": true})).assert_all_ok();
    assert_eq!(server.merge(&run, json!({})), ["merged", "merged"]);
    assert_eq!(sandbox.sh("tail -n3 b"), "b9\nb\nb\n");
}

#[test]
fn a_pilot_is_merged_and_then_the_rest() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.isolated("printf '\\n## Fixed\\n%s\\n' $item >>log", ["x", "y"], json!({"max_items": 1}));
    assert_has(&server.error("merge_run", json!({"run_id": run.id(), "indexes": [2]})), "has not run yet");
    assert_eq!(server.merge(&run, json!({})), ["merged", ""]);
    server.resume(&run, json!({})).assert_all_ok();
    assert_eq!(server.merge(&run, json!({"union": ["l*"]})), ["merged", "merged"]);
    assert_eq!(sandbox.read("log"), "log\n\n## Fixed\nx\n\n## Fixed\ny\n");
}

#[test]
fn a_union_repeats_no_last_line_that_lacked_its_newline() {
    let sandbox = Sandbox::new().repository("printf 'top\\nold' >log; printf 'top\\r\\nold' >dos");
    let mut server = sandbox.server();
    let run = server.isolated("printf '\\n%s' $item >>log; printf '\\r\\n%s\\r\\n' $item >>dos", numbers(3), json!({}));
    sandbox.write(".git/info/attributes", "log merge=union\ndos merge=union");
    assert_eq!(server.merge(&run, json!({"indexes": [1, 2]})), ["merged", "merged", ""]);
    sandbox.write(".git/info/attributes", "");
    assert_eq!(server.merge(&run, json!({"union": ["log", "dos"]})), ["merged"; 3]);
    assert_eq!(sandbox.read("log"), "top\nold\n1\n2\n3");
    assert_eq!(sandbox.read("dos"), "top\r\nold\r\n1\r\n2\r\n3\r\n");
}

#[test]
fn a_union_file_may_be_named_from_the_runs_folder_or_in_full() {
    let sandbox = Sandbox::new().repository("mkdir src; echo old | tee one two >src/three");
    let mut server = sandbox.server();
    let run = server.isolated("echo $item | tee -a ../one ../two three", numbers(2), json!({"cwd": "src"}));
    assert_has(&server.error("merge_run", json!({"run_id": run.id(), "union": ["../../one"]})), "not a glob");
    assert_eq!(server.merge(&run, json!({"union": ["../one", sandbox.path("two"), "./three"]})), ["merged"; 2]);
    assert_eq!(sandbox.sh("cat one two src/three"), "old\n1\n2\n".repeat(3));
}

#[test]
fn what_a_filter_hides_from_git_is_not_overwritten() {
    let sandbox = Sandbox::new().repository(
        "git config filter.strip.clean 'grep -v ^OUT'; echo '*.nb filter=strip' >.gitattributes; echo code >x.nb",
    );
    sandbox.sh("echo OUT precious >>x.nb");
    let mut server = sandbox.server();
    let run = server.isolated(APPEND, ["new", "x.nb"], json!({}));
    for dry_run in [true, false] {
        let error = server.error("merge_run", json!({"run_id": run.id(), "dry_run": dry_run}));
        assert_has(&error, "x.nb holds more than its git filter");
    }
    assert_eq!(sandbox.sh("cat x.nb; ls"), "code\nOUT precious\nx.nb\n");
    sandbox.sh("echo code >x.nb");
    assert_eq!(server.merge(&run, json!({})), ["merged"; 2]);
}

#[test]
fn what_the_user_did_since_the_base_is_kept() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.isolated(APPEND, ["a", "b", "c", "new"], json!({}));
    sandbox.sh(&format!("git checkout -qb other; git mv c moved; {COMMIT} -m move"));
    sandbox.sh("sed s/a1/mine/ a >x; mv x a; echo mine >>b; echo mine >new");
    assert_eq!(server.merge(&run, json!({})), ["merged", "conflict", "merged", "conflict"]);
    assert_eq!(
        sandbox.sh("head -n1 a; for f in a b moved new; do tail -n1 $f; done"),
        "mine\nedited\nmine\nedited\nmine\n"
    );
}

#[test]
fn files_that_git_does_not_see_are_not_overwritten() {
    let sandbox = small();
    sandbox.sh("echo '*.local' >.git/info/exclude; git update-index --assume-unchanged a");
    sandbox.sh("git update-index --skip-worktree b");
    let mut server = sandbox.server();
    let run = server.scripts(&[
        "echo theirs >>a",
        "echo theirs >>b",
        "echo theirs >file.local; git add -f file.local",
        "echo theirs >folder",
        "mkdir link.local; echo theirs >link.local/x; git add -f link.local",
    ]);
    sandbox
        .sh("mkdir folder; ln -s ../tmp link.local; for f in a b file.local folder/x.local; do echo mine >>$f; done");
    assert_eq!(server.merge(&run, json!({})), ["conflict"; 5]);
    assert_eq!(server.get(run.id()).item(4)["merge_error"], "conflict in folder");
    assert_eq!(sandbox.sh("grep -rl theirs a b folder file.local link.local/ --exclude-dir='par5*' || true"), "");
}

#[test]
fn a_merge_shows_as_merging_and_keeps_edits_made_during_its_check() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.isolated(APPEND, ["a", "b"], json!({}));
    let check = "echo >>\"$HOME/checking\"; until [ -e \"$HOME/go\" ]; do sleep 0.05; done";
    let reply = server.text("merge_run", json!({"run_id": run.id(), "check": check, "wait_seconds": 0}));
    assert!(reply.starts_with("Still merging") && reply.contains("get_run("), "{reply}");
    sandbox.until_lines("../home/checking", 1);
    let mut other = sandbox.server();
    assert_eq!(other.get(run.id())["state"], "merging");
    assert_has(&other.error("merge_run", json!({"run_id": run.id()})), "still going");
    sandbox.sh("sed s/a1/mine/ a >x; mv x a; echo mine >>b; touch ~/go");
    assert_eq!(other.finish(run.id()).column("merge"), ["merged", "conflict"]);
    assert_has(&other.summary(&run), "2 b: conflict in b");
    assert_eq!(sandbox.sh("head -n1 a; tail -n1 a; tail -n1 b"), "mine\nedited\nmine\n");
}

#[test]
fn a_cancelled_merge_ends_its_check_and_changes_nothing() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.isolated(APPEND, ["a"], json!({}));
    let options = json!({"run_id": run.id(), "check": "echo >>\"$HOME/checking\"; sleep 600"});
    let request = server.send_call("merge_run", options);
    sandbox.until_lines("../home/checking", 1);
    server.notify("notifications/cancelled", json!({"requestId": request}));
    assert_eq!(server.finish(run.id())["message"], "the merge was cancelled.");
    until("only the server is left", || sandbox.processes() == [server.pid()]);
    assert_eq!(sandbox.status(), "");
    sandbox.assert_no_worktree();
    assert_eq!(server.merge(&run, json!({})), ["merged"]);
}

#[test]
fn a_check_that_fails_on_the_base_blames_no_item_and_may_be_repaired_by_them() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.isolated(APPEND, ["a", "b"], json!({}));
    let error = server.error("merge_run", json!({"run_id": run.id(), "check": "tail -n1 a; false"}));
    assert_has(&error, "also fails without any. With all of them applied: edited");
    assert_eq!((sandbox.status(), server.get(run.id()).column("merge")), (String::new(), vec![String::new(); 2]));
    assert_eq!(server.merge(&run, json!({"check": "grep edited a && grep edited b"})), ["merged"; 2]);
}

#[test]
fn an_item_that_needs_a_later_one_is_not_blamed_for_anothers_fault() {
    let mut server = small().server();
    let run = server.isolated("touch $item", ["caller", "broken", "callee"], json!({}));
    let check = "test ! -e broken && { test ! -e caller || test -e callee; }";
    assert_eq!(server.merge(&run, json!({"check": check})), ["merged", "merge_check_failed", "merged"]);
}

#[test]
fn an_item_that_makes_the_check_hang_is_found_and_left_out() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.isolated("touch $item", ["fine", "loop"], json!({}));
    let options = json!({"check": "test ! -e loop || sleep 600", "timeout_seconds": 3});
    assert_eq!(server.merge(&run, options), ["merged", "merge_check_failed"]);
    assert_has(&server.summary(&run), "2 loop: fails the merge's check: timed out after 3 s");
    until("only the server is left", || sandbox.processes() == [server.pid()]);
}

#[test]
fn a_merge_that_makes_no_sense_is_refused() {
    let mut server = small().server();
    let (plain, run) = (server.shell("true", ["a"]), server.isolated(APPEND, ["a"], json!({})));
    assert_has(&server.error("merge_run", json!({"run_id": plain.id()})), "had no worktrees");
    assert_has(&server.error("merge_run", json!({"run_id": run.id(), "indexes": [2]})), "no item 2");
    assert_has(&server.error("merge_run", json!({"run_id": run.id(), "union": ["!a"]})), "not a glob");
    assert_has(&server.error("merge_run", json!({"run_id": run.id(), "discard": true, "check": "x"})), "discard");
    assert_eq!(server.merge(&run, json!({"indexes": []})), [""]);
}

#[test]
fn a_terminal_merges_and_its_repair_command_works() {
    let sandbox = small();
    std::os::unix::fs::symlink(crate::support::BINARY, sandbox.root.join("bin/par5-mcp")).unwrap();
    let id =
        |json: &str| serde_json::from_str::<serde_json::Value>(json).unwrap()["run_id"].as_str().unwrap().to_owned();
    let first = id(&sandbox.sh("par5-mcp run --worktree --json 'echo $item >>log' one \"it's\""));
    let output = sandbox.cli(&["merge", &first]);
    assert_eq!(output.status.code(), Some(1));
    let reply = String::from_utf8(output.stdout).unwrap();
    let repair = reply.lines().find_map(|line| Some(line.split_once("merge that: ")?.1)).expect(&reply);
    assert_has(&sandbox.sh(repair), "The repair redid 1 item (2)");
    assert_eq!(sandbox.read("log"), "log\none\nit's\n");
}
