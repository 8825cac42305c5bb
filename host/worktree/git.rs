//! Calls to the `git` program that depend on no inherited state, ask nothing and run no hook.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{ErrorKind, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::system::{OsStrExt, is_shortage};

/// `merge-tree --write-tree` came with this version.
const MINIMUM_VERSION: (u32, u32) = (2, 38);

/// What a server started from a hook or an alias inherits, and what would point git at the user's own checkout.
pub const REPOSITORY_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
    "GIT_PREFIX",
];

const BEHAVIOUR_VARIABLES: [&str; 9] = [
    "GIT_ATTR_SOURCE",
    "GIT_AUTHOR_DATE",
    "GIT_COMMITTER_DATE",
    "GIT_DIFF_OPTS",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
];

const ENVIRONMENT: [(&str, &str); 10] = [
    ("GIT_AUTHOR_NAME", "par5-mcp"),
    ("GIT_AUTHOR_EMAIL", "par5-mcp@localhost"),
    ("GIT_COMMITTER_NAME", "par5-mcp"),
    ("GIT_COMMITTER_EMAIL", "par5-mcp@localhost"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    // A partial clone fetches while it checks out.
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", "false"),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
    ("LANGUAGE", "en"),
];

const SETTINGS: [&str; 9] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "index.sparse=false",
    "gc.auto=0",
    "submodule.recurse=false",
];

/// How git says that it could not start a process or a thread of its own.
const SHORTAGES: [&str; 2] = ["cannot fork", "Resource temporarily unavailable"];

/// Where git runs, and on which index.
#[derive(Clone, Debug)]
pub struct Git {
    folder: PathBuf,
    repository: Option<PathBuf>,
    index: Option<PathBuf>,
    /// Holds one locked file for each call in flight: see `wait_for_orphans`.
    calls: PathBuf,
}

pub struct Call<'a> {
    git: &'a Git,
    name: String,
    command: Command,
    input: Vec<u8>,
}

impl Git {
    /// Lets git find the repository that holds `folder`.
    pub fn discover(folder: &Path, calls: &Path) -> Self {
        Self { folder: folder.into(), repository: None, index: None, calls: calls.into() }
    }

    /// Names the repository outright, so that a damaged `.git` cannot lead git to one further up.
    pub fn at(root: &Path, git_dir: &Path, calls: &Path) -> Self {
        Self { repository: Some(git_dir.into()), ..Self::discover(root, calls) }
    }

    pub fn with_index(&self, index: &Path) -> Self {
        Self { index: Some(index.into()), ..self.clone() }
    }

    pub fn call(&self, args: &[&str]) -> Call<'_> {
        self.call_with(&[], args)
    }

    pub fn call_with(&self, settings: &[&OsStr], args: &[&str]) -> Call<'_> {
        let mut command = Command::new("git");
        // In a group of its own, git is spared the Ctrl-C after which an item's work still has to be saved.
        command.current_dir(&self.folder).process_group(0).envs(ENVIRONMENT).stdout(Stdio::piped());
        for name in REPOSITORY_VARIABLES.iter().chain(&BEHAVIOUR_VARIABLES) {
            command.env_remove(name);
        }
        if let Some(git_dir) = &self.repository {
            command.env("GIT_DIR", git_dir).env("GIT_WORK_TREE", &self.folder);
        }
        if let Some(index) = &self.index {
            command.env("GIT_INDEX_FILE", index);
        }
        for setting in SETTINGS.iter().map(OsStr::new).chain(settings.iter().copied()) {
            command.arg("-c").arg(setting);
        }
        command.args(args);
        Call { git: self, name: args[0].into(), command, input: Vec::new() }
    }

    pub fn commit(&self, tree: &str, parent: &str, message: &str) -> Result<String> {
        self.call(&["commit-tree", "--no-gpg-sign", "-p", parent, "-m", message, tree]).text()
    }

    pub fn require_version(&self) -> Result<()> {
        let text = self.call(&["version"]).text()?;
        let mut numbers = text.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok());
        let (major, minor) = MINIMUM_VERSION;
        ensure!(
            numbers.next().zip(numbers.next()).is_some_and(|version| version >= MINIMUM_VERSION),
            "worktrees need git {major}.{minor} or newer, and this is {text}. Upgrade git."
        );
        Ok(())
    }
}

impl Call<'_> {
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// The input for `-z --stdin`.
    pub fn input_paths(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        self.input(joined(paths))
    }

    pub fn stdout(mut self, file: File) -> Self {
        self.command.stdout(file);
        self
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        let name = self.name.clone();
        let output = self.output()?;
        if !output.status.success() {
            return Err(failure(&name, &output));
        }
        Ok(output.stdout)
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end().into())
    }

    /// One path, on a line.
    pub fn path(self) -> Result<PathBuf> {
        let line = self.bytes()?;
        Ok(path(line.strip_suffix(b"\n").unwrap_or(&line)))
    }

    /// The output of `-z`.
    pub fn paths(self) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.bytes()?).map(path).collect())
    }

    /// For commands that say "no" by exiting with 1.
    pub fn answer(self) -> Result<(bool, Vec<u8>)> {
        let name = self.name.clone();
        let output = self.output()?;
        match output.status.code() {
            Some(code @ (0 | 1)) => Ok((code == 0, output.stdout)),
            _ => Err(failure(&name, &output)),
        }
    }

    /// Waits out a shortage of processes or descriptors, which other slots will relieve.
    fn output(mut self) -> Result<Output> {
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            let result = self.try_output();
            let is_short = match &result {
                Ok(output) => !output.status.success() && SHORTAGES.iter().any(|sign| has(&output.stderr, sign)),
                Err(error) => error.downcast_ref().is_some_and(is_shortage),
            };
            if !is_short || Instant::now() > deadline {
                return result;
            }
            std::thread::sleep(Duration::from_millis(fastrand::u64(20..100)));
        }
    }

    fn try_output(&mut self) -> Result<Output> {
        let calls = &self.git.calls;
        let mut stdin = tempfile::NamedTempFile::new_in(calls)
            .and_then(|mut file| file.write_all(&self.input).and_then(|()| file.rewind()).map(|()| file))
            .with_context(|| format!("cannot write in {}", calls.display()))?;
        // Where files cannot be locked, only the wait for orphans is lost.
        stdin.as_file_mut().lock().ok();
        match self.command.stdin(stdin.as_file().try_clone()?).stderr(Stdio::piped()).output() {
            Err(_) if !self.git.folder.is_dir() => bail!("the folder {} is gone.", self.git.folder.display()),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("worktrees need git, which is not on the server's PATH. Install it.")
            }
            output => output.context("cannot start git"),
        }
    }
}

fn has(output: &[u8], text: &str) -> bool {
    memchr::memmem::find(output, text.as_bytes()).is_some()
}

fn failure(name: &str, output: &Output) -> anyhow::Error {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let reason = |line: &str| line.strip_prefix("error: ").or_else(|| line.strip_prefix("fatal: ")).map(String::from);
    let reason = stderr.lines().find_map(reason).or_else(|| stderr.lines().next().map(String::from));
    anyhow!("git {name} failed: {}", reason.unwrap_or_else(|| output.status.to_string()))
}

/// Git outlives a server that is killed, and goes on writing. Its stdin is a locked file, so the lock ends with it.
pub fn wait_for_orphans(calls: &Path) -> Result<()> {
    let deadline = Instant::now() + Duration::from_mins(1);
    for entry in fs::read_dir(calls)? {
        let path = entry?.path();
        let Ok(file) = File::open(&path) else { continue };
        while matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            ensure!(Instant::now() < deadline, "a git command of this run is still at work. Try again when it ends.");
            std::thread::sleep(Duration::from_millis(10));
        }
        fs::remove_file(path)?;
    }
    Ok(())
}

pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

/// What `fields` splits.
pub fn joined(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat()).collect()
}

pub fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Splits `WORDS<tab>PATH`, as `ls-files --stage` and `merge-tree` print it.
pub fn staged(record: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b'\t', record).map_or((record, &[]), |tab| (&record[..tab], &record[tab + 1..]))
}
