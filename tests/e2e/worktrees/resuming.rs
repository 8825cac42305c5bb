//! A resume sees the checkout as it is now, and what was done on an older base stays right.

use super::{APPEND, COMMIT, small};
use crate::support::{Run, Sandbox, Server, assert_has, json, until};

/// An agent that runs `~/work` with its item, and passes its check once `fixed` is there.
fn agents(sandbox: Sandbox, work: &str, items: &[&str]) -> (Sandbox, Server, Run) {
    let sandbox = sandbox.fake_claude("rm started; sh -e ~/work $(sed -n ${PAR5_INDEX}p ~/items); answer done");
    sandbox.write("../home/items", items.join("\n"));
    sandbox.write("../home/work", work);
    let mut server = sandbox.server();
    let run = server.agent("claude", "{{item}}", items, json!({"worktree": true, "check": "test -f fixed"}));
    assert_eq!(run.count("failed"), items.len() as u64);
    (sandbox, server, run)
}

#[test]
fn a_fix_after_the_pilot_counts_and_the_pilot_still_merges_and_reverts() {
    let sandbox = small();
    sandbox.sh("echo draft >notes");
    let mut server = sandbox.server();
    let run = server.isolated("cat log >>$item", ["a", "b"], json!({"max_items": 1}));
    sandbox.sh(&format!("echo fixed >log; {COMMIT} --amend -am other; sed -i s/a1/mine/ a; rm notes"));
    server.resume(&run, json!({})).assert_all_ok();
    sandbox.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_eq!(server.get(run.id()).item(2)["changes"]["paths"], json!(["b"]));
    assert_eq!(server.merge(&run, json!({"check": "grep -q fixed log"})), ["merged"; 2]);
    assert_eq!(sandbox.sh("head -n1 a; tail -qn1 a b"), "mine\nlog\nfixed\n");
    assert_eq!(server.merge(&run, json!({"revert": true})), ["reverted"; 2]);
    assert_eq!(sandbox.sh("git diff --numstat; git status -s"), "1\t1\ta\n M a\n");
    let kept = server.get(run.id()).column("ref");
    assert_eq!(sandbox.sh(&format!("git show --format= --name-only {} {}", kept[0], kept[1])), "a\nb\n");
}

#[test]
fn an_agents_work_is_carried_onto_the_new_base_and_stays_on_the_old_where_it_clashes() {
    let (sandbox, mut server, run) = agents(small(), "echo first >>$1", &["a", "b"]);
    let old = sandbox.sh("git rev-parse HEAD");
    sandbox.sh(&format!("touch fixed; sed -i s/a1/mine/ a; echo mine >>b; git add -A; {COMMIT} -m fix"));
    sandbox.write(
        "../home/work",
        "echo second >>$1; { git rev-parse HEAD; git diff --numstat $PAR5_BASE; git status -s; } >~/$1",
    );
    assert_eq!(server.resume(&run, json!({"retry_failed": true})).statuses(), ["ok", "failed"]);
    assert_has(
        &server.summary(&run),
        "The old base stays for item 2, whose earlier work clashes with what has changed since, as in b.",
    );
    assert_eq!(sandbox.read("../home/a"), sandbox.sh("git rev-parse HEAD") + "2\t0\ta\n M a\n");
    assert_eq!(sandbox.read("../home/b"), old + "2\t0\tb\n M b\n");
    assert!(server.patch(&run, 2).contains("+first\n+second") && !server.patch(&run, 2).contains("fixed"));
    assert_eq!(server.merge(&run, json!({"indexes": [1, 2]})), ["merged", "conflict"]);
    assert_eq!(sandbox.sh("head -n1 a; tail -n3 a"), "mine\na9\nfirst\nsecond\n");
}

#[test]
fn what_a_killed_item_did_on_its_old_base_is_saved_against_that() {
    let (sandbox, mut server, run) = agents(small(), "echo first >>$1", &["b"]);
    sandbox.sh("echo mine >>b; echo mine >>c");
    sandbox.write("../home/work", "echo second >>$1; echo >>~/began; sleep 600");
    server.resume(&run, json!({"retry_failed": true, "wait_seconds": 0}));
    sandbox.until_lines("../home/began", 1);
    sandbox.kill_all(&["par5-mcp", "par5-owner"]);
    until("its processes are gone", || sandbox.processes().is_empty());
    sandbox.sh("git checkout -q b");
    assert_eq!(sandbox.server().merge(&run, json!({"indexes": [1], "check": "true"})), ["merged"]);
    assert_eq!(sandbox.sh("tail -qn2 b c"), "first\nsecond\nc9\nmine\n");
}

#[test]
fn a_merged_item_that_goes_on_has_only_its_further_change_and_is_reverted_whole() {
    let (sandbox, mut server, run) = agents(small(), "echo first >>$1; echo $1 >new-$1", &["a", "b"]);
    assert_eq!(server.merge(&run, json!({"indexes": [1, 2], "check": "true"})), ["merged"; 2]);
    sandbox.sh("touch fixed; sed -i s/a1/mine/ a");
    sandbox.write("../home/work", "[ $1 = b ] || sed -i s/first/second/ $1");
    let again = server.resume(&run, json!({"retry_failed": true}));
    assert_eq!(again.item(1)["changes"], json!({"files": 1, "added": 1, "removed": 1, "paths": ["a"]}));
    assert_eq!(server.merge(&run, json!({})), ["merged"; 2]);
    let files = "head -n1 a; tail -qn1 a b; git status -s";
    let merged = sandbox.sh(files);
    assert_eq!(merged, "mine\nsecond\nfirst\n M a\n M b\n?? fixed\n?? new-a\n?? new-b\n");
    assert_eq!(server.merge(&run, json!({"revert": true, "indexes": [1]})), ["reverted", "merged"]);
    assert_eq!(server.merge(&run, json!({"revert": true})), ["reverted"; 2]);
    assert_eq!(sandbox.sh(files), "mine\na9\nb9\n M a\n?? fixed\n");
    assert_has(&server.patch(&run, 1), "new-a");
    assert_eq!(server.merge(&run, json!({})), ["merged"; 2]);
    assert_eq!(sandbox.sh(files), merged);
}

#[test]
fn the_old_base_stays_on_another_branch_and_in_the_middle_of_a_conflict() {
    let clash =
        format!("git switch -qc side; echo 1 >log; {COMMIT} -am 1; git switch -q main; echo 2 >log; {COMMIT} -am 2");
    let rebase = format!("{clash}; ! git -c user.name=t -c user.email=t@localhost rebase side");
    for (script, why) in [
        ("git switch -qc other; echo other >log", "as the checkout is no longer on the branch main."),
        (&rebase, "is in the middle of a rebase."),
        (
            &format!(
                "echo 1 >log; git -c user.name=t -c user.email=t@localhost stash; echo 2 >log; {COMMIT} -am 2; ! git stash pop"
            ),
            "as log has an unresolved merge conflict.",
        ),
    ] {
        let sandbox = small();
        let mut server = sandbox.server();
        let run = server.isolated("cat log", ["a", "b"], json!({"max_items": 1}));
        sandbox.sh(script);
        assert_eq!(server.resume(&run, json!({})).stdouts(), ["log\n"; 2]);
        assert_has(&server.summary(&run), "The old base stays, as ");
        assert_has(&server.summary(&run), why);
    }
}

#[test]
fn a_run_with_a_base_starts_from_that_and_resumes_from_the_branch_as_it_is_now() {
    let sandbox = small();
    sandbox.sh(&format!("git switch -qc side; echo one >log; {COMMIT} -am 1; git switch -q main; echo mine >log"));
    let (mut server, command) = (sandbox.server(), format!("cat log; {APPEND}"));
    let runs =
        ["side", "side~0"].map(|base| server.isolated(&command, ["a", "b"], json!({"base": base, "max_items": 1})));
    sandbox.sh(&format!("git worktree add -q ../side side; cd ../side; echo two >log; {COMMIT} -am 2"));
    assert_eq!(server.resume(&runs[0], json!({})).stdouts(), ["one\n", "two\n"]);
    assert_eq!(server.resume(&runs[1], json!({})).stdouts(), ["one\n", "one\n"]);
    assert_eq!(server.merge(&runs[0], json!({})), ["merged"; 2]);
    assert_eq!(sandbox.sh("tail -qn1 a b log"), "edited\nedited\nmine\n");

    sandbox.sh("mkdir new");
    let list = server.list(["a"]);
    for (base, cwd, error) in [
        ("nope", ".", "no branch or commit"),
        ("--all", ".", "no branch or commit"),
        ("side", "new", "has no folder new"),
    ] {
        let call = json!({"list_id": list, "command": "true", "worktree": true, "base": base, "cwd": cwd});
        assert_has(&server.error("run_shell_across_list", call), error);
    }
}
