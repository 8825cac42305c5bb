//! The `slurm` launcher on a real cluster of two nodes with 4 CPUs each, which `tests/slurm/with-cluster` provides.

use std::collections::BTreeSet;
use std::process::{Child, Command, Stdio};

use crate::support::*;

/// Notes where the item is, and waits for the file `go`.
const GATED: &str = "echo $item $SLURMD_NODENAME >>started; until [ -e go ]; do sleep 0.2; done; echo $item";

fn slurm(program: &str, args: &[&str]) -> String {
    let output = Command::new(program).args(args).output().unwrap();
    assert!(output.status.success(), "{program}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn jobs() -> String {
    slurm("squeue", &["--noheader", "--format=%j %T"])
}

#[track_caller]
fn until_no_job() {
    until("the queue is empty", || jobs().is_empty());
}

/// An idle cluster, and a launcher named `cluster` with these options.
fn cluster(options: &str) -> Sandbox {
    let inherited = |name| std::env::var(name).expect("run this test through tests/slurm/with-cluster");
    let folder = inherited("CLUSTER_DIR");
    for node in ["w1", "w2"] {
        if !std::fs::exists(format!("{folder}/{node}.pid")).unwrap() {
            slurm("node", &["start", node]);
        }
    }
    until("both nodes are idle", || slurm("sinfo", &["--noheader", "--Node", "--format=%t"]) == "idle\nidle");
    let sandbox = Sandbox::new().config(format!(
        "launchers.cluster.slurm = [{options}]\nagents.sum = {{ adapter = 'command', program = 'cksum' }}"
    ));
    let srun = slurm("sh", &["-c", "dirname \"$(command -v srun)\""]);
    let path = format!("{}/bin:{srun}:/usr/bin:/bin", sandbox.root.display());
    sandbox
        .env("PATH", path)
        .env("SLURM_CONF", inherited("SLURM_CONF"))
        .env("LD_LIBRARY_PATH", inherited("LD_LIBRARY_PATH"))
}

fn on_cluster(options: Value) -> Value {
    merged(json!({"launcher": "cluster", "concurrency": 8}), options)
}

fn start(server: &mut Server, command: &str, count: usize) -> Run {
    server.shell_with(command, numbers(count), on_cluster(json!({"wait_seconds": 0})))
}

/// Somebody else's job, which has the whole cluster until its stdin closes.
fn occupy() -> Child {
    let args = ["--quiet", "--job-name=other", "--ntasks=8", "cat"];
    let child = Command::new("salloc").args(args).stdin(Stdio::piped()).spawn().unwrap();
    until("the other job runs", || jobs() == "other RUNNING");
    child
}

#[track_caller]
fn until_queued(server: &mut Server, run: &Run) {
    until("the run says that it is queued", || server.summary(run).contains("queued and waiting for resources"));
    assert_has(&jobs(), "PENDING");
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn sixty_four_items_share_one_allocation_on_both_nodes() {
    // More at once than there are tasks, and memory that one step could take whole.
    let mut server = cluster("'--partition=main', '--ntasks=8', '--mem=1'").server();
    let command = "echo $item $SLURM_JOB_ID $SLURM_STEP_ID $SLURMD_NODENAME";
    let run = server.shell_with(command, numbers(64), on_cluster(json!({"concurrency": 20})));
    run.assert_all_ok();
    let stdouts = run.stdouts();
    let field = |at| stdouts.iter().map(move |line| line.split_whitespace().nth(at).unwrap());
    assert_eq!(field(0).collect::<Vec<_>>(), numbers(64));
    assert_eq!([1, 2, 3].map(|at| field(at).collect::<BTreeSet<_>>().len()), [1, 64, 2]);
    assert!(!jobs().contains("RUNNING"));
    until_no_job();
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn many_short_runs_leave_no_salloc_behind() {
    let mut server = cluster("").server();
    for _ in 0..10 {
        let runs: Vec<Run> = (0..4).map(|_| start(&mut server, "echo $item", 1)).collect();
        for run in runs {
            server.finish(run.id()).assert_all_ok();
        }
    }
    until_no_job();
    until("only the server is left", || server.sandbox.processes() == [server.pid()]);
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn output_and_exit_status_are_the_same_as_here() {
    let mut server = cluster("").env("SLURM_LABELIO", "1").env("FROM_SERVER", "a b\nc").server();
    let mut random = fastrand::Rng::with_seed(1);
    let bytes: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(3 << 20).collect();
    server.sandbox.write("random", &bytes);
    let items = [
        "cat random",
        "printf 'no newline'; printf 'err\\0or' >/dev/stderr; exit 7",
        "kill -KILL $$",
        "kill -TERM $$",
        "no-such-program",
        "printf '%s|' \"$PWD\" \"$FROM_SERVER\" $PAR5_INDEX '%j' '' ; cat",
        "sleep 600 & echo not held up",
    ];
    let here = server.shell("eval $item", &items[..6]);
    let there = server.shell_with("eval $item", items, on_cluster(json!({})));
    for field in ["status", "exit_code", "signal", "error"] {
        assert_eq!(there.column(field)[..6], here.column(field), "{field}");
    }
    assert_eq!(there.column("exit_code"), ["0", "7", "", "", "127", "0", "0"]);
    let read = |paths: Vec<String>| paths[..6].iter().map(|path| std::fs::read(path).unwrap()).collect::<Vec<_>>();
    for field in ["stdout_path", "stderr_path"] {
        assert!(read(there.column(field)) == read(here.column(field)), "{field}");
    }
    assert!(read(there.column("stdout_path"))[0] == bytes);
    until("nothing is left on the nodes", || server.sandbox.processes() == [server.pid()]);
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn output_arrives_while_the_item_runs() {
    let mut server = cluster("").server();
    let run = start(&mut server, "printf half; until [ -e go ]; do sleep 0.2; done; : $item", 1);
    let path = || run["output_dir"].as_str().unwrap().to_owned() + "/1.stdout.txt";
    until("half a line is in the file", || server.sandbox.read(path()) == "half");
    server.sandbox.write("go", "");
    server.finish(run.id()).assert_all_ok();
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn an_agent_gets_its_stdin_and_its_reader() {
    let mut server = cluster("").server();
    let prompts = ["short".to_owned(), "long é\n".repeat(100_000)];
    let here = server.agent("sum", "{{item}}", &prompts, json!({}));
    let there = server.agent("sum", "{{item}}", &prompts, on_cluster(json!({})));
    there.assert_all_ok();
    assert_eq!(there.stdouts(), here.stdouts());
    assert_has(&there.stdouts()[1], " 800000");

    server.sandbox.drop_in("unruly", UNRULY);
    assert_eq!(server.agent("unruly", "{{item}}", ["far"], on_cluster(json!({}))).stdouts(), ["version one: far\n"]);
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn retries_checks_and_timeouts_work_on_the_nodes() {
    let mut server = cluster("").server();
    let options = json!({"retries": 2, "check": "[ -n \"$SLURMD_NODENAME\" ] && [ $(wc -l <$item) = 3 ]"});
    let run = server.shell_with("echo >>$item; [ $(wc -l <$item) -gt 1 ]", ["a", "b"], on_cluster(options));
    run.assert_all_ok();
    assert_eq!(run.column("attempts"), ["3", "3"]);

    let command = "trap 'echo tidied; exit 0' TERM; setsid sleep 600 & sleep 600 & wait; : $item";
    let run = server.shell_with(command, ["a"], on_cluster(json!({"timeout_seconds": 2})));
    assert_eq!((run.statuses(), run.stdouts()), (vec!["timed_out".into()], vec!["tidied\n".into()]));
    until("nothing is left on the nodes", || server.sandbox.processes() == [server.pid()]);
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn waiting_for_the_allocation_is_shown_and_counts_against_no_timeout() {
    let mut server = cluster("").server();
    let mut other = occupy();
    let options = on_cluster(json!({"timeout_seconds": 3, "wait_seconds": 5}));
    let run = server.shell_with("echo $item", numbers(3), options);
    until_queued(&mut server, &run);
    assert_has(&server.summary(&run), "Waiting for a Slurm allocation (");
    assert_has(server.get(run.id())["message"].as_str().unwrap(), "Waiting for a Slurm allocation");
    assert_eq!(server.get(run.id()).count("pending"), 3);
    other.wait().unwrap();
    let run = server.finish(run.id());
    run.assert_all_ok();
    assert_eq!(run["message"], Value::Null);
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn a_queued_job_is_withdrawn_by_a_cancel_and_by_the_server_s_death() {
    let mut server = cluster("").server();
    let mut other = occupy();
    let run = start(&mut server, "touch ran; : $item", 2);
    until_queued(&mut server, &run);
    server.text("cancel_run", json!({"run_id": run.id()}));
    assert_eq!(server.finish(run.id())["stop_reason"], "cancelled");
    until("only the other job is left", || jobs() == "other RUNNING");

    server.resume(&run, json!({"wait_seconds": 0}));
    until_queued(&mut server, &run);
    server.kill(true);
    until("only the other job is left", || jobs() == "other RUNNING");
    other.wait().unwrap();
    until("no process is left", || server.sandbox.processes().is_empty());
    assert!(!server.sandbox.path("ran").exists());
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn a_cancel_lets_items_tidy_up_and_a_resume_runs_the_rest() {
    let mut server = cluster("").server();
    let run = start(&mut server, &format!("trap 'echo $item >>tidied; exit 0' TERM; {GATED}"), 12);
    server.sandbox.until_lines("started", 8);
    server.text("cancel_run", json!({"run_id": run.id()}));
    let run = server.finish(run.id());
    assert_eq!((run.count("interrupted"), run.count("pending")), (8, 4));
    assert_eq!(server.sandbox.read("tidied").lines().count(), 8);
    until_no_job();

    server.sandbox.write("go", "");
    server.resume(&run, json!({})).assert_all_ok();
    assert_eq!(server.sandbox.read("started").lines().count(), 20);
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn no_job_or_process_outlives_the_server() {
    let ends: [fn(&mut Server); 3] = [|server| server.kill(false), |server| server.kill(true), Server::close_stdin];
    for end in ends {
        let sandbox = cluster("");
        let mut server = sandbox.server();
        let run = start(&mut server, &format!("trap '' TERM; [ -e go ] || setsid sleep 600 & {GATED}"), 10);
        sandbox.until_lines("started", 8);
        end(&mut server);
        until_no_job();
        until("no process is left", || sandbox.processes().is_empty());
        sandbox.write("go", "");
        sandbox.server().resume(&run, json!({})).assert_all_ok();
    }
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn a_lost_node_s_items_run_again_on_the_other() {
    let mut server = cluster("").server();
    let run = start(&mut server, GATED, 64);
    server.sandbox.until_lines("started", 8);
    let first = server.sandbox.read("started");
    slurm("node", &["kill", "w2"]);
    server.sandbox.write("go", "");
    let run = server.finish(run.id());
    run.assert_all_ok();
    assert_eq!(run.stdouts(), numbers(64).iter().map(|item| format!("{item}\n")).collect::<Vec<_>>());
    let attempts = |item: &String| if first.lines().any(|line| line == format!("{item} w2")) { "2" } else { "1" };
    assert_eq!(run.column("attempts"), numbers(64).iter().map(attempts).collect::<Vec<_>>());
    assert_eq!(server.sandbox.read("started").lines().count(), 68);
    until_no_job();
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn a_job_that_loses_its_only_node_is_replaced() {
    let mut server = cluster("'--nodes=1'").server();
    let run = start(&mut server, GATED, 2);
    server.sandbox.until_lines("started", 2);
    slurm("node", &["kill", server.sandbox.read("started").split_whitespace().last().unwrap()]);
    server.sandbox.write("go", "");
    let run = server.finish(run.id());
    run.assert_all_ok();
    assert_eq!(run.column("attempts"), ["2", "2"]);
    until_no_job();
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn a_job_that_somebody_cancels_stops_the_run_and_fails_no_item() {
    let mut server = cluster("").server();
    let run = start(&mut server, GATED, 10);
    server.sandbox.until_lines("started", 8);
    slurm("scancel", &[&format!("--name=par5-{}", &run.id()[..8])]);
    let run = server.finish(run.id());
    assert_eq!((&run["stop_reason"], run.count("pending")), (&json!("error"), 10), "{:#}", run.0);
    assert_has(run["message"].as_str().unwrap(), "ended before the run did");
    server.sandbox.write("go", "");
    server.resume(&run, json!({})).assert_all_ok();
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn an_item_that_always_takes_its_step_down_fails_after_three_tries() {
    let mut server = cluster("").server();
    let command = "if [ $item = bad ]; then scancel $SLURM_JOB_ID.$SLURM_STEP_ID; sleep 600; fi";
    let run = server.shell_with(command, ["bad", "good"], on_cluster(json!({})));
    assert_eq!(run.statuses(), ["failed", "ok"]);
    assert_eq!(run.column("attempts"), ["3", "1"]);
    assert_has(&run.column("error")[0], "lost its step");
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn slurm_s_refusal_stops_the_run_with_its_reason() {
    let run = cluster("'--partition=nope'").server().shell_with("echo $item", ["a"], on_cluster(json!({})));
    assert_eq!((&run["stop_reason"], run.count("pending")), (&json!("error"), 1));
    assert_has(run["message"].as_str().unwrap(), "invalid partition specified: nope");
    assert_has(run["message"].as_str().unwrap(), "launchers.cluster.slurm");
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn nodes_without_the_binary_or_the_folder_stop_the_run_and_say_so() {
    for (unshared, expected) in [("work", "the node has no folder"), ("bin", "execve()")] {
        let sandbox = cluster("");
        let binary = sandbox.root.join("bin/par5-mcp");
        std::fs::copy(BINARY, &binary).unwrap();
        sandbox.write("sub/file", "");
        // A mount that only the nodes have hides what the server sees there.
        let hide = |action: &[&str]| {
            for node in ["w1", "w2"] {
                slurm("node", &[&["run", node], action, &[sandbox.root.join(unshared).to_str().unwrap()]].concat());
            }
        };
        hide(&["mount", "-t", "tmpfs", "none"]);
        let mut server = Server::spawn(&sandbox, sandbox.command(binary)).initialize("test");
        let run = server.shell_with("echo $item", ["a", "b"], on_cluster(json!({"cwd": sandbox.path("sub")})));
        hide(&["umount"]);
        assert_eq!((&run["stop_reason"], run.count("pending")), (&json!("error"), 2), "{:#}", run.0);
        assert_eq!(run.column("attempts"), ["0", "0"]);
        assert_has(run["message"].as_str().unwrap(), expected);
        until_no_job();
    }
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn a_job_that_uses_up_its_steps_is_followed_by_another() {
    let mut server = cluster("").server();
    server.shell_with("echo $SLURM_JOB_ID >>jobs; : $item", numbers(120), on_cluster(json!({}))).assert_all_ok();
    let jobs = server.sandbox.read("jobs");
    assert_eq!((jobs.lines().count(), jobs.lines().collect::<BTreeSet<_>>().len()), (120, 2));
    until_no_job();
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn worktrees_are_set_up_on_the_nodes_even_if_a_step_is_lost_and_merge_here() {
    let sandbox = cluster("");
    let lost_once = "mkdir \"$HOME/once\" && scancel $SLURM_JOB_ID.$SLURM_STEP_ID && sleep 600; true";
    let sandbox = sandbox.config(format!("launchers.cluster.slurm = []\nworktree.setup = '{lost_once}'"));
    let init = "git init -q && git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m start";
    assert!(sandbox.command("sh").args(["-c", init]).status().unwrap().success());
    let mut server = sandbox.server();
    let run = server.shell_with("echo $SLURMD_NODENAME >$item", ["a", "b"], on_cluster(json!({"worktree": true})));
    run.assert_all_ok();
    assert!(sandbox.root.join("home/once").exists());
    server.run("merge_run", json!({"run_id": run.id(), "check": "[ -z \"$SLURMD_NODENAME\" ]"}));
    assert!(sandbox.read("a").starts_with('w') && sandbox.read("b").starts_with('w'));
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn a_server_inside_a_job_passes_none_of_its_shape_on() {
    let sandbox = cluster("");
    for concurrency in ["-j1", "-j4"] {
        // Each waits until all have started.
        let count = &concurrency[2..];
        let command = format!(
            "echo $item >> j{count}; until [ $(wc -l < j{count}) = {count} ]; do sleep 0.1; done; echo ${{SLURM_CPUS_PER_TASK:-1}}"
        );
        let mut srun = sandbox.command("srun");
        srun.args(["-c2", "-n1", BINARY, "run", "--launcher=cluster", "--timeout=60", concurrency, &command]);
        let output = srun.args(numbers(count.parse().unwrap())).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "1\n".repeat(count.parse().unwrap()), "{output:?}");
    }
    until_no_job();
}

#[test]
#[ignore = "needs Slurm: .ci/steps/50-launchers"]
fn each_step_gets_its_slots_share_of_the_gpus() {
    for option in ["--gres=gpu:2", "--gpus-per-node=2", "--gpus=4", "--gpus-per-task=1"] {
        let mut server = cluster(&format!("'--nodes=2', '--ntasks-per-node=2', '{option}'")).server();
        let command = "echo $item >> started; until [ $(wc -l < started) = 4 ]; do sleep 0.1; done; echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES";
        let run = server.shell_with(command, numbers(4), on_cluster(json!({"concurrency": 4, "timeout_seconds": 30})));
        assert_eq!(
            BTreeSet::from_iter(run.column("output")),
            ["w1 0", "w1 1", "w2 0", "w2 1"].map(String::from).into(),
            "{option}"
        );
        until_no_job();
    }
}
