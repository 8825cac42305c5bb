//! Agents that edit the checkout itself: what is listed, what is put back, and which checks are believed.

use crate::support::{Run, Sandbox, Server, Value, assert_has, json, merged, numbers, until};

const COMMIT: &str = "git -c user.name=t -c user.email=t@localhost commit -q";

/// Each agent runs the script `~/INDEX`, or else `~/any`.
const AGENT: &str = r#"
wait_for() { until eval "$1"; do sleep 0.02; done; }
echo $PAR5_INDEX >>~/paid
if [ -e ~/$PAR5_INDEX ]; then . ~/$PAR5_INDEX; else . ~/any; fi >&2
answer ok"#;

/// The files `a` to `d`, `log` and `mine`, with an uncommitted line in `mine` and an untracked `draft`.
fn project(scripts: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new().fake_claude(AGENT).repository(
        "echo started >.git/info/exclude; for name in a b c d log mine; do seq 3 | sed s/^/$name/ >$name; done",
    );
    sandbox.sh("echo precious >>mine; echo thoughts >draft");
    (1..).zip(scripts).for_each(|(index, script)| sandbox.write(format!("../home/{index}"), script));
    sandbox
}

fn one_by_one(server: &mut Server, items: &[&str], options: Value) -> Run {
    server.agent("claude", "{{item}}", items, merged(json!({"concurrency": 1}), options))
}

fn revert(server: &mut Server, run: &Run) -> String {
    server.text("merge_run", json!({"run_id": run.id(), "revert": true}))
}

fn apply_patch(sandbox: &Sandbox, reply: &str) {
    sandbox.sh(reply[reply.find("git apply").expect(reply)..].split(", at").next().unwrap());
}

/// The lines of a reply that are about the checkout.
fn about_files(server: &mut Server, run: &Run) -> Vec<String> {
    serde_json::from_value(server.get(run.id())["notes"].clone()).unwrap()
}

#[test]
fn thirty_agents_lose_neither_the_users_edit_nor_a_line_and_pay_for_no_neighbour() {
    let sandbox = project(&[]);
    sandbox.sh(&format!("mkdir src; for n in $(seq 30); do echo old >src/$n; done; git add src; {COMMIT} -m more"));
    // 1 is slow to write its file, and then puts back the log as it first read it. 30 throws away a stray edit.
    sandbox.write("../home/any", "wait_for 'test -e ~/half'; echo new >src/$item; echo \"- entry$item\" >>log");
    sandbox.write(
        "../home/1",
        "cp log ~/log; echo half >src/1; touch ~/half; wait_for 'test -e ~/last'; cp ~/log log; echo new >src/1",
    );
    sandbox.write("../home/30", "echo new >src/30; git checkout mine; touch ~/last");
    let (objects, mut server) = (sandbox.sh("find .git/objects .git/refs -type f | sort"), sandbox.server());
    let options = json!({"check": "! grep -r half src", "retries": 1, "concurrency": 2});
    let run = server.agent("claude", "{{item}}", numbers(30), options);
    run.assert_all_ok();
    assert_eq!(sandbox.read("../home/paid").lines().count(), 30);
    assert_eq!(sandbox.sh("find .git/objects .git/refs -type f | sort"), objects);

    let reply = server.summary(&run);
    assert_has(reply.lines().next().unwrap(), "30 ok. Edits were overwritten.");
    assert_has(&reply, "overwritten (worktree prevents that): log.\n");
    assert_has(&reply, "has been put back: mine.\n");
    assert!(sandbox.read("mine").ends_with("precious\n"));
    apply_patch(&sandbox, &reply);
    let entries = (2..30).map(|number| format!("- entry{number}\n")).collect::<Vec<_>>().concat();
    assert_eq!(sandbox.read("log"), format!("log1\nlog2\nlog3\n{entries}"));
}

#[test]
fn changed_files_are_listed_and_ordinary_edits_raise_no_alarm() {
    let sandbox = project(&[
        "echo first try >>a; echo 'import x' >>log; echo scratch >tmp",
        "echo two >>b; sed -i 's/import x/import x, y/' log; rm tmp; mv draft notes",
        "sed -i s/precious/reworded/ mine",
    ]);
    let mut server = sandbox.server();
    let run = one_by_one(&mut server, &["a", "./b:2: unused", sandbox.path("mine").to_str().unwrap()], json!({}));
    assert_eq!(
        about_files(&mut server, &run),
        ["Changed, and named by no item: draft, log, notes.", "Changed, and named by items: a, b, mine."]
    );
    assert_has(&server.summary(&run), &format!("merge_run(run_id=\"{}\", revert=true)", &run.id()[..8]));
}

#[test]
fn work_that_git_wiped_is_put_back() {
    for (wipe, files) in [
        ("git checkout .", "a, mine"),
        ("git reset --hard", "a, mine"),
        ("git clean -fd", "draft"),
        ("git -c user.name=t -c user.email=t@localhost stash -u; git stash drop", "a, draft, mine"),
    ] {
        let sandbox = project(&["echo done >>a", &format!("{wipe}; echo done >>b"), "echo done >>c"]);
        let mut server = sandbox.server();
        let run = one_by_one(&mut server, &["a", "b", "c"], json!({}));
        assert_eq!(
            about_files(&mut server, &run),
            [
                &format!("Work was wiped, as by git checkout or reset, and has been put back: {files}."),
                "Changed, and named by items: a, b, c."
            ]
        );
        assert_eq!(sandbox.sh("tail -qn1 a b c mine draft"), "done\ndone\ndone\nprecious\nthoughts\n");
    }
}

#[test]
fn a_wipe_that_may_have_been_meant_is_left_with_a_patch() {
    for (second, third, item) in [
        ("git -c user.name=t -c user.email=t@localhost stash", "", "b"),
        ("git checkout .", &*format!("{COMMIT} --allow-empty -m moved"), "b"),
        ("git checkout .", "sed -i s/mine1/later/ mine", "b"),
        ("git checkout .; sed -i s/mine1/later/ mine", "", "b"),
        ("git checkout .", "", "mine"),
    ] {
        let sandbox = project(&["", second, third]);
        let mut server = sandbox.server();
        let run = one_by_one(&mut server, &["a", item, "c"], json!({}));
        let (reply, before) = (server.summary(&run), sandbox.read("mine"));
        assert_has(&reply, "is not put back, as that may have been meant: mine.\n");
        assert!(before.ends_with("mine3\n"), "{second}");
        apply_patch(&sandbox, &reply);
        assert_eq!(sandbox.read("mine"), before + "precious\n");
    }
}

#[test]
fn a_revert_takes_back_every_turn_and_keeps_what_the_user_did() {
    let sandbox =
        project(&["echo one >>a; echo one >>log; rm d; : >.gitignore", "echo two >>b; echo two >>log; echo 2 >new"]);
    sandbox.sh("echo .env >.gitignore; echo secret >.env");
    let mut server = sandbox.server();
    let run = one_by_one(&mut server, &["a", "b"], json!({"max_items": 1}));
    sandbox.sh("echo between >>c");
    server.resume(&run, json!({})).assert_all_ok();
    sandbox.sh("echo after >>a; sed -i s/two/edited/ b");
    assert_has(
        &server.error("merge_run", json!({"run_id": run.id(), "revert": true, "indexes": [1]})),
        "without indexes",
    );
    let status = sandbox.sh("git status --porcelain");
    assert_has(
        &server.text("merge_run", json!({"run_id": run.id(), "revert": true, "dry_run": true})),
        "Would revert: ",
    );
    assert_eq!(sandbox.sh("git status --porcelain"), status);

    let output = sandbox.cli(&["merge", run.id(), "--revert"]);
    let reply = String::from_utf8(output.stdout).unwrap();
    assert_has(
        &reply,
        "Reverted: .gitignore, a, d, log, new.\nLeft as they are, since later edits are in the way: b.\n",
    );
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(sandbox.sh("git status --porcelain"), " M a\n M b\n M c\n M mine\n?? .gitignore\n?? draft\n");
    assert_eq!(sandbox.sh("tail -n2 a; tail -qn1 b c .env"), "a3\nafter\nedited\nbetween\nsecret\n");
    apply_patch(&sandbox, &reply);
    assert_eq!(sandbox.sh("git status --porcelain"), status);
    sandbox.sh("sed -i s/edited/two/ b");
    assert_has(&revert(&mut server, &run), "Reverted: b.\n");
}

#[test]
fn kills_during_a_revert_lose_no_edit() {
    let sandbox = project(&["echo one >>a; mkdir z; for n in $(seq 600); do echo $n >z/$n; done"]);
    let mut server = sandbox.server();
    let run = one_by_one(&mut server, &["a"], json!({}));
    sandbox.sh("echo one >>a; touch z/keep");
    let (left, mut random) = (|| std::fs::read_dir(sandbox.path("z")).unwrap().count(), fastrand::Rng::with_seed(5));
    for round in 0..6 {
        let before = left();
        server.json("merge_run", json!({"run_id": run.id(), "revert": true, "wait_seconds": 0}));
        if round < 3 {
            std::thread::sleep(std::time::Duration::from_millis(random.u64(..300)));
        } else {
            until("more is deleted", || left() < before || left() == 1);
        }
        sandbox.kill_all(&["par5-mcp", "par5-owner"]);
        server = sandbox.server();
    }
    revert(&mut server, &run);
    assert_eq!(sandbox.sh("git status --porcelain -uall"), " M a\n M mine\n?? draft\n?? z/keep\n");
    assert_eq!(sandbox.read("a"), "a1\na2\na3\none\n");
}

#[test]
fn a_resume_after_a_crash_puts_back_what_the_run_wiped_and_not_what_the_user_did() {
    let sandbox =
        project(&["echo done >>a", "[ -e ~/wiped ] || { git checkout .; echo >~/wiped; sleep 600; }; echo done >>b"]);
    let mut server = sandbox.server();
    let run = one_by_one(&mut server, &["a", "b"], json!({"wait_seconds": 0}));
    sandbox.until_lines("../home/wiped", 1);
    let time = |path: std::path::PathBuf| path.metadata().unwrap().modified().unwrap();
    let log = sandbox.record(run.id()).join("checkout/snapshots.jsonl");
    until("the owner has outlived the wipe", || time(log.clone()) > time(sandbox.path("../home/wiped")));
    sandbox.kill_all(&["par5-mcp", "par5-owner"]);
    sandbox.sh("rm draft; echo meanwhile >>c");

    let mut server = sandbox.server();
    server.resume(&run, json!({})).assert_all_ok();
    let reply = server.summary(&run);
    assert_has(&reply, "has been put back: a, mine.\n");
    assert_has(&reply, "may have been meant: draft.\n");
    assert_has(&revert(&mut server, &run), "Reverted: a, b.\n");
    assert_eq!(sandbox.sh("git status --porcelain"), " M c\n M mine\n");
}

#[test]
fn a_true_failure_beside_other_agents_is_retried_once_they_have_gone() {
    let sandbox = project(&["[ -e ~/checked ] && echo good >a", "wait_for 'test -e ~/checked'; echo good >b"]);
    let mut server = sandbox.server();
    let options = json!({"check": "echo $item >>~/checked; grep good $item", "retries": 1});
    let run = server.agent("claude", "{{item}}", ["a", "b"], options);
    run.assert_all_ok();
    assert_eq!(run.column("attempts"), ["2", "1"]);
    assert_eq!(sandbox.read("../home/checked").matches('a').count(), 3);
}

#[test]
fn failures_in_doubt_count_towards_max_failures() {
    let sandbox = project(&["wait_for '[ $(cat ~/checked | wc -l) -ge 2 ]'"]);
    sandbox.write("../home/any", "");
    let options = json!({"check": "echo >>~/checked; false", "max_failures": 2, "concurrency": 2});
    let run = sandbox.server().agent("claude", "{{item}}", numbers(20), options);
    assert_eq!((run["stop_reason"].as_str(), run.count("failed")), (Some("max_failures"), 3));
    assert_eq!(sandbox.read("../home/paid").lines().count(), 3);
}

#[test]
fn no_state_of_the_repository_stops_a_run() {
    let submodule =
        format!("git init -q sub; (cd sub; {COMMIT} --allow-empty -m x); git add sub 2>/dev/null; echo x >sub/x");
    let conflict = format!(
        "git switch -qc other; echo 1 >d; {COMMIT} -m one d; git switch -q main; echo 2 >d; {COMMIT} -m two d
         git -c user.name=t -c user.email=t@localhost merge other || test -e .git/MERGE_HEAD"
    );
    let listed = "Changed, and named by items: a.";
    for (script, said) in [
        ("rm -rf .git; git init -q; echo started >.git/info/exclude", listed),
        (&submodule, listed),
        (&conflict, listed),
        ("for n in $(seq 20); do truncate -s 15M big$n; done; git add big*; touch -t 200001010000 big*", listed),
        ("truncate -s 50G huge", "In no snapshot, as too large, unreadable or in LFS: huge."),
        ("for n in $(seq 20); do truncate -s 15M big$n; done", "There is no snapshot"),
        ("echo junk >.git/index", "There is no snapshot"),
        (
            "rm ../bin/git; printf '#!/bin/sh\necho git version 2.20.1' >../bin/git; chmod +x ../bin/git",
            "There is no snapshot",
        ),
    ] {
        let sandbox = project(&["echo done >>a"]);
        sandbox.sh(script);
        let mut server = sandbox.server();
        let run = one_by_one(&mut server, &["a"], json!({}));
        run.assert_all_ok();
        assert_has(&about_files(&mut server, &run).join("\n"), said);
    }
}

#[test]
fn a_run_needs_no_git() {
    let sandbox = project(&[""]);
    sandbox.sh("rm ../bin/git; for name in sh bash cat head; do ln -s $(command -v $name) ../bin; done");
    let bin = sandbox.root.join("bin");
    let mut server = sandbox.env("PATH", bin).server();
    let run = one_by_one(&mut server, &["a"], json!({}));
    run.assert_all_ok();
    assert_has(&server.summary(&run), "There is no snapshot");
}

#[test]
fn a_slow_snapshot_holds_up_neither_the_call_nor_a_cancel() {
    let sandbox = project(&[""]);
    sandbox
        .sh("git config filter.slow.clean 'echo >>~/filtering; sleep 600'; echo 'draft filter=slow' >.gitattributes");
    let mut server = sandbox.server();
    let run = one_by_one(&mut server, &["a"], json!({"wait_seconds": 0}));
    sandbox.until_lines("../home/filtering", 1);
    server.text("cancel_run", json!({"run_id": run.id()}));
    assert_eq!(server.finish(run.id())["stop_reason"], "cancelled");
    assert_eq!(sandbox.read("../home/paid"), "");
    server.assert_no_strays();
}

#[test]
fn commands_and_agents_that_only_read_get_no_snapshots() {
    let sandbox = project(&[""]);
    let mut server = sandbox.server();
    for run in [one_by_one(&mut server, &["a"], json!({"access": "read_only"})), server.shell("rm $item", ["a"])] {
        assert_eq!(about_files(&mut server, &run), [""; 0]);
        assert_has(&server.error("merge_run", json!({"run_id": run.id(), "revert": true})), "no snapshots");
    }
}
