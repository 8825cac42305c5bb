//! Files that nobody but the user can have written.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::{make_private, user_id};

/// Makes the folder, or shuts others out of one that the user already owns.
pub fn close_to_others(folder: &Path) -> io::Result<()> {
    make_private(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(0o700))
}

/// The open file is judged, and not its path, which whoever can write to a folder above it could change meanwhile.
pub fn open_private(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    let is_private = metadata.is_file() && metadata.uid() == user_id() && metadata.mode() & 0o022 == 0;
    if is_private { Ok(file) } else { Err(io::Error::other("another user could have written it")) }
}
