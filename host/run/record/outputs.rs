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
    /// What a judge said, its raw stdout, and its stderr.
    Judge,
    JudgeEvents,
    JudgeStderr,
}

impl Stream {
    /// Those that a caller may read.
    pub const NAMES: [&str; 6] = ["stdout", "stderr", "events", "check", "patch", "judge"];
    /// The patch holds the work of every attempt so far.
    const OF_AN_ATTEMPT: [Self; 7] =
        [Self::Stdout, Self::Stderr, Self::Events, Self::Check, Self::Judge, Self::JudgeEvents, Self::JudgeStderr];

    pub fn name(self) -> &'static str {
        Self::NAMES[(self as usize).min(Self::Judge as usize)]
    }

    fn suffix(self) -> &'static str {
        match self {
            Self::Stdout => "stdout.txt",
            Self::Stderr => "stderr.txt",
            Self::Events => "events.jsonl",
            Self::Check => "check.txt",
            Self::Patch => "patch",
            Self::Judge => "judge.txt",
            Self::JudgeEvents => "judge-events.jsonl",
            Self::JudgeStderr => "judge-stderr.txt",
        }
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

    /// Copies the patch of an item whose work is about to be replaced or built on.
    pub fn shelve_patch(&self, index: usize, attempt: u32) -> std::io::Result<()> {
        match std::fs::copy(self.path(index, Stream::Patch), self.shelved(index, attempt, Stream::Patch)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// An earlier attempt's file.
    pub fn shelved(&self, index: usize, attempt: u32, stream: Stream) -> PathBuf {
        if stream == Stream::Patch {
            return self.path(index, stream).with_file_name(format!("{index}~attempt{attempt}.patch"));
        }
        self.dir.join(format!("{}~attempt{attempt}.{}", self.name(index), stream.suffix()))
    }

    /// Moves an attempt's files aside, to make way for the next.
    pub fn shelve(&self, index: usize, attempt: u32) {
        for stream in Stream::OF_AN_ATTEMPT {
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
