//! The agents that there are: their names, adapters and programs.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::adapters::{Adapter, Registry, Source};
use crate::config::{self, Environment, Settings};
use crate::process::{Ending, capture, find_program};

#[derive(Clone, Copy)]
pub struct Agents<'a> {
    pub env: &'a Environment,
    pub adapters: &'a Registry,
    pub settings: &'a Settings,
}

impl Agents<'_> {
    /// The agents that are offered.
    pub fn names(&self) -> Vec<String> {
        let mut names = self.enabled();
        names.retain(|name| {
            let agent = self.settings.agent(self.env, name);
            agent.adapter.is_some() || !self.adapters.is_optional(name) || self.find(&agent, Some(name)).is_ok()
        });
        names
    }

    /// The agents that a call may name. One that is not offered then fails for want of its program, and says so.
    fn enabled(&self) -> Vec<String> {
        let mut names = self.adapters.names();
        let profiles = self.settings.agent_names().filter(|name| self.settings.agent(self.env, name).adapter.is_some());
        let profiles: Vec<_> = profiles.filter(|name| !names.contains(name)).cloned().collect();
        names.extend(profiles);
        names.retain(|name| self.settings.agent(self.env, name).disabled_by.is_none());
        names
    }

    pub fn adapter_of(&self, agent: &config::Agent) -> Result<Arc<Adapter>> {
        let adapter = self.adapters.load(&match &agent.adapter {
            Some(path) if path.is_absolute() => Source::File(path.clone()),
            Some(name) => Source::Name(name.to_string_lossy().into_owned()),
            None => Source::Name(agent.name.clone()),
        })?;
        Ok(Arc::new(adapter.given(|key| agent.settings.contains_key(key))))
    }

    pub fn program_of(&self, agent: &config::Agent, adapter: &Adapter) -> Result<String> {
        self.find(agent, adapter.manifest.program.as_ref())
    }

    fn find(&self, agent: &config::Agent, default: Option<&String>) -> Result<String> {
        let setting = format!("agents.{}.program in par5.toml", agent.name);
        let named = agent.program.clone().or(default.map(Into::into));
        let named = named.ok_or_else(|| anyhow!("the agent {} has no program. Set {setting}.", agent.name))?;
        let search_path = agent.env.get("PATH").map_or(self.env.search_path(), AsRef::as_ref);
        Ok(find_program(&named, search_path, &setting)?.to_string_lossy().into_owned())
    }

    /// The first line of what the program says to `--version`, if it takes that.
    pub fn version_of(&self, program: &str) -> Result<Option<String>> {
        let (deadline, temp) = (Instant::now() + Duration::from_secs(20), self.env.temp_dir());
        // A program that knows no such flag may set to work, so it gets a folder with nothing in it.
        let folder = tempfile::tempdir_in(&temp)
            .with_context(|| format!("cannot write to {}. Set TMPDIR to a folder with room", temp.display()))?;
        let command = vec![program.into(), "--version".into()];
        let output = capture(command, folder.path(), &temp, 1 << 20, &|| Instant::now() > deadline)?;
        let first = String::from_utf8_lossy(output.stdout.trim_ascii()).lines().next().map(|line| line.trim().into());
        Ok(first.filter(|_| output.how == Ending::Exited(0)))
    }

    /// A table that names no agent may be a misspelling of `name`, whose ceilings would then not hold.
    pub fn check_tables(&self, name: &str, notes: &mut Vec<String>) -> Result<()> {
        let adapters = self.adapters.names();
        let is_stray =
            |table: &&String| !adapters.contains(table) && self.settings.agent(self.env, table).adapter.is_none();
        for table in self.settings.agent_names().filter(is_stray) {
            let (written, meant) = (table.to_lowercase(), name.to_lowercase());
            ensure!(
                !written.starts_with(&meant) && strsim::damerau_levenshtein(&written, &meant) > meant.len() / 4,
                "[agents.{table}] in par5.toml names no agent. Rename it to {name}, give it an `adapter`, or remove it."
            );
            notes.push(format!("[agents.{table}] in par5.toml names no agent, so it has no effect."));
        }
        Ok(())
    }

    pub fn config(&self, name: &str) -> Result<config::Agent> {
        let agent = self.settings.agent(self.env, name);
        if self.enabled().iter().any(|known| known == name) {
            return Ok(agent);
        }
        let names = self.names();
        let others = if names.is_empty() { "No agent is enabled".into() } else { format!("Use {}", names.join(", ")) };
        if let Some(switch) = agent.disabled_by {
            bail!("the agent {name} is switched off by {switch}. {others}.");
        }
        let folder = self.env.adapters_dir().unwrap_or_else(|| "adapters".into());
        bail!(
            "no agent is named {name:?}. {others}; or add it, as a .wasm file in {} or an [agents] table with an \
             `adapter` in par5.toml.{}",
            folder.display(),
            self.env.unread_config().map(|hint| format!(" {hint}")).unwrap_or_default()
        )
    }
}
