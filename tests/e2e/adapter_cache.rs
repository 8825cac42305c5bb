//! The cache of compiled adapters, whose entries are native code.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::support::*;

fn with_own_cache() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.drop_in("mine", UNRULY);
    sandbox.clone().env("XDG_CACHE_HOME", sandbox.path("cache"))
}

#[track_caller]
fn run(sandbox: &Sandbox) {
    let run = sandbox.server_after("umask 002").agent("mine", "{{item}}", ["hello"], json!({}));
    assert_eq!(run.stdouts(), ["version one: hello\n"]);
}

fn entries(sandbox: &Sandbox) -> Vec<PathBuf> {
    fs::read_dir(sandbox.path("cache/par5/compiled")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// An entry that was compiled again is a new file.
fn is_reused(sandbox: &Sandbox, entry: &Path) -> bool {
    let before = File::open(entry).unwrap();
    run(sandbox);
    before.metadata().unwrap().ino() == entry.metadata().unwrap().ino()
}

#[test]
fn an_entry_is_private_and_is_used_only_while_it_is_whole_and_private() {
    let sandbox = with_own_cache();
    run(&sandbox);
    let entry = entries(&sandbox).remove(0);
    let mode = |path: &Path| path.metadata().unwrap().mode() & 0o777;
    assert_eq!((mode(entry.parent().unwrap()), mode(&entry)), (0o700, 0o600));
    assert!(is_reused(&sandbox, &entry));

    let mut bytes = fs::read(&entry).unwrap();
    bytes[10_000] ^= 1;
    fs::write(&entry, bytes).unwrap();
    assert!(!is_reused(&sandbox, &entry));

    fs::set_permissions(&entry, Permissions::from_mode(0o620)).unwrap();
    assert!(!is_reused(&sandbox, &entry));
}

#[test]
#[ignore = "needs root, to give files away"]
fn as_root_nothing_of_another_users_is_loaded() {
    let sandbox = with_own_cache();
    run(&sandbox);
    let entry = entries(&sandbox).remove(0);
    std::os::unix::fs::chown(&entry, Some(65534), None).unwrap();
    assert!(!is_reused(&sandbox, &entry));

    std::os::unix::fs::chown(entry.parent().unwrap(), Some(65534), None).unwrap();
    fs::remove_file(entry).unwrap();
    run(&sandbox);
    assert_eq!(entries(&sandbox), [] as [PathBuf; 0]);
}

#[test]
fn stale_entries_go_when_a_new_one_comes() {
    let sandbox = with_own_cache();
    let aged = |name: &str, hours: u64| {
        let path = sandbox.path("cache/par5/compiled").join(name);
        sandbox.write(&path, "");
        File::open(&path).unwrap().set_modified(SystemTime::now() - Duration::from_hours(hours)).unwrap();
        path
    };
    let (old, recent) = (aged("old", 31 * 24), aged("recent", 1));
    run(&sandbox);
    assert!(!old.exists() && recent.exists());

    for entry in entries(&sandbox) {
        fs::remove_file(entry).unwrap();
    }
    let many: Vec<_> = (1..100).map(|hours| aged(&hours.to_string(), hours)).collect();
    run(&sandbox);
    assert!(entries(&sandbox).len() == 64 && many[0].exists());
}

#[test]
fn a_cache_that_cannot_be_made_is_done_without() {
    run(&with_own_cache().env("XDG_CACHE_HOME", "/dev/null"));
}
