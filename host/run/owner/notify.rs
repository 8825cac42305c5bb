//! The `notify` command, which says that a detached run has stopped.

use std::fs::File;
use std::io::{Seek, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::RUN_ID;
use crate::process::Shell;
use crate::run::record::Record;
use crate::system::{end_group, lead_group};

const PATIENCE: Duration = Duration::from_mins(1);

/// Not under a guard, since it may well leave something running: a resume, or a merge. Its output goes to our stderr.
pub fn notify(shell: &Shell, command: &str, record: &Record, reply: &str) -> Result<()> {
    let mut stdin: File = tempfile::tempfile_in(&record.folder.dir).or_else(|_| tempfile::tempfile())?;
    writeln!(stdin, "{}", reply.trim_end())?;
    stdin.rewind()?;
    let (argv, cwd) = (shell.running(command), &record.spec.cwd);
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).env(RUN_ID, &record.spec.id).stdin(stdin).stdout(std::io::stderr());
    let mut child = lead_group(command.current_dir(if cwd.is_dir() { cwd } else { &record.folder.dir })).spawn()?;
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "it ended with {status}");
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    end_group(&mut child);
    bail!("it was stopped after a minute")
}
