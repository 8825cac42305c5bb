//! One command outside any run, for its output.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::{Ending, Guard, Launch, SHORT_GRACE};

pub struct Captured {
    pub how: Ending,
    pub stdout: Vec<u8>,
    /// Its start.
    pub stderr: String,
}

/// Runs `argv` until it ends, prints `max_output` bytes, or `give_up` says so. Nothing of it is left running.
pub fn capture(
    argv: Vec<OsString>,
    cwd: &Path,
    temp: &Path,
    max_output: u64,
    give_up: &dyn Fn() -> bool,
) -> Result<Captured> {
    let folder = tempfile::Builder::new()
        .prefix("par5-mcp-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir_in(temp)
        .with_context(|| format!("cannot write to {}. Set TMPDIR to a folder with room", temp.display()))?;
    let (stdout, stderr) = (folder.path().join("stdout"), folder.path().join("stderr"));
    let guard = Guard::start(&[], None)?;
    let running =
        guard.launch(Launch { stderr: Some(stderr.clone().into()), max_output, ..Launch::new(argv, cwd, &stdout) });
    let ended = loop {
        match running.wait(Duration::from_millis(50)) {
            Some(ended) => break ended,
            None if give_up() => guard.stop_all(SHORT_GRACE),
            None => {}
        }
    };
    guard.close(SHORT_GRACE);
    match ended.how {
        Ending::Unwritable(why) | Ending::Shortage(why) | Ending::NotStarted(why) => bail!("{why}"),
        Ending::Lost => bail!("the process that watched the command was killed. Try again."),
        how => {
            let mut start = Vec::new();
            File::open(stderr)?.take(4096).read_to_end(&mut start)?;
            let whole = matches!(how, Ending::Exited(_) | Ending::Signalled(_));
            let stdout = if whole { std::fs::read(stdout)? } else { Vec::new() };
            Ok(Captured { how, stdout, stderr: String::from_utf8_lossy(&start).trim().to_owned() })
        }
    }
}
