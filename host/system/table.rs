//! The system's processes: from `/proc` on Linux, and from `ps` elsewhere.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

/// The variable by which an orphan is traced to its item.
pub const MARKER: &str = "PAR5_INDEX";

const HAS_PROC: bool = cfg!(target_os = "linux");

#[derive(Debug, Clone, Copy)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// Tells it from a later process with the same id, where the system says.
    pub born: u64,
}

/// Every live process.
pub fn scan() -> std::io::Result<Vec<Process>> {
    if !HAS_PROC {
        return Ok(ps(&["-A", "-o", "pid=,ppid=,pgid=,stat="])?.lines().filter_map(parse_ps).collect());
    }
    let ids = std::fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    Ok(ids.filter_map(read_stat).collect())
}

/// How many children this single-threaded process has, where the system can say without a scan.
pub fn child_count() -> Option<usize> {
    let children = std::fs::read_to_string("/proc/thread-self/children").ok()?;
    Some(children.split_ascii_whitespace().count())
}

/// A variable of the environment that a process was started with.
fn variable(pid: i32, name: &str) -> Option<OsString> {
    let (text, separator) = if HAS_PROC {
        (std::fs::read(format!("/proc/{pid}/environ")).ok()?, 0)
    } else {
        (ps(&["-Eww", "-o", "command=", "-p", &pid.to_string()]).ok()?.trim().into(), b' ')
    };
    let mut entries = text.split(|byte| *byte == separator);
    let value = entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    Some(OsStr::from_bytes(value).to_owned())
}

/// The same, for a process that may be in the middle of an `exec`. It then seems to have no environment, so that is waited out.
pub fn settled_variable(pid: i32, name: &str) -> Option<OsString> {
    for _ in 0..200 {
        let (had_settled, found) = (has_settled(pid), variable(pid, name));
        if found.is_some() || (had_settled && has_settled(pid) && variable(pid, name).is_none()) {
            return found;
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    None
}

/// False while an `exec` has yet to lay out the new environment.
fn has_settled(pid: i32) -> bool {
    const ENV_END: usize = 48;
    // For a process that we may not look into, the field is always 0.
    let is_visible = || std::fs::read_link(format!("/proc/{pid}/exe")).is_ok();
    stat_fields(pid).is_none_or(|fields| fields.split_ascii_whitespace().nth(ENV_END) != Some("0") || !is_visible())
}

/// The pipes that are a process's stdout and stderr, by inode.
pub fn pipes(pid: i32) -> Vec<u64> {
    let inode = |fd: i32| {
        let target = std::fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok()?;
        target.to_str()?.strip_prefix("pipe:[")?.strip_suffix(']')?.parse().ok()
    };
    [1, 2].into_iter().filter_map(inode).collect()
}

/// The variable's value in each of our ancestors that has it, for when a client between us has stripped it.
pub fn ancestors_variable(name: &str) -> Vec<OsString> {
    let table = if HAS_PROC { Vec::new() } else { scan().unwrap_or_default() };
    let parent = |pid: &i32| {
        let process = if HAS_PROC { read_stat(*pid) } else { table.iter().find(|known| known.pid == *pid).copied() };
        process.map(|process| process.parent).filter(|parent| *parent > 0)
    };
    let ancestors = std::iter::successors(Some(std::process::id() as i32), parent).skip(1).take(256);
    ancestors.filter_map(|pid| variable(pid, name)).collect()
}

/// From the third on.
fn stat_fields(pid: i32) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes first, and may hold any byte.
    let after_name = stat.iter().rposition(|byte| *byte == b')')? + 1;
    String::from_utf8(stat[after_name..].to_vec()).ok()
}

fn read_stat(pid: i32) -> Option<Process> {
    let stat = stat_fields(pid)?;
    let fields: Vec<&str> = stat.split_ascii_whitespace().collect();
    let number = |position: usize| fields.get(position)?.parse::<i32>().ok();
    // A process whose first thread has left shows as a zombie while the others run.
    let dead = matches!(*fields.first()?, "Z" | "X") && number(17)? <= 1;
    let born = fields.get(19)?.parse().ok()?;
    (!dead).then_some(Process { pid, parent: number(1)?, group: number(2)?, session: number(3)?, born })
}

fn parse_ps(line: &str) -> Option<Process> {
    let mut fields = line.split_ascii_whitespace();
    let mut number = || fields.next()?.parse::<i32>().ok();
    let (pid, parent, group) = (number()?, number()?, number()?);
    (!fields.next()?.starts_with('Z')).then_some(Process { pid, parent, group, session: group, born: 0 })
}

fn ps(args: &[&str]) -> std::io::Result<String> {
    let output = Command::new("/bin/ps").args(args).stdin(Stdio::null()).output()?;
    // An empty table would read as "nothing is left".
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    output.status.success().then_some(text).ok_or_else(|| std::io::Error::other("ps failed"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_ps_that_fails_is_not_taken_for_an_empty_table() {
        assert!(super::ps(&["--no-such-option"]).is_err());
    }
}
