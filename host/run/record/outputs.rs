//! Where each item's output goes. No two items, and no two attempts, share a file.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::lists::List;
use crate::system::FOLDS_CASE;
use crate::worktree::Edits;

#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Stdout,
    Stderr,
    /// An agent CLI's raw stdout.
    Events,
    Check,
    Patch,
}

impl Stream {
    pub const NAMES: [&str; 5] = ["stdout", "stderr", "events", "check", "patch"];
    const ALL: [Self; 5] = [Self::Stdout, Self::Stderr, Self::Events, Self::Check, Self::Patch];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    fn suffix(self) -> &'static str {
        ["stdout.txt", "stderr.txt", "events.jsonl", "check.txt", "patch"][self as usize]
    }
}

pub struct Outputs {
    dir: PathBuf,
    /// Patches are in the record, so that they outlive the temp folder.
    git_folder: PathBuf,
    list: Arc<List>,
    /// For each item, whether another has its name.
    shared: Vec<bool>,
}

impl Outputs {
    pub fn new(dir: &Path, git_folder: PathBuf, list: Arc<List>) -> Self {
        let (hasher, mut first) = (RandomState::new(), HashMap::with_capacity(list.len()));
        let mut shared = vec![false; list.len()];
        for (position, item) in list.items().enumerate() {
            let name = if FOLDS_CASE { base_name(item).to_ascii_lowercase() } else { base_name(item) };
            let earlier = *first.entry(hasher.hash_one(name)).or_insert(position);
            if earlier != position {
                (shared[earlier], shared[position]) = (true, true);
            }
        }
        Self { dir: dir.to_owned(), git_folder, list, shared }
    }

    /// The latest attempt's file.
    pub fn path(&self, index: usize, stream: Stream) -> PathBuf {
        if stream == Stream::Patch {
            return Edits::patch_path(&self.git_folder, index);
        }
        self.dir.join(format!("{}.{}", self.name(index), stream.suffix()))
    }

    /// An earlier attempt's file.
    pub fn shelved(&self, index: usize, attempt: u32, stream: Stream) -> PathBuf {
        self.dir.join(format!("{}~attempt{attempt}.{}", self.name(index), stream.suffix()))
    }

    /// Moves an attempt's files aside, to make way for the next.
    pub fn shelve(&self, index: usize, attempt: u32) {
        // The patch holds the work of every attempt so far.
        for stream in Stream::ALL.into_iter().filter(|stream| *stream != Stream::Patch) {
            let shelf = self.shelved(index, attempt, stream);
            if !shelf.exists() {
                let _ = std::fs::rename(self.path(index, stream), shelf);
            }
        }
    }

    /// A base name never holds `~`, so a name with one cannot clash with it.
    fn name(&self, index: usize) -> String {
        let name = base_name(self.list.item(index));
        if self.shared[index - 1] { format!("{name}~{index}") } else { name }
    }
}

/// As the TypeScript server named files, counting in UTF-16 units.
fn base_name(item: &[u8]) -> String {
    let last = item.rsplit(|byte| *byte == b'/').find(|part| !part.is_empty()).unwrap_or_default();
    let safe = |unit: u16| u8::try_from(unit).ok().filter(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte));
    String::from_utf8_lossy(last).encode_utf16().take(100).map(|unit| safe(unit).map_or('_', char::from)).collect()
}
