//! What the snapshots of agents in the checkout itself cost, against `git status`.

use crate::Options;
use crate::measure::{Turn, interleave, report, report_ratio, sandbox, timed};
use crate::support::json;

const FILES: usize = 10_000;
const ITEMS: usize = 100;

fn name(number: usize) -> String {
    format!("folder{}/file{number}", number % 200)
}

pub fn snapshot(options: &Options) {
    let sandbox = sandbox().fake_claude("echo edited >>$item; answer ok");
    for number in 0..FILES {
        sandbox.write(name(number), format!("one of the lines of file {number}\n").repeat(64));
    }
    sandbox.sh("git init -q; git add .; git -c gc.auto=0 -c user.name=b -c user.email=b@localhost commit -qm all");
    sandbox.sh("git gc -q");

    // One at a time, so that each item waits for a snapshot of its own. The stand-in edits whatever its access is.
    let run = |access: &'static str| -> Turn {
        let (mut server, sandbox) = (sandbox.server(), &sandbox);
        let list = server.list((0..ITEMS).map(name));
        Box::new(move || {
            let call =
                json!({"list_id": list, "agent": "claude", "prompt": "{{item}}", "access": access, "concurrency": 1});
            let (seconds, run) = timed(|| server.run("run_agent_across_list", call));
            run.assert_all_ok();
            assert_eq!(run["notes"].to_string().contains("Changed"), access == "edit");
            sandbox.sh("git checkout -q .");
            seconds / ITEMS as f64
        })
    };
    let status: Turn =
        Box::new(|| timed(|| sandbox.sh(&format!("for n in $(seq {ITEMS}); do git status; done"))).0 / ITEMS as f64);
    let times = interleave(options.rounds.min(5), &mut [run("edit"), run("read_only"), status]);
    let snapshots: Vec<_> = times[0].iter().zip(&times[1]).map(|(with, without)| with - without).collect();
    report("100 agents on 10,000 files: ms a snapshot", snapshots.iter().map(|seconds| seconds * 1000.0));
    report_ratio("time a snapshot, over that of `git status`", &snapshots, &times[2]);
}
