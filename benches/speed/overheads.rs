//! Fixed costs: starting the server, leaving it idle, a call of one item, and passing an item through an adapter.

use std::time::Duration;

use crate::Options;
use crate::measure::{Turn, interleave, peak_memory, peer, report, report_ratio, sandbox, timed};
use crate::support::{Sandbox, Server, Value, json, merged, numbers};

/// How often the server's threads have been woken.
fn wakeups(server: &Server) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", server.pid())).expect("Linux's /proc").flatten();
    let status: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("status")).ok()).collect();
    status.lines().filter_map(|line| line.split_once("ctxt_switches:")?.1.trim().parse::<f64>().ok()).sum()
}

pub fn start(options: &Options) {
    let sandbox = sandbox();
    for number in 1..=20 {
        let path = sandbox.root.join(format!("home/.config/par5/adapters/agent{number}.wasm"));
        sandbox.write(path, include_bytes!("../../plugins/dist/claude.wasm"));
    }
    let ready = || {
        let mut server = sandbox.server();
        let tools = server.tools();
        (server, tools)
    };
    let mut turns: Vec<Turn> = vec![Box::new(|| {
        let (seconds, (_, tools)) = timed(ready);
        assert!(json!(tools).to_string().contains("agent20"));
        seconds
    })];
    turns.extend(bare_node(&sandbox));
    let times = interleave(options.rounds * 5, &mut turns);
    report("start to tools/list answered, with 20 adapters, ms", times[0].iter().map(|seconds| seconds * 1e3));
    if let Some(node) = times.get(1) {
        report_ratio("that time, over that of node -e \"\"", &times[0], node);
    }
    let (server, _) = ready();
    report("peak memory, MB", [peak_memory(server.pid())]);
    // tokio retires its idle threads after ten seconds.
    std::thread::sleep(Duration::from_secs(11));
    let before = wakeups(&server);
    std::thread::sleep(Duration::from_secs(5));
    report("wake-ups in 5 idle seconds", [wakeups(&server) - before]);
}

/// All that a run costs besides its items: the record, the owner and the guard, and for an agent its adapter.
pub fn one(options: &Options) {
    let transcript = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/transcripts/claude/success.stdout");
    let sandbox = sandbox().script("claude", &format!("exec cat '{transcript}'"));
    let turn = |tool: &'static str, arguments: Value| -> Turn {
        let mut server = sandbox.server();
        let arguments = merged(arguments, json!({"list_id": server.list(["a"])}));
        Box::new(move || {
            let (seconds, run) = timed(|| server.run(tool, arguments.clone()));
            run.assert_all_ok();
            seconds
        })
    };
    let mut turns = vec![
        turn("run_shell_across_list", json!({"command": "/usr/bin/true $item"})),
        turn("run_agent_across_list", json!({"agent": "claude", "prompt": "{{item}}"})),
    ];
    turns.extend(bare_node(&sandbox));
    let times = interleave(options.rounds * 5, &mut turns);
    for (what, own) in ["command", "agent"].into_iter().zip(&times) {
        report(&format!("a call with one {what}, ms"), own.iter().map(|seconds| seconds * 1e3));
        times.get(2).inspect(|node| report_ratio("that time, over that of node -e \"\"", own, node));
    }
}

fn bare_node(sandbox: &Sandbox) -> Option<Turn<'static>> {
    let mut command = sandbox.command(peer("node")?);
    command.args(["-e", ""]);
    Some(Box::new(move || timed(|| assert!(command.status().expect("node starts").success())).0))
}

/// The same program, printing a real transcript, as a command and as an agent. With the record in memory, flushing it is
/// free, and all of the difference is put down to the adapter.
pub fn adapter(options: &Options) {
    const COUNT: usize = 1000;
    let transcript = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/transcripts/claude/tool-call.stdout");
    let on_disk = sandbox().script("claude", &format!("exec cat '{transcript}'"));
    let memory = tempfile::tempdir_in("/dev/shm").expect("Linux's /dev/shm");
    let in_memory = on_disk.clone().env("XDG_STATE_HOME", memory.path());
    let turn = |sandbox: &Sandbox, tool: &'static str, arguments: Value| -> Turn {
        let mut server = sandbox.server();
        let arguments = merged(arguments, json!({"list_id": server.list(numbers(COUNT))}));
        Box::new(move || {
            let (seconds, run) = timed(|| server.run(tool, arguments.clone()));
            run.assert_all_ok();
            seconds / COUNT as f64
        })
    };
    let agent = json!({"agent": "claude", "prompt": "{{item}}"});
    let mut turns = [
        turn(&in_memory, "run_shell_across_list", json!({"command": "/usr/bin/true"})),
        turn(&in_memory, "run_shell_across_list", json!({"command": "claude"})),
        turn(&in_memory, "run_agent_across_list", agent.clone()),
        turn(&on_disk, "run_agent_across_list", agent),
    ];
    let times = interleave(options.rounds, &mut turns);
    let extra = |of: &[f64]| of.iter().zip(&times[1]).map(|(agent, command)| agent - command).collect::<Vec<_>>();
    report("the adapter's share of an item, ms", extra(&times[2]).iter().map(|seconds| seconds * 1e3));
    report_ratio("that time, over that of an item that only spawns `true`", &extra(&times[2]), &times[0]);
    report_ratio("the same, with the flush of the journal to disk", &extra(&times[3]), &times[0]);
}
