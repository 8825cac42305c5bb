//! An agent made ready for a run: its adapter loaded, its program found, its arguments expanded.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::engine::Engine;
use super::entry::Usage;
use super::scheduler::Budget;
use super::schema::Schema;
use super::spec::{Controls, Spec, Work};
use super::throttle::Throttle;
use crate::adapters::{self, Adapter, Source};
use crate::config::{self, Access, Args, Environment, Settings};
use crate::process::{Ending, ancestors_variable, capture, find_program};
use crate::template::Prompt;

/// How many agents stand between a process and the person.
pub const DEPTH: &str = "PAR5_DEPTH";

pub struct Agent {
    pub config: config::Agent,
    pub adapter: Arc<Adapter>,
    pub prompt: Prompt,
    pub schema: Option<Schema>,
    pub throttle: Arc<Mutex<Throttle>>,
    /// The depth of the processes that it starts.
    pub depth: usize,
    /// What every item's request has in common.
    request: adapters::Request,
}

impl Engine {
    /// The agents that a call may name.
    pub fn agent_names(&self, settings: &Settings) -> Vec<String> {
        let mut names = self.adapters.names();
        let profiles = settings.agent_names().filter(|name| settings.agent(&self.env, name).adapter.is_some());
        let profiles: Vec<_> = profiles.filter(|name| !names.contains(name)).cloned().collect();
        names.extend(profiles);
        names.retain(|name| settings.agent(&self.env, name).disabled_by.is_none());
        names
    }

    pub fn adapter_of(&self, agent: &config::Agent) -> Result<Arc<Adapter>> {
        self.adapters.load(&match &agent.adapter {
            Some(path) if path.is_absolute() => Source::File(path.clone()),
            Some(name) => Source::Name(name.to_string_lossy().into_owned()),
            None => Source::Name(agent.name.clone()),
        })
    }

    pub fn program_of(&self, agent: &config::Agent, adapter: &Adapter) -> Result<String> {
        let setting = format!("agents.{}.program in par5.toml", agent.name);
        let named = agent.program.clone().or(adapter.manifest.program.clone().map(Into::into));
        let named = named.ok_or_else(|| anyhow!("the agent {} has no program. Set {setting}.", agent.name))?;
        let search_path = agent.env.get("PATH").map_or(self.env.search_path(), AsRef::as_ref);
        Ok(find_program(&named, search_path, &setting)?.to_string_lossy().into_owned())
    }

    /// A table that names no agent may be a misspelling of `name`, whose ceilings would then not hold.
    pub(super) fn check_agent_tables(&self, settings: &Settings, name: &str, notes: &mut Vec<String>) -> Result<()> {
        let adapters = self.adapters.names();
        let is_stray =
            |table: &&String| !adapters.contains(table) && settings.agent(&self.env, table).adapter.is_none();
        for table in settings.agent_names().filter(is_stray) {
            let (written, meant) = (table.to_lowercase(), name.to_lowercase());
            ensure!(
                !written.starts_with(&meant) && strsim::damerau_levenshtein(&written, &meant) > meant.len() / 4,
                "[agents.{table}] in par5.toml names no agent. Rename it to {name}, give it an `adapter`, or remove it."
            );
            notes.push(format!("[agents.{table}] in par5.toml names no agent, so it has no effect."));
        }
        Ok(())
    }

    pub(super) fn agent_config(&self, settings: &Settings, name: &str) -> Result<config::Agent> {
        let agent = settings.agent(&self.env, name);
        let names = self.agent_names(settings);
        if names.iter().any(|known| known == name) {
            return Ok(agent);
        }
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

impl Agent {
    /// `None` for a run of commands.
    pub fn prepare(engine: &Engine, settings: &Settings, spec: &Spec, controls: &Controls) -> Result<Option<Self>> {
        let Work::Agent { agent: name, prompt, access, output_schema } = &spec.work else { return Ok(None) };
        let config = engine.agent_config(settings, name)?;
        let depth = depth(&engine.env);
        ensure!(
            depth < settings.max_depth,
            "max_depth is {}, and this server is at depth {depth}: an agent that par5 started may not start more \
             agents. Do the work yourself, or raise max_depth in par5.toml.",
            settings.max_depth
        );
        ensure!(!prompt.trim().is_empty(), "the prompt is empty. Say what to do with {{{{item}}}}.");
        let prompt = Prompt::parse(prompt, &spec.columns)?;
        let schema = output_schema.as_deref().map(Schema::parse).transpose()?;
        let adapter = engine.adapter_of(&config)?;
        let args = config.args.iter().map(|args| expand(args, &engine.env, &spec.cwd)).collect::<Result<Vec<_>>>()?;
        let has_cap = controls.max_cost_usd.or(config.max_cost_usd).is_some()
            || controls.max_total_tokens.or(config.max_total_tokens).is_some();
        let own_first_word = spec.template().split_whitespace().next().is_some_and(|word| !word.contains("{{"));
        let facts = [("par5.capped", has_cap), ("par5.own_first_word", own_first_word)];
        let facts = facts.into_iter().filter(|(_, holds)| *holds).map(|(key, _)| (key.into(), "true".into()));
        let request = adapters::Request {
            program: engine.program_of(&config, &adapter)?,
            prompt: String::new(),
            model: controls.model.clone().or(config.model.clone()).filter(|model| !model.is_empty()),
            args: args.concat(),
            // The ceiling may have been lowered since the run began.
            access: match (*access).min(config.access) {
                Access::ReadOnly => adapters::Access::ReadOnly,
                Access::Edit => adapters::Access::Edit,
                Access::Full => adapters::Access::Full,
            },
            output_schema: schema.as_ref().filter(|_| adapter.reads_output()).map(|schema| schema.text.clone()),
            conversation: None,
            budget_usd: None,
            scratch_dir: String::new(),
            settings: config.settings.clone().into_iter().chain(facts).collect(),
        };
        Ok(Some(Self { throttle: engine.throttle(name), config, adapter, prompt, schema, depth: depth + 1, request }))
    }

    /// The caps in force: the lower of the call's and the settings'. One that cannot be measured is refused.
    pub fn budget(&self, controls: &Controls, notes: &mut Vec<String>) -> Result<Budget> {
        let (name, manifest) = (&self.config.name, &self.adapter.manifest);
        let budget = Budget {
            cost_usd: capped("max_cost_usd", controls.max_cost_usd, self.config.max_cost_usd, notes),
            tokens: capped("max_total_tokens", controls.max_total_tokens, self.config.max_total_tokens, notes),
            ceilings: (self.config.max_cost_usd, self.config.max_total_tokens),
            has_prices: self.config.prices.is_some(),
        };
        let counts_tokens = manifest.reports_tokens && self.adapter.reads_output();
        let knows_cost = manifest.reports_cost && self.adapter.reads_output();
        for (cap, is_set) in
            [("max_cost_usd", budget.cost_usd.is_some() && !knows_cost), ("max_total_tokens", budget.tokens.is_some())]
        {
            ensure!(
                counts_tokens || !is_set,
                "{name} reports no usage, so {cap} cannot be kept. Use max_items instead."
            );
        }
        ensure!(
            budget.cost_usd.is_none() || knows_cost || self.config.prices.is_some(),
            "{name} reports tokens but no cost, so max_cost_usd cannot be kept. Use max_total_tokens, or set \
             agents.{name}.prices in par5.toml."
        );
        Ok(budget)
    }

    pub fn request(&self, mut prompt: String, scratch: &Path) -> adapters::Request {
        if let (Some(schema), false) = (&self.schema, self.adapter.reads_output()) {
            prompt += &format!("\n\nAnswer with only a JSON value that matches this JSON Schema:\n{}", schema.text);
        }
        adapters::Request { prompt, scratch_dir: scratch.to_string_lossy().into_owned(), ..self.request.clone() }
    }

    /// Fills in the cost from `prices` where the CLI gives none.
    pub fn price(&self, reported: &adapters::Usage) -> Usage {
        let cached = reported.cached_tokens.min(reported.input_tokens);
        let computed = self.config.prices.map(|prices| {
            let input = (reported.input_tokens - cached) as f64 * prices.input;
            let output = reported.output_tokens as f64 * prices.output;
            (input + cached as f64 * prices.cached.unwrap_or(prices.input) + output) / 1e6
        });
        Usage {
            input_tokens: reported.input_tokens,
            output_tokens: reported.output_tokens,
            cached_tokens: cached,
            cost_usd: reported.cost_usd.filter(|cost| cost.is_finite() && *cost >= 0.0).or(computed),
        }
    }
}

fn capped<T: PartialOrd + Copy + std::fmt::Display>(
    name: &str,
    asked: Option<T>,
    ceiling: Option<T>,
    notes: &mut Vec<String>,
) -> Option<T> {
    match (asked, ceiling) {
        (Some(asked), Some(ceiling)) if asked > ceiling => {
            notes.push(format!("{name} is {ceiling}, the ceiling in par5.toml, not {asked}."));
            Some(ceiling)
        }
        _ => asked.or(ceiling),
    }
}

fn depth(env: &Environment) -> usize {
    let values = ancestors_variable(DEPTH).into_iter().chain(env.get(DEPTH).map(Into::into));
    values.filter_map(|value| value.to_str()?.parse().ok()).max().unwrap_or(0)
}

/// A variable's text goes through a real shell, once a run, so that quotes, `~`, `$VAR` and `$(…)` mean what they do there.
fn expand(args: &Args, env: &Environment, cwd: &Path) -> Result<Vec<String>> {
    let (variable, text) = match args {
        Args::Words(words) => return Ok(words.clone()),
        Args::Shell { variable, text } => (variable, text),
    };
    let script = format!("set -e; set -- {text}\nfor word do printf '%s\\0' \"$word\"; done");
    let deadline = Instant::now() + Duration::from_secs(20);
    let output = capture(&script, cwd, &env.temp_dir(), 1 << 20, &|| Instant::now() > deadline)
        .with_context(|| format!("cannot expand {variable}"))?;
    let why = if output.how == Ending::Stopped { "it took over 20 s" } else { &output.stderr };
    ensure!(
        output.how == Ending::Exited(0),
        "{variable} is not one line of shell words ({why}). Correct its quoting, and restart par5-mcp."
    );
    Ok(String::from_utf8_lossy(&output.stdout).split_terminator('\0').map(str::to_owned).collect())
}
