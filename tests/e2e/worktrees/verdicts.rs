//! Whether what a merge says is so: its check, whom it blames, and what is missing.

use super::{APPEND, small};
use crate::support::{Sandbox, assert_has, json, numbers, until};

#[test]
fn a_merge_uses_the_runs_check_unless_that_is_about_an_item_or_it_is_given_none() {
    let either = json!({"check": "[ -e a ] || [ -e b ]"});
    for (run_options, options, second) in [
        (either.clone(), json!({}), "merge_check_failed"),
        (either, json!({"check": "true"}), "merged"),
        (json!({"check": "test ! -e $item"}), json!({}), "merged"),
        (json!({"check": "test ! -e item && test ! -e ./$item"}), json!({}), "merged"),
        (json!({"check": "test $PAR5_INDEX -gt 0"}), json!({}), "merged"),
    ] {
        let mut server = small().server();
        let run = server.isolated("rm $item", ["a", "b"], run_options);
        assert_eq!(server.merge(&run, options), ["merged", second]);
    }
}

#[test]
fn items_that_failed_are_counted_as_missing_unless_indexes_chose() {
    let sandbox = small();
    let options = json!({"max_items": 3, "check": "test -e a"});
    let run = sandbox.server().isolated("echo x >>$item; test $item = a", ["a", "b", "c", "log"], options);
    let output = sandbox.cli(&["merge", run.id()]);
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(
        String::from_utf8(output.stdout).unwrap(),
        format!(
            "Merged 1 item (1) into {} as uncommitted changes, +1 -0. The check passes. Missing: 2 items (2-3) that \
             failed. Missing: 1 item (4) that did not finish.\n",
            sandbox.work().display()
        )
    );
    assert_eq!(sandbox.cli(&["merge", run.id(), "--indexes", "1"]).status.code(), Some(0));
}

#[test]
fn merges_into_one_checkout_take_turns_and_one_that_waits_can_be_cancelled() {
    let sandbox = small();
    let mut server = sandbox.server();
    let [first, second] = ["a", "b"].map(|file| server.isolated("rm $item", [file], json!({})));
    let check = "echo >>~/checking; until [ -e ~/go ]; do sleep 0.05; done; [ -e a ] || [ -e b ]";
    server.text("merge_run", json!({"run_id": first.id(), "check": check, "wait_seconds": 0}));
    sandbox.until_lines("../home/checking", 1);
    for waits in 1..=2 {
        server.text("merge_run", json!({"run_id": second.id(), "check": check, "wait_seconds": 0}));
        let journal = sandbox.record(second.id()).join("journal.jsonl");
        until("it waits", || sandbox.read(&journal).matches("waiting for another merge").count() == waits);
        if waits == 1 {
            assert_has(&server.text("cancel_run", json!({"run_id": second.id()})), "The merge was cancelled.");
        }
    }
    sandbox.sh("touch ~/go");
    assert_eq!(server.finish(first.id()).column("merge"), ["merged"]);
    assert_eq!(server.finish(second.id()).column("merge"), ["merge_check_failed"]);
    assert_eq!(sandbox.status(), " D a\n");
}

#[test]
fn changes_that_can_only_pass_together_blame_nobody() {
    let sandbox = Sandbox::new().repository("echo old >name; for n in $(seq 6); do echo old >caller$n; done");
    let mut server = sandbox.server();
    let items = ["name", "caller1", "caller2", "caller3", "caller4", "caller5", "caller6", "readme"];
    let run = server.isolated("if [ $item = caller5 ]; then echo nwe; else echo new; fi >$item", items, json!({}));
    let check = "! grep -v $(cat name) caller* | head -n1 | grep .";
    let error =
        server.error("merge_run", json!({"run_id": run.id(), "check": check, "indexes": [1, 2, 3, 4, 5, 6, 7]}));
    assert_has(&error, "no item is blamed");
    assert_has(&error, "With all of them applied: caller5:nwe");
    assert_eq!((sandbox.status(), server.get(run.id()).column("merge")), (String::new(), vec![String::new(); 8]));

    let reply = server.text("merge_run", json!({"run_id": run.id(), "check": check}));
    assert_has(&reply, "Merged 1 item (8)");
    assert_has(&reply, "With all applied: caller5:nwe");
}

#[test]
fn a_check_that_needs_every_item_names_the_conflicts_that_it_lacks() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.isolated("touch $item.done; echo $item >>log", ["a", "b", "c"], json!({}));
    let merge = json!({"run_id": run.id(), "check": "ls a.done b.done c.done"});
    let error = server.error("merge_run", merge.clone());
    assert_has(&error, "That lacks item 2, which conflicts in log, and 1 more that conflict.");
    assert_has(&server.text("merge_run", crate::support::merged(merge, json!({"union": ["log"]}))), "Merged 3 items");
}

#[test]
fn a_tree_that_a_dry_run_checked_is_not_checked_again() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.isolated(APPEND, ["a", "b", "c"], json!({"check": "echo >>~/checks"}));
    let check = "echo >>~/checks; ! grep edited b";
    let mut checks = |options| {
        sandbox.sh(": >~/checks");
        (server.merge(&run, options).join(" "), sandbox.read("../home/checks").len())
    };
    assert_eq!(checks(json!({"dry_run": true})), ("merged merged merged".into(), 2));
    assert!(checks(json!({"dry_run": true, "check": check})).1 > 2, "another check has other verdicts");
    sandbox.sh("echo mine >>log");
    assert!(checks(json!({"dry_run": true, "check": check})).1 > 2, "the user's edit makes other trees");
    assert_eq!(checks(json!({"check": check})), ("merged merge_check_failed merged".into(), 0));
}

#[test]
fn a_merge_driver_cannot_drop_an_edit() {
    for driver in ["true", "'cp %B %A'"] {
        let sandbox = small();
        sandbox.sh(&format!("echo 'a merge=one' >.gitattributes; git config merge.one.driver {driver}"));
        let mut server = sandbox.server();
        let run = server.scripts(&["sed -i s/a1/top/ a", "sed -i s/a9/end/ a", "sed -i s/a9/other/ a"]);
        assert_eq!(server.merge(&run, json!({})), ["merged", "merged", "conflict"]);
        assert_eq!(sandbox.sh("head -n1 a; tail -n1 a"), "top\nend\n");
    }
}

#[test]
fn many_conflicts_in_one_file_are_one_line_with_the_union_that_mends_them() {
    let sandbox = small();
    std::os::unix::fs::symlink(crate::support::BINARY, sandbox.root.join("bin/par5-mcp")).unwrap();
    let mut server = sandbox.server();
    let run = server.isolated("echo $item >>log", numbers(30), json!({}));
    let id = &run.id()[..8];
    assert_eq!(
        server.text("merge_run", json!({"run_id": id, "dry_run": true})),
        format!(
            "Dry run, nothing changed. Would merge 1 item (1) into {} as uncommitted changes, +1 -0.\n\
             Left out whole, 29 items:\n  29 items (2-30): conflict in log\n\
             If log should keep both sides' lines, as a changelog does: \
             merge_run(run_id=\"{id}\", union=[\"log\"], dry_run=true)",
            sandbox.work().display()
        )
    );
    let reply = String::from_utf8(sandbox.cli(&["merge", id]).stdout).unwrap();
    let call = reply[reply.find("par5-mcp merge").unwrap()..].lines().next().unwrap();
    assert_has(&sandbox.sh(call), "Merged 29 items");
}

#[test]
fn a_long_runs_changes_are_grouped_with_the_rare_kinds_first() {
    let mut server = Sandbox::new().repository("echo log >log; for n in $(seq 30); do echo old >$n; done").server();
    let command = "case $item in 7) rm 7 ;; 8 | 9) ;; *) echo new >$item; echo $item >>log ;; esac";
    let run = server.isolated(command, numbers(30), json!({}));
    assert_has(
        &server.summary(&run),
        "Changed:\n  7 7: 7 (deleted)\n  27 items (1-6, 10-30): its own file, log (+54 -27)\n2 ok items (8-9) changed nothing.\n",
    );
}

#[test]
fn ignored_output_is_checked_and_lands_with_its_item_unless_its_path_is_taken() {
    let sandbox = Sandbox::new().repository("echo out >.gitignore");
    let mut server = sandbox.server();
    let run = server.isolated("mkdir -p out; echo $item >out/$item", ["good", "bad", "taken"], json!({}));
    sandbox.write("out/taken", "mine\n");
    let reply = server.text("merge_run", json!({"run_id": run.id(), "check": "test ! -e out/bad"}));
    assert_eq!(server.get(run.id()).column("merge"), ["merged", "merge_check_failed", "merged"]);
    assert_eq!(sandbox.sh("cat out/*"), "good\nmine\n");
    let folder = reply.split("stay in ").nth(1).expect(&reply).split(".\n").next().unwrap();
    assert_eq!(sandbox.read(format!("{folder}/out/taken")), "taken\n");
    assert_has(
        &server.text("merge_run", json!({"run_id": run.id(), "revert": true})),
        "The ignored files that they wrote stay.",
    );
}
