//! The committed builds in `plugins/dist`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The files that `plugins/build` hashes.
fn sources(path: &Path) -> Vec<PathBuf> {
    if path.is_symlink() || path.ends_with("plugins/dist") {
        Vec::new()
    } else if path.is_dir() {
        fs::read_dir(path).unwrap().flat_map(|entry| sources(&entry.unwrap().path())).collect()
    } else {
        let is_source =
            path.extension().is_some_and(|ending| ["rs", "js", "toml", "wit"].iter().any(|known| ending == *known));
        is_source.then(|| path.to_owned()).into_iter().collect()
    }
}

#[test]
fn the_adapters_were_built_from_todays_source() {
    let line = |path: PathBuf| {
        let hash =
            Sha256::digest(fs::read(&path).unwrap()).iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>();
        format!("{}  {}", hash.concat(), path.strip_prefix(ROOT).unwrap().display())
    };
    let now: BTreeSet<_> =
        ["plugins", "wit"].iter().flat_map(|name| sources(&Path::new(ROOT).join(name))).map(line).collect();
    let recorded = fs::read_to_string(Path::new(ROOT).join("plugins/dist/sources.sha256")).unwrap();
    let then: BTreeSet<_> = recorded.lines().map(String::from).collect();
    let changed: BTreeSet<_> = now.symmetric_difference(&then).map(|line| &line[66..]).collect();
    assert!(changed.is_empty(), "run plugins/build, as these have changed since: {changed:?}");
}

#[test]
fn the_adapters_hold_no_path_of_the_machine_that_built_them() {
    let path = regex::bytes::Regex::new(r"/(home|Users|root|tmp|opt|usr|var)/[\w./-]*\.rs").unwrap();
    for name in ["claude", "codex", "command", "copilot", "gemini", "opencode", "pi"] {
        let wasm = fs::read(Path::new(ROOT).join(format!("plugins/dist/{name}.wasm"))).unwrap();
        assert_eq!(path.find(&wasm).map(|found| String::from_utf8_lossy(found.as_bytes())), None, "in {name}.wasm");
    }
}
