//! `adapter new`: writes a crate with its own copy of the SDK, so that it needs neither this repository nor a release.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::adapters::Registry;
use crate::template::quote;

// `plugins/dist/sdk` holds links to `plugins/sdk`, since `cargo package` drops any folder that has a Cargo.toml.
macro_rules! sdk_sources {
    ($($name:literal),*) => {
        &[$((concat!("sdk/src/", $name), include_str!(concat!("../../../plugins/dist/sdk/src/", $name)))),*]
    };
}

const SDK_SOURCES: &[(&str, &str)] = sdk_sources!(
    "lib.rs",
    "args.rs",
    "bindings.rs",
    "failure.rs",
    "project.rs",
    "prompt.rs",
    "reader.rs",
    "reset.rs",
    "usage.rs"
);
const OTHER_FILES: &[(&str, &str)] = &[
    ("Cargo.toml", include_str!("template/manifest.toml")),
    ("src/lib.rs", include_str!("template/lib.rs.in")),
    (".gitignore", "/target\n"),
    ("sdk/Cargo.toml", include_str!("../../../plugins/dist/sdk/manifest.toml")),
    ("sdk/wit/adapter.wit", include_str!("../../../wit/adapter.wit")),
    ("sdk/LICENSE", include_str!("../../../LICENSE")),
];

pub fn run(name: &str, registry: &Registry, out: &mut dyn Write) -> Result<()> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '_';
    ensure!(
        name.starts_with(|c: char| c.is_ascii_lowercase()) && name.chars().all(allowed),
        "{name:?} cannot name both an agent and a crate; start with a letter, and use only a-z, 0-9, - and _"
    );
    let folder = Path::new(name);
    match fs::create_dir(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("{name} already exists; choose another name"),
        made => made.with_context(|| format!("cannot make the folder {name}"))?,
    }
    write_files(folder, name)
        .inspect_err(|_| drop(fs::remove_dir_all(folder)))
        .with_context(|| format!("cannot write to the folder {name}"))?;

    let built = format!("target/wasm32-wasip2/release/{}_adapter.wasm", name.replace('-', "_"));
    writeln!(out, "Wrote {name}/. Put the CLI's flags in {name}/src/lib.rs, then:\n")?;
    writeln!(out, "  cd {name}")?;
    writeln!(out, "  rustup target add wasm32-wasip2")?;
    writeln!(out, "  cargo build --release --target wasm32-wasip2")?;
    writeln!(out, "  par5-mcp adapter check {built}")?;
    if let Some(dir) = registry.drop_dir() {
        let word = |path: &Path| quote(path.as_os_str().as_encoded_bytes());
        let dir = std::path::absolute(dir)?;
        writeln!(out, "  mkdir -p {}", word(&dir))?;
        writeln!(out, "  cp {built} {}", word(&dir.join(format!("{name}.wasm"))))?;
    }
    Ok(())
}

fn write_files(folder: &Path, name: &str) -> io::Result<()> {
    for (path, text) in SDK_SOURCES.iter().chain(OTHER_FILES) {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text.replace("__NAME__", name))?;
    }
    Ok(())
}
