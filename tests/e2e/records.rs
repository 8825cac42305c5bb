//! The record: shared between processes, kept across releases, and pruned.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::support::{Run, Sandbox, assert_has, json, numbers};

#[test]
fn another_server_can_find_wait_for_and_cancel_a_run_but_not_take_it() {
    let sandbox = Sandbox::new();
    let (mut owner, mut other) = (sandbox.server(), sandbox.server());
    let command = "echo >> started; until [ -e go$item ]; do sleep 0.02; done; echo $item";
    let run = owner.shell_with(command, numbers(2), json!({"wait_seconds": 0}));
    sandbox.until_lines("started", 2);
    assert_has(&other.text("list_runs", json!({})), &format!("{} running", &run.id()[..8]));
    assert_has(&other.error("resume_run", json!({"run_id": &run.id()[..5]})), "is still going");
    assert_has(&other.text("cancel_run", json!({"run_id": run.id()})), "2 interrupted");
    other.resume(&run, json!({"wait_seconds": 0}));
    let waiting = owner.send_call("get_run", json!({"run_id": run.id(), "wait_seconds": 50}));
    sandbox.write("go1", "");
    sandbox.write("go2", "");
    assert_has(&owner.receive(waiting).to_string(), "Completed 2 commands");
}

#[test]
fn runs_are_listed_newest_first_and_by_folder() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server();
    let ids = ["first", "second"].map(|word| server.shell(&format!("echo {word}"), ["a"])["run_id"].clone());
    let runs = server.json("list_runs", json!({}))["runs"].take();
    assert_eq!([&runs[1]["run_id"], &runs[0]["run_id"]], ids.each_ref());
    assert!(runs[0]["items"].is_null());
    let mut elsewhere = sandbox.server_after("cd ..");
    assert!(elsewhere.text("list_runs", json!({})).starts_with("No runs in this folder"));
    assert_has(&elsewhere.text("list_runs", json!({"all": true})), "shell: echo first");
}

#[test]
fn the_record_holds_no_value_from_the_environment() {
    let sandbox = Sandbox::new().env("SECRET", "hunter2").env("PAR5_AGENT_ARGS", "--key $SECRET").script("fake", "cat");
    let sandbox = sandbox.config("[agents.fake]\nadapter = 'command'\nprogram = 'fake'\nenv = { KEY = 'hunter2' }");
    let run = sandbox.server().agent("fake", "say {{item}}", ["kept"], json!({}));
    let files = sandbox.record(run.id()).read_dir().unwrap().map(|file| sandbox.read(file.unwrap().path()));
    let stored: String = files.collect();
    assert!(stored.contains("say kept") && !stored.contains("hunter2"), "{stored}");
}

#[test]
fn a_torn_last_line_is_dropped_by_the_next_owner() {
    let sandbox = Sandbox::new();
    let run = sandbox.server().shell_with("true", numbers(3), json!({"max_items": 1}));
    let journal = sandbox.record(run.id()).join("journal.jsonl");
    File::options().append(true).open(&journal).unwrap().write_all(br#"{"event":"sta"#).unwrap();
    sandbox.server().resume(&run, json!({})).assert_all_ok();
    assert!(sandbox.read(journal).lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()));
}

fn age(sandbox: &Sandbox, run: &Run, days: u64) {
    let journal = File::open(sandbox.record(run.id()).join("journal.jsonl")).unwrap();
    journal.set_modified(SystemTime::now() - Duration::from_hours(24 * days)).unwrap();
}

#[test]
fn pruning_keeps_answers_and_unfinished_runs_unless_the_user_chose_a_time() {
    // Whether each has its record and its output: a recent run, then old ones of commands and agents, whole and pilots.
    let (whole, bare, gone) = ((true, true), (true, false), (false, false));
    for (config, left) in [
        ("", [whole, gone, bare, bare, bare]),
        ("keep_days = 14", [whole, gone, gone, gone, gone]),
        ("keep_days = 30", [whole; 5]),
        ("keep_days = 0", [whole; 5]),
    ] {
        let sandbox = Sandbox::new().fake_claude("answer paid");
        let (mut server, pilot) = (sandbox.server(), json!({"max_items": 1}));
        let runs = [
            server.shell("echo $item", ["recent"]),
            server.shell("echo $item", ["old"]),
            server.shell_with("echo $item", numbers(2), pilot.clone()),
            server.agent("claude", "{{item}}", ["old"], json!({})),
            server.agent("claude", "{{item}}", numbers(2), pilot),
        ];
        runs.iter().zip([13, 15, 15, 15, 15]).for_each(|(run, days)| age(&sandbox, run, days));
        let kept = || {
            runs.each_ref()
                .map(|run| (sandbox.record(run.id()).exists(), Path::new(run["output_dir"].as_str().unwrap()).exists()))
        };
        let mut server = sandbox.clone().config(config).server();
        server.text("list_runs", json!({}));
        assert!(sandbox.cli(&["runs"]).status.success() && kept() == [whole; 5], "listing deletes nothing");
        server.shell("true", ["a new run prunes"]);
        assert_eq!(kept(), left, "{config}");
        if left[4].0 {
            assert_eq!(server.resume(&runs[4], json!({})).column("output"), ["paid"; 2]);
        }
    }
}

#[test]
fn a_resume_that_meets_pruning_goes_ahead_or_says_that_the_run_is_gone() {
    let sandbox = Sandbox::new().config("keep_days = 1");
    for round in 0..6 {
        let (mut server, mut pruner) = (sandbox.server(), sandbox.server());
        let (run, list) = (server.shell_with("echo $item", numbers(2), json!({"max_items": 1})), pruner.list(["a"]));
        age(&sandbox, &run, 2);
        let pruning = pruner.send_call("run_shell_across_list", json!({"list_id": list, "command": "true"}));
        std::thread::sleep(Duration::from_micros(400 * round));
        let reply = server.call("resume_run", json!({"run_id": run.id()})).to_string();
        assert!(["2 ok", "pruned"].iter().any(|part| reply.contains(part)), "{reply}");
        pruner.receive(pruning);
    }
}

#[test]
fn a_damaged_line_is_reported_and_nothing_runs_again_until_it_is_dealt_with() {
    let sandbox = Sandbox::new();
    let run = sandbox.server().shell_with("echo $item >> log", numbers(3), json!({"max_items": 2, "concurrency": 1}));
    let journal = sandbox.record(run.id()).join("journal.jsonl");
    let text = sandbox.read(&journal);
    let (at, line) = text.lines().enumerate().find(|(_, line)| line.contains(r#""end""#)).unwrap();
    let mut server = sandbox.server();
    for garbled in ["\0\0garbled".into(), line.replace(r#""index":1"#, r#""index":9"#)] {
        sandbox.write(&journal, text.replace(line, &garbled));
        let place = format!("run {} is damaged, at line {}", &run.id()[..8], at + 1);
        assert_has(&server.summary(&run), &place);
        assert_has(&server.text("list_runs", json!({})), &place);
        assert_has(&server.error("resume_run", json!({"run_id": run.id()})), &place);
    }
    sandbox.write(&journal, text);
    server.resume(&run, json!({})).assert_all_ok();
    assert_eq!(sandbox.read("log"), "1\n2\n3\n");
}

#[test]
fn a_damaged_record_harms_no_other_run() {
    let sandbox = Sandbox::new();
    let [bad, good] = [(); 2].map(|()| sandbox.server().shell("echo $item", ["a", "b"]));
    for (file, old, new, report) in [
        ("items.jsonl", "[\"b\"]", "[\"b", "line 2 of items.jsonl"),
        ("run.json", "\"total\": 2", "\"total\": 1000000000000000", "`total` is impossible, at line 8"),
        ("run.json", "\"retries\": 0", "\"retries\": x", "line 17"),
    ] {
        let path = sandbox.record(bad.id()).join(file);
        sandbox.write(&path, sandbox.read(&path).replace(old, new));
        let mut server = sandbox.server();
        assert_has(&server.error("get_run", json!({"run_id": bad.id()})), report);
        let listed = server.text("list_runs", json!({}));
        assert!(listed.contains(&good.id()[..8]) && listed.contains(&bad.id()[..8]), "{listed}");
    }
}

/// Installs a stored record, with its folders moved into the sandbox, and its repository if it has one.
fn install(sandbox: &Sandbox, fixture: &str, edit: impl Fn(String) -> String) -> String {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/records").join(fixture);
    let spec: serde_json::Value = serde_json::from_slice(&fs::read(source.join("run.json")).unwrap()).unwrap();
    let id = spec["id"].as_str().unwrap().to_owned();
    for name in sandbox.sh(&format!("cd '{}'; find . -type f", source.display())).lines() {
        let text = fs::read_to_string(source.join(name)).unwrap().replace("/sandbox", sandbox.root.to_str().unwrap());
        if name.ends_with("repository.txt") {
            sandbox.sh(&format!(
                "git init -q -b main; git fast-import --quiet < '{}/{name}'; git reset -q --hard",
                source.display()
            ));
        } else {
            sandbox.write(sandbox.record(&id).join(name), edit(text));
        }
    }
    id
}

#[test]
fn a_record_of_each_format_with_unmerged_work_resumes_and_merges() {
    for fixture in ["1/unmerged", "2/unmerged"] {
        let sandbox = Sandbox::new();
        let (id, mut server) = (install(&sandbox, fixture, |text| text), sandbox.server());
        let run = server.get(&id);
        assert_eq!(run.statuses(), ["ok", "failed", "pending"]);
        assert_eq!(run.item(2)["error"], "failed the check with exit 1: too soon");
        assert_has(&server.text("read_output", json!({"run_id": id, "index": 1, "stream": "patch"})), "+one");
        assert_eq!(server.run("merge_run", json!({"run_id": id})).column("merge"), ["merged", "", ""]);
        let stored =
            ["run.json", "journal.jsonl"].map(|name| sandbox.read(sandbox.record(&id).join(name)).replace(' ', ""));
        assert!(stored.iter().all(|text| text.contains(r#""version":2"#)));
        assert_eq!(sandbox.server().get(&id).column("error"), run.column("error"));

        sandbox.write("../home/mended", "");
        server.resume(&run, json!({"retry_failed": true})).assert_all_ok();
        assert_eq!(server.run("merge_run", json!({"run_id": id})).column("merge"), ["merged"; 3]);
        assert_eq!(sandbox.sh("cat one two three"), "one\ntwo\nthree\n");
    }
}

#[test]
fn a_format_1_record_of_agents_resumes_with_its_feedback_and_conversation() {
    let sandbox = Sandbox::new().fake_claude(r#"echo "$* $item" >> told; answer '{}'"#);
    let (id, mut server) = (install(&sandbox, "1/agents", |text| text), sandbox.server());
    let run = server.get(&id);
    let resumed = server.resume(&run, json!({"retry_failed": true}));
    assert_eq!(
        (resumed.column("answer"), resumed.column("attempts").concat()),
        (vec![r#"{"size":1}"#.into(), "{}".into(), "{}".into()], "132".into())
    );
    assert_eq!(resumed.item(1), run.item(1));
    for part in ["--resume talk2", "the answer holds no JSON"] {
        assert_has(&sandbox.read("told"), part);
    }
}

#[test]
fn a_format_2_record_of_agents_keeps_long_answers_and_a_check_that_is_due() {
    let sandbox = Sandbox::new().fake_claude("answer '{}'");
    let (id, mut server) = (install(&sandbox, "2/agents", |text| text), sandbox.server());
    let run = server.get(&id);
    assert_eq!(run.statuses(), ["ok", "interrupted", "pending", "pending", "pending"]);
    assert_eq!((run.item(1)["answer"]["text"].as_str().unwrap().len(), &run["usage"]["cost_usd"]), (9000, &json!(0.5)));
    assert_eq!(
        (&run["stop_reason"], &run.item(3)["error"]),
        (&json!("cancelled"), &json!("failed in the agent: This plan has ended."))
    );
    sandbox.write("go", "");
    server.resume(&run, json!({})).assert_all_ok();
    let mut started: Vec<_> = sandbox.read("started").lines().map(String::from).collect();
    started.sort();
    assert_eq!(started, ["3", "4", "5"]);
}

#[test]
fn a_format_1_record_of_commands_opens_whole_and_resumes() {
    let sandbox = Sandbox::new();
    let id = install(&sandbox, "1/commands", |text| text);
    let run = sandbox.server().get(&id);
    assert_eq!(run.statuses(), ["ok", "failed", "timed_out", "interrupted", "pending"]);
    assert_eq!(run.column("item"), ["ok", "fail", "hang", "crash", "later"]);
    assert_eq!(
        (&run["stop_reason"], &run.item(2)["error"]),
        (&json!("interrupted"), &json!("failed with exit 3: broken"))
    );
    sandbox.write("mended", "");
    let run = sandbox.server().resume(&run, json!({"retry_failed": true}));
    assert_eq!(run.column("output")[1..], ["fail two", "hang three", "crash four", "later five"]);
}

#[test]
fn a_format_1_record_of_agents_keeps_answers_and_spending() {
    let sandbox = Sandbox::new();
    let id = install(&sandbox, "1/agents", |text| text);
    let run = Run(sandbox.server().json("get_run", json!({"run_id": id})));
    assert_eq!(run.statuses(), ["ok", "failed", "pending"]);
    assert_eq!((&run.item(1)["answer"], &run.item(1)["denied"]), (&json!({"size": 1}), &json!(["Write a.txt"])));
    assert_eq!(run["usage"], json!({"input_tokens": 300, "output_tokens": 30, "cached_tokens": 60, "cost_usd": 0.5}));
    assert_eq!(run["stop_reason"], "rate_limit");
}

#[test]
fn a_format_1_record_of_worktrees_keeps_changes_and_merge_outcomes() {
    let sandbox = Sandbox::new();
    let id = install(&sandbox, "1/worktrees", |text| text);
    let run = sandbox.server().get(&id);
    assert_eq!(run.column("merge"), ["merged", "conflict", "merge_check_failed", "unchanged"]);
    assert_eq!(run.item(2)["changes"], json!({"files": 1, "added": 1, "removed": 0, "paths": ["log"]}));
    assert_eq!(run.item(2)["ref"], format!("refs/par5/{id}/2"));
    assert_eq!(run.item(2)["merge_error"], "conflict in log");
}

#[test]
fn a_record_from_a_later_release_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let id = install(&sandbox, "1/commands", |text| text.replace("\"version\": 1", "\"version\": 99"));
    assert_has(&sandbox.server().error("get_run", json!({"run_id": id})), "Upgrade par5-mcp");
}
