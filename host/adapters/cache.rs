//! Compiled adapters on disk. They are native code, which no sandbox confines, so only the user may write them, and
//! each is checked before it is loaded.
//!
//! An entry is named after its source and the compiler. It holds a digest of its name and its code, then the code.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::system::{close_to_others, open_private};

/// Of the entries, this many stay: those used last.
const KEPT: usize = 64;
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn open(cache_dir: &Path) -> Option<Self> {
        // A folder of its own, because whatever is stale there is deleted.
        let folder = cache_dir.join("compiled");
        close_to_others(&folder).inspect_err(|error| tracing::debug!("no cache of adapters: {error}")).ok()?;
        Some(Self { folder })
    }

    /// Whatever is wrong with the cache costs time alone.
    pub fn get_or_make(
        &self,
        engine: &Engine,
        source: &[u8],
        make: impl FnOnce() -> Result<Component>,
    ) -> Result<Component> {
        let mut compiler = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut compiler);
        let key = Sha256::new().chain_update(compiler.finish().to_le_bytes()).chain_update(source).finalize();
        let name = key.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat();
        self.load(engine, &name).or_else(|error| {
            tracing::debug!("compiling an adapter, as the cache has no sound copy: {error:#}");
            let component = make()?;
            if let Err(error) = self.store(&name, &component).and_then(|()| self.prune()) {
                tracing::debug!("cannot update the cache of adapters: {error:#}");
            }
            Ok(component)
        })
    }

    #[allow(unsafe_code, reason = "wasmtime cannot check compiled code, and relies on its being its own")]
    fn load(&self, engine: &Engine, name: &str) -> Result<Component> {
        let mut file = open_private(&self.folder.join(name))?;
        let (mut recorded, mut code) = ([0; 32], Vec::new());
        file.read_exact(&mut recorded)?;
        file.read_to_end(&mut code)?;
        ensure!(recorded == digest(name, &code), "it is damaged");
        // The time of last use only steers pruning.
        let _ = file.set_modified(SystemTime::now());
        // SAFETY: only the user can have written the file, and the digest shows that these bytes are what `store` wrote.
        unsafe { Component::deserialize(engine, &code) }.map_err(anyhow::Error::msg)
    }

    fn store(&self, name: &str, component: &Component) -> Result<()> {
        let code = component.serialize().map_err(anyhow::Error::msg)?;
        // It is made with mode 0600, and appears whole or not at all.
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&digest(name, &code))?;
        file.write_all(&code)?;
        file.persist(self.folder.join(name))?;
        Ok(())
    }

    fn prune(&self) -> Result<()> {
        let aged = |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?.elapsed().ok()?, entry.path()));
        let mut entries: Vec<_> = fs::read_dir(&self.folder)?.flatten().filter_map(aged).collect();
        entries.sort();
        for (_, (_, path)) in entries.iter().enumerate().filter(|(rank, (age, _))| *rank >= KEPT || *age > KEPT_FOR) {
            fs::remove_file(path).or_else(|_| fs::remove_dir_all(path))?;
        }
        Ok(())
    }
}

fn digest(name: &str, code: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(name).chain_update(code).finalize().into()
}
