//! A merge that has what it left out done again.

use super::small;
use crate::support::{Run, Sandbox, Server, Value, assert_has, json, merged, numbers, until};

/// Adds the item to the one line of `log`, so that any two items conflict.
const ENLIST: &str = "sed -i \"s/$/ $PAR5_INDEX/\" log";

/// Agents that cost $0.25 each, and whose work is `body`.
fn agents(body: &str, count: usize, options: Value) -> (Sandbox, Server, Run) {
    let sandbox = small().with_identity().fake_crew(&format!("{body}; answer done"), "");
    let mut server = sandbox.server();
    let run = server.agent("cheap", "{{item}}", numbers(count), merged(json!({"worktree": true}), options));
    run.assert_all_ok();
    sandbox.take_turns();
    (sandbox, server, run)
}

#[test]
fn forty_items_that_edit_one_line_all_reach_the_branch_but_the_one_that_breaks_the_check() {
    let sandbox = small().with_identity();
    sandbox.sh("echo mine >>a; echo mine >>b; git add b; echo mine >draft");
    let (before, mut server) = (sandbox.checkout_state(), sandbox.server());
    let command = format!("{ENLIST}; if [ $item = 17 ]; then echo broken; else echo fine; fi >module$item");
    let run = server.isolated(&command, numbers(41), json!({"concurrency": 2}));
    let check = "! grep -s broken module*";
    let call = json!({"run_id": run.id(), "branch": "fix", "repair": true, "check": check, "wait_seconds": 0});
    server.json("merge_run", call);
    // Each wait has its own patience.
    for index in [14, 28] {
        until("it gets on", || server.get(run.id()).item(index)["merge"] == "merged");
    }
    let run = server.finish(run.id());

    let good: Vec<_> = numbers(41).into_iter().filter(|item| item != "17").collect();
    assert_eq!(run.item(17)["merge"], "merge_check_failed");
    assert_eq!(run.column("attempts"), [vec!["1"], vec!["2"; 40]].concat());
    assert_eq!(sandbox.subjects("fix"), good.iter().map(|item| format!("Update {item}")).collect::<Vec<_>>());
    assert_eq!(sandbox.checkout_state(), before);
    sandbox.assert_no_worktree();
    sandbox.sh(&format!("! git log -p fix | grep mine || exit 1; git clone -qb fix . ../tip; cd ../tip; {check}"));
    assert_eq!(sandbox.read("../tip/log"), format!("log {}\n", good.join(" ")));
}

#[test]
fn a_repair_into_the_files_shows_an_agent_its_patch_and_runs_items_apart_that_share_a_file() {
    // The repairs of 3 and 4 wait for each other, so they pass only in one wave.
    let work = r#"file=a; [ $((PAR5_INDEX % 2)) = 1 ] || file=b; sed -i "1s/$/ $PAR5_INDEX/" $file
        if [ -e ~/repairing ]; then touch ~/at$PAR5_INDEX; until [ -e ~/at3 -a -e ~/at4 ]; do sleep 0.05; done; fi"#;
    let (sandbox, mut server, run) = agents(work, 5, json!({}));
    sandbox.sh("touch ~/repairing; echo mine >>a");
    let forecast = server.text("merge_run", json!({"run_id": run.id(), "repair": true, "dry_run": true}));
    assert_has(&forecast, "The repair would redo 3 items (3-5).");
    assert!(sandbox.take_turns().is_empty());

    assert_eq!(server.merge(&run, json!({"repair": true})), ["merged"; 5]);
    assert_eq!(sandbox.sh("head -qn1 a b; tail -n1 a"), "a1 1 3 5\nb1 2 4\nmine\n");
    let turns = sandbox.take_turns();
    assert_eq!(turns.len(), 3);
    assert_has(&turns[2].prompt, "+a1 5");
    assert_eq!(server.merge(&run, json!({"revert": true, "indexes": [5]}))[4], "reverted");
    assert_eq!(sandbox.sh("head -n1 a"), "a1 1 3\n");
}

#[test]
fn an_item_is_repaired_once_and_one_that_then_fails_is_named() {
    let work =
        format!("! grep -q 1 log || [ $PAR5_INDEX != 3 ] || exit 1; {ENLIST}; [ $PAR5_INDEX != 2 ] || touch bad");
    let (sandbox, mut server, run) = agents(&work, 4, json!({}));
    let call = json!({"run_id": run.id(), "repair": true, "check": "! test -e bad"});
    let reply = server.text("merge_run", call.clone());
    for part in ["Merged 2 items (1, 4)", "Missing: 1 item (3) that failed.", "2 2: fails the merge's", "redo_items("] {
        assert_has(&reply, part);
    }
    assert_has(&reply, "indexes=[2,3])");
    assert_has(&reply, "exited 1");
    assert!(!reply.contains("repair=true"), "{reply}");
    assert_eq!((sandbox.take_turns().len(), sandbox.read("log").as_str()), (3, "log 1 4\n"));
    server.text("merge_run", call);
    assert!(sandbox.take_turns().is_empty());
}

#[test]
fn a_repair_stays_within_the_caps_and_goes_on_under_higher_ones() {
    let (sandbox, mut server, run) = agents(ENLIST, 4, json!({"max_cost_usd": 1.25, "concurrency": 1}));
    let call = json!({"run_id": run.id(), "branch": "fix", "repair": true});
    let reply = server.text("merge_run", call.clone());
    for part in ["Committed 2 items (1-2)", "The repair stopped (budget).", "max_cost_usd=<higher>"] {
        assert_has(&reply, part);
    }
    assert_eq!(server.get(run.id()).statuses(), ["ok"; 4]);
    server.text("merge_run", call.clone());
    assert_eq!((sandbox.take_turns().len(), &server.get(run.id())["usage"]["cost_usd"]), (1, &json!(1.25)));

    assert_has(&server.error("merge_run", json!({"run_id": run.id(), "max_cost_usd": 2})), "is for a repair");
    let run = server.run("merge_run", merged(call, json!({"max_cost_usd": 2})));
    assert_eq!((sandbox.take_turns().len(), &run["options"]["max_cost_usd"]), (2, &json!(2.0)));
    assert_eq!(sandbox.sh("git show fix:log"), "log 1 2 3 4\n");
}

#[test]
fn a_cancelled_repair_keeps_what_it_merged_and_the_same_call_goes_on() {
    let work = format!("if [ $PAR5_INDEX = 3 -a -e ~/hold ]; then echo >~/held; sleep 600; fi; {ENLIST}");
    let (sandbox, mut server, run) = agents(&work, 4, json!({}));
    sandbox.sh("touch ~/hold");
    let call = json!({"run_id": run.id(), "branch": "fix", "repair": true});
    server.json("merge_run", merged(call.clone(), json!({"wait_seconds": 0})));
    sandbox.until_lines("../home/held", 1);
    assert_eq!(server.get(run.id())["state"], "merging");
    assert_has(&server.text("cancel_run", json!({"run_id": run.id()})), "What it had merged stays");
    assert_eq!(sandbox.sh("rm ~/hold; git show fix:log"), "log 1 2\n");
    assert_eq!(server.run("merge_run", call).column("merge"), ["merged"; 4]);
    assert_eq!(sandbox.sh("git show fix:log"), "log 1 2 3 4\n");
    sandbox.assert_no_worktree();
}
