//! Isolated items in a large repository, against a new git worktree for each.

use crate::Options;
use crate::measure::{Turn, interleave, report, report_ratio, sandbox, timed};
use crate::support::{Run, Sandbox, Server, Value, json, merged};

const FILES: usize = 10_000;
const ITEMS: usize = 500;
const SLOTS: usize = 8;
/// Each costs the same, so a few waves tell the time of all.
const NAIVE_ITEMS: usize = 4 * SLOTS;

const IGNORED_FILES: usize = 50_000;

fn name(number: usize) -> String {
    format!("folder{}/file{number}", number % 200)
}

fn kilobytes(du: &str) -> f64 {
    du.lines().filter_map(|line| line.split('\t').next()?.parse::<f64>().ok()).sum()
}

/// With the kilobytes of its checkout.
fn repository() -> (Sandbox, f64) {
    let sandbox = sandbox();
    for number in 0..FILES {
        sandbox.write(name(number), format!("one of the lines of file {number}\n").repeat(64));
    }
    let checkout = kilobytes(&sandbox.sh("du -sk ."));
    sandbox.sh("git init -q; git config user.name b; git config user.email b@localhost");
    sandbox.sh("git add .; git -c gc.auto=0 commit -qm all; git gc -q");
    (sandbox, checkout)
}

/// On a slow machine, one call would outlast the client's patience.
fn to_the_end(server: &mut Server, tool: &str, call: Value) -> Run {
    let mut run = Run(server.json(tool, merged(call, json!({"wait_seconds": 0}))));
    while run.is_active() {
        run = Run(server.json("get_run", json!({"run_id": run.id(), "wait_seconds": 60})));
    }
    run
}

pub fn worktree(options: &Options) {
    let (sandbox, checkout) = repository();
    let (mut server, mut disk, mut merges) = (sandbox.server(), Vec::new(), Vec::new());
    let list = server.list((0..ITEMS).map(name));
    // One late item weighs every worktree, with the patches and git's indexes.
    let command = format!("echo edited >>$item; [ $PAR5_INDEX != {} ] || du -sk .. >~/du || :", ITEMS - 5 * SLOTS);
    let ours: Turn = Box::new(|| {
        let call = json!({"list_id": list, "command": command, "worktree": true, "concurrency": SLOTS});
        let (seconds, run) = timed(|| to_the_end(&mut server, "run_shell_across_list", call));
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

/// One run serves every turn, and each turn takes back what it merged.
pub fn branch(options: &Options) {
    let (sandbox, _) = repository();
    let mut server = sandbox.server();
    let list = server.list((0..ITEMS).map(name));
    let call = json!({"list_id": list, "command": "echo edited >>$item", "worktree": true, "concurrency": SLOTS});
    let run = to_the_end(&mut server, "run_shell_across_list", call);
    run.assert_all_ok();
    let merge = |options: Value| {
        let mut server = sandbox.server();
        timed(|| to_the_end(&mut server, "merge_run", merged(json!({"run_id": run.id()}), options))).0
    };
    let indexes: Vec<_> = (1..=ITEMS).collect();
    let to_branch: Turn = Box::new(|| {
        let seconds = merge(json!({"indexes": indexes, "branch": "edits"}));
        assert_eq!(sandbox.sh("git rev-list HEAD..edits; git branch -qD edits").lines().count(), ITEMS);
        seconds
    });
    let to_files: Turn = Box::new(|| {
        let seconds = merge(json!({"indexes": indexes}));
        assert_eq!(sandbox.sh("git status --porcelain").lines().count(), ITEMS);
        merge(json!({"revert": true}));
        seconds
    });
    let times = interleave(options.rounds.min(3), &mut [to_branch, to_files]);
    report("500 items on 10,000 files: seconds to commit them to a branch", times[0].clone());
    report_ratio("time, over that of a merge into the files", &times[0], &times[1]);
}

pub fn prepare(options: &Options) {
    prepare_in(options, "by copy", &std::env::temp_dir());
    match &options.reflinks {
        Some(folder) => prepare_in(options, "by reflink", folder),
        None => println!("  no --reflinks folder was given, so reflinks are not measured"),
    }
}

/// The checkout and the state folder are both in `parent`.
fn prepare_in(options: &Options, how: &str, parent: &std::path::Path) {
    let folder = tempfile::tempdir_in(parent).expect("a writable folder");
    let (sandbox, project) = (sandbox().env("XDG_STATE_HOME", folder.path()), folder.path().join("project"));
    for number in 0..IGNORED_FILES {
        let path = project.join(format!("node_modules/package{}/file{number}.js", number % 2000));
        sandbox.write(path, format!("// one of the lines of file {number}\n").repeat(256));
    }
    let sh = |sandbox: &Sandbox, script: &str| sandbox.sh(&format!("cd '{}'; {script}", project.display()));
    sh(
        &sandbox,
        "echo node_modules >.gitignore; git init -q; git add .; git -c user.name=b -c user.email=b@localhost commit -qm all",
    );
    let has_reflinks = sh(&sandbox, "cp --reflink=always .gitignore ../probe 2>/dev/null && echo yes || :") == "yes\n";
    if has_reflinks != (how == "by reflink") {
        return println!("  {} cannot be measured in {}", how, parent.display());
    }
    // The file system's own count, since `du` counts a reflink in full.
    let (used, megabytes) =
        ("sync -f .; df -k --output=used . | tail -n1", |text: &str| kilobytes(text.trim()) / 1024.0);
    let mut server = sandbox.server();
    let (mut ready, mut later, mut disk) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..options.rounds.min(3) {
        let (before, began) = (megabytes(&sh(&sandbox, used)), jiff::Timestamp::now().as_millisecond() as f64);
        let command = format!("date +%s%3N; touch $item; [ $item != 21 ] || {{ {used}; }} >~/used");
        let call = json!({"cwd": project, "worktree": true, "concurrency": 1});
        let run = server.shell_with(&command, crate::support::numbers(21), call);
        run.assert_all_ok();
        let starts: Vec<f64> = run.stdouts().iter().map(|time| time.trim().parse().expect("a time")).collect();
        ready.push((starts[0] - began) / 1000.0);
        later.push((starts[20] - starts[0]) / 20.0);
        disk.push(megabytes(&sandbox.read("../home/used")) - before);
    }
    report(&format!("a slot with 50,000 ignored files, {how}: seconds until its first item"), ready);
    report(
        &format!(
            "MB of disk for it, where the files take {:.0}",
            kilobytes(&sh(&sandbox, "du -sk node_modules")) / 1024.0
        ),
        disk,
    );
    report("ms for each further item", later);
}
