//! What a reply holds, and that it fits.

use crate::support::{Sandbox, Server, assert_has, json, numbers};

#[test]
fn eight_broken_files_among_300_are_named_with_their_errors_in_one_short_reply() {
    let sandbox = Sandbox::new().env("PAR5_WAIT_SECONDS", "forever");
    let files: Vec<_> = (0..300).map(|number| format!("package{}/module{}.sh", number / 10, number % 10)).collect();
    let broken = |position: &usize| position % 38 == 5;
    for (position, file) in files.iter().enumerate() {
        sandbox.write(file, if broken(&position) { "if true; then\n" } else { "true\n" });
    }
    let mut server = sandbox.server();
    let list = server.list(&files);
    let reply = server.text("run_shell_across_list", json!({"list_id": list, "command": "sh -n $item"}));
    assert!(reply.starts_with("Completed 300 commands in ") && reply.len() < 2000, "{reply}");
    assert_has(&reply, "292 ok, 8 failed.");
    assert_has(&reply, "The other 292 printed nothing.");
    for position in (0..300).filter(broken) {
        let line = reply.lines().find(|line| line.starts_with(&format!("  {} {}: ", position + 1, files[position])));
        assert_has(&line.expect(&reply).to_lowercase(), "syntax error");
    }
}

#[test]
fn the_line_that_explains_a_failure_is_picked_from_the_noise() {
    let cases = [
        (
            "  File \"a.py\", line 1\n    raise Error:(\n    ^\nSyntaxError: '(' was never closed\n",
            "SyntaxError: '(' was never closed",
        ),
        (
            "Traceback (most recent call last):\n  f()\nKeyError: 1\n\nTraceback (most recent call last):\n  g()\nValueError: no\n",
            "ValueError: no",
        ),
        (
            "warning: x\n\x1b[31merror[E0308]\x1b[0m: mismatched types\n --> a.rs\nerror: could not compile\n",
            "error[E0308]: mismatched types",
        ),
        (
            "a.js:1\nthrow e\n^\n\nTypeError: x is not a function\n    at f (a.js:1)\n\nNode.js v20\n",
            "TypeError: x is not a function",
        ),
        ("starting\ncannot reach the host\n\n", "cannot reach the host"),
    ];
    let run = Server::start().shell("printf %s $item >&2; false", cases.map(|(output, _)| output));
    assert_eq!(run.column("error"), cases.map(|(_, line)| format!("failed with exit 1: {line}")));
}

#[test]
fn a_small_run_has_the_predecessors_line_for_each_item() {
    let mut server = Server::start();
    let run = server.shell("echo out $item; echo; echo '- fake: stdout at'; [ $item = a ]", ["a", "b"]);
    let reply = server.summary(&run);
    let lines: Vec<_> = reply.lines().filter(|line| line.starts_with("- ")).collect();
    let expected = run["items"].as_array().unwrap().iter().map(|item| {
        format!(
            "- {}: stdout at {}, stderr at {}",
            item["item"].as_str().unwrap(),
            item["stdout_path"],
            item["stderr_path"]
        )
    });
    assert_eq!(lines, expected.collect::<Vec<_>>());
    assert_has(&reply, "  ok:\n    out a\n");
    assert_has(&reply, "  failed with exit 1:\n    out b\n");
}

#[test]
fn with_no_limit_every_item_has_its_line_and_its_output() {
    let mut server = Sandbox::new().config("max_reply_bytes = 0").server();
    let run = server.shell("head -c 9000 /dev/zero | tr '\\0' x; echo $item", numbers(40));
    let reply = server.summary(&run);
    assert_eq!(reply.matches(": stdout at \"").count(), 40);
    assert_has(&reply, &format!("{}40", "x".repeat(9000)));
}

#[test]
fn identical_outputs_are_shown_once() {
    let mut server = Server::start();
    let run = server.shell("if [ $item = 17 ]; then echo odd one; else echo all the same; fi", numbers(60));
    assert!(server.summary(&run).ends_with("Output:\n  59 items (1-16, 18-60): all the same\n  17 17: odd one"));
}

#[test]
fn five_thousand_failures_fit_and_hide_no_rare_one() {
    let mut server = Server::start();
    let run =
        server.shell("echo \"error: item $item is wrong\" >&2; [ $item = 4321 ] && exit 9; exit 1", numbers(5000));
    let reply = server.summary(&run);
    assert!(reply.len() <= 16_000 && !reply.contains("Cut at"), "{}", reply.len());
    assert_has(&reply, "Failed with exit 9:\n  4321 4321: error: item 4321 is wrong");
    let named = reply.matches("is wrong").count();
    assert_has(&reply, &format!("{} more failed, not named here: get_run(", 5000 - named));
    let last = server.json("get_run", json!({"run_id": run.id(), "status": "failed", "offset": 4950}));
    assert_eq!(
        (last["items"].as_array().unwrap().len(), &last["next_offset"], &run["next_offset"]),
        (50, &json!(null), &json!(100))
    );
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads Linux's /proc")]
fn an_item_that_prints_500_mb_leaves_the_reply_short_and_memory_flat() {
    let mut server = Server::start();
    server.shell("echo warm", ["up"]);
    let before = server.peak_memory();
    let run = server.shell("head -c 500000000 /dev/zero; printf end", ["big"]);
    assert_eq!(std::fs::metadata(&run.column("stdout_path")[0]).unwrap().len(), 500_000_003);
    let reply = server.summary(&run);
    assert!(reply.len() < 6000 && reply.contains("bytes cut]") && reply.contains("read_output("), "{reply}");
    assert_eq!(server.text("read_output", json!({"run_id": run.id(), "index": 1, "offset": -3})), "end");
    assert_has(&server.text("get_run", json!({"run_id": run.id(), "match": "end$"})), "1-1 of 1 matching");
    assert!(server.peak_memory() < before + 20);
}

#[test]
fn every_reply_keeps_a_small_budget_without_the_last_resort() {
    for count in [3, 25, 200] {
        let mut server = Sandbox::new().env("PAR5_MAX_REPLY_BYTES", "1500").server();
        let items = (0..count).map(|number| format!("{}{number}", "é".repeat(60)));
        let run = server.shell("yes \"$item ✓\" | head -n 200; printf '\\377\\376'; exit $((PAR5_INDEX % 3))", items);
        let id = run.id();
        for (tool, arguments) in [
            ("get_run", json!({"run_id": id})),
            ("get_run", json!({"run_id": id, "status": "failed"})),
            ("get_run", json!({"run_id": id, "match": "✓"})),
            ("read_output", json!({"run_id": id, "index": 1})),
            ("list_runs", json!({})),
        ] {
            let reply = server.text(tool, arguments);
            assert!(reply.len() <= 1500 && !reply.contains("Cut at"), "{tool}: {reply}");
        }
    }
}

#[test]
fn files_hold_exact_bytes_and_pages_split_no_character() {
    let mut server = Sandbox::new().env("PAR5_MAX_REPLY_BYTES", "500").server();
    let text = "aé€😀".repeat(300);
    server.sandbox.write("text", &text);
    server.sandbox.write("binary", (0..=255).collect::<Vec<u8>>());
    let run = server.shell("cat $item", ["text", "binary"]);
    assert_eq!(std::fs::read(&run.column("stdout_path")[1]).unwrap(), (0..=255).collect::<Vec<u8>>());
    let (mut offset, mut read) = (json!(0), String::new());
    while !offset.is_null() {
        let mut page = server.json("read_output", json!({"run_id": run.id(), "index": 1, "offset": offset}));
        read += page["text"].as_str().unwrap();
        offset = page["next_offset"].take();
    }
    assert_eq!(read, text);
    assert_eq!(server.text("read_output", json!({"run_id": run.id(), "index": 1, "offset": -6})), "😀");
    assert_has(&server.error("read_output", json!({"run_id": run.id(), "index": 3})), "from 1 to 2");
}

#[test]
fn get_run_filters_searches_and_pages() {
    let mut server = Server::start();
    let run =
        server.shell("echo first; echo value $item; [ $((item % 10)) != 0 ] || { echo ten >&2; false; }", numbers(30));
    let page = server.text("get_run", json!({"run_id": run.id(), "status": "failed", "offset": 1, "limit": 1}));
    assert_has(&page, "2-2 of 3 failed items:\n20 20: failed with exit 1:\n    first\n    value 20\n  stderr: ten\n");
    assert!(page.ends_with("status=\"failed\", offset=2)"), "{page}");
    let found = server.text("get_run", json!({"run_id": run.id(), "match": "^value 2[12]$"}));
    assert!(found.ends_with("1-2 of 2 matching items:\n21 21: ok: value 21\n22 22: ok: value 22"), "{found}");
    assert_eq!(server.run("get_run", json!({"run_id": run.id(), "match": "^ten"})).column("index"), ["10", "20", "30"]);
    assert_has(&server.error("get_run", json!({"run_id": run.id(), "match": "("})), "not a valid regular expression");
}

#[test]
fn the_few_that_differ_are_named_and_a_search_sees_through_colours() {
    let mut server = Server::start();
    let command = r"[ $((PAR5_INDEX % 5)) = 0 ] && printf '\033[33mwarning\033[0m: unused\n' || echo clean";
    let run = server.shell(command, (1..=60).map(|number| format!("f{number}")));
    let summary = server.summary(&run);
    assert_has(&summary, "55 f55, 60 f60: warning: unused");
    assert_has(&summary, "48 items (1-4, ");
    assert_has(&server.text("get_run", json!({"run_id": run.id(), "match": "^warning: unused"})), "of 12 matching");
}
