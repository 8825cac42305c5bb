//! Calls to the `git` program that depend on no inherited state, ask nothing and run no hook.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::process::{Ending, Launch, Runner};
use crate::system::OsStrExt;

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

const IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "par5-mcp"),
    ("GIT_AUTHOR_EMAIL", "par5-mcp@localhost"),
    ("GIT_COMMITTER_NAME", "par5-mcp"),
    ("GIT_COMMITTER_EMAIL", "par5-mcp@localhost"),
];

const ENVIRONMENT: [(&str, &str); 6] = [
    ("GIT_OPTIONAL_LOCKS", "0"),
    // A partial clone fetches while it checks out.
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", "false"),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
    ("LANGUAGE", "en"),
];

const SETTINGS: [&str; 12] = [
    "core.hooksPath=/dev/null",
    // Hooks that the settings define are in no folder.
    "hook.post-checkout.enabled=false",
    "hook.post-index-change.enabled=false",
    "hook.reference-transaction.enabled=false",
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
#[derive(Clone)]
pub struct Git {
    folder: PathBuf,
    repository: Option<PathBuf>,
    index: Option<PathBuf>,
    objects: Option<PathBuf>,
    settings: Vec<&'static str>,
    identity: &'static [(&'static str, &'static str)],
    calls: Calls,
}

/// How git is started.
#[derive(Clone)]
pub struct Calls {
    pub runner: Runner,
    /// Holds the output of each call in flight.
    pub folder: PathBuf,
}

struct Output {
    code: i32,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

/// Git ran to its end, and would not do what it was asked.
#[derive(Debug)]
pub struct Refusal {
    name: String,
    pub reason: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "git {} failed: {}", self.name, self.reason)
    }
}

impl std::error::Error for Refusal {}

pub struct Call<'a> {
    git: &'a Git,
    name: String,
    launch: Launch,
}

impl Git {
    /// Lets git find the repository that holds `folder`.
    pub fn discover(folder: &Path, calls: &Calls) -> Self {
        let (repository, index, objects, settings) = Default::default();
        Self { folder: folder.into(), repository, index, objects, settings, identity: &IDENTITY, calls: calls.clone() }
    }

    /// Names the repository outright, so that a damaged `.git` cannot lead git to one further up.
    pub fn at(root: &Path, git_dir: &Path, calls: &Calls) -> Self {
        Self { repository: Some(git_dir.into()), ..Self::discover(root, calls) }
    }

    pub fn with_index(&self, index: &Path) -> Self {
        Self { index: Some(index.into()), ..self.clone() }
    }

    /// Reads and writes objects there, in place of the repository's own folder.
    pub fn with_objects(&self, objects: &Path) -> Self {
        Self { objects: Some(objects.into()), ..self.clone() }
    }

    pub fn with_settings(&self, settings: &[&'static str]) -> Self {
        Self { settings: [&self.settings, settings].concat(), ..self.clone() }
    }

    /// With the identity that the user has set, in place of ours.
    pub fn as_user(&self) -> Self {
        Self { identity: &[], ..self.with_settings(&["user.useConfigOnly=true", "i18n.commitEncoding=UTF-8"]) }
    }

    pub fn call(&self, args: &[&str]) -> Call<'_> {
        self.call_with(&[], args)
    }

    pub fn call_with(&self, settings: &[&OsStr], args: &[&str]) -> Call<'_> {
        let removed = REPOSITORY_VARIABLES.iter().chain(&BEHAVIOUR_VARIABLES).map(|name| (name.into(), None));
        let set = ENVIRONMENT.iter().chain(self.identity).map(|(name, value)| (name.into(), Some(value.into())));
        let mut env: Vec<_> = removed.chain(set).collect();
        let work_tree = self.repository.as_ref().map(|_| &self.folder);
        let places = [
            ("GIT_DIR", self.repository.as_ref()),
            ("GIT_WORK_TREE", work_tree),
            ("GIT_INDEX_FILE", self.index.as_ref()),
            ("GIT_OBJECT_DIRECTORY", self.objects.as_ref()),
        ];
        env.extend(places.map(|(name, path)| (name.into(), path.map(Into::into))));
        let settings = SETTINGS.iter().chain(&self.settings).map(OsStr::new).chain(settings.iter().copied());
        let argv = ["git".into()].into_iter().chain(settings.flat_map(|setting| ["-c".into(), setting.to_owned()]));
        let argv = argv.chain(args.iter().map(OsString::from)).collect();
        let launch = Launch { env, max_output: u64::MAX, ..Launch::new(argv, &self.folder, Path::new("")) };
        Call { git: self, name: args[0].into(), launch }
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
        self.launch.argv.extend(args.into_iter().map(|argument| argument.as_ref().into()));
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.launch.stdin = Some(input.into());
        self
    }

    /// The input for `-z --stdin`.
    pub fn input_paths(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        self.input(joined(paths))
    }

    pub fn stdout(mut self, file: &Path) -> Self {
        self.launch.stdout = file.into();
        self
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        let name = self.name.clone();
        let output = self.output()?;
        if output.code != 0 {
            return Err(failure(&name, &output));
        }
        Ok(output.stdout)
    }

    /// For a listing. Git only warns of a folder that it may not read, and leaves its files out.
    pub fn complete(self) -> Result<Vec<u8>> {
        let name = self.name.clone();
        let output = self.output()?;
        let is_denied = |line: &[u8]| has(line, "Permission denied") && !has(line, "unable to access");
        if output.code != 0 || output.stderr.split(|byte| *byte == b'\n').any(is_denied) {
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
        match output.code {
            code @ (0 | 1) => Ok((code == 0, output.stdout)),
            _ => Err(failure(&name, &output)),
        }
    }

    /// Waits out a shortage of processes or descriptors, which other slots will relieve.
    fn output(self) -> Result<Output> {
        let deadline = Instant::now() + Duration::from_secs(30);
        let (name, folder) = (&self.name, &self.git.folder);
        loop {
            let (how, stdout, stderr) = self.try_output()?;
            let is_short = matches!(how, Ending::Shortage(_))
                || (how != Ending::Exited(0) && SHORTAGES.iter().any(|sign| has(&stderr, sign)));
            match how {
                _ if is_short && Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(fastrand::u64(20..100)));
                }
                Ending::Exited(code) => return Ok(Output { code, stdout, stderr }),
                Ending::Signalled(signal) => bail!("git {name} failed: signal {signal}"),
                Ending::NotStarted(_) if !folder.is_dir() => bail!("the folder {} is gone.", folder.display()),
                Ending::NotStarted(why) => bail!("worktrees need git on the server's PATH ({why}). Install it."),
                Ending::Shortage(why) | Ending::Unwritable(why) => bail!(why),
                Ending::Silent => bail!(
                    "git {name} made no progress within the time limit. Mend the git filter that hangs, or raise \
                     timeout_seconds."
                ),
                _ => bail!("git {name} was stopped."),
            }
        }
    }

    fn try_output(&self) -> Result<(Ending, Vec<u8>, Vec<u8>)> {
        let Calls { runner, folder } = &self.git.calls;
        let stem = folder.join(uuid::Uuid::new_v4().to_string());
        let [stdout, stderr] = ["out", "err"].map(|kind| stem.with_extension(kind));
        let (mut launch, is_captured) = (self.launch.clone(), self.launch.stdout.is_empty());
        launch.stderr = Some(stderr.clone().into());
        if is_captured {
            launch.stdout = stdout.clone().into();
        }
        let ended = runner(launch);
        let take = |path: &Path, has_bytes: bool| {
            let bytes = if has_bytes { fs::read(path) } else { Ok(Vec::new()) };
            fs::remove_file(path).ok();
            bytes.with_context(|| format!("cannot read {}", path.display()))
        };
        Ok((ended.how, take(&stdout, is_captured && ended.stdout_bytes > 0)?, take(&stderr, ended.stderr_bytes > 0)?))
    }
}

fn has(output: &[u8], text: &str) -> bool {
    memchr::memmem::find(output, text.as_bytes()).is_some()
}

fn failure(name: &str, output: &Output) -> anyhow::Error {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let reason = |line: &str| line.strip_prefix("error: ").or_else(|| line.strip_prefix("fatal: ")).map(String::from);
    let reason = stderr.split(['\n', '\r']).find_map(reason).or_else(|| stderr.lines().next().map(String::from));
    Refusal { name: name.into(), reason: reason.unwrap_or_else(|| format!("exit {}", output.code)) }.into()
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
