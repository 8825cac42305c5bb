//! The server, a run's owner and its guard, killed alone and together.

use std::collections::HashSet;

use crate::support::{Run, Sandbox, Server, assert_has, json, numbers, until};

const ROLES: [&str; 3] = ["par5-mcp", "par5-owner", "par5-guard"];

/// Always in the middle of an `exec`, when a process seems to have no environment.
const RESTLESS: &str = "echo $item >> started; exec restless";

fn restless() -> Sandbox {
    Sandbox::new().script("restless", "exec restless")
}

#[test]
fn whichever_one_or_two_are_killed_the_rest_end_the_items() {
    for killed in [&ROLES[1..2], &ROLES[2..], &ROLES[1..], &ROLES[..2]] {
        let sandbox = restless();
        let mut server = sandbox.server();
        let run = server.shell_with(RESTLESS, numbers(3), json!({"wait_seconds": 0}));
        sandbox.until_lines("started", 3);
        sandbox.kill_all(killed);
        assert_eq!(sandbox.server().finish(run.id()).count("interrupted"), 3, "{killed:?}");
        until("nothing is left", || sandbox.named(&["restless", "par5-owner", "par5-guard"]).is_empty());
    }
}

#[test]
fn if_all_three_are_killed_a_cancel_ends_the_items() {
    let sandbox = restless();
    let run = {
        let mut server = sandbox.server();
        let run = server.shell_with(RESTLESS, numbers(3), json!({"wait_seconds": 0}));
        sandbox.until_lines("started", 3);
        sandbox.kill_all(&ROLES);
        run
    };
    until("the items are seen to live on", || sandbox.processes().len() == 3);
    assert!(sandbox.server().text("cancel_run", json!({"run_id": run.id()})).starts_with("Stopped (interrupted)"));
    assert!((0..20).all(|_| sandbox.processes().is_empty()));
}

/// `PAR5_TEST_KILLS=300 cargo test random_moments` makes it longer.
#[test]
fn kills_at_random_moments_lose_no_result_and_repeat_no_finished_step() {
    let mut kills: u32 = std::env::var("PAR5_TEST_KILLS").map_or(20, |kills| kills.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(3);
    while kills > 0 {
        let sandbox = Sandbox::new().fake_claude("setsid sleep 600 >/dev/null 2>&1 & sleep 0.02; answer \"did $item\"");
        let options = json!({"max_items": 1, "check": "echo $item >> checked; sleep 0.03", "check_concurrency": 3});
        let run = sandbox.server().agent("claude", "{{item}}", numbers(100), options);
        let (mut ok, mut answered) = (HashSet::new(), HashSet::new());
        loop {
            let mut server = sandbox.server();
            // A detached run outlives its server.
            server.text("cancel_run", json!({"run_id": run.id()}));
            until("only the server is left", || sandbox.processes() == [server.pid()]);
            assert!(sandbox.read("started").lines().all(|item| !answered.contains(item)), "an agent was paid again");
            assert!(sandbox.read("checked").lines().all(|item| !ok.contains(item)), "an ok item ran again");
            let seen = server.get(run.id());
            let (now_ok, now_answered) = results(&sandbox, &seen);
            assert!(now_ok.is_superset(&ok) && now_answered.is_superset(&answered), "a result was lost");
            assert!(
                sandbox.read("checked").lines().all(|item| now_answered.contains(item)),
                "a checked answer was lost"
            );
            (ok, answered) = (now_ok, now_answered);
            if ok.len() == 100 {
                break;
            }
            sandbox.sh(": > started; : > checked");
            if kills == 0 {
                server.resume(&run, json!({})).assert_all_ok();
            } else {
                kills -= 1;
                crash(server, &run, &mut random);
            }
        }
    }
}

fn crash(mut server: Server, run: &Run, random: &mut fastrand::Rng) {
    server.send_call("resume_run", json!({"run_id": run.id(), "detach": random.bool()}));
    // Some kills come while the owner starts, the others once items are flowing.
    if random.u8(..4) > 0 {
        until("a step runs", || server.sandbox.read("started").len() + server.sandbox.read("checked").len() > 0);
    }
    std::thread::sleep(std::time::Duration::from_millis(random.u64(0..200)));
    let chosen = random.u8(1..8);
    let killed: Vec<_> =
        ROLES.into_iter().zip([1, 2, 4]).filter(|(_, bit)| chosen & bit > 0).map(|(role, _)| role).collect();
    let sandbox = server.sandbox.clone();
    sandbox.kill_all(&killed);
    drop(server);
    // An owner that was still starting may yet begin.
    let mut watcher = sandbox.server();
    until("no owner is left", || {
        watcher.text("cancel_run", json!({"run_id": run.id()}));
        sandbox.named(&["par5-owner"]).is_empty()
    });
}

/// The items that are ok, and those whose answer is in the record.
fn results(sandbox: &Sandbox, run: &Run) -> (HashSet<String>, HashSet<String>) {
    assert!(!run.is_active() && run.count("failed") == 0, "{run:?}");
    let ok = run["items"].as_array().unwrap().iter().filter(|item| item["status"] == "ok");
    let ok = ok.map(|item| {
        assert_eq!(item["output"], format!("did {}", item["index"]));
        item["index"].to_string()
    });
    let journal = sandbox.read(sandbox.record(run.id()).join("journal.jsonl"));
    let entries = journal.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    (
        ok.collect(),
        entries.filter(|entry| entry["report"]["answer"].is_object()).map(|entry| entry["index"].to_string()).collect(),
    )
}

#[test]
fn git_and_a_filter_that_hangs_are_reached_by_a_cancel_a_timeout_and_a_kill() {
    for (filter, stop) in [("smudge", "cancel"), ("smudge", "timeout"), ("smudge", "kill"), ("clean", "kill")] {
        let sandbox = Sandbox::new().repository("echo 'a filter=slow' > .gitattributes; touch a");
        sandbox.sh(&format!("echo edited > a; git config filter.slow.{filter} 'echo >> ~/hangs; sleep 600'"));
        let mut server = sandbox.server();
        let (list, limit) = (server.list(["a"]), u8::from(stop == "timeout"));
        let options = json!({"list_id": list, "command": "true", "worktree": true, "timeout_seconds": limit});
        let call = server.send_call("run_shell_across_list", options);
        sandbox.until_lines("../home/hangs", 1);
        match stop {
            "cancel" => {
                let id = server.json("list_runs", json!({}))["runs"][0]["run_id"].take();
                assert_has(&server.text("cancel_run", json!({"run_id": id})), "Stopped (cancelled)");
            }
            "timeout" => assert_has(&server.receive(call).to_string(), "made no progress within the time limit"),
            _ => server.kill(false),
        }
        until("git is gone", || sandbox.processes().iter().all(|id| *id == server.pid()));
    }
}
