//! The ignored files that an item wrote. They wait in the record, as files, for its merge.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::ledger::draft_path;
use super::{Edits, files};

/// For each file that the item found there already, the time that it had.
pub type Found = Vec<(OsString, SystemTime)>;

impl Edits {
    /// The folder of the item's ignored files, while it has any that are not in the checkout.
    pub fn output_left(folder: &Path, index: usize) -> Option<PathBuf> {
        Some(output_folder(folder, index)).filter(|output| output.is_dir())
    }

    /// Whether the item wrote any, wherever they are by now.
    pub fn has_output(&self, index: usize) -> bool {
        output_folder(&self.folder, index).with_extension("found").exists()
    }

    /// Puts the item's ignored files in the checkout, but for those whose path something else has written. Returns the
    /// folder in which these stay. It can be repeated.
    pub fn land_output(&self, index: usize) -> Result<Option<PathBuf>> {
        let Some(output) = Self::output_left(&self.folder, index) else { return Ok(None) };
        let found: Found = files::read_json(&output.with_extension("found"))?.unwrap_or_default();
        let (root, found) = (&self.base.root, BTreeMap::from_iter(found));
        for path in files::below(&output).into_iter().filter(|path| files::is_reachable(root, path)) {
            let (ours, theirs) = (output.join(&path), root.join(&path));
            let land = || {
                let now = theirs.symlink_metadata().ok();
                if !files::are_alike(&ours, &theirs) {
                    if let Some(now) = now {
                        if now.is_dir() || found.get(path.as_os_str()) != Some(&now.modified()?) {
                            return Ok(());
                        }
                        // Git has no copy of it.
                        files::clone(&theirs, &output.with_extension("replaced").join(&path))?;
                    }
                    files::clone(&ours, &draft_path(&theirs))?;
                    fs::rename(draft_path(&theirs), &theirs)?;
                }
                fs::remove_file(&ours)
            };
            land().with_context(|| format!("cannot write {}", path.display()))?;
        }
        if files::below(&output).is_empty() {
            files::remove(&output)?;
        }
        Ok(Self::output_left(&self.folder, index))
    }

    /// Keeps these files of a slot as the item's, in place of any earlier ones.
    pub(super) fn keep_output(&self, index: usize, slot: &Path, paths: &[PathBuf], found: &Found) -> Result<()> {
        let output = output_folder(&self.folder, index);
        replace_folder(&output, slot, paths)?;
        if paths.is_empty() { Ok(()) } else { files::write_json(&output.with_extension("found"), found, false) }
    }
}

fn output_folder(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("ignored/{index}"))
}

/// Makes `folder` a copy of these files of `source`. With none, there is no folder.
pub fn replace_folder(folder: &Path, source: &Path, paths: &[PathBuf]) -> Result<()> {
    let draft = folder.with_extension("new");
    files::remove(&draft)?;
    for path in paths {
        files::despite_permissions(&source.join(path), || files::clone(&source.join(path), &draft.join(path)))
            .with_context(|| format!("cannot keep {}", path.display()))?;
    }
    files::remove(folder)?;
    Ok(if paths.is_empty() { Ok(()) } else { fs::rename(draft, folder) }?)
}
