//! Where a run's processes go: here, through a wrapper, or to a cluster.

mod allocation;
mod share;
mod slurm;

use std::ffi::OsString;

use anyhow::{Result, bail};

use self::slurm::Slurm;
pub use self::slurm::Wish;
use crate::config::{Environment, LauncherKind, Settings};
use crate::process::{Launch, Shell, find_program};

pub enum Launcher {
    Local,
    Prefix(Vec<OsString>),
    Slurm(Box<Slurm>),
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

    pub fn has_seats(&self) -> bool {
        matches!(self, Self::Slurm(_))
    }

    /// Waits for seats, and gives their number.
    pub fn allocate(&self, wish: &Wish) -> Result<usize> {
        if let Self::Slurm(slurm) = self { slurm.allocate(wish) } else { Ok(0) }
    }

    pub fn wrap(&self, seat: Option<usize>, launch: Launch) -> Launch {
        match self {
            Self::Local => launch,
            Self::Prefix(prefix) => Launch { argv: [&prefix[..], &launch.argv].concat(), direct: None, ..launch },
            Self::Slurm(slurm) => {
                Launch { route: Some(slurm.route(seat.expect("a cluster's slot has a seat"))), ..launch }
            }
        }
    }

    /// Gives back what it holds, once the run's processes have ended.
    pub fn close(&self) {
        if let Self::Slurm(slurm) = self {
            slurm.close();
        }
    }
}
