//! What the system knows of a file beyond its bytes.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub use std::os::unix::fs::symlink;

/// Stays the same while a file grows, and changes when another takes its place.
pub fn identity(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

/// Unlike the time of modification, no program can set it.
pub fn last_change(file: &Metadata) -> (i64, i64) {
    (file.ctime(), file.ctime_nsec())
}

/// For reading, with no wait for the writer of a pipe. A read may then say that it would block.
pub fn open_at_once(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

/// Returns false if none came in that time.
pub fn wait_for_input(file: &File, time: Duration) -> bool {
    poll(&mut [PollFd::new(file, PollFlags::IN)], Timespec::try_from(time).ok().as_ref()) != Ok(0)
}

pub fn is_pipe(file: &Metadata) -> bool {
    file.file_type().is_fifo()
}

/// Whether it is this process's stdin or stdout.
pub fn is_our_stream(file: &Metadata) -> bool {
    let streams = [io::stdin().as_fd().try_clone_to_owned(), io::stdout().as_fd().try_clone_to_owned()];
    streams.into_iter().flatten().flat_map(|it| File::from(it).metadata()).any(|it| identity(&it) == identity(file))
}

pub fn is_disk_full(file: &File) -> bool {
    rustix::fs::fstatvfs(file).is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail == 0)
}

/// Lets its owner read a file, or do anything in a folder.
pub fn restore_own_rights(path: &Path, file: &Metadata) {
    let mode = file.mode() | if file.is_dir() { 0o700 } else { 0o400 };
    if mode != file.mode() && !file.is_symlink() {
        fs::set_permissions(path, Permissions::from_mode(mode)).ok();
    }
}

/// Gives `new` the owner and permissions of `old`, apart from whether it is executable.
pub fn inherit_permissions(old: &Metadata, new: &Path) -> io::Result<()> {
    let mode = match (old.mode() & 0o100 != 0, new.symlink_metadata()?.mode() & 0o100 != 0) {
        (false, true) => old.mode() | (old.mode() & 0o444) >> 2,
        (true, false) => old.mode() & !0o111,
        _ => old.mode(),
    };
    // Possible, and needed, when we are root in someone else's checkout.
    std::os::unix::fs::chown(new, Some(old.uid()), Some(old.gid())).ok();
    fs::set_permissions(new, Permissions::from_mode(mode & 0o777))
}
