//! Trouble with one item or with the machine: a clear message, the server alive, and no recorded result lost.

use std::fs;

use crate::support::{BINARY, Sandbox, Server, assert_has, json, numbers};

#[test]
fn an_item_that_cannot_be_an_argument_fails_alone_and_is_not_retried() {
    let items = ["fine".into(), "x".repeat(200_000), "a\0b".into(), "y".repeat(100_000)];
    let run = Server::start().shell_with("printf %s $item | wc -c", items, json!({"retries": 3}));
    assert_eq!(run.statuses(), ["ok", "failed", "failed", "ok"]);
    assert_eq!(run.column("attempts"), ["1"; 4]);
    assert_has(&run.column("error")[1], "too long");
    assert_has(&run.column("error")[2], "NUL");
}

#[test]
fn endless_output_is_stopped_at_the_limit() {
    let mut server = Server::start();
    let run = server.shell("head -c $item /dev/zero", ["2000000000", "5"]);
    assert_eq!(run.column("error"), ["failed with too much output: the limit is 1 GiB an item", ""]);
    assert_eq!(fs::metadata(&run.column("stdout_path")[0]).unwrap().len(), 1 << 30);
}

#[test]
fn a_low_descriptor_limit_is_raised_or_slows_the_run() {
    let mut server = Sandbox::new().server_after("ulimit -Sn 256");
    let run = server.shell_with(
        "echo >> started; sleep 600; : $item",
        numbers(200),
        json!({"concurrency": 200, "wait_seconds": 0}),
    );
    server.sandbox.until_lines("started", 200);
    assert_eq!(server.get(run.id())["notes"], json!([]));

    let mut server = Sandbox::new().server_after("ulimit -n 256");
    let run = server.shell_with("sleep 0.05; : $item", numbers(2000), json!({"concurrency": 200}));
    run.assert_all_ok();
    assert_has(&server.summary(&run), "not 200. Raise `ulimit -n`.");
}

#[test]
fn a_results_folder_deleted_in_mid_run_comes_back_with_the_running_items_output() {
    let mut server = Server::start();
    let command = "echo before; [ $item != 2 ] || rm -r \"$TMPDIR/par5-mcp-results\"; echo after";
    let run = server.shell_with(command, numbers(3), json!({"concurrency": 1}));
    run.assert_all_ok();
    for index in [2, 3] {
        assert_eq!(server.text("read_output", json!({"run_id": run.id(), "index": index})), "before\nafter\n");
    }
    assert_has(&server.error("read_output", json!({"run_id": run.id(), "index": 1})), "has been deleted");
    assert_has(&server.summary(&run), "ok (its output has been deleted)");
}

#[test]
fn an_emptied_temp_folder_is_mentioned_and_the_run_still_resumes() {
    let mut server = Server::start();
    let run = server.shell_with("echo $item", numbers(2), json!({"max_items": 1}));
    fs::remove_dir_all(server.sandbox.root.join("tmp")).unwrap();
    assert_has(&server.summary(&run), "have been deleted");
    let run = server.resume(&run, json!({}));
    run.assert_all_ok();
    assert_has(&server.summary(&run), "have been deleted");
}

#[test]
fn without_a_usable_home_records_go_to_the_temp_folder() {
    for sandbox in [Sandbox::new().without("HOME"), Sandbox::new().env("HOME", "/dev/null/home")] {
        let run = sandbox.server().shell_with("true", numbers(2), json!({"max_items": 1}));
        assert_has(&run["notes"].to_string(), "Set XDG_STATE_HOME");
        sandbox.server().resume(&run, json!({})).assert_all_ok();
    }
}

#[test]
fn an_unusable_temp_folder_is_one_error() {
    let mut server = Sandbox::new().env("TMPDIR", "/dev/null/tmp").server();
    let list = server.list(["a"]);
    assert_has(
        &server.error("run_shell_across_list", json!({"list_id": list, "command": "true"})),
        "set TMPDIR or results_dir",
    );
    assert_eq!(server.json("list_runs", json!({}))["runs"], json!([]));
}

#[test]
fn output_or_a_journal_that_cannot_be_written_stops_the_run_resumably() {
    for (command, count) in
        [("echo $item >> log; head -c $((item / 3 * 9000)) /dev/zero", 5), ("echo $item >> log", 100)]
    {
        let sandbox = Sandbox::new();
        let mut server = sandbox.server_after("ulimit -f 8");
        let run = server.shell_with(command, numbers(count), json!({"concurrency": 1}));
        assert_eq!((&run["stop_reason"], run.count("failed")), (&json!("error"), 0), "{run:?}");
        assert_has(&server.summary(&run), "Cannot write");
        sandbox.server().resume(&run, json!({})).assert_all_ok();
        assert!(sandbox.read("log").lines().count() as u64 <= run.count("total") + 1);
    }
}

/// `.ci/run` runs these.
mod as_root {
    use super::{BINARY, Sandbox, Server, assert_has, fs, json, numbers};

    #[test]
    #[ignore = "needs root, to mount a small disk"]
    fn a_full_disk_stops_the_run_and_loses_no_result() {
        let sandbox = Sandbox::new();
        let disk = sandbox.root.join("tmp");
        let sandbox = sandbox.env("XDG_STATE_HOME", &disk);
        let mut command = sandbox.command("unshare");
        command.args(["--mount", "sh", "-c", "mount -t tmpfs -o size=2m small \"$TMPDIR\" && exec \"$0\"", BINARY]);
        let mut server = Server::spawn(&sandbox, command).initialize("test");
        let command = "echo $item >> log; [ $item != 40 ] || cat /dev/zero 2>/dev/null > \"$TMPDIR/filler\" || :";
        let run = server.shell_with(command, numbers(100), json!({"concurrency": 1}));
        assert_eq!(run["stop_reason"], "error");
        assert_has(&server.summary(&run), "No space left on device");
        fs::remove_file(format!("/proc/{}/root{}/filler", server.pid(), disk.display())).unwrap();
        server.resume(&run, json!({})).assert_all_ok();
        assert_eq!(sandbox.read("log").lines().collect::<Vec<_>>(), numbers(100));
    }

    #[test]
    #[ignore = "needs root, to give a folder away"]
    fn a_results_folder_that_another_user_owns_is_left_alone() {
        let mut server = Server::start();
        let theirs = server.sandbox.root.join("tmp/par5-mcp-results");
        fs::create_dir(&theirs).unwrap();
        std::os::unix::fs::chown(&theirs, Some(65534), None).unwrap();
        let run = server.shell("echo secret", ["a"]);
        assert_eq!(run.stdouts(), ["secret\n"]);
        assert_has(&server.summary(&run), "Another user owns");
        assert_eq!(theirs.read_dir().unwrap().count(), 0);
    }

    #[test]
    #[ignore = "needs root, to become a user with few processes"]
    fn a_shortage_of_processes_slows_the_run() {
        let sandbox = Sandbox::new();
        let copy = sandbox.root.join("bin/par5-mcp");
        assert!(sandbox.command("cp").arg(BINARY).arg(&copy).status().unwrap().success());
        assert!(sandbox.command("chown").args(["-hR", "64123"]).arg(&sandbox.root).status().unwrap().success());
        for concurrency in [25, 100] {
            let mut command = sandbox.command("prlimit");
            command.args(["--nproc=40", "setpriv", "--reuid=64123", "--regid=64123", "--clear-groups"]).arg(&copy);
            let mut server = Server::spawn(&sandbox, command).initialize("test");
            let run = server.shell_with("sleep 0.05", numbers(100), json!({"concurrency": concurrency}));
            run.assert_all_ok();
            assert_eq!(run.column("attempts"), ["1"; 100]);
            let init = "git init -q; git -c user.name=t -c user.email=t@localhost commit -q --allow-empty -m start";
            server.shell(init, ["once"]).assert_all_ok();
            let options = json!({"concurrency": concurrency.min(25), "worktree": true});
            server.shell_with("echo >f$item; exec sleep 0.2", numbers(40), options).assert_all_ok();
        }
    }
}
