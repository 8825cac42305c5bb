//! A CLI in one role: with its model, its access and the schema of its answers.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::briefing::Briefing;
use super::cli::Cli;
use super::letter::{Letter, Scene};
use super::schema::Schema;
use crate::adapters;
use crate::config::{Access, Environment};
use crate::lists::Row;
use crate::run::schedule::Worker;
use crate::run::state::{Cap, Controls, Spec};

pub struct Agent {
    cli: Arc<Cli>,
    briefing: Briefing,
    pub schema: Option<Schema>,
    /// What every request has in common.
    request: adapters::Request,
}

/// What a CLI is to be.
pub struct Part {
    /// Without one, the settings'.
    pub model: Option<String>,
    pub access: Access,
    pub schema: Option<Schema>,
}

impl Deref for Agent {
    type Target = Cli;

    fn deref(&self) -> &Cli {
        &self.cli
    }
}

impl Agent {
    pub fn cast(cli: Arc<Cli>, part: Part, env: &Environment, spec: &Spec, controls: &Controls) -> Result<Self> {
        let (Part { model, access, schema }, Cli { config, adapter, .. }) = (part, &*cli);
        // The ceiling may have been lowered since the run began.
        let allowed = access.min(config.access);
        ensure!(
            allowed != Access::None || adapter.declared.has_access_none,
            "{} cannot run without tools, so access none cannot be kept. Use an agent that can, or leave access out.",
            config.name
        );
        let has_cap = Cap::ALL.into_iter().any(|cap| cli.is_capped(cap, controls));
        let facts = [("par5.capped", has_cap), ("par5.no_tools", allowed == Access::None)];
        let facts = facts.into_iter().filter(|(_, holds)| *holds).map(|(key, _)| (key.into(), "true".into()));
        let facts = facts.chain(cli.version.map(|version| ("par5.version".into(), version.to_string())));
        let request = adapters::Request {
            program: cli.program.clone(),
            prompt: String::new(),
            model: model.or(config.model.clone()).filter(|model| !model.is_empty()),
            args: cli.args.expanded.clone(),
            access: match allowed {
                Access::None | Access::ReadOnly => adapters::Access::ReadOnly,
                Access::Edit => adapters::Access::Edit,
                Access::Full => adapters::Access::Full,
            },
            output_schema: None,
            conversation: None,
            budget_usd: None,
            scratch_dir: String::new(),
            settings: config.settings.clone().into_iter().chain(facts).collect(),
        };
        let briefing = Briefing::new(&adapter.declared, config, env, &spec.cwd, allowed != Access::Full);
        let this = Self { cli, briefing, schema, request };
        // A refusal that holds for every item, such as of an access level, is one error and not one for each.
        let scene = Scene { row: &Row::sample(b"1", spec.columns.len()), folder: &spec.cwd, mapping: None };
        let mut letter = Letter::default();
        letter.write(spec.template(), &spec.columns, &scene)?;
        this.adapter.start(&this.request(letter, &spec.output_dir, None)?)?;
        Ok(this)
    }

    pub fn worker(&self) -> Worker {
        Worker {
            name: self.config.name.clone(),
            model: self.request.model.clone(),
            reports_tokens: self.counts_tokens(),
            has_prices: self.config.prices.is_some(),
        }
    }

    /// `slot` is the folder in which the agent runs, if that is not the run's.
    pub fn request(&self, mut letter: Letter, scratch: &Path, slot: Option<&Path>) -> Result<adapters::Request> {
        let mut schema = self.schema.as_ref().filter(|_| !letter.is_batch).map(|schema| schema.text.clone());
        if let Some(schema) = schema.take_if(|_| !self.adapter.reads_output()) {
            letter.say(&format!("\n\nAnswer with only a JSON value that matches this JSON Schema:\n{schema}"));
        }
        let mut request = adapters::Request {
            prompt: letter.text,
            output_schema: schema,
            scratch_dir: scratch.to_string_lossy().into_owned(),
            ..self.request.clone()
        };
        let offsets: Vec<String> = letter.own_at_signs.iter().map(usize::to_string).collect();
        request.settings.extend(letter.has_own_first_word.then(|| ("par5.own_first_word".into(), "true".into())));
        request.settings.push(("par5.own_at_signs".into(), offsets.join(" ")));
        request.settings.extend(self.briefing.settings(slot)?);
        Ok(request)
    }
}
