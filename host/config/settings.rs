//! The settings in force: the environment over the file over the defaults.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::Environment;
use super::file::{self, Access, File, Launcher, Prices, Worktree};

pub const MAX_CONCURRENCY: usize = 1024;
const LONGEST_FILE: usize = 1 << 20;

#[derive(Debug)]
pub struct Settings {
    pub concurrency: usize,
    /// Unset, it depends on the client.
    pub wait: Option<Wait>,
    /// `None` is no limit.
    pub max_reply_bytes: Option<usize>,
    pub results_dir: Option<PathBuf>,
    /// `None` keeps every run.
    pub keep: Option<Keep>,
    pub agent_idle: Option<Duration>,
    pub max_depth: usize,
    /// A name on PATH, or an absolute path. Unset, it is bash where there is one.
    pub shell: Option<PathBuf>,
    pub detach: bool,
    pub notify: Option<String>,
    pub worktree: Worktree,
    pub launchers: BTreeMap<String, Launcher>,
    agent_args: Args,
    agents: BTreeMap<String, file::Agent>,
    /// The first bad value. The others then hold defaults, good for reading runs but not for starting one.
    problem: Option<String>,
}

/// How long a run that nobody works on stays whole.
#[derive(Debug, Clone, Copy)]
pub struct Keep {
    pub time: Duration,
    /// Only a time that the user chose deletes what was paid for, or is unfinished.
    pub is_chosen: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wait {
    For(Duration),
    Forever,
}

#[derive(Debug, Clone)]
pub enum Args {
    Words(Vec<String>),
    /// Text for a shell to split and expand, and the variable that held it.
    Shell {
        variable: String,
        text: String,
    },
}

#[derive(Debug, Clone)]
pub struct Agent {
    pub name: String,
    /// The setting that switched it off.
    pub disabled_by: Option<String>,
    /// An adapter's name, or the absolute path of a component. Unset, it has the agent's name.
    pub adapter: Option<PathBuf>,
    pub program: Option<PathBuf>,
    /// Every agent's, then its own.
    pub args: [Args; 2],
    pub model: Option<String>,
    pub env: BTreeMap<String, String>,
    pub max_concurrency: Option<usize>,
    pub max_cost_usd: Option<f64>,
    pub max_total_tokens: Option<u64>,
    pub access: Access,
    pub prices: Option<Prices>,
    pub settings: BTreeMap<String, String>,
}

impl Settings {
    /// Reads the file anew, so that a correction needs no restart.
    pub fn load(env: &Environment) -> Self {
        let mut problem = None;
        let file = or_default(read_file(env), &mut problem);
        let concurrency = variable(env, "PAR5_BATCH_SIZE", "a whole number from 1 to 1,024", batch_size);
        let wait = variable(env, "PAR5_WAIT_SECONDS", "seconds or \"forever\"", Wait::parse);
        let reply = variable(env, "PAR5_MAX_REPLY_BYTES", "a whole number", |text| text.parse().ok());
        let reply = or_default(reply, &mut problem).or(file.max_reply_bytes).unwrap_or(16_000);
        Self {
            concurrency: or_default(concurrency, &mut problem).or(file.concurrency).unwrap_or(10),
            wait: or_default(wait, &mut problem).or(file.wait_seconds),
            max_reply_bytes: (reply > 0).then_some(reply),
            results_dir: file.results_dir.map(|dir| from_config(env, &dir)),
            keep: unless_zero(file.keep_days.unwrap_or(14.0) * 86_400.0)
                .map(|time| Keep { time, is_chosen: file.keep_days.is_some() }),
            agent_idle: unless_zero(file.agent_idle_seconds.unwrap_or(300.0)),
            max_depth: file.max_depth.unwrap_or(1),
            shell: file.shell.map(|text| program(env, text)),
            detach: file.detach,
            notify: file.notify.filter(|command| !command.trim().is_empty()),
            worktree: file.worktree,
            launchers: file.launchers,
            agent_args: Args::read(env, "PAR5_AGENT_ARGS", file.agent_args),
            agents: file.agents,
            problem,
        }
    }

    pub fn check(&self) -> Result<()> {
        self.problem.as_ref().map_or(Ok(()), |problem| Err(anyhow!("{problem}")))
    }

    /// The names of the `[agents]` tables.
    pub fn agent_names(&self) -> impl Iterator<Item = &String> {
        self.agents.keys()
    }

    /// An agent that the file does not mention has the defaults.
    pub fn agent(&self, env: &Environment, name: &str) -> Agent {
        let table = self.agents.get(name).cloned().unwrap_or_default();
        let upper = name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let switch = format!("PAR5_DISABLE_{upper}");
        let disabled_by = match env.get(&switch) {
            Some(_) => Some(switch),
            None => (table.enabled == Some(false)).then(|| format!("agents.{name}.enabled in par5.toml")),
        };
        let locate = |text: String, is_path: bool| if is_path { from_config(env, text.as_ref()) } else { text.into() };
        Agent {
            name: name.to_owned(),
            disabled_by,
            adapter: table.adapter.map(|text| {
                let is_path = text.contains('/') || Path::new(&text).extension().is_some_and(|ext| ext == "wasm");
                locate(text, is_path)
            }),
            program: table.program.map(|text| program(env, text)),
            args: [self.agent_args.clone(), Args::read(env, &format!("PAR5_{upper}_ARGS"), table.args)],
            model: table.model,
            env: table.env,
            max_concurrency: table.max_concurrency,
            max_cost_usd: table.max_cost_usd,
            max_total_tokens: table.max_total_tokens.map(|tokens| tokens as u64),
            access: table.access.unwrap_or(Access::Full),
            prices: table.prices,
            settings: table.settings,
        }
    }
}

impl Wait {
    pub(super) fn parse(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("forever") {
            return Some(Self::Forever);
        }
        Duration::try_from_secs_f64(text.parse().ok()?).ok().map(Self::For)
    }
}

impl Args {
    fn read(env: &Environment, variable: &str, from_file: Vec<String>) -> Self {
        env.text(variable).map_or(Self::Words(from_file), |text| Self::Shell { variable: variable.to_owned(), text })
    }
}

fn read_file(env: &Environment) -> Result<File> {
    let Some(path) = &env.config_file else { return Ok(File::default()) };
    let mut bytes = Vec::new();
    match std::fs::File::open(path).and_then(|file| file.take(LONGEST_FILE as u64 + 1).read_to_end(&mut bytes)) {
        Ok(length) if length > LONGEST_FILE => bail!(
            "the settings file {} is over the limit of 1 MiB. Shorten it, or name another with --config or PAR5_CONFIG.",
            path.display()
        ),
        Ok(_) => File::parse(path, &bytes),
        // A home that is missing or closed to us holds no settings. A file that is there must be read.
        Err(_) if !env.config_named && path.symlink_metadata().is_err() => Ok(File::default()),
        // It may be named only to place `adapters/`.
        Err(error) if error.kind() == ErrorKind::NotFound && path.with_file_name("adapters").is_dir() => {
            Ok(File::default())
        }
        Err(error) => bail!(
            "cannot read the settings file {}: {error}. Mend it, or name another with --config or PAR5_CONFIG.",
            path.display()
        ),
    }
}

fn from_config(env: &Environment, path: &Path) -> PathBuf {
    env.resolve(path, env.config_file.as_deref().and_then(Path::parent).unwrap_or(&env.cwd))
}

fn program(env: &Environment, text: String) -> PathBuf {
    if text.contains('/') { from_config(env, text.as_ref()) } else { text.into() }
}

fn or_default<T: Default>(result: Result<T>, problem: &mut Option<String>) -> T {
    result.unwrap_or_else(|error| {
        problem.get_or_insert_with(|| error.to_string());
        T::default()
    })
}

fn variable<T>(env: &Environment, name: &str, expected: &str, parse: fn(&str) -> Option<T>) -> Result<Option<T>> {
    let Some(text) = env.text(name) else { return Ok(None) };
    let error = || anyhow!("{name} is not {expected}. Correct it or unset it, and restart par5-mcp.");
    parse(text.trim()).map(Some).ok_or_else(error)
}

fn batch_size(text: &str) -> Option<usize> {
    text.parse().ok().filter(|size| (1..=MAX_CONCURRENCY).contains(size))
}

pub fn unless_zero(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().filter(|duration| !duration.is_zero())
}
