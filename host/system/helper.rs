//! Starting this binary again as a helper: a run's owner, or a guard.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::OnceLock;

/// The running build, even after an upgrade has replaced its file.
const RUNNING_BUILD: &str = "/proc/self/exe";

static ORIGIN: OnceLock<Origin> = OnceLock::new();

/// How things stood when this process began.
struct Origin {
    /// Beyond the first three. Items get them too, as for `<(…)` or `3>log`.
    descriptors: Vec<i32>,
    /// Only where the system has no link to the running build.
    program: Option<Program>,
}

#[derive(PartialEq)]
struct Program {
    path: PathBuf,
    version: (u64, i64, i64),
}

impl Program {
    fn at(path: PathBuf) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self { path, version: (file.ino(), file.mtime(), file.mtime_nsec()) })
    }

    /// Another build would not understand what we say to it.
    fn unchanged(&self) -> io::Result<&Path> {
        let is_same = Self::at(self.path.clone()).is_some_and(|now| now == *self);
        is_same.then_some(&*self.path).ok_or_else(|| io::Error::other("par5-mcp has been upgraded. Restart it"))
    }
}

/// Call it first in `main`, before any file is open.
pub fn note_origin() {
    ORIGIN.get_or_init(|| {
        let program = std::env::current_exe().ok().filter(|_| !Path::new(RUNNING_BUILD).exists());
        Origin { descriptors: open_descriptors(), program: program.and_then(Program::at) }
    });
}

/// With `shares_descriptors`, it keeps those that this process was given.
pub fn helper(argument: &str, shares_descriptors: bool) -> io::Result<Command> {
    let origin = ORIGIN.get().expect("main notes it");
    let mut command = Command::new(origin.program.as_ref().map_or(Ok(Path::new(RUNNING_BUILD)), Program::unchanged)?);
    command.arg0("par5-mcp").arg(argument);
    command.args(origin.descriptors.iter().filter(|_| shares_descriptors).map(i32::to_string));
    Ok(command)
}

/// In place of `note_origin`, in a helper. Its own session puts it out of reach of the terminal, and of a signal to its
/// parent's group.
pub fn become_helper(name: &str) {
    let _ = rustix::process::setsid();
    let _ = std::fs::write("/proc/self/comm", name);
    // On macOS a descriptor is made first and marked close-on-exec later, so another thread's may have come along.
    let given: Vec<i32> = std::env::args().skip(2).filter_map(|word| word.parse().ok()).collect();
    for stray in open_descriptors().into_iter().filter(|descriptor| !given.contains(descriptor)) {
        // SAFETY: the process has just begun, so nothing in it owns this descriptor.
        unsafe { libc::close(stray) };
    }
    note_origin();
}

/// For a program that `end_group` may have to end.
pub fn lead_group(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

pub fn end_group(leader: &mut Child) {
    let _ =
        rustix::process::kill_process_group(rustix::process::Pid::from_child(leader), rustix::process::Signal::KILL);
    let _ = leader.wait();
}

/// Returns whether this process will now be the parent of its descendants' orphans.
pub fn adopt_orphans() -> bool {
    #[cfg(target_os = "linux")]
    return rustix::process::set_child_subreaper(Some(rustix::process::getpid())).is_ok();
    #[cfg(not(target_os = "linux"))]
    false
}

fn open_descriptors() -> Vec<i32> {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let mut listed: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: asking for a descriptor's flags changes nothing. It fails for the one that the listing used.
    listed.retain(|descriptor| *descriptor > 2 && unsafe { libc::fcntl(*descriptor, libc::F_GETFD) } >= 0);
    listed
}

#[cfg(test)]
mod tests {
    use super::Program;

    #[test]
    fn a_program_that_an_upgrade_has_replaced_is_not_started() {
        let folder = tempfile::tempdir().unwrap();
        let [path, upgrade] = ["par5-mcp", "upgrade"].map(|name| folder.path().join(name));
        std::fs::write(&path, "old").unwrap();
        std::fs::write(&upgrade, "new").unwrap();
        let program = Program::at(path.clone()).unwrap();
        assert_eq!(program.unchanged().unwrap(), path);
        std::fs::rename(upgrade, &path).unwrap();
        assert!(program.unchanged().unwrap_err().to_string().contains("Restart"));
    }
}
