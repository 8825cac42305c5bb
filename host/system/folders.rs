//! Folders that only the user can read.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

/// Whether file names that differ only in letter case are, by default, one file.
pub const FOLDS_CASE: bool = cfg!(target_os = "macos");

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Whether the path itself, not what it may link to, belongs to the user.
pub fn is_ours(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.uid() == user_id())
}

/// Makes the folder and any missing parents. In a shared temp folder, someone else may have made it first.
pub fn make_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    if is_ours(path) { Ok(()) } else { Err(io::Error::other("another user owns it")) }
}
