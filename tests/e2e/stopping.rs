//! However a run is stopped, nothing of it is left.

use crate::support::{Run, Sandbox, Server, Signal, assert_has, is_alive, json, numbers, signal, until};

/// Three shells deep with the innermost deaf to TERM, a child in a session of its own, and an orphan that has also
/// dropped its environment. It exits 0 when told to stop. Each of the four writes a line to `pids`.
const STUBBORN: &str = r#"echo partial; trap 'exit 0' TERM
    sh -c 'sh -c "trap \"\" TERM; echo \$\$ >> pids; while :; do sleep 1; done"; :' &
    setsid sh -c 'echo $$ >> pids; exec sleep 600' >/dev/null 2>&1 &
    (setsid sh -c 'echo $$ >> pids; exec sleep 600' >/dev/null 2>&1 &)
    (env -i setsid sh -c 'echo $$ >> pids; exec sleep 600' &)
    wait"#;

fn survivors(sandbox: &Sandbox) -> Vec<String> {
    sandbox.read("pids").lines().filter(|pid| is_alive(pid.parse().unwrap())).map(str::to_owned).collect()
}

fn start_stubborn(server: &mut Server) -> Run {
    let run = server.shell_with(STUBBORN, numbers(5), json!({"concurrency": 3, "wait_seconds": 0}));
    server.sandbox.until_lines("pids", 12);
    assert_eq!(survivors(&server.sandbox).len(), 12);
    run
}

/// The second item holds the run open, so that it is the timeout that must have ended the first.
#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux lets a guard adopt orphans")]
fn a_timeout_ends_every_descendant_of_that_item() {
    let mut server = Server::start();
    let command =
        format!("[ $item = 1 ] || {{ for pid in $(cat pids); do ! kill -0 $pid || exit; done; exit 0; }}\n{STUBBORN}");
    let run = server.shell_with(&command, numbers(2), json!({"timeout_seconds": 3, "concurrency": 1}));
    assert_eq!(server.sandbox.read("pids").lines().count(), 4);
    assert_eq!(run.statuses(), ["timed_out", "ok"]);
    assert_eq!(run.stdouts()[0], "partial\n");
    assert_has(&server.summary(&run), "Timed out after 3 s:");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux lets a guard adopt orphans")]
fn a_cancel_ends_every_descendant_before_it_replies() {
    let mut server = Server::start();
    let run = start_stubborn(&mut server);
    assert!(server.text("cancel_run", json!({"run_id": run.id()})).starts_with("Stopped (cancelled)"));
    assert_eq!(survivors(&server.sandbox), [""; 0]);
    server.assert_no_strays();
    assert_eq!(server.get(run.id()).statuses(), ["interrupted", "interrupted", "interrupted", "pending", "pending"]);
    assert!(server.text("cancel_run", json!({"run_id": run.id()})).starts_with("Nothing to cancel."));
}

#[test]
fn a_stopped_item_may_clean_up_first() {
    let mut server = Server::start();
    let run = server.shell_with(
        "trap 'sleep 0.1; echo tidy; exit' TERM; echo >> ready; sleep 600 & wait",
        ["a"],
        json!({"wait_seconds": 0}),
    );
    server.sandbox.until_lines("ready", 1);
    server.text("cancel_run", json!({"run_id": run.id()}));
    assert_eq!(server.get(run.id()).stdouts(), ["tidy\n"]);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux lets a guard adopt orphans")]
fn however_the_server_ends_its_processes_do_and_the_run_shows_as_interrupted() {
    let endings: [fn(&mut Server); 6] = [
        Server::close_stdin,
        |server| signal(server.pid(), Signal::INT),
        |server| signal(server.pid(), Signal::TERM),
        |server| signal(server.pid(), Signal::HUP),
        |server| server.kill(false),
        |server| server.kill(true),
    ];
    for end in endings {
        let sandbox = Sandbox::new();
        let mut server = sandbox.server();
        let run = start_stubborn(&mut server);
        server.send_call("get_run", json!({"run_id": run.id(), "wait_seconds": 50}));
        end(&mut server);
        server.exit_status();
        let run = sandbox.server().get(run.id());
        assert_eq!(
            (&run["stop_reason"], run.count("interrupted"), run.count("pending")),
            (&json!("interrupted"), 3, 2)
        );
        until("nothing is left", || survivors(&sandbox).is_empty() && sandbox.processes().is_empty());
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux lets a guard adopt orphans")]
fn a_resume_after_a_kill_waits_until_the_old_processes_are_gone() {
    let sandbox = Sandbox::new();
    let (mut server, mut next) = (sandbox.server(), sandbox.server());
    let command = "if [ -e pid ]; then ! kill -0 $(cat pid); else trap '' TERM; echo $$ > pid; sleep 600; fi";
    let run = server.shell_with(command, ["a"], json!({"wait_seconds": 0}));
    sandbox.until_lines("pid", 1);
    server.kill(true);
    next.resume(&run, json!({})).assert_all_ok();
}

#[test]
fn if_the_guard_is_killed_the_owner_ends_the_items_itself() {
    let mut server = Server::start();
    let run = server.shell_with("echo $PPID > guard; [ -e go ] || setsid sleep 600", ["a"], json!({"wait_seconds": 0}));
    server.sandbox.until_lines("guard", 1);
    signal(server.sandbox.read("guard").trim().parse().unwrap(), Signal::KILL);
    assert_eq!(server.finish(run.id())["stop_reason"], "error");
    server.assert_no_strays();
    server.sandbox.write("go", "");
    server.resume(&run, json!({})).assert_all_ok();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux lets a guard adopt orphans")]
fn what_a_command_leaves_in_the_background_holds_nothing_up_and_ends_with_the_server() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server();
    let run = server.shell("$item sleep 600 & echo $! >> pids; echo hi", ["env", "setsid"]);
    assert_eq!(run.stdouts(), ["hi\n", "hi\n"]);
    assert_eq!(survivors(&sandbox).len(), 2);
    server.resume(&run, json!({})).assert_all_ok();
    drop(server);
    until("nothing is left", || sandbox.processes().is_empty());
}
