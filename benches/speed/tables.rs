//! A query over a large run, against `sqlite3` on the run's CSV.

use crate::Options;
use crate::measure::{Turn, interleave, peer, report, report_ratio, sandbox, timed, timed_run};
use crate::support::{Server, json, numbers};

fn tally(table: &str) -> String {
    format!("SELECT status, count(*), sum(duration_ms) >= 0 FROM \"{table}\" GROUP BY 1")
}

/// A server, and the id of its run of `count` items.
fn run_of(count: usize) -> (Server, String) {
    let mut server = sandbox().server();
    let list = server.list(numbers(count));
    let folder = timed_run(&mut server, &list, "expr $item").1;
    (server, folder.file_name().and_then(|name| name.to_str()).expect("a run id").to_owned())
}

fn asking<'a>(server: &'a mut Server, id: &str, count: usize) -> Turn<'a> {
    let sql = tally(id);
    Box::new(move || {
        let (seconds, found) = timed(|| server.json("query", json!({"sql": sql})));
        assert_eq!(found["rows"], json!([["ok", count, 1]]));
        seconds
    })
}

pub fn query(options: &Options) {
    let ((mut few, few_id), (mut many, id)) = (run_of(10_000), run_of(100_000));
    let sandbox = &many.sandbox.clone();
    sandbox.write("run.csv", sandbox.cli(&["export", &id, "--format", "csv"]).stdout);
    let printing = |mut command: std::process::Command| -> Turn {
        Box::new(move || {
            let (seconds, output) = timed(|| command.output().expect("it starts"));
            assert!(String::from_utf8_lossy(&output.stdout).contains("ok,100000,1"), "{output:?}");
            seconds
        })
    };
    let mut terminal = sandbox.command(crate::support::BINARY);
    terminal.args(["query", &tally(&id), "--format", "csv"]);
    let mut turns = vec![asking(&mut few, &few_id, 10_000), asking(&mut many, &id, 100_000), printing(terminal)];
    turns.extend(peer("sqlite3").map(|sqlite| {
        let mut command = sandbox.command(sqlite);
        command.args(["-csv", ":memory:", ".import run.csv run", &tally("run")]);
        printing(command)
    }));
    let times = interleave(options.rounds, &mut turns);
    report("GROUP BY over 100,000 items, ms", times[1].iter().map(|seconds| seconds * 1000.0));
    report_ratio("time at 100,000, over that at 10,000", &times[1], &times[0]);
    if let Some(sqlite) = times.get(3) {
        report_ratio("time, over sqlite3's to import the CSV and ask the same", &times[1], sqlite);
        report_ratio("the same in a terminal, which first reads the record", &times[2], sqlite);
    }
}
