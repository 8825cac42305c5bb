//! Where a run's processes go: here, through a wrapper, or to a cluster.

mod allocation;
mod slurm;

use std::ffi::OsString;

use anyhow::{Result, bail};

use crate::config::{Environment, LauncherKind, Settings};
use crate::process::{Launch, Shell, find_program};
use crate::run::launcher::slurm::Slurm;
use crate::run::owner::session::Session;
use crate::run::state::StopReason;

pub enum Launcher {
    Local,
    Prefix(Vec<OsString>),
    Slurm(Box<Slurm>),
}

/// A slot's right to start processes, for one attempt.
pub struct Place<'a> {
    launcher: &'a Launcher,
    slot: usize,
}

impl Launcher {
    pub fn prepare(env: &Environment, settings: &Settings, name: Option<&str>) -> Result<Self> {
        let Some(name) = name else { return Ok(Self::Local) };
        match settings.launchers.get(name).map(|launcher| &launcher.kind) {
            Some(LauncherKind::Prefix(words)) => {
                let setting = format!("launchers.{name}.prefix in par5.toml");
                let program = find_program(words[0].as_ref(), env.search_path(), &setting)?;
                Ok(Self::Prefix([program.into()].into_iter().chain(words[1..].iter().map(Into::into)).collect()))
            }
            Some(LauncherKind::Slurm(options)) => Ok(Self::Slurm(Box::new(Slurm::prepare(env, name, options)?))),
            None if name == "local" => Ok(Self::Local),
            None => bail!("no launcher is named {name:?}. Add [launchers.{name}] to par5.toml, or leave it out."),
        }
    }

    pub fn shell(env: &Environment, settings: &Settings, name: Option<&str>) -> Result<Shell> {
        match name.and_then(|name| settings.launchers.get(name)) {
            Some(launcher) => Ok(Shell::elsewhere(launcher.shell.as_deref().or(settings.shell.as_deref()))),
            None => Shell::here(settings.shell.as_deref(), env.search_path()),
        }
    }

    /// Waits until one of the session's `slots` can start processes. `None` if the run halts first.
    pub fn enter(&self, session: &Session, slot: usize, slots: usize) -> Option<Place<'_>> {
        let entered = if let Self::Slurm(slurm) = self { slurm.enter(session, slot, slots) } else { Ok(true) };
        let entered = entered.map_err(|error| session.halt(StopReason::Error.because(format!("{error:#}")))).ok()?;
        entered.then(|| Place { launcher: self, slot })
    }

    /// The slot must have its place.
    pub fn wrap(&self, slot: usize, launch: Launch) -> Launch {
        match self {
            Self::Local => launch,
            Self::Prefix(prefix) => Launch { argv: [&prefix[..], &launch.argv].concat(), direct: None, ..launch },
            Self::Slurm(slurm) => Launch { route: Some(slurm.route(slot)), ..launch },
        }
    }

    /// Whether an item whose route ended with no word from the node should run again.
    pub fn stranded(&self, slot: usize, index: usize, started: bool, why: &str) -> bool {
        matches!(self, Self::Slurm(slurm) if slurm.stranded(slot, index, started, why))
    }

    /// Gives back what it holds, once the run's processes have ended.
    pub fn close(&self) {
        if let Self::Slurm(slurm) = self {
            slurm.close();
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if let Launcher::Slurm(slurm) = self.launcher {
            slurm.leave(self.slot);
        }
    }
}
