//! An agent made ready for a run: its adapter loaded, its program found, its arguments expanded.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::Agents;
use super::args::Arguments;
use super::briefing::Briefing;
use super::schema::Schema;
use crate::adapters::{self, Adapter, Version};
use crate::config::{self, Access};
use crate::lists::Row;
use crate::run::schedule::Budget;
use crate::run::state::{Controls, Spec, Usage, Work};
use crate::template::Prompt;
use crate::worktree::Mapping;

/// How many agents stand between a process and the person.
pub const DEPTH: &str = "PAR5_DEPTH";

pub struct Agent {
    pub config: config::Agent,
    pub adapter: Arc<Adapter>,
    prompt: Prompt,
    /// The prompt as it was written, and the list's columns.
    source: (String, Vec<String>),
    args: Arguments,
    briefing: Briefing,
    pub schema: Option<Schema>,
    /// The depth of the processes that it starts.
    pub depth: usize,
    /// What every item's request has in common.
    request: adapters::Request,
}

impl Agent {
    /// `None` for a run of commands.
    pub fn prepare(
        agents: Agents,
        spec: &Spec,
        controls: &Controls,
        depth: usize,
        notes: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        let Agents { env, settings, .. } = agents;
        let Work::Agent { agent: name, prompt, access, output_schema } = &spec.work else { return Ok(None) };
        let config = agents.config(name)?;
        ensure!(
            depth < settings.max_depth,
            "max_depth is {}, and this server is at depth {depth}: an agent that par5 started may not start more \
             agents. Do the work yourself, or raise max_depth in par5.toml.",
            settings.max_depth
        );
        ensure!(!prompt.trim().is_empty(), "the prompt is empty. Say what to do with {{{{item}}}}.");
        let prompt = Prompt::parse(prompt, &spec.columns)?;
        let schema = output_schema.as_deref().map(Schema::parse).transpose()?;
        let args = Arguments::resolve(&config.args, env, &spec.cwd)?;
        let adapter = Arc::new(agents.adapter_of(&config)?.hiding(args.secrets()));
        let program = agents.program_of(&config, &adapter)?;
        let version = adapter.declared.reads_version.then(|| agents.version_of(&program)).transpose()?.flatten();
        let version = version.and_then(|text| Version::find(&text));
        if let Some((version, oldest)) = version.zip(adapter.declared.oldest_version) {
            ensure!(
                version >= oldest,
                "{program} is version {version}, and the oldest that works is {oldest}. Update it."
            );
        }
        // The ceiling may have been lowered since the run began.
        let allowed = (*access).min(config.access);
        ensure!(
            allowed != Access::None || adapter.declared.has_access_none,
            "{name} cannot run without tools, so access none cannot be kept. Use read_only, or another agent."
        );
        let briefing = Briefing::new(&adapter.declared, &config, env, &spec.cwd, allowed != Access::Full);
        let has_cap = controls.max_cost_usd.or(config.max_cost_usd).is_some()
            || controls.max_total_tokens.or(config.max_total_tokens).is_some();
        let own_first_word = spec.template().split_whitespace().next().is_some_and(|word| !word.contains("{{"));
        let facts = [
            ("par5.capped", has_cap),
            ("par5.own_first_word", own_first_word),
            ("par5.no_tools", allowed == Access::None),
        ];
        let facts = facts.into_iter().filter(|(_, holds)| *holds).map(|(key, _)| (key.into(), "true".into()));
        let facts = facts.chain(version.map(|version| ("par5.version".into(), version.to_string())));
        let request = adapters::Request {
            program,
            prompt: String::new(),
            model: controls.model.clone().or(config.model.clone()).filter(|model| !model.is_empty()),
            args: args.expanded.clone(),
            access: match allowed {
                Access::None | Access::ReadOnly => adapters::Access::ReadOnly,
                Access::Edit => adapters::Access::Edit,
                Access::Full => adapters::Access::Full,
            },
            output_schema: schema.as_ref().filter(|_| adapter.reads_output()).map(|schema| schema.text.clone()),
            conversation: None,
            budget_usd: None,
            scratch_dir: String::new(),
            settings: config.settings.clone().into_iter().chain(facts).collect(),
        };
        agents.check_tables(name, notes)?;
        if spec.total > 1 && prompt.is_constant() {
            notes.push("The prompt has no {{item}}, so every agent gets the same text.".into());
        }
        if *access > config.access {
            notes.push(format!("access is now {}, the ceiling in par5.toml.", config.access.name()));
        }
        let source = (spec.template().into(), spec.columns.clone());
        Ok(Some(Self { config, adapter, prompt, source, args, briefing, schema, depth: depth + 1, request }))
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

    /// `folder` is where the item works, and `feedback` is why an earlier attempt was not accepted.
    pub fn request(
        &self,
        row: &Row,
        folder: &Path,
        feedback: Option<&str>,
        scratch: &Path,
        mapping: Option<&Mapping>,
    ) -> Result<adapters::Request> {
        let pointed =
            mapping.map(|mapping| Prompt::parse(&mapping.point_text(&self.source.0), &self.source.1)).transpose()?;
        let (mut prompt, own_at_signs) = pointed.as_ref().unwrap_or(&self.prompt).render(row, folder)?;
        if let Some(feedback) = feedback {
            let feedback = mapping.map_or_else(|| feedback.into(), |mapping| mapping.point_text(feedback));
            prompt += &format!(
                "\n\nAn earlier attempt at this task was not accepted. Its changes are still in place: carry on from \
                 them, and fix what follows.\n\n{}",
                feedback.trim_end()
            );
        }
        if let (Some(schema), false) = (&self.schema, self.adapter.reads_output()) {
            prompt += &format!("\n\nAnswer with only a JSON value that matches this JSON Schema:\n{}", schema.text);
        }
        let mut request =
            adapters::Request { prompt, scratch_dir: scratch.to_string_lossy().into_owned(), ..self.request.clone() };
        let offsets: Vec<String> = own_at_signs.iter().map(usize::to_string).collect();
        request.settings.push(("par5.own_at_signs".into(), offsets.join(" ")));
        request.settings.extend(self.briefing.settings(mapping.map(|mapping| mapping.cwd.as_path()))?);
        Ok(request)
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
