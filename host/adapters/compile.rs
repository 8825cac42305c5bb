//! From bytes to a linked component. What is wrong with a file is found here, before a linker can word it.

use anyhow::{Context, Result, anyhow, bail};
use wasmtime::component::{Component, InstancePre};
use wasmtime::wasmparser::{Validator, WasmFeatures};

use super::bindings::{PACKAGE, VERSION, declarations, output, planner};
use super::guest::Guest;
use super::sandbox::Sandbox;
use super::vet::excerpt;

pub struct Compiled {
    pub component: InstancePre<Guest>,
    pub planner: planner::GuestIndices,
    pub output: Option<output::GuestIndices>,
    pub declarations: Option<declarations::GuestIndices>,
}

pub fn compile(sandbox: &Sandbox, label: &str, bytes: &[u8]) -> Result<Compiled> {
    match bytes {
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => {}
        [0, b'a', b's', b'm', _, _, 0, 0, ..] => {
            bail!("the adapter {label} is a core wasm module, not a component; build it for wasm32-wasip2")
        }
        _ => bail!("the adapter {label} is not a WebAssembly component; replace it with a built .wasm file"),
    }
    let component = match &sandbox.cache {
        Some(cache) => cache.get_or_make(&sandbox.engine, bytes, || translate(sandbox, label, bytes))?,
        None => translate(sandbox, label, bytes)?,
    };

    let ty = component.component_type();
    let exports: Vec<&str> = ty.exports(&sandbox.engine).map(|(name, _)| name).collect();
    if !exports_interface(label, &exports, "planner")? {
        bail!("the adapter {label} does not export {PACKAGE}/planner@{VERSION}; build it against adapter.wit");
    }
    let reads_output = exports_interface(label, &exports, "output")?;
    let declares = exports_interface(label, &exports, "declarations")?;

    let component = sandbox.linker.instantiate_pre(&component).map_err(|error| {
        let reason = error.to_string();
        // wasmtime puts the import's name between backticks.
        let import = excerpt(reason.split('`').nth(1).unwrap_or(&reason));
        anyhow!(
            "the adapter {label} imports {import}, which the sandbox does not provide; use only WASI 0.2's CLI world"
        )
    })?;
    let mismatch = |error| mismatch(label, &error);
    Ok(Compiled {
        planner: planner::GuestIndices::new(&component).map_err(mismatch)?,
        output: reads_output.then(|| output::GuestIndices::new(&component)).transpose().map_err(mismatch)?,
        declarations: declares.then(|| declarations::GuestIndices::new(&component)).transpose().map_err(mismatch)?,
        component,
    })
}

fn translate(sandbox: &Sandbox, label: &str, bytes: &[u8]) -> Result<Component> {
    // In rayon's shared pool, a small adapter would queue behind every function of a large one.
    let pool = rayon::ThreadPoolBuilder::new().build().context("cannot start threads to compile an adapter")?;
    pool.install(|| Component::from_binary(&sandbox.engine, bytes)).map_err(|error| {
        let reason = excerpt(&error.root_cause().to_string());
        match Validator::new_with_features(WasmFeatures::all()).validate_all(bytes) {
            Ok(_) => anyhow!(
                "the adapter {label} uses a WebAssembly feature that the sandbox lacks ({reason}); build it without that"
            ),
            Err(_) => anyhow!("the adapter {label} is not a valid component ({reason}); copy or build it again"),
        }
    })
}

/// For an interface with the right name and the wrong contents.
pub fn mismatch(label: &str, error: &wasmtime::Error) -> anyhow::Error {
    let reason = excerpt(&format!("{error:#}"));
    anyhow!(
        "the adapter {label} does not match {PACKAGE}@{VERSION} ({reason}); build it against an unchanged adapter.wit"
    )
}

/// An export of that name in an incompatible version is an error, so that a reader is never silently left out.
fn exports_interface(label: &str, exports: &[&str], interface: &str) -> Result<bool> {
    let name = format!("{PACKAGE}/{interface}");
    let versions: Vec<&str> = exports
        .iter()
        .map(|export| export.split_once('@').unwrap_or((export, "(no version)")))
        .filter_map(|(exported, version)| (exported == name).then_some(version))
        .collect();
    let compatible = |version: &&str| version.split('.').next() == VERSION.split('.').next();
    match versions.first() {
        None => Ok(false),
        Some(_) if versions.iter().any(compatible) => Ok(true),
        Some(version) => bail!(
            "the adapter {label} was built for interface version {}, and this par5-mcp has {PACKAGE}@{VERSION}; \
             rebuild the adapter for that, or change par5-mcp's version",
            excerpt(version)
        ),
    }
}
