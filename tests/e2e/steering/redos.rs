use super::{order, project};
use crate::support::{Sandbox, Server, assert_has, json, numbers};

#[test]
fn a_pilot_is_tuned_in_place_and_the_rest_gets_the_new_prompt() {
    let mut server = Sandbox::new().fake_crew(r#"answer "$item""#, "").server();
    let run = server.agent("cheap", "old {{item}}", numbers(4), json!({"max_items": 2, "concurrency": 1}));
    server.sandbox.take_turns();

    let tuned = server.redo(&run, json!({"status": "ok", "prompt": "new {{item}}"}));

    assert_eq!((tuned.statuses(), &tuned["stop_reason"]), (run.statuses(), &json!("max_items")));
    let turns = server.sandbox.take_turns();
    assert!(order(&turns) == "cheap1 cheap2" && !turns[0].args.contains("--resume"), "{turns:?}");
    let rest = server.resume(&run, json!({}));
    assert_eq!(rest.column("output"), ["new 1", "new 2", "new 3", "new 4"]);
    assert_eq!((&rest["options"]["prompt"], &rest["usage"]["cost_usd"]), (&json!("new {{item}}"), &json!(1.5)));
}

#[test]
fn failures_are_swept_with_a_new_command_and_check() {
    let mut server = Server::start();
    let run = server.shell_with("echo $item >>ran; [ $item != 2 ]", numbers(3), json!({"check": "[ $item != 3 ]"}));
    server.sandbox.write("ran", "");

    let swept = server.redo(&run, json!({"command": "echo $item >>ran", "check": "true"}));

    swept.assert_all_ok();
    assert_eq!(server.sandbox.sh("sort ran"), "2\n3\n");
    assert_has(&server.error("redo_items", json!({"run_id": run.id()})), "no item has failed");
}

#[test]
fn a_new_agent_does_not_inherit_the_old_ones_model() {
    let mut server = Sandbox::new().fake_crew("[ $me = dear ] && answer fine || refuse 400", "").server();
    let run = server.agent("cheap", "{{item}}", ["a"], json!({"model": "small"}));

    let redone = server.redo(&run, json!({"indexes": [1], "agent": "dear"}));

    redone.assert_all_ok();
    assert_eq!((&redone.item(1)["agent"], &redone.item(1)["model"]), (&json!("dear"), &json!(null)));
    assert!(!server.sandbox.take_turns()[1].args.contains("small"));
}

#[test]
fn a_redo_that_is_refused_changes_nothing() {
    let mut server = Sandbox::new().fake_crew("answer fine", "").server();
    let run = server.agent("cheap", "{{item}}", ["a", "b"], json!({"max_items": 1, "max_cost_usd": 0.25}));
    server.sandbox.take_turns();
    for (options, cause) in [
        (json!({"indexes": [1], "agent": "nobody"}), "nobody"),
        (json!({"indexes": [1], "prompt": "{{item.nothing}}"}), "nothing"),
        (json!({"indexes": [1], "check": "if"}), "check"),
        (json!({"indexes": [1], "command": "true"}), "takes prompt"),
        (json!({"indexes": [3]}), "from 1 to 2"),
        (json!({"indexes": [1], "status": "ok"}), "Give one of them"),
        (json!({"prompt": "{{item}}", "follow_up": "more"}), "Give one of them"),
        (json!({"indexes": [2], "follow_up": "more"}), "has not run yet"),
        (json!({"indexes": [1], "prompt": "new {{item}}"}), "max_cost_usd"),
    ] {
        let call = crate::support::merged(json!({"run_id": run.id()}), options);
        assert_has(&server.error("redo_items", call), cause);
        let now = server.get(run.id());
        assert_eq!((&now["options"], &now["items"]), (&run["options"], &run["items"]));
    }
    assert!(server.sandbox.take_turns().is_empty());
}

#[test]
fn a_run_that_is_going_is_not_redone() {
    let mut server = Server::start();
    let run = server.shell_with("echo >>began; sleep 600", ["a"], json!({"wait_seconds": 0}));
    server.sandbox.until_lines("began", 1);

    assert_has(&server.error("redo_items", json!({"run_id": run.id(), "indexes": [1]})), "still going");
}

#[test]
fn a_follow_up_goes_on_in_each_items_conversation_and_on_its_change() {
    let mut server = project().fake_crew(r#"echo "${item% *}" >>${item##* }; answer done"#, "").server();
    let run = server.agent("cheap", "first {{item}}", ["a", "b"], json!({"worktree": true, "check": "test -s $item"}));
    server.sandbox.take_turns();

    server.redo(&run, json!({"follow_up": "second {{item}}"})).assert_all_ok();

    let turns = server.sandbox.take_turns();
    assert_eq!(turns.len(), 2);
    for turn in turns {
        assert_has(&turn.args, &format!("--resume talk{}", turn.index));
    }
    server.run("merge_run", json!({"run_id": run.id()}));
    assert_eq!([server.sandbox.read("a"), server.sandbox.read("b")], ["a\nfirst\nsecond\n", "b\nfirst\nsecond\n"]);

    assert_has(&server.error("redo_items", json!({"run_id": run.id(), "indexes": [1]})), "revert");
    server.redo(&run, json!({"indexes": [1], "follow_up": "third {{item}}"})).assert_all_ok();
    assert_eq!(server.run("merge_run", json!({"run_id": run.id()})).column("merge"), ["merged", "merged"]);
    assert_eq!(server.sandbox.read("a"), "a\nfirst\nsecond\nthird\n");
}

#[test]
fn a_cli_with_no_conversations_is_told_the_task_and_its_answer() {
    let sandbox = Sandbox::new().script("plain", "cat >prompt; echo Forty-two.");
    let mut server = sandbox.config("[agents.plain]\nadapter = 'command'\nprogram = 'plain'").server();
    let run = server.agent("plain", "Count {{item}}", ["sheep"], json!({}));

    server.redo(&run, json!({"follow_up": "Now double it."})).assert_all_ok();

    let prompt = server.sandbox.read("prompt");
    assert_has(&prompt, "<task>\nCount sheep\n</task>\n\n<answer>\nForty-two.\n</answer>");
    assert!(prompt.ends_with("Now double it."), "{prompt}");
}

#[test]
fn an_item_that_a_merge_left_out_is_shown_its_patch_and_redone_on_the_merged_files() {
    let mut server = project().fake_crew(r#"sed -i "s/$/ $PAR5_INDEX/" a; answer done"#, "").server();
    let run = server.agent("cheap", "{{item}}", ["one", "two"], json!({"worktree": true}));
    assert_eq!(server.run("merge_run", json!({"run_id": run.id()})).column("merge"), ["merged", "conflict"]);
    server.sandbox.take_turns();

    server.redo(&run, json!({})).assert_all_ok();

    let turns = server.sandbox.take_turns();
    assert_eq!(order(&turns), "cheap2");
    for part in ["left out of a merge, as other changes to a came first", "-a\n+a 2\n"] {
        assert_has(&turns[0].prompt, part);
    }
    assert_eq!(server.run("merge_run", json!({"run_id": run.id()})).column("merge"), ["merged", "merged"]);
    assert_eq!(server.sandbox.read("a"), "a 1 2\n");
}

#[test]
fn a_redo_starts_from_nothing_and_an_old_answer_is_not_passed_off_as_new() {
    let body = r#"echo "$item" >>a; case $item in bad*) refuse 400;; *) answer "$item";; esac"#;
    let mut server = project().fake_crew(body, "").server();
    let run = server.agent("cheap", "good {{item}}", ["x"], json!({"worktree": true}));

    let redone = server.redo(&run, json!({"indexes": [1], "prompt": "bad {{item}}"}));

    assert!(redone.statuses() == ["failed"] && !redone.column("output")[0].contains("good"), "{:#}", redone.0);
    let patch = server.text("read_output", json!({"run_id": run.id(), "index": 1, "stream": "patch"}));
    assert!(patch.contains("+bad x") && !patch.contains("good"), "{patch}");
}

#[test]
fn the_terminal_redoes_and_prints_only_those_items() {
    let sandbox = Sandbox::new();
    let first = sandbox.cli(&["run", "--json", "echo $item; [ $item != b ]", "a", "b"]);
    let run: crate::support::Value = serde_json::from_slice(&first.stdout).unwrap();

    let redone = sandbox.cli(&["redo", run["run_id"].as_str().unwrap(), "--command", "echo again $item"]);

    assert_eq!((redone.status.code(), String::from_utf8(redone.stdout).unwrap()), (Some(0), "again b\n".into()));
}
