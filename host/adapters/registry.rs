//! Finds adapters, built in or dropped into a folder, and compiles each once for each version of its file.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};

use super::Adapter;
use super::sandbox::Sandbox;
use crate::system::files::{identity, last_change};

const MAX_FILE_MIB: u64 = 128;

macro_rules! built_in {
    ($($name:literal),*) => { &[$(($name, include_bytes!(concat!("../../plugins/dist/", $name, ".wasm")))),*] };
}
static BUILT_IN: &[(&str, &[u8])] = built_in!("claude", "gemini", "codex", "opencode", "pi", "copilot", "command");
/// Offered only where their program, which has their name, is found.
const OPTIONAL: &[&str] = &["pi", "copilot"];
/// Not an agent by itself: it has no program until `par5.toml` gives it one.
const GENERIC: &str = "command";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A dropped file of that name, else a built-in adapter.
    Name(String),
    File(PathBuf),
}

pub struct Registry {
    drop_dir: Option<PathBuf>,
    cache_dir: Option<PathBuf>,
    sandbox: Mutex<Option<Arc<Sandbox>>>,
    /// A lock for each adapter, held while it compiles: its other callers wait for that, and nobody else does.
    loaded: Mutex<HashMap<Source, Arc<Mutex<Option<Loaded>>>>>,
}

struct Loaded {
    stamp: Option<Stamp>,
    adapter: Arc<Adapter>,
}

/// Differs once a file is replaced or rewritten, even by a copy that keeps the old modification time.
#[derive(PartialEq)]
struct Stamp {
    inode: (u64, u64),
    len: u64,
    changed: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self { inode: identity(file), len: file.len(), changed: last_change(file) }
    }
}

impl Registry {
    /// Does no work, so that it can come before the handshake.
    pub fn new(drop_dir: Option<PathBuf>, cache_dir: Option<PathBuf>) -> Self {
        Self { drop_dir, cache_dir, sandbox: Mutex::default(), loaded: Mutex::default() }
    }

    pub fn drop_dir(&self) -> Option<&Path> {
        self.drop_dir.as_deref()
    }

    /// The built-in agents, then the dropped ones. A broken file is listed, so that using it explains what is wrong.
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<String> =
            BUILT_IN.iter().filter(|(name, _)| *name != GENERIC).map(|(name, _)| (*name).to_owned()).collect();
        let mut dropped: Vec<String> = (self.drop_dir.iter().flat_map(fs::read_dir).flatten().flatten())
            .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".wasm")?.to_owned()))
            .filter(|name| is_name(name) && !names.contains(name))
            .collect();
        dropped.sort();
        names.extend(dropped);
        names
    }

    /// Whether an agent of this name is worth offering only if its program is there. Compiles nothing.
    pub fn is_optional(&self, name: &str) -> bool {
        OPTIONAL.contains(&name) && self.drop_path(name).is_none_or(|path| path.symlink_metadata().is_err())
    }

    fn drop_path(&self, name: &str) -> Option<PathBuf> {
        self.drop_dir.as_ref().filter(|_| is_name(name)).map(|dir| dir.join(format!("{name}.wasm")))
    }

    pub fn load(&self, source: &Source) -> Result<Arc<Adapter>> {
        let name = match source {
            Source::File(path) => return self.load_file(path),
            Source::Name(name) => name,
        };
        let dropped = self.drop_path(name);
        // A dangling link counts: falling back to the built-in would run something that the user had replaced.
        if let Some(path) = dropped.as_ref().filter(|path| path.symlink_metadata().is_ok()) {
            return self.load_file(path);
        }
        let Some((_, bytes)) = BUILT_IN.iter().find(|(built_in, _)| built_in == name) else {
            let fix = dropped.map(|path| format!(", or add {}", path.display())).unwrap_or_default();
            bail!("there is no adapter named `{name}`; use one of {}{fix}", self.names().join(", "));
        };
        self.cached(source.clone(), None, || Adapter::new(self.sandbox()?, name, "built in".into(), bytes))
    }

    fn load_file(&self, path: &Path) -> Result<Arc<Adapter>> {
        let label = path.display().to_string();
        let unreadable = || format!("cannot read the adapter {label}");
        let file = fs::metadata(path).with_context(unreadable)?;
        ensure!(file.is_file(), "the adapter {label} is not a regular file");
        ensure!(file.len() <= MAX_FILE_MIB << 20, "the adapter {label} is larger than the limit of {MAX_FILE_MIB} MiB");
        self.cached(Source::File(path.to_owned()), Some(Stamp::from(&file)), || {
            let bytes = fs::read(path).with_context(unreadable)?;
            Adapter::new(self.sandbox()?, &label, label.clone(), &bytes)
        })
    }

    /// A failure is not kept, since its cause (a shortage of threads or descriptors) may pass.
    fn cached(
        &self,
        key: Source,
        stamp: Option<Stamp>,
        make: impl FnOnce() -> Result<Adapter>,
    ) -> Result<Arc<Adapter>> {
        let entry = Arc::clone(lock(&self.loaded).entry(key).or_default());
        let mut entry = lock(&entry);
        let loaded = match entry.take().filter(|loaded| loaded.stamp == stamp) {
            Some(loaded) => loaded,
            None => Loaded { stamp, adapter: Arc::new(make()?) },
        };
        Ok(Arc::clone(&entry.insert(loaded).adapter))
    }

    fn sandbox(&self) -> Result<Arc<Sandbox>> {
        let mut shared = lock(&self.sandbox);
        let sandbox = match shared.take() {
            Some(sandbox) => sandbox,
            None => Arc::new(Sandbox::new(self.cache_dir.as_deref())?),
        };
        Ok(Arc::clone(shared.insert(sandbox)))
    }
}

/// A name comes from a model, and must not lead out of the folder. Hidden files are editors' and Finder's litter.
fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.contains(|c: char| c == '/' || c.is_control())
}

/// Every value here is valid at each step, so a panic elsewhere leaves nothing to distrust.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
