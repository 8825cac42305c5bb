//! SIGKILL at any moment loses no edit, and repeating the call completes the work.

use std::time::Duration;

use super::small;
use crate::support::{Run, Sandbox, Server, json, merged, numbers, until};

/// Kills the server, and every other time all else in the sandbox too, as a power cut would: git and the guard.
fn crash(mut server: Server, random: &mut fastrand::Rng) -> Server {
    let sandbox = server.sandbox.clone();
    server.kill(random.bool());
    if random.bool() {
        for id in sandbox.processes().into_iter().filter_map(|id| rustix::process::Pid::from_raw(id as i32)) {
            let _ = rustix::process::kill_process(id, rustix::process::Signal::KILL);
        }
    }
    sandbox.server()
}

/// `PAR5_TEST_SEED` tries other moments.
fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(std::env::var("PAR5_TEST_SEED").map_or(5, |seed| seed.parse().unwrap()))
}

#[test]
fn an_interrupted_agent_carries_on_from_its_own_work_and_a_command_starts_again() {
    let work = "echo $word >>$item; echo $word >>$item.log; [ $word = second ] || { echo >>~/began; sleep 600; }";
    let work = format!("word=$(cat ~/word); {work}");
    for (is_agent, added) in [(true, "first\nsecond\n"), (false, "second\n")] {
        let sandbox = small().fake_claude(&format!("rm started; {work}; answer done"));
        sandbox.sh("echo first >~/word; echo '*.log' >.git/info/exclude");
        let (mut server, options) = (sandbox.server(), json!({"wait_seconds": 0, "worktree": true}));
        let run = if is_agent {
            server.agent("claude", "{{item}}", ["a", "b"], options)
        } else {
            server.isolated(&work, ["a", "b"], options)
        };
        sandbox.until_lines("../home/began", 2);
        sandbox.kill_all(&["par5-mcp", "par5-owner"]);
        until("its processes are gone", || sandbox.processes().is_empty());
        let mut server = sandbox.server();
        assert_eq!(server.merge(&run, json!({"indexes": [1], "dry_run": true})), ["merged", ""]);
        sandbox.sh("echo second >~/word");
        server.resume(&run, json!({})).assert_all_ok();
        assert_eq!(server.merge(&run, json!({})), ["merged"; 2]);
        assert_eq!(sandbox.sh("sed 1,9d a; sed 1,9d b; cat a.log"), added.repeat(3));
    }
}

#[test]
fn kills_during_a_run_lose_no_edit_and_mix_none_up() {
    let (sandbox, mut random) = (small(), random());
    sandbox.sh("echo mine >>a");
    let (before, mut server) = (sandbox.git_state(), sandbox.server());
    let options = json!({"wait_seconds": 0, "concurrency": 4});
    let mut run = server.isolated("echo $item >item$item; echo $item >>~/ran", numbers(40), options);
    for _ in 0..12 {
        // Some kills come while worktrees are made, the others once items are flowing.
        let ran = sandbox.read("../home/ran").len();
        if random.bool() {
            until("an item runs", || sandbox.read("../home/ran").len() > ran || !server.get(run.id()).is_active());
        }
        std::thread::sleep(Duration::from_millis(random.u64(..80)));
        server = crash(server, &mut random);
        run = server.resume(&run, json!({"wait_seconds": 0}));
    }
    let run = server.finish(run.id());
    run.assert_all_ok();
    for index in 1..=40 {
        assert_eq!(run.item(index)["changes"]["paths"], json!([format!("item{index}")]));
    }
    assert_eq!(server.merge(&run, json!({})), ["merged"; 40]);
    assert!((1..=40).all(|index| sandbox.read(format!("item{index}")) == format!("{index}\n")));
    assert!(sandbox.read("a").ends_with("mine\n"));
    assert_eq!(sandbox.git_state(), before);
    sandbox.assert_no_worktree();
}

#[test]
fn kills_during_a_merge_or_its_revert_lose_no_edit_and_double_no_line() {
    let (sandbox, mut random) = (Sandbox::new().repository("seq 9 >log; mkdir -p z; touch z/keep"), random());
    sandbox.sh("echo staged >mine; git add mine");
    let (before, mut server) = (sandbox.git_state(), sandbox.server());
    // The log is written first, and enough files after it for a kill to land among them.
    let run = server.isolated(
        "echo item $item >>log; for n in $(seq 150); do echo $n >z/$item-$n; done",
        numbers(6),
        json!({}),
    );
    let options = json!({"run_id": run.id(), "union": ["log"], "check": "test -f log"});
    let written = || std::fs::read_dir(sandbox.path("z")).unwrap().count();
    let mut expected = sandbox.read("log");
    for round in 0..10 {
        let files = written();
        server.json("merge_run", merged(options.clone(), json!({"wait_seconds": 0})));
        if round < 5 {
            std::thread::sleep(Duration::from_millis(random.u64(..400)));
        } else {
            until("more is written", || written() > files || written() > 900);
        }
        server = crash(server, &mut random);
        let line = format!("mine {round}\n");
        sandbox.write("log", line.clone() + &sandbox.read("log"));
        expected.insert_str(0, &line);
    }
    let run: Run = server.run("merge_run", options);
    assert_eq!(run.column("merge"), ["merged"; 6]);
    expected.extend((1..=6).map(|index| format!("item {index}\n")));
    assert_eq!(sandbox.read("log"), expected);
    assert_eq!(sandbox.sh("cat z/* | wc -l").trim(), "900");

    let options = json!({"run_id": run.id(), "revert": true});
    for round in 0..8 {
        let files = written();
        server.json("merge_run", merged(options.clone(), json!({"wait_seconds": 0})));
        if round < 4 {
            std::thread::sleep(Duration::from_millis(random.u64(..400)));
        } else {
            until("more is deleted", || written() < files || written() == 1);
        }
        server = crash(server, &mut random);
        let line = format!("later {round}\n");
        sandbox.write("log", line.clone() + &sandbox.read("log"));
        expected.insert_str(0, &line);
    }
    assert_eq!(server.run("merge_run", options).column("merge"), ["reverted"; 6]);
    assert_eq!((sandbox.read("log").as_str(), written()), (expected.split("item").next().unwrap(), 1));
    assert_eq!(sandbox.git_state(), before);
    sandbox.assert_no_worktree();
}

#[test]
fn kills_during_a_merge_to_branches_make_no_commit_twice() {
    // Some kills come just before the branches move, and some just after.
    let git = r#"real=$(readlink ~/git); case "$*" in *--create-reflog*) ;; *) exec "$real" "$@";; esac
        moment=$(cat ~/moment); [ $moment = before ] || "$real" "$@" || exit; echo >>~/moves
        [ $moment = never ] || sleep 600"#;
    let (sandbox, mut random) = (small().with_identity(), random());
    sandbox.sh("mv ../bin/git ~/git; echo mine >>a");
    let sandbox = sandbox.script("git", git);
    let (before, mut server) = (sandbox.checkout_state(), sandbox.server());
    let items: Vec<_> = (1..=12).map(|number| format!("d{}/{number}", number % 3)).collect();
    let run = server.isolated("mkdir ${item.dir}; echo $item >$item", &items, json!({"concurrency": 2}));
    let options = json!({"run_id": run.id(), "branch": "fix/{{item.dir}}", "check": "test -f log"});
    for (round, moment) in ["never", "before", "after"].repeat(3).into_iter().enumerate() {
        sandbox.sh(&format!("echo {moment} >~/moment; : >~/moves"));
        // Each round names one more, so that each has something to commit.
        let indexes: Vec<_> = (1..=round + 3).collect();
        server.json("merge_run", merged(options.clone(), json!({"wait_seconds": 0, "indexes": indexes})));
        if moment == "never" {
            std::thread::sleep(Duration::from_millis(random.u64(..800)));
        } else {
            sandbox.until_lines("../home/moves", 1);
        }
        server = crash(server, &mut random);
        server.finish(run.id());
    }
    sandbox.sh("echo never >~/moment");
    let run = server.run("merge_run", options);
    let log = sandbox.sh("git log --branches ^main --format='%H %s'");
    assert_eq!(log.lines().count(), items.len(), "{log}");
    for (commit, item) in run.column("commit").iter().zip(&items) {
        assert!(log.contains(&format!("{commit} Update {item}\n")), "{item} is not at {commit}:\n{log}");
    }
    assert_eq!(sandbox.checkout_state(), before);
    sandbox.assert_no_worktree();
}

#[test]
fn kills_during_a_repair_lose_no_item_and_double_none() {
    for (place, read) in [(json!({"branch": "fix"}), "git show fix:log"), (json!({}), "cat log")] {
        let (sandbox, mut random) = (small().with_identity(), random());
        let mut server = sandbox.server();
        let run = server.isolated("sed -i \"s/$/ $item/\" log; echo >>~/ran", numbers(6), json!({"concurrency": 2}));
        let options = merged(json!({"run_id": run.id(), "repair": true, "check": "test -f log"}), place);
        for _ in 0..8 {
            let ran = sandbox.read("../home/ran").len();
            server.json("merge_run", merged(options.clone(), json!({"wait_seconds": 0})));
            if random.bool() {
                until("an item runs", || sandbox.read("../home/ran").len() > ran || !server.get(run.id()).is_active());
            }
            std::thread::sleep(Duration::from_millis(random.u64(..300)));
            server = crash(server, &mut random);
            server.finish(run.id());
        }
        assert_eq!(server.run("merge_run", options.clone()).column("merge"), ["merged"; 6]);
        assert_eq!(sandbox.sh(read), "log 1 2 3 4 5 6\n");
        let commits = if options["branch"].is_null() { "0\n" } else { "6\n" };
        assert_eq!(sandbox.sh("git rev-list --count --branches ^main"), commits);
        sandbox.assert_no_worktree();
    }
}
