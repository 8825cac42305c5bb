//! Items a second, against the tools that people use for the same job.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::Options;
use crate::measure::{Turn, interleave, peer, report, report_ratio, sandbox, timed, timed_run};
use crate::support::{Sandbox, Server};

pub const ITEMS: usize = 2000;
const AT_ONCE: usize = 10;

/// Files `f0`, `f1`, … of 1 to 50 lines, with their names in the file `items`.
pub fn files(sandbox: &Sandbox) -> Vec<String> {
    let names: Vec<_> = (0..ITEMS).map(|number| format!("f{number}")).collect();
    for (number, name) in names.iter().enumerate() {
        sandbox.write(name, "line\n".repeat(lines_in(number)));
    }
    sandbox.write("items", names.join("\n") + "\n");
    names
}

fn lines_in(number: usize) -> usize {
    number % 50 + 1
}

/// Every item must have its count in its own file, and an empty stderr file.
pub fn check_files(folder: &Path) {
    for number in 0..ITEMS {
        let read = |stream| fs::read_to_string(folder.join(format!("f{number}.{stream}.txt"))).expect("an output file");
        assert_eq!(read("stdout").split_whitespace().next(), Some(&*lines_in(number).to_string()));
        assert_eq!(read("stderr"), "");
    }
}

fn fresh_folder(sandbox: &Sandbox) -> PathBuf {
    tempfile::tempdir_in(sandbox.root.join("tmp")).expect("a temp folder").keep()
}

pub fn server_turn<'a>(mut server: Server, names: &[String], command: &'a str) -> Turn<'a> {
    let list = server.list(names);
    Box::new(move || {
        let (seconds, folder) = timed_run(&mut server, &list, command);
        check_files(&folder);
        seconds
    })
}

/// A peer that reads the items on stdin and keeps nothing: all its output goes to one file.
fn streaming_turn(sandbox: &Sandbox, program: PathBuf, args: Vec<String>) -> Turn<'_> {
    Box::new(move || {
        let output = fresh_folder(sandbox).join("all");
        let mut command = sandbox.command(&program);
        command.args(&args).stdout(File::options().create(true).append(true).open(&output).expect("a file"));
        let seconds = with_items(sandbox, command);
        assert_eq!(sandbox.read(output).lines().count(), ITEMS);
        seconds
    })
}

fn redirecting_turn<'a>(sandbox: &'a Sandbox, command: &str) -> Turn<'a> {
    let script = format!("{} >\"$0/$1.stdout.txt\" 2>\"$0/$1.stderr.txt\"", command.replace("$item", "\"$1\""));
    Box::new(move || {
        let (folder, mut xargs) = (fresh_folder(sandbox), sandbox.command("xargs"));
        xargs.args(["-n1", &format!("-P{AT_ONCE}"), "bash", "-c", &script]).arg(&folder);
        let seconds = with_items(sandbox, xargs);
        check_files(&folder);
        seconds
    })
}

fn with_items(sandbox: &Sandbox, mut command: Command) -> f64 {
    command.stdin(File::open(sandbox.path("items")).expect("the items"));
    let (seconds, status) = timed(|| command.status().expect("the peer starts"));
    assert!(status.success());
    seconds
}

/// The least that keeping two files can cost: no pipe, no session, no journal.
fn bare_turn(sandbox: &Sandbox) -> Turn<'_> {
    Box::new(move || {
        let (folder, next) = (fresh_folder(sandbox), AtomicUsize::new(0));
        let slot = || {
            for number in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|it| *it < ITEMS) {
                let file = |stream| File::create(folder.join(format!("f{number}.{stream}.txt"))).expect("a file");
                // With a full path, std uses posix_spawn.
                let mut wc = sandbox.command("/usr/bin/wc");
                wc.args(["-l", &format!("f{number}")]).stdout(file("stdout")).stderr(file("stderr"));
                assert!(wc.status().expect("wc starts").success());
            }
        };
        let (seconds, ()) = timed(|| std::thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(slot)))));
        check_files(&folder);
        seconds
    })
}

/// Runs ours, `peers` and the servers of the command line in turns.
fn compare<'a>(options: &'a Options, sandbox: &'a Sandbox, command: &'a str, mut peers: Vec<(&'a str, Turn<'a>)>) {
    let names = files(sandbox);
    peers.push(("xargs with bash -c and redirects", redirecting_turn(sandbox, command)));
    for line in &options.server {
        let mut shell = sandbox.command("sh");
        shell.args(["-c", &format!("exec {line}")]);
        peers.push((line, server_turn(Server::spawn(sandbox, shell).initialize("benchmark"), &names, command)));
    }
    peers.insert(0, ("par5-mcp", server_turn(sandbox.server(), &names, command)));
    let (labels, mut turns): (Vec<_>, Vec<_>) = peers.into_iter().unzip();
    let times = interleave(options.rounds, &mut turns);
    report(&format!("`{command}`, items a second"), times[0].iter().map(|seconds| ITEMS as f64 / seconds));
    for (label, theirs) in labels.iter().zip(&times).skip(1) {
        report_ratio(&format!("speed, as a multiple of {label}"), theirs, &times[0]);
    }
}

pub fn simple(options: &Options) {
    let sandbox = sandbox();
    let words = |line: String| line.split(' ').map(str::to_owned).collect();
    let mut peers = vec![
        ("a bare spawn loop", bare_turn(&sandbox)),
        ("xargs -n1", streaming_turn(&sandbox, "xargs".into(), words(format!("-n1 -P{AT_ONCE} wc -l")))),
    ];
    if let Some(parallel) = peer("parallel") {
        peers.push(("GNU parallel", streaming_turn(&sandbox, parallel, words(format!("-j{AT_ONCE} wc -l")))));
    }
    compare(options, &sandbox, "wc -l $item", peers);
}

pub fn pipeline(options: &Options) {
    compare(options, &sandbox(), "cat $item | wc -l", Vec::new());
}

pub fn uneven(options: &Options) {
    let lengths: Vec<f64> = (0..200).map(|number| if number % 10 == 0 { 2.0 } else { 0.1 }).collect();
    // An ideal pool starts each item, in order, on the slot that frees first, at no cost.
    let mut slots = [0.0_f64; AT_ONCE];
    for length in &lengths {
        slots.sort_by(f64::total_cmp);
        slots[0] += length;
    }
    let ideal = slots.into_iter().fold(0.0, f64::max);
    let mut server = sandbox().server();
    let list = server.list(lengths.iter().map(f64::to_string));
    let times = interleave(options.rounds.min(3), &mut [Box::new(|| timed_run(&mut server, &list, "sleep $item").0)]);
    assert!(times[0].iter().all(|seconds| *seconds >= ideal), "the items did not all sleep");
    report(
        "every tenth item 20 times slower: time, over an ideal pool's",
        times[0].iter().map(|seconds| seconds / ideal),
    );
}
