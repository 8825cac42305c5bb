//! What size costs: many items, a huge list nearby, and a huge output.

use std::fs;

use crate::Options;
use crate::measure::{Turn, interleave, report, report_ratio, sandbox, timed, timed_run, with_peak_memory};
use crate::support::{Run, json, numbers};
use crate::throughput::{files, server_turn};

/// Seconds an item, seconds for a page, and peak MB, on a fresh server.
fn run_of(count: usize) -> [f64; 3] {
    let mut server = sandbox().server();
    let list = server.list(numbers(count));
    let (memory, (seconds, folder)) = with_peak_memory(server.pid(), || timed_run(&mut server, &list, "expr $item"));
    let id = folder.file_name().and_then(|name| name.to_str()).expect("a run id");
    let mut pages: Vec<f64> = (0..21)
        .map(|step| {
            let offset = count - 100 - step * count / 25;
            let (seconds, page) = timed(|| Run(server.json("get_run", json!({"run_id": id, "offset": offset}))));
            page.assert_all_ok();
            assert_eq!(page.column("output"), page.column("index"));
            seconds
        })
        .collect();
    pages.sort_by(f64::total_cmp);
    [seconds / count as f64, pages[pages.len() / 2], memory]
}

pub fn many(options: &Options) {
    let rounds: Vec<_> = (0..options.rounds.min(3)).map(|_| (run_of(10_000), run_of(100_000))).collect();
    report("time an item at 100,000, over that at 10,000", rounds.iter().map(|(few, many)| many[0] / few[0]));
    report("time for a page at 100,000, over that at 10,000", rounds.iter().map(|(few, many)| many[1] / few[1]));
    report("peak memory of all our processes at 100,000, MB", rounds.iter().map(|(_, many)| many[2]));
}

pub fn beside(options: &Options) {
    let sandbox = sandbox();
    let (names, mut laden) = (files(&sandbox), sandbox.server());
    let made = laden.text("create_list_from_shell", json!({"command": "seq -f '%0200.0f' 1000000"}));
    assert!(made.contains("1000000 items"), "{made}");
    let mut turns = [sandbox.server(), laden].map(|server| server_turn(server, &names, "wc -l $item"));
    let times = interleave(options.rounds, &mut turns);
    report_ratio("time beside a list of 1,000,000 items, over an empty server's", &times[1], &times[0]);
}

pub fn output(options: &Options) {
    const BYTES: u64 = 900_000_000;
    let sandbox = sandbox();
    let mut server = sandbox.server();
    let list = server.list([BYTES.to_string()]);
    let check = |path: std::path::PathBuf| {
        assert_eq!(fs::metadata(&path).expect("the output").len(), BYTES);
        fs::remove_file(path).expect("it can be removed");
    };
    let mut peaks = Vec::new();
    let ours: Turn = Box::new(|| {
        let (peak, (seconds, folder)) =
            with_peak_memory(server.pid(), || timed_run(&mut server, &list, "head -c $item /dev/zero"));
        check(folder.join(format!("{BYTES}.stdout.txt")));
        peaks.push(peak);
        seconds
    });
    let plain: Turn = Box::new(|| {
        let (seconds, _) =
            timed(|| sandbox.command("sh").args(["-c", &format!("head -c {BYTES} /dev/zero > plain")]).status());
        check(sandbox.path("plain"));
        seconds
    });
    let times = interleave(options.rounds, &mut [ours, plain]);
    report_ratio("900 MB from one item: speed, as a multiple of a plain redirect", &times[1], &times[0]);
    report("peak memory of all our processes, MB", peaks);
}
