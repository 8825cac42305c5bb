//! Where a run's processes go: here, or through a wrapper.

use std::ffi::OsString;

use anyhow::{Result, bail};

use crate::config::{self, Environment, Settings};
use crate::process::{Launch, find_program};

pub enum Launcher {
    Local,
    Prefix(Vec<OsString>),
}

impl Launcher {
    pub fn prepare(env: &Environment, settings: &Settings, name: Option<&str>) -> Result<Self> {
        let Some(name) = name else { return Ok(Self::Local) };
        match settings.launchers.get(name) {
            Some(config::Launcher::Prefix(words)) => {
                let setting = format!("launchers.{name}.prefix in par5.toml");
                let program = find_program(words[0].as_ref(), env.search_path(), &setting)?;
                Ok(Self::Prefix([program.into()].into_iter().chain(words[1..].iter().map(Into::into)).collect()))
            }
            Some(config::Launcher::Slurm(_)) => bail!("this build cannot run through Slurm."),
            None if name == "local" => Ok(Self::Local),
            None => bail!("no launcher is named {name:?}. Add [launchers.{name}] to par5.toml, or leave it out."),
        }
    }

    pub fn wrap(&self, launch: Launch) -> Launch {
        match self {
            Self::Local => launch,
            Self::Prefix(prefix) => Launch { argv: [&prefix[..], &launch.argv].concat(), direct: None, ..launch },
        }
    }
}
