//! The committed builds of the adapters.

use std::fs;
use std::path::Path;
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Each adapter's folder, and its committed build.
fn builds() -> Vec<(String, Vec<u8>)> {
    let read = |path: &str| fs::read(Path::new(ROOT).join(path)).expect(path);
    let folders = fs::read_dir(Path::new(ROOT).join("plugins")).unwrap().flatten();
    let crates = folders.filter(|folder| folder.path().join("Cargo.toml").exists() && folder.file_name() != "sdk");
    let names = crates.map(|folder| folder.file_name().into_string().unwrap());
    let built_in = names.map(|name| (format!("plugins/{name}"), read(&format!("plugins/dist/{name}.wasm"))));
    built_in.chain([("tests/unruly".into(), read("tests/unruly/unruly.wasm"))]).collect()
}

#[test]
fn the_adapters_were_built_from_todays_source_and_lock_file() {
    for (folder, wasm) in builds() {
        let digest = Command::new(Path::new(ROOT).join("plugins/digest")).arg(&folder).output().unwrap();
        assert!(digest.status.success() && digest.stderr.is_empty(), "{digest:?}");
        let section = [b"par5-sources", digest.stdout.trim_ascii_end()].concat();
        assert!(wasm.ends_with(&section), "run plugins/build: {folder}, or what it depends on, has changed");
    }
}

#[test]
fn the_adapters_hold_no_path_of_the_machine_that_built_them() {
    let path = regex::bytes::Regex::new(r"/(home|Users|root|tmp|opt|usr|var)/[\w./-]*\.rs").unwrap();
    for (folder, wasm) in builds() {
        assert_eq!(path.find(&wasm).map(|found| String::from_utf8_lossy(found.as_bytes())), None, "from {folder}");
    }
}
