//! A program that holds something outside this machine, and must give it back however the server ends.
//!
//! A guard will not do: it follows TERM with KILL, and a killed `salloc` leaves its job running.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

/// Runs its arguments, and sends TERM from the end of stdin until they are gone: one is not enough for an `salloc` that
/// has not yet heard its job's id. USR1 says that the program now watches stdin itself, and must get no signal:
/// `salloc` 22.05 can spin for ever if TERM comes just as its command exits. The KILL is for when that happens anyway.
const KEEPER: &str = r#"
trap 'wait; exit' USR1
exec 3<&0
PAR5_KEEPER=$$ "$@" <&3 3<&- &
exec >/dev/null 2>&1
read -r _
trap '' USR1
tries=60
while kill -TERM $!; do
    sleep 1
    [ $((tries -= 1)) -gt 0 ] || kill -KILL $!
done
"#;
/// How long to wait for the program to let go. The keeper goes on without us.
const PATIENCE: Duration = Duration::from_secs(3);

/// Dropping it ends the program's stdin, and then the program, unless that has sent USR1 to `$PAR5_KEEPER`.
pub struct Tether {
    /// Of its stdout and stderr together. They end when it does.
    pub lines: Receiver<String>,
    stdin: Option<ChildStdin>,
}

impl Tether {
    /// It gets our environment `without` those variables.
    pub fn start(argv: &[OsString], cwd: &Path, without: &[OsString]) -> io::Result<Self> {
        let (output, writer) = io::pipe()?;
        let mut shell = Command::new("/bin/sh");
        for name in without {
            shell.env_remove(name);
        }
        let mut keeper = shell
            .args(["-c", KEEPER, "par5-keeper"])
            .args(argv)
            .current_dir(cwd)
            // Out of reach of a signal to the server's group.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        // It holds the pipe, whose end says that the program has gone.
        drop(shell);
        let stdin = keeper.stdin.take();
        let (sender, lines) = channel();
        std::thread::Builder::new().name("tether".into()).spawn(move || {
            for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
                let _ = sender.send(String::from_utf8_lossy(&line).into_owned());
            }
            drop(sender);
            let _ = keeper.wait();
        })?;
        Ok(Self { lines, stdin })
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        self.stdin = None;
        let deadline = Instant::now() + PATIENCE;
        while self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())).is_ok() {}
    }
}
