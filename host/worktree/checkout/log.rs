//! The list of a run's snapshots, one JSON line each.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Losses;
use crate::system::files::last_change;
use crate::worktree::git::Git;
use crate::worktree::index::{self, Difference};

pub struct Log(pub PathBuf);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Start(Start),
    Shot(Shot),
    End {
        tree: String,
        losses: Losses,
    },
    /// Every turn so far has been taken back, but for these files.
    Reverted {
        left: BTreeSet<Vec<u8>>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Start {
    pub tree: String,
    pub head: Option<String>,
    /// The tree of the user's index, unless that has a conflict.
    pub staged: Option<String>,
    pub stashes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Shot {
    pub tree: String,
    pub running: BTreeSet<usize>,
    /// Since the one before.
    pub ended: BTreeSet<usize>,
    /// It has what happened after the owner was killed.
    #[serde(skip)]
    pub is_late: bool,
}

pub struct Turn {
    pub start: Start,
    pub shots: Vec<Shot>,
    /// The checkout as the turn left it.
    pub end: Option<String>,
    pub losses: Losses,
    /// After a revert, the files that are still as it changed them.
    left: Option<BTreeSet<Vec<u8>>>,
}

impl Log {
    pub fn in_folder(folder: &Path) -> Self {
        Self(folder.join("snapshots.jsonl"))
    }

    /// A line starts with its newline, so that one cut short by a crash spoils no other.
    pub fn append(&self, line: &Line) -> Result<()> {
        let line = format!("\n{}", serde_json::to_string(line)?);
        let file = File::options().create(true).append(true).open(&self.0);
        file.and_then(|mut file| file.write_all(line.as_bytes()))
            .with_context(|| format!("cannot write {}", self.0.display()))
    }

    /// A sign of life.
    pub fn touch(&self) -> Result<()> {
        Ok(File::options().append(true).open(&self.0)?.set_modified(SystemTime::now())?)
    }

    /// Whether the last sign of life came after the file was last written, or deleted from its folder.
    pub fn outlasts(&self, file: &Path) -> bool {
        let changed = |path: &Path| path.symlink_metadata().ok().map(|metadata| last_change(&metadata));
        file.ancestors().find_map(changed) < changed(&self.0)
    }

    pub fn turns(&self) -> Result<Vec<Turn>> {
        let text = match fs::read(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            text => text.with_context(|| format!("cannot read {}", self.0.display()))?,
        };
        let mut turns: Vec<Turn> = Vec::new();
        for line in text.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            match (line, turns.last_mut()) {
                (Line::Start(start), _) => {
                    turns.push(Turn { start, shots: Vec::new(), end: None, losses: Losses::default(), left: None });
                }
                (Line::Shot(shot), Some(turn)) => turn.shots.push(shot),
                (Line::End { tree, losses }, Some(turn)) => (turn.end, turn.losses) = (Some(tree), losses),
                (Line::Reverted { left }, _) => {
                    for turn in &mut turns {
                        let before = turn.left.as_ref().unwrap_or(&left);
                        (turn.left, turn.losses) = (Some(before & &left), Losses::default());
                    }
                }
                (_, None) => {}
            }
        }
        Ok(turns)
    }
}

impl Turn {
    pub fn last_tree(&self) -> &str {
        self.end.as_ref().or(self.shots.last().map(|shot| &shot.tree)).unwrap_or(&self.start.tree)
    }

    /// Those that have not been taken back.
    pub fn changes(&self, git: &Git) -> Result<Vec<Difference>> {
        let mut changes = index::differences(git, &self.start.tree, self.last_tree())?;
        let is_left = |path: &Path, left: &BTreeSet<Vec<u8>>| left.contains(path.as_os_str().as_encoded_bytes());
        changes.retain(|file| self.left.as_ref().is_none_or(|left| is_left(&file.path, left)));
        Ok(changes)
    }
}
