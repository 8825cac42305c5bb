//! The terminal's command as a shell's job.

use std::io::Read;
use std::process::{Child, Stdio};

use crate::support::{BINARY, Sandbox, Signal, assert_has, is_stopped, json, signal, until};

fn start(sandbox: &Sandbox, program: &str, args: &[&str]) -> Child {
    sandbox.command(program).args(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn under_nohup_a_hang_up_stops_nothing() {
    let sandbox = Sandbox::new();
    let command = "echo >> started; until [ -e go ]; do sleep 0.02; done; echo $item";
    let job = start(&sandbox, "nohup", &[BINARY, "run", "-j1", command, "a", "b"]);
    sandbox.until_lines("started", 1);
    signal(job.id(), Signal::HUP);
    sandbox.write("go", "");
    let output = job.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(0), &b"a\nb\n"[..]));
}

#[test]
fn ctrl_z_holds_the_items_and_their_time_limits_until_fg() {
    let sandbox = Sandbox::new();
    let command = "setsid sleep 600 >/dev/null 2>&1 & echo $! > pid; until [ -e go ]; do sleep 0.02; done; echo $item";
    let job = start(&sandbox, BINARY, &["run", "--timeout=4", "--check=true", command, "a"]);
    sandbox.until_lines("pid", 1);
    signal(job.id(), Signal::TSTP);
    until("all have stopped", || is_stopped(job.id()) && is_stopped(sandbox.read("pid").trim().parse().unwrap()));
    sandbox.write("go", "");
    // The pause is what is being tested: it is longer than the time limit.
    std::thread::sleep(std::time::Duration::from_secs(5));
    assert_has(&sandbox.server().text("list_runs", json!({})), "1 running");
    signal(job.id(), Signal::CONT);
    let output = job.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(0), &b"a\n"[..]));
}

#[test]
fn a_suspended_run_can_be_cancelled() {
    let sandbox = Sandbox::new();
    let job = start(&sandbox, BINARY, &["run", "echo $PAR5_RUN_ID > id; sleep 600", "a"]);
    sandbox.until_lines("id", 1);
    signal(job.id(), Signal::TSTP);
    until("it has stopped", || is_stopped(job.id()));
    assert!(sandbox.cli(&["cancel", sandbox.read("id").trim()]).stdout.starts_with(b"Stopped (cancelled)"));
    signal(job.id(), Signal::CONT);
    assert_eq!(job.wait_with_output().unwrap().status.code(), Some(130));
}

#[test]
fn a_terminal_reports_its_own_turn_though_a_server_has_resumed_the_run() {
    let sandbox = Sandbox::new();
    let command = "[ $item = long ] && exec head -c 1000000 /dev/zero; echo $PAR5_RUN_ID >> id; sleep 600";
    let mut job = start(&sandbox, BINARY, &["run", "-j1", command, "long", "slow"]);
    // It has begun to print, and waits for us to read the rest.
    job.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    sandbox.until_lines("id", 1);
    let (mut server, id) = (sandbox.server(), sandbox.read("id"));
    server.text("cancel_run", json!({"run_id": id.trim()}));
    server.text("resume_run", json!({"run_id": id.trim(), "wait_seconds": 0}));
    let output = job.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert_has(&String::from_utf8_lossy(&output.stderr), "Stopped (cancelled)");
    assert_eq!(server.get(id.trim())["state"], "running");
}

#[test]
fn what_still_holds_an_items_output_may_finish_and_a_daemon_is_ended() {
    let sandbox = Sandbox::new();
    let command = "sleep 600 >/dev/null 2>&1 & echo data | tee >(sleep 0.6; cat >$item.copy) >/dev/null";
    assert!(sandbox.cli(&["run", command, "a"]).status.success());
    assert_eq!(sandbox.read("a.copy"), "data\n");
    assert!(sandbox.cli(&["run", "sleep 600 & echo $item", "holds its output for ever"]).status.success());
    until("nothing is left", || sandbox.processes().is_empty());
}

#[test]
fn items_get_the_descriptors_that_the_shell_gave_and_a_detached_run_does_not() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "'{BINARY}' run 'echo $item >&7' a 7>log; '{BINARY}' run --detach 'echo $item >&7; echo > tried' b 7>>log"
    ));
    sandbox.until_lines("tried", 1);
    assert_eq!(sandbox.read("log"), "a\n");
}
