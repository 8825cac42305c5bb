//! An agent's CLI made ready for a run: its adapter loaded, its program found, its arguments expanded.

use std::path::Path;

use anyhow::{Result, ensure};

use super::Agents;
use super::args::Arguments;
use crate::adapters::{self, Adapter, Version};
use crate::config;
use crate::run::schedule::Allowance;
use crate::run::state::{Cap, Controls, Usage};

pub struct Cli {
    pub config: config::Agent,
    pub adapter: Adapter,
    pub(super) program: String,
    pub(super) version: Option<Version>,
    pub(super) args: Arguments,
}

impl Cli {
    pub fn prepare(agents: Agents, name: &str, cwd: &Path, notes: &mut Vec<String>) -> Result<Self> {
        let config = agents.config(name)?;
        let args = Arguments::resolve(&config.args, agents.env, cwd)?;
        let adapter = agents.adapter_of(&config)?.hiding(args.secrets());
        let program = agents.program_of(&config, &adapter)?;
        let version = adapter.declared.reads_version.then(|| agents.version_of(&program)).transpose()?.flatten();
        let version = version.and_then(|text| Version::find(&text));
        if let Some((version, oldest)) = version.zip(adapter.declared.oldest_version) {
            ensure!(
                version >= oldest,
                "{program} is version {version}, and the oldest that works is {oldest}. Update it."
            );
        }
        agents.check_tables(name, notes)?;
        Ok(Self { config, adapter, program, version, args })
    }

    pub fn counts_tokens(&self) -> bool {
        self.adapter.manifest.reports_tokens && self.adapter.reads_output()
    }

    /// Whether the call or the settings cap it in that way.
    pub fn is_capped(&self, cap: Cap, controls: &Controls) -> bool {
        asked(cap, controls).or(self.ceiling(cap)).is_some()
    }

    /// Its own ceilings. A cap on it that cannot be measured is refused.
    pub fn ceilings(&self, controls: &Controls, notes: &mut Vec<String>) -> Result<Vec<Allowance>> {
        let name = &self.config.name;
        let knows_cost = self.adapter.manifest.reports_cost && self.adapter.reads_output();
        let mut ceilings = Vec::new();
        for cap in Cap::ALL.into_iter().filter(|cap| self.is_capped(*cap, controls)) {
            let (word, is_known) = (cap.name(), cap == Cap::MaxCostUsd && knows_cost);
            ensure!(
                is_known || self.counts_tokens(),
                "the agent {name} reports no usage, so {word} cannot be kept. Leave it out, and limit a run with max_items."
            );
            ensure!(
                is_known || cap != Cap::MaxCostUsd || self.config.prices.is_some(),
                "the agent {name} reports tokens but no cost, so max_cost_usd cannot be kept. Use max_total_tokens, or set \
                 agents.{name}.prices in par5.toml."
            );
            let Some(amount) = self.ceiling(cap) else { continue };
            let above = asked(cap, controls).filter(|asked| *asked > amount);
            notes.extend(
                above.map(|asked| format!("{word} is {amount}, the ceiling in par5.toml for {name}, not {asked}.")),
            );
            ceilings.push(Allowance { cap, amount, agent: Some(name.clone()) });
        }
        Ok(ceilings)
    }

    fn ceiling(&self, cap: Cap) -> Option<f64> {
        match cap {
            Cap::MaxCostUsd => self.config.max_cost_usd,
            Cap::MaxTotalTokens => self.config.max_total_tokens.map(|tokens| tokens as f64),
        }
    }

    /// The command line and the stdin that a dry run shows.
    pub fn show(&self, request: &adapters::Request) -> Result<(String, Option<String>)> {
        let (process, _) =
            self.adapter.start(&adapters::Request { args: self.args.typed.clone(), ..request.clone() })?;
        let words = [&process.program].into_iter().chain(&process.args).map(|word| self.args.show(word));
        Ok((words.collect::<Vec<_>>().join(" "), process.stdin))
    }

    /// What expanding its arguments brought in.
    pub fn secrets(&self) -> Vec<String> {
        self.args.secrets()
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

pub fn asked(cap: Cap, controls: &Controls) -> Option<f64> {
    match cap {
        Cap::MaxCostUsd => controls.max_cost_usd,
        Cap::MaxTotalTokens => controls.max_total_tokens.map(|tokens| tokens as f64),
    }
}
