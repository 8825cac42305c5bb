//! Running commands: slots, files, what a child gets, and the run options.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::{Run, Sandbox, Server, assert_has, json, numbers};

fn file_names(run: &Run) -> Vec<String> {
    run.column("stdout_path").iter().map(|path| path.rsplit('/').next().unwrap().replace(".stdout.txt", "")).collect()
}

#[test]
fn files_have_the_predecessors_names_and_are_never_shared() {
    let items = ["src/a.ts", "dir/", "http://h/p?q=1", "😀", "", "a/x.ts", "b/x.ts", "a b", "a_b"];
    let mut server = Server::start();
    let run = server.shell("printf %s $item", items);
    assert_eq!(run.stdouts(), items);
    assert_eq!(file_names(&run), ["a.ts", "dir", "p_q_1", "__", "", "x.ts~6", "x.ts~7", "a_b~8", "a_b~9"]);
    let folder = server.sandbox.root.join("tmp/par5-mcp-results").join(run.id());
    assert_eq!(run["output_dir"], folder.to_str().unwrap());
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn each_item_has_its_own_exit_status() {
    let run = Server::start().shell("eval $item", ["true", "echo why >&2; exit 7", "kill -9 $$"]);
    assert_eq!(run.statuses(), ["ok", "failed", "failed"]);
    assert_eq!(run.column("exit_code"), ["0", "7", ""]);
    assert_eq!(run.column("signal"), ["", "", "9"]);
    assert_eq!(run.column("error"), ["", "failed with exit 7: why", "failed with signal 9"]);
}

#[test]
fn an_empty_list_completes() {
    let mut server = Server::start();
    let run = server.shell("false", [""; 0]);
    assert!(server.summary(&run).starts_with("Completed 0 commands"));
}

#[test]
fn output_is_in_its_file_while_the_item_runs() {
    let mut server = Server::start();
    let run = server.shell_with("echo early; sleep 600", ["a"], json!({"wait_seconds": 0}));
    server.sandbox.until_lines(&format!("{}/a.stdout.txt", run["output_dir"].as_str().unwrap()), 1);
    assert_eq!(
        server.json("read_output", json!({"run_id": run.id(), "index": 1})),
        json!({"text": "early\n", "next_offset": 6})
    );
}

#[test]
fn children_get_their_place_in_the_run_and_a_true_pwd() {
    let sandbox = Sandbox::new().env("PWD", "/elsewhere").env("KEPT", "yes");
    sandbox.write("sub/file", "");
    let run = sandbox.server().shell_with("env", ["a", "b"], json!({"cwd": "sub", "concurrency": 1}));
    let env = &run.stdouts()[1];
    let (id, pwd) = (format!("PAR5_RUN_ID={}", run.id()), format!("PWD={}", sandbox.path("sub").display()));
    for line in [&id, &pwd, "PAR5_INDEX=2", "PAR5_SLOT=1", "KEPT=yes"] {
        assert!(env.lines().any(|it| it == line), "{line} is not in {env}");
    }
}

#[test]
fn reopening_stderr_or_stdout_truncates_nothing() {
    let mut server = Server::start();
    let run = server.shell("echo 1 >&2; echo 2 >/dev/stderr; echo a; echo b | tee /dev/stderr >/dev/stdout", ["x"]);
    assert_eq!((&*run.stdouts()[0], &*run.stderrs()[0]), ("a\nb\n", "1\n2\nb\n"));
}

#[test]
fn signals_that_the_server_ignores_work_in_a_child() {
    let run = Sandbox::new().server_after("trap '' USR1").shell("eval $item", ["kill -PIPE $$", "kill -USR1 $$"]);
    assert_eq!(run.statuses(), ["failed", "failed"]);
}

#[test]
fn children_see_the_end_of_stdin_and_steal_no_request() {
    let mut server = Server::start();
    let run = server.shell_with("cat; sleep 0.2; cat", numbers(5), json!({"wait_seconds": 0}));
    let pings: Vec<_> = (0..50).map(|_| server.send("ping", json!({}))).collect();
    assert!(pings.into_iter().all(|ping| server.receive(ping).is_object()));
    assert_eq!(server.finish(run.id()).stdouts(), [""; 5]);
}

/// The first item ends only after all the others, which a batch would never start.
#[test]
fn a_slot_is_refilled_while_another_is_held_and_the_limit_is_kept() {
    let command = "mkdir slot$PAR5_SLOT || exit; ls -d slot* 2>/dev/null | wc -l
        if [ $item = 1 ]; then until [ $(wc -l < ended) -ge 40 ]; do sleep 0.02; done; fi
        rmdir slot$PAR5_SLOT; echo >> ended";
    let mut server = Server::start();
    server.sandbox.write("ended", "");
    let run = server.shell_with(command, numbers(41), json!({"concurrency": 4}));
    run.assert_all_ok();
    assert!(run.stdouts().iter().all(|count| count.trim().parse::<u32>().unwrap() <= 4));
}

#[test]
fn ten_run_at_once_unless_a_setting_says_otherwise() {
    let batch = Sandbox::new().config("concurrency = 2").env("PAR5_BATCH_SIZE", " 3");
    for (sandbox, slots) in [(Sandbox::new(), 10), (Sandbox::new().config("concurrency = 2"), 2), (batch, 3)] {
        let mut server = sandbox.server();
        let run = server.shell_with("echo >> started; sleep 600", numbers(12), json!({"wait_seconds": 0}));
        sandbox.until_lines("started", slots);
        assert_eq!(server.get(run.id()).count("running"), slots as u64);
    }
}

#[test]
fn a_retry_keeps_the_earlier_attempts_output() {
    let command = "echo >> tries$item; tries=$(($(wc -l < tries$item))); echo try $tries; [ $tries -ge $item ]";
    let mut server = Server::start();
    let run = server.shell_with(command, ["1", "3", "9"], json!({"retries": 2}));
    assert_eq!(run.statuses(), ["ok", "ok", "failed"]);
    assert_eq!(run.column("attempts"), ["1", "3", "3"]);
    assert_eq!(run.stdouts(), ["try 1\n", "try 3\n", "try 3\n"]);
    let earlier = Path::new(run["output_dir"].as_str().unwrap()).join("3~attempt2.stdout.txt");
    assert_eq!(server.sandbox.read(earlier), "try 2\n");
    assert_has(&server.summary(&run), "2 items took more than one attempt.");
}

#[test]
fn max_failures_stops_new_starts_and_counts_anew_on_resume() {
    let mut server = Server::start();
    let run = server.shell_with("false", numbers(6), json!({"max_failures": 2, "concurrency": 1}));
    assert_eq!((&run["stop_reason"], run.count("failed"), run.count("pending")), (&json!("max_failures"), 2, 4));
    assert_eq!(server.resume(&run, json!({})).count("failed"), 4);
}

#[test]
fn a_pilot_leaves_the_rest_for_a_resume_that_repeats_nothing() {
    let mut server = Server::start();
    let run =
        server.shell_with("echo $item >> log; [ $item != 1 ] || [ -e fixed ]", numbers(5), json!({"max_items": 2}));
    assert_eq!(run.statuses(), ["failed", "ok", "pending", "pending", "pending"]);
    assert_has(&server.summary(&run), &format!("resume_run(run_id=\"{}\")", &run.id()[..8]));
    server.sandbox.write("fixed", "");
    assert_eq!(server.resume(&run, json!({})).statuses(), ["failed", "ok", "ok", "ok", "ok"]);
    let reply = server.text("resume_run", json!({"run_id": run.id()}));
    assert!(reply.starts_with("Nothing to resume.") && reply.contains("retry_failed=true"), "{reply}");
    server.resume(&run, json!({"retry_failed": true})).assert_all_ok();
    server.resume(&run, json!({"retry_failed": true})).assert_all_ok();
    let mut log: Vec<_> = server.sandbox.read("log").lines().map(str::to_owned).collect();
    log.sort();
    assert_eq!(log, ["1", "1", "2", "3", "4", "5"]);
}

#[test]
fn a_dry_run_shows_the_commands_and_starts_nothing() {
    let mut server = Server::start();
    let list = server.list(["a b", "c", "d", "e", "f", "g"]);
    let reply =
        server.text("run_shell_across_list", json!({"list_id": list, "command": "touch $item", "dry_run": true}));
    for part in ["6 commands would run", "runs: touch 'a b'", "and 1 more"] {
        assert_has(&reply, part);
    }
    assert_eq!(server.sandbox.work().read_dir().unwrap().count(), 0);
    assert_eq!(server.json("list_runs", json!({}))["runs"], json!([]));
}

#[test]
fn an_item_is_ok_only_if_its_check_passes() {
    let mut server = Server::start();
    let check = "echo $item >> checked; grep -q good $item || { echo \"error: $item is not good\"; exit 2; }";
    let run = server.shell_with(
        "echo $item > $item; [ $item != broken ]",
        ["good", "bad", "broken"],
        json!({"check": check}),
    );
    assert_eq!(run.column("error"), ["", "failed the check with exit 2: error: bad is not good", "failed with exit 1"]);
    assert!(!server.sandbox.read("checked").contains("broken"));
    let printed = server.text("read_output", json!({"run_id": run.id(), "index": 2, "stream": "check"}));
    assert_eq!(printed, "error: bad is not good\n");
}

#[test]
fn changing_a_list_leaves_its_run_alone() {
    let mut server = Server::start();
    let list = server.list(["a", "b"]);
    let run = server.run("run_shell_across_list", json!({"list_id": list, "command": "echo $item", "max_items": 1}));
    server.text("update_list", json!({"list_id": list, "items": ["x", "y"]}));
    server.text("delete_list", json!({"list_id": list}));
    assert_eq!(server.resume(&run, json!({})).stdouts(), ["a\n", "b\n"]);
}
