//! The shell that runs commands, checks, set-up and list commands.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::Result;

use super::find_program;

/// Debian's bash would read `~/.bashrc` when it finds itself under sshd.
const NO_STARTUP_FILE: &str = "--norc";
const BASH_OR_SH: &str = r#"command -v bash >/dev/null 2>&1 && exec bash --norc "$@"; exec sh "$@""#;

#[derive(Debug, Clone)]
pub struct Shell {
    /// The words before `-c TEXT`.
    words: Vec<OsString>,
    /// For `$0`, with which the shell begins its complaints. A path would make each of them longer.
    name: Option<&'static str>,
}

impl Shell {
    /// On this machine: the one that the settings name, else bash, else `sh`.
    pub fn here(named: Option<&Path>, search_path: &OsStr) -> Result<Self> {
        let find = |program: &Path| find_program(program, search_path, "`shell` in par5.toml");
        if let Some(named) = named {
            return Ok(Self { words: vec![find(named)?.into()], name: None });
        }
        // A client may give us a PATH with no shell on it.
        let usual = |name: &str| find(name.as_ref()).or_else(|_| find(&Path::new("/bin").join(name)));
        Ok(match usual("bash") {
            Ok(bash) => Self { words: vec![bash.into(), NO_STARTUP_FILE.into()], name: Some("bash") },
            Err(_) => Self { words: vec![usual("sh")?.into()], name: Some("sh") },
        })
    }

    /// The same behind a launcher, where only a process on the far side can tell what is installed.
    pub fn elsewhere(named: Option<&Path>) -> Self {
        let usual = || ["sh", "-c", BASH_OR_SH, "sh"].map(Into::into).to_vec();
        Self { words: named.map_or_else(usual, |named| vec![named.into()]), name: None }
    }

    pub fn running(&self, text: impl Into<OsString>) -> Vec<OsString> {
        self.words.iter().cloned().chain(["-c".into(), text.into()]).chain(self.name.map(Into::into)).collect()
    }

    /// Exits with 1 or 2 if `text` has a syntax error, and runs none of it.
    pub fn parsing(&self, text: &str) -> Vec<OsString> {
        self.words.iter().cloned().chain(["-n", "-c", text].into_iter().chain(self.name).map(Into::into)).collect()
    }
}
