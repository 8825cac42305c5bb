//! What reaches a terminal or a pipe is whole and harmless, and output that is gone is never passed off as data.

use std::io::{Read, Write};
use std::process::Stdio;

use rustix::fs::{OFlags, fcntl_setfl};

use crate::support::terminal::Terminal;
use crate::support::{BINARY, Sandbox, Server, Value, assert_has, json, numbers, until};

fn stderr(sandbox: &Sandbox, args: &[&str]) -> String {
    String::from_utf8_lossy(&sandbox.cli(args).stderr).into_owned()
}

#[test]
fn escapes_in_answers_names_and_errors_stay_text_on_a_terminal() {
    let sandbox = Sandbox::new().fake_claude(r"begin; answer 'a\u001b]0;OWNED\u0007 \u009b2J z'");
    sandbox.write("list.csv", "name,b\x1b]0;OWNED\x07\nx,y\n");
    sandbox.write("c\x1b]0;OWNED\x07/file", "");
    let mut server = sandbox.server();
    let run = server.agent("claude", "{{item}}", ["a"], json!({"cwd": "c\x1b]0;OWNED\x07"}));
    let commands: [&[&str]; 11] = [
        &["run", "--agent", "claude", "{{item}}", "a"],
        &["run", "--from", "list.csv", "echo ${item.nope}"],
        &["run", "--from", "list.csv", "--column", "nope", "true"],
        &["run", "--dry-run", "--cwd", "c\x1b]0;OWNED\x07", "true", "a"],
        &["run", "--cwd", "\x1b]0;OWNED\x07", "true", "a"],
        &["runs", "--all"],
        &["show", run.id(), "--index", "1"],
        &["show", run.id(), "--index", "1", "--stream", "events"],
        &["show", run.id(), "--json"],
        &["export", run.id(), "--format", "csv"],
        &["watch", run.id()],
    ];
    for args in commands {
        let terminal = Terminal::new();
        let mut shell = sandbox.command("sh");
        terminal.spawn(shell.args(["-c", r#""$0" "$@"; echo THE END"#, BINARY]).args(args)).wait().unwrap();
        terminal.until_shown("THE END");
        let shown = terminal.shown();
        assert!(!shown.contains("\x1b]") && !shown.contains(['\x07', '\u{9b}']), "{args:?}: {shown:?}");
    }
    assert_eq!(sandbox.cli(commands[0]).stdout, "a\x1b]0;OWNED\x07 \u{9b}2J z\n".as_bytes(), "exact in a pipe");
    let error = server.error("create_list_from_file", json!({"path": "list.csv", "column": "nope"}));
    assert!(error.contains("OWNED") && !error.contains('\x1b'), "{error}");
}

#[test]
fn pipes_that_do_not_block_lose_nothing() {
    let sandbox = Sandbox::new();
    let long = "x".repeat(600_000);
    sandbox.write("long", &long);
    let run = sandbox.server().shell("cat $item", ["long"]);
    let opening =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let read = json!({"name": "read_output", "arguments": {"run_id": run.id(), "index": 1}});
    let requests = [("initialize", opening), ("tools/call", read)].map(|(method, params)| {
        format!("{}\n", json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}))
    });
    let cases: [(&[&str], &str); 5] = [
        (&["run", "cat $item"], "long\n"),
        (&["run", "cat $item >&2"], "long\n"),
        (&["show", run.id(), "--index", "1"], ""),
        (&["export", run.id()], ""),
        (&[], &requests.concat()),
    ];
    for (args, input) in cases {
        let ((stdin, mut feed), (mut printed, stdout)) = (std::io::pipe().unwrap(), std::io::pipe().unwrap());
        fcntl_setfl(&stdin, OFlags::NONBLOCK).unwrap();
        fcntl_setfl(&stdout, OFlags::NONBLOCK).unwrap();
        let mut child = (sandbox.command(BINARY).args(args).env("PAR5_MAX_REPLY_BYTES", "0"))
            .stdin(Stdio::from(stdin))
            .stderr(stdout.try_clone().unwrap())
            .stdout(stdout)
            .spawn()
            .unwrap();
        // Long enough for it to find its stdin empty.
        std::thread::sleep(std::time::Duration::from_millis(300));
        let _ = feed.write_all(input.as_bytes());
        let server_feed = args.is_empty().then_some(feed);
        until("the pipe is full", || rustix::io::ioctl_fionread(&printed).unwrap() >= 16_000);
        let mut start = vec![0; long.len()];
        printed.read_exact(&mut start).unwrap();
        drop(server_feed);
        assert_has(&(String::from_utf8(start).unwrap() + &std::io::read_to_string(printed).unwrap()), &long);
        assert!(child.wait().unwrap().success(), "{args:?}");
    }
}

#[test]
fn habits_from_git_and_parallel_get_a_hint() {
    let sandbox = Sandbox::new();
    sandbox.write("résumé.md", "text\n");
    let piped = |flag| sandbox.sh(&format!("git ls-files {flag} | {BINARY} run 'cat $item' 2>&1 || true"));
    sandbox.sh("git init -q; git add .");
    assert_has(&piped(""), "git ls-files -z");
    assert!(piped("-z").starts_with("text\nCompleted"));
    assert_has(&stderr(&sandbox, &["run", "echo $item", ":::", "a"]), "`:::` was taken as an item");
}

#[test]
fn output_that_is_gone_is_an_error_for_whatever_needs_it() {
    let mut server = Server::start();
    let run = server.shell("echo $item", numbers(30));
    std::fs::remove_file(run.item(2)["stdout_path"].as_str().unwrap()).unwrap();
    let gone = "the output of item 2 has been deleted";
    assert_has(&server.error("get_run", json!({"run_id": run.id(), "match": "2"})), gone);
    assert_has(&server.error("create_list_from_run", json!({"run_id": run.id(), "from_output": true})), gone);
    for format in ["jsonl", "csv", "html"] {
        let output = server.sandbox.cli(&["export", run.id(), "--format", format]);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
        assert_has(&String::from_utf8_lossy(&output.stderr), gone);
    }
    assert_has(&server.summary(&run), "The output of 1 ok item has been deleted.");
    let run = server.get(run.id());
    assert_eq!([&run.item(1)["output"], &run.item(2)["output"]], [&json!("1"), &Value::Null]);
    assert_has(&run["notes"].to_string(), "deleted");
}

#[test]
fn answers_are_exported_and_searched_when_their_files_are_gone() {
    let body = "begin; [ $item = a ] && answer found || { echo broken >&2; exit 1; }";
    let mut server = Sandbox::new().fake_claude(body).server();
    let run = server.agent("claude", "{{item}}", ["a", "b"], json!({}));
    std::fs::remove_dir_all(run["output_dir"].as_str().unwrap()).unwrap();
    assert_has(&server.text("get_run", json!({"run_id": run.id(), "status": "ok", "match": "found"})), "1-1 of 1");
    let output = server.sandbox.cli(&["export", run.id()]);
    let items = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    assert_eq!(items.map(|item| item.unwrap()["output"].take()).collect::<Vec<_>>(), [json!("found"), Value::Null]);
    assert_has(&String::from_utf8_lossy(&output.stderr), "1 item that did not succeed has been deleted");
}
