//! Taking turns, and reporting ratios with their spread.

use std::path::PathBuf;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use crate::support::{Sandbox, Server, json};

/// One turn, which gives the seconds that its timed part took.
pub type Turn<'a> = Box<dyn FnMut() -> f64 + 'a>;

pub fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let began = Instant::now();
    let result = work();
    (began.elapsed().as_secs_f64(), result)
}

/// Each contender's times. The order rotates, so that a drift of the machine favours nobody.
pub fn interleave(rounds: u32, turns: &mut [Turn]) -> Vec<Vec<f64>> {
    let mut times = vec![Vec::new(); turns.len()];
    for round in 0..=rounds as usize {
        for step in 0..turns.len() {
            let position = (step + round) % turns.len();
            let seconds = turns[position]();
            times[position].extend((round > 0).then_some(seconds));
        }
    }
    times
}

pub fn report(what: &str, values: impl IntoIterator<Item = f64>) {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let (median, least, greatest) = (values[values.len() / 2], values[0], values[values.len() - 1]);
    let digits = if median < 100.0 { 2 } else { 0 };
    println!("  {what:<68} {median:>7.digits$}  ({least:.digits$} to {greatest:.digits$})");
}

/// Round by round, so that each ratio is of two times taken close together.
pub fn report_ratio(what: &str, above: &[f64], below: &[f64]) {
    report(what, above.iter().zip(below).map(|(above, below)| above / below));
}

pub fn sandbox() -> Sandbox {
    Sandbox::new().env("PAR5_WAIT_SECONDS", "forever")
}

/// A program on the caller's PATH. A peer that is missing is named, and left out.
pub fn peer(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).map(|dir| dir.join(name)).find(|program| program.is_file());
    if found.is_none() {
        println!("  `{name}` is not installed, so it is not measured");
    }
    found
}

/// The time of one call, with only the predecessor's arguments, and the folder of its output.
pub fn timed_run(server: &mut Server, list: &str, command: &str) -> (f64, PathBuf) {
    let arguments = json!({"list_id": list, "command": command});
    let (seconds, reply) = timed(|| server.text("run_shell_across_list", arguments));
    assert!(reply.starts_with("Completed"), "{reply}");
    let root = server.sandbox.root.join("tmp/par5-mcp-results");
    let mut folders = root.read_dir().expect("a results folder").flatten();
    let folder = folders.find(|folder| reply.contains(&*folder.file_name().to_string_lossy()));
    (seconds, folder.expect("the reply names the folder").path())
}

/// The most memory that the process has held, in MB.
pub fn peak_memory(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
    kilobytes.unwrap_or(0.0) / 1024.0
}

/// The peaks of a server, its owners and their guards added up, while `work` goes on.
pub fn with_peak_memory<T>(pid: u32, work: impl FnOnce() -> T) -> (f64, T) {
    let (working, done) = std::sync::mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let helpers = scope.spawn(move || {
            let mut peak: f64 = 0.0;
            while done.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                let with_guards = |owner| children(owner).into_iter().chain([owner]);
                peak = peak.max(children(pid).into_iter().flat_map(with_guards).map(peak_memory).sum());
            }
            peak
        });
        let result = work();
        drop(working);
        (peak_memory(pid) + helpers.join().expect("no panic"), result)
    })
}

fn children(pid: u32) -> Vec<u32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let ids: String = threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok()).collect();
    ids.split_whitespace().filter_map(|id| id.parse().ok()).collect()
}
