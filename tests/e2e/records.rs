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

#[test]
fn old_runs_are_pruned_with_their_output_unless_the_settings_say_otherwise() {
    for (config, is_kept) in [("", false), ("keep_days = 0", true), ("keep_days = 30", true), ("keep_dais = 0", true)] {
        let sandbox = Sandbox::new();
        let [old, recent] = [15, 13].map(|days| {
            let run = sandbox.clone().config("keep_days = 0").server().shell("echo x", ["a"]);
            let journal = File::open(sandbox.record(run.id()).join("journal.jsonl")).unwrap();
            journal.set_modified(SystemTime::now() - Duration::from_hours(24 * days)).unwrap();
            run
        });
        let listed = sandbox.clone().config(config).server().text("list_runs", json!({}));
        assert_has(&listed, &recent.id()[..8]);
        let output = Path::new(old["output_dir"].as_str().unwrap());
        assert_eq!([listed.contains(&old.id()[..8]), output.exists(), sandbox.record(old.id()).exists()], [is_kept; 3]);
    }
}

/// Installs a stored record, with its folders moved into the sandbox.
fn install(sandbox: &Sandbox, fixture: &str, edit: impl Fn(String) -> String) -> String {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/records").join(fixture);
    let spec: serde_json::Value = serde_json::from_slice(&fs::read(source.join("run.json")).unwrap()).unwrap();
    let id = spec["id"].as_str().unwrap().to_owned();
    for name in ["run.json", "items.jsonl", "journal.jsonl"] {
        let text = fs::read_to_string(source.join(name)).unwrap().replace("/sandbox", sandbox.root.to_str().unwrap());
        sandbox.write(sandbox.record(&id).join(name), edit(text));
    }
    id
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
