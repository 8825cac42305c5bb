//! The benchmark: the release binary over MCP, in turns with its peers. `docs/speed.md` has the method.

#[allow(dead_code, unused_imports, reason = "the benchmark needs only part of the tests' client")]
#[path = "../../tests/e2e/support/mod.rs"]
mod support;

mod checkout;
mod measure;
mod overheads;
mod scale;
mod tables;
mod throughput;
mod worktrees;

use clap::Parser;

type Case = (&'static str, fn(&Options));

const CASES: &[Case] = &[
    ("simple", throughput::simple),
    ("pipeline", throughput::pipeline),
    ("uneven", throughput::uneven),
    ("many", scale::many),
    ("beside", scale::beside),
    ("output", scale::output),
    ("query", tables::query),
    ("start", overheads::start),
    ("one", overheads::one),
    ("adapter", overheads::adapter),
    ("snapshot", checkout::snapshot),
    ("worktree", worktrees::worktree),
    ("branch", worktrees::branch),
    ("prepare", worktrees::prepare),
];

#[derive(Parser)]
pub struct Options {
    /// The cases to run. Default: all
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(CASES.iter().map(|(name, _)| name)))]
    cases: Vec<String>,
    /// Turns that each contender takes, after one to warm up
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Also measure this par5-compatible server, given as a shell command with absolute paths
    #[arg(long)]
    server: Vec<String>,
    /// A folder on a file system with reflinks, for `prepare`
    #[arg(long)]
    reflinks: Option<std::path::PathBuf>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let options = Options::parse();
    println!("Each figure is the median over the rounds, with the least and the greatest.");
    for (name, case) in CASES {
        if options.cases.is_empty() || options.cases.iter().any(|chosen| chosen == name) {
            println!("\n{name}");
            case(&options);
        }
    }
}
