//! Isolated items in a large repository, against a new git worktree for each.

use crate::Options;
use crate::measure::{Turn, interleave, report, report_ratio, sandbox, timed};
use crate::support::{Run, json};

const FILES: usize = 10_000;
const ITEMS: usize = 500;
const SLOTS: usize = 8;
/// Each costs the same, so a few waves tell the time of all.
const NAIVE_ITEMS: usize = 4 * SLOTS;

fn name(number: usize) -> String {
    format!("folder{}/file{number}", number % 200)
}

fn kilobytes(du: &str) -> f64 {
    du.lines().filter_map(|line| line.split('\t').next()?.parse::<f64>().ok()).sum()
}

pub fn worktree(options: &Options) {
    let sandbox = sandbox();
    for number in 0..FILES {
        sandbox.write(name(number), format!("one of the lines of file {number}\n").repeat(64));
    }
    let checkout = kilobytes(&sandbox.sh("du -sk ."));
    sandbox.sh("git init -q; git add .; git -c gc.auto=0 -c user.name=b -c user.email=b@localhost commit -qm all");
    sandbox.sh("git gc -q");

    let (mut server, mut disk, mut merges) = (sandbox.server(), Vec::new(), Vec::new());
    let list = server.list((0..ITEMS).map(name));
    // One late item weighs every worktree, with the patches and git's indexes.
    let command = format!(
        "echo edited >>$item; [ $PAR5_INDEX != {} ] || du -sk .. \"$(git rev-parse --git-common-dir)/worktrees\" >~/du || :",
        ITEMS - 5 * SLOTS
    );
    let ours: Turn = Box::new(|| {
        let call =
            json!({"list_id": list, "command": command, "worktree": true, "concurrency": SLOTS, "wait_seconds": 0});
        let (seconds, run) = timed(|| {
            // On a slow machine, one call would outlast the client's patience.
            let mut run = Run(server.json("run_shell_across_list", call));
            while run.is_active() {
                run = Run(server.json("get_run", json!({"run_id": run.id(), "wait_seconds": 60})));
            }
            run
        });
        run.assert_all_ok();
        disk.push(kilobytes(&sandbox.read("../home/du")) / checkout);
        merges.push(timed(|| server.text("merge_run", json!({"run_id": run.id()}))).0);
        assert_eq!(sandbox.sh("git status --porcelain; git checkout -q .").lines().count(), ITEMS);
        seconds / ITEMS as f64
    });
    let naive: Turn = Box::new(|| {
        // Git can fail on another git's half-made worktree, so each step may take a second try.
        let each = "twice() { \"$@\" || \"$@\"; }; twice git worktree add -q --detach ../tmp/$0 && twice git worktree remove ../tmp/$0";
        timed(|| sandbox.sh(&format!("seq {NAIVE_ITEMS} | xargs -n1 -P{SLOTS} sh -c '{each}'"))).0 / NAIVE_ITEMS as f64
    });
    let times = interleave(options.rounds.min(3), &mut [ours, naive]);
    report("500 items on 10,000 files, 8 at once: ms an item", times[0].iter().map(|seconds| seconds * 1000.0));
    report_ratio("time an item, over that of `git worktree add` and `remove`", &times[0], &times[1]);
    report("disk in use, in checkouts", disk);
    report("seconds to merge the 500", merges);
}
