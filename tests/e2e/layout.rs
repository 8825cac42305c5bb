//! The order of the source's folders, which `docs/architecture.md` describes.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// Imports point down this list.
const ORDER: [&str; 21] = [
    "cli",
    "mcp",
    "query",
    "view",
    "run::engine",
    "run::owner",
    "run::attempt",
    "run::plan",
    "run::launcher",
    "run::account",
    "run::record",
    "run::schedule",
    "run::options",
    "run::state",
    "adapters",
    "worktree",
    "template",
    "lists",
    "process",
    "config",
    "system",
];

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// Each source file's module path, and its code without comments and tests.
fn modules() -> Vec<(Vec<String>, String)> {
    let host = Path::new(env!("CARGO_MANIFEST_DIR")).join("host");
    let sources = files(&host).into_iter().filter(|path| {
        path.extension().is_some_and(|it| it == "rs")
            && !path.with_extension("").strip_prefix(&host).unwrap().iter().any(|part| part == "tests")
    });
    let module = |path: PathBuf| {
        let relative = path.strip_prefix(&host).unwrap().with_extension("");
        let text = fs::read_to_string(&path).unwrap();
        let code = text
            .split("#[cfg(test)]\nmod tests {")
            .next()
            .unwrap()
            .lines()
            .filter(|line| !line.trim().starts_with("//"));
        let parts = relative.iter().map(|part| part.to_str().unwrap().to_owned()).filter(|part| part != "mod");
        (parts.collect(), code.collect::<Vec<_>>().join("\n"))
    };
    sources.map(module).filter(|(parts, _): &(Vec<_>, _)| parts != &["main"] && parts != &["run"]).collect()
}

/// What `run` exports counts as its topmost folder's.
fn rank(path: &str) -> usize {
    let is_in = |layer: &&str| format!("{path}::").starts_with(&format!("{layer}::"));
    ORDER.iter().position(is_in).or(is_in(&"run").then_some(4)).unwrap_or_else(|| panic!("{path} is in no layer"))
}

#[test]
fn imports_point_down_the_list() {
    let import = Regex::new(r"\b(crate|super)((::\w+)+)").unwrap();
    for (module, code) in modules() {
        let own = module.join("::");
        assert!(module[0] != "run" || rank(&own) > 4 || module[1] == "engine", "{own} is in no layer");
        for found in import.captures_iter(&code.replace("pub(in crate", "")) {
            let mut target = if &found[1] == "super" { module[..module.len() - 1].to_vec() } else { Vec::new() };
            for part in found[2].split("::").skip(1) {
                if part == "super" { drop(target.pop()) } else { target.push(part.into()) }
            }
            assert!(rank(&target.join("::")) >= rank(&own), "{own} imports {}", target.join("::"));
        }
    }
}

#[test]
fn the_schedule_has_no_clock_thread_lock_or_file() {
    let impure = Regex::new(
        r"std::(fs|io|thread|process|env)|Instant|SystemTime|now_ms|Mutex|Atomic|mpsc|crate::(system|process)",
    )
    .unwrap();
    let schedule: Vec<_> =
        modules().into_iter().filter(|(module, _)| module.starts_with(&["run".into(), "schedule".into()])).collect();
    assert!(schedule.len() > 5);
    for (module, code) in schedule {
        assert_eq!(impure.find(&code).map(|found| found.as_str()), None, "in {module:?}");
    }
}

#[test]
fn only_system_and_process_call_unix() {
    let unix = Regex::new(r"std::os::|rustix|libc::|signal_hook|target_os").unwrap();
    for (module, code) in modules().into_iter().filter(|(module, _)| module[0] != "system" && module[0] != "process") {
        assert_eq!(unix.find(&code).map(|found| found.as_str()), None, "in {module:?}");
    }
}
