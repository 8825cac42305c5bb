//! What one item changed.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::git::Git;

/// The patch has the rest; a record should not grow with an item that touches every file.
const LISTED_FILES: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Its one parent is what the item started from.
    pub commit: String,
    pub file_count: usize,
    pub added: u64,
    pub removed: u64,
    /// The first few.
    pub files: Vec<ChangedFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedFile {
    /// From the top of the repository. For reading only: bytes that are not UTF-8 are replaced.
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<String>,
    /// Added and removed; none for a binary file.
    pub lines: Option<(u64, u64)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deleted: bool,
    /// Git ignores it, so it is in the record as a file, and in neither the commit nor the patch.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignored: bool,
}

impl Change {
    pub(super) fn with_ignored(mut self, paths: &[PathBuf]) -> Self {
        self.file_count += paths.len();
        let listed = paths.iter().take(LISTED_FILES - self.files.len()).map(|path| path.to_string_lossy().into_owned());
        let file = |path| ChangedFile { path, renamed_from: None, lines: None, deleted: false, ignored: true };
        self.files.extend(listed.map(file));
        self
    }

    pub(super) fn measure(git: &Git, base: &str, commit: String) -> Result<Self> {
        let output =
            git.call(&["diff-tree", "-r", "-z", "--find-renames", "--raw", "--numstat", base, &commit]).bytes()?;
        let output = String::from_utf8_lossy(&output);
        let mut change = Self { commit, file_count: 0, added: 0, removed: 0, files: Vec::new() };
        let mut fields = output.split_terminator('\0').peekable();
        // Each file's status comes first, with one path or for a rename two, and then each file's counts.
        let mut statuses = Vec::new();
        while let Some(record) = fields.next_if(|record| record.starts_with(':')) {
            let status = record.rsplit(' ').next().unwrap_or_default();
            fields.nth(status.starts_with('R').into());
            statuses.push(status);
        }
        for status in statuses {
            let mut parts = fields.next().unwrap_or_default().splitn(3, '\t');
            let mut number = || parts.next().and_then(|number| number.parse::<u64>().ok());
            let lines = number().zip(number());
            let (renamed_from, path) = match parts.next() {
                Some("") | None => (fields.next().map(String::from), fields.next().unwrap_or_default()),
                Some(path) => (None, path),
            };
            let (added, removed) = lines.unwrap_or_default();
            change.file_count += 1;
            change.added += added;
            change.removed += removed;
            if change.files.len() < LISTED_FILES {
                let deleted = status == "D";
                change.files.push(ChangedFile { path: path.into(), renamed_from, lines, deleted, ignored: false });
            }
        }
        Ok(change)
    }
}
