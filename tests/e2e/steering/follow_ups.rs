//! What an item has been asked is never lost or mistaken, and what it cost misleads no cap or estimate.

use super::project;
use crate::support::{Sandbox, assert_has, json, numbers};

#[test]
fn a_redo_asks_for_the_follow_ups_again_unless_it_has_a_new_prompt() {
    let work = r"[ $me = dear ] || [ ! -e ~/broken ] || touch bad; answer done";
    let mut server = project().fake_crew(work, "").server();
    let run = server.agent("cheap", "Task {{item}}", ["a"], json!({"worktree": true, "check": "! test -e bad"}));
    server.sandbox.sh("touch ~/broken");
    assert_eq!(server.redo(&run, json!({"follow_up": "More {{item}}"})).statuses(), ["failed"]);
    server.sandbox.take_turns();

    server.redo(&run, json!({"agent": "dear"})).assert_all_ok();
    server.redo(&run, json!({"indexes": [1], "prompt": "Other {{item}}"})).assert_all_ok();

    let prompts: Vec<_> =
        server.sandbox.take_turns().into_iter().map(|turn| turn.prompt.trim_end().to_owned()).collect();
    assert_eq!(prompts, ["Task a\n\nThen do this:\n\nMore a", "Other a"]);
}

#[test]
fn a_repair_asks_for_the_follow_ups_again() {
    let mut server = project().fake_crew(r#"sed -i "s/$/ $PAR5_INDEX/" a; answer done"#, "").server();
    let run = server.agent("cheap", "Task {{item}}", ["one", "two"], json!({"worktree": true}));
    server.redo(&run, json!({"follow_up": "More {{item}}"})).assert_all_ok();
    server.sandbox.take_turns();

    server.run("merge_run", json!({"run_id": run.id(), "repair": true}));

    assert_has(&server.sandbox.take_turns()[0].prompt, "Task two\n\nThen do this:\n\nMore two");
}

#[test]
fn a_follow_up_that_still_waits_goes_with_the_next() {
    let mut server = Sandbox::new().fake_crew("answer done", "").server();
    let run = server.agent("cheap", "{{item}}", ["a", "b"], json!({}));
    let capped = server.redo(&run, json!({"follow_up": "First", "max_cost_usd": 0.75}));
    assert_eq!(capped.statuses(), ["ok", "pending"]);
    assert_has(&server.summary(&run), "110 tokens, $0.25.");
    server.sandbox.take_turns();

    server.redo(&run, json!({"indexes": [2], "follow_up": "Second", "max_cost_usd": 5})).assert_all_ok();

    assert_eq!(server.sandbox.take_turns()[0].prompt.trim_end(), "First\n\nThen do this:\n\nSecond");
}

#[test]
fn an_item_is_reminded_of_the_prompt_that_it_had() {
    let sandbox = Sandbox::new().script("plain", "cat >prompt; echo done");
    let mut server = sandbox.config("[agents.plain]\nadapter = 'command'\nprogram = 'plain'").server();
    let run = server.agent("plain", "French {{item}}", ["a", "b", "c"], json!({}));
    server.redo(&run, json!({"indexes": [2], "prompt": "German {{item}}"}));
    server.redo(&run, json!({"indexes": [3], "prompt": "Dutch {{item}}"}));
    for (index, task) in [(1, "French a"), (2, "German b"), (3, "Dutch c")] {
        server.redo(&run, json!({"indexes": [index], "follow_up": "Shorter"}));
        assert_has(&server.sandbox.read("prompt"), &format!("<task>\n{task}\n"));
    }
}

#[test]
fn cheap_turns_in_a_conversation_do_not_hide_the_cost_of_new_work() {
    let work = r#"case "$item $*" in
        More*) answer done 0.252 ;; *--resume*) touch fixed$PAR5_INDEX; answer done 0.251 ;; *) answer done ;; esac"#;
    for options in [json!({}), json!({"check": "test -e fixed$item", "retries": 1})] {
        let mut server = Sandbox::new().fake_crew(work, "").server();
        let run = server.agent("cheap", "{{item}}", numbers(8), options);
        server.redo(&run, json!({"follow_up": "More"})).assert_all_ok();

        let redone = server.redo(&run, json!({"status": "ok", "max_cost_usd": 3}));

        assert_eq!((&redone["stop_reason"], redone.count("ok")), (&json!("budget"), 4));
    }
}

#[test]
fn the_estimate_for_new_items_leaves_out_the_pilots_follow_ups() {
    let mut server = Sandbox::new().fake_crew("answer done", "").server();
    let run = server.agent("cheap", "{{item}}", numbers(3), json!({"max_items": 1}));
    server.redo(&run, json!({"follow_up": "More"}));
    assert_has(&server.summary(&run), "220 tokens, $0.50.");
}

#[test]
fn a_sweep_names_what_keeps_its_only_failure_from_a_redo() {
    let mut server = project().fake_crew("echo $item >>a; answer done", "").server();
    let run = server.agent("cheap", "good", ["a"], json!({"worktree": true, "check": "! grep bad a"}));
    server.run("merge_run", json!({"run_id": run.id()}));
    assert_eq!(server.redo(&run, json!({"follow_up": "bad"})).statuses(), ["failed"]);
    assert_has(&server.error("redo_items", json!({"run_id": run.id()})), "item 1 is merged");
}

#[test]
fn the_reply_to_a_redo_has_the_new_output_and_not_the_old() {
    let mut server = Sandbox::new().server();
    let run = server.shell_with("echo old $item", numbers(40), json!({}));
    let reply = server.text("redo_items", json!({"run_id": run.id(), "indexes": [39], "command": "echo new $item"}));
    assert_has(&reply, "Output of those redone:\n  39 39: new 39\n");
    assert!(!reply.contains("old 1"), "{reply}");
}
