//! All of a run's agents: its own, the fallbacks and the judges, with the caps on them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::Agents;
use super::agent::{Agent, Part};
use super::cli::{Cli, asked};
use super::schema::Schema;
use crate::config::Access;
use crate::run::schedule::{Allowance, Budget, Rules};
use crate::run::state::{Cap, Controls, Spec, Step, Work};
use crate::template::Prompt;

/// How many agents stand between a process and the person.
pub const DEPTH: &str = "PAR5_DEPTH";
const MOST_FALLBACKS: usize = 8;
const VERDICT: &str = r#"{"type":"object","properties":{"pass":{"type":"boolean"},"reason":{"type":"string"}},
    "required":["pass","reason"],"additionalProperties":false}"#;

pub struct Crew {
    /// The run's agent, and then its fallbacks.
    workers: Vec<Agent>,
    /// By member: each worker in the role of judge, or else the one that was named.
    judges: BTreeMap<usize, Agent>,
    budget: Budget,
    /// The depth of the processes that they start.
    pub depth: usize,
}

/// Each CLI is made ready once, since expanding its arguments runs a shell.
struct Casting<'a> {
    agents: Agents<'a>,
    spec: &'a Spec,
    controls: &'a Controls,
    notes: &'a mut Vec<String>,
    clis: BTreeMap<String, Arc<Cli>>,
    ceilings: Vec<Allowance>,
}

impl Crew {
    /// `None` for a run of commands.
    pub fn prepare(
        agents: Agents,
        spec: &Spec,
        controls: &Controls,
        depth: usize,
        notes: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        let Work::Agent { agent: name, prompt, access, output_schema } = &spec.work else { return Ok(None) };
        agents.config(name)?;
        ensure!(
            depth < agents.settings.max_depth,
            "max_depth is {}, and this server is at depth {depth}: an agent that par5 started may not start more \
             agents. Do the work yourself, or raise max_depth in par5.toml.",
            agents.settings.max_depth
        );
        ensure!(!prompt.trim().is_empty(), "the prompt is empty. Say what to do with {{{{item}}}}.");
        if Prompt::parse(prompt, &spec.columns)?.is_constant() && spec.total > 1 && spec.batch.is_none() {
            notes.push("The prompt has no {{item}}, so every agent gets the same text.".into());
        }
        ensure!(spec.fallback.len() <= MOST_FALLBACKS, "fallback takes up to {MOST_FALLBACKS} agents. Name fewer.");
        let schema = output_schema.as_deref().map(Schema::parse).transpose()?;
        let (clis, ceilings) = Default::default();
        let mut casting = Casting { agents, spec, controls, notes, clis, ceilings };
        let part = |model| Part { model, access: *access, schema: schema.clone() };
        let mut workers = vec![casting.cast(name, part(controls.model.clone()))?];
        for (name, model) in spec.fallback.iter().map(|label| parse_label(label)) {
            workers.push(casting.cast(name, part(model)).context("in fallback")?);
        }
        for config in workers.iter().map(|worker| &worker.config).filter(|config| config.access < *access) {
            let (name, level) = (&config.name, config.access.name());
            casting.notes.push(format!("access is now {level}, the ceiling in par5.toml for {name}."));
        }
        let judges = casting.judges(&workers, *access)?;
        let own =
            Cap::ALL.into_iter().filter_map(|cap| Some(Allowance { cap, amount: asked(cap, controls)?, agent: None }));
        let budget = Budget(casting.ceilings.into_iter().chain(own).collect());
        Ok(Some(Self { workers, judges, budget, depth: depth + 1 }))
    }

    pub fn agent(&self, member: usize, step: Step) -> &Agent {
        if step == Step::Judge { &self.judges[&member] } else { &self.workers[member] }
    }

    /// In the order of `Rules::crew`.
    pub fn members(&self) -> impl Iterator<Item = &Agent> {
        self.workers.iter().chain(self.judges.get(&self.workers.len()))
    }

    /// More slots than this could never be at work.
    pub fn most_at_once(&self) -> usize {
        let by_name: BTreeMap<_, _> = self.members().map(|it| (&it.config.name, it.config.max_concurrency)).collect();
        by_name.into_values().map(|most| most.unwrap_or(usize::MAX)).fold(0, usize::saturating_add)
    }

    /// Those that concern the agents.
    pub fn rules(&self) -> Rules {
        Rules {
            crew: self.members().map(Agent::worker).collect(),
            workers: self.workers.len(),
            judges: self.judges.keys().copied().collect(),
            budget: self.budget.clone(),
            ..Rules::default()
        }
    }
}

impl Casting<'_> {
    fn cast(&mut self, name: &str, part: Part) -> Result<Agent> {
        if !self.clis.contains_key(name) {
            let cli = Cli::prepare(self.agents, name, &self.spec.cwd, self.notes)?;
            self.ceilings.extend(cli.ceilings(self.controls, self.notes)?);
            self.clis.insert(name.into(), Arc::new(cli));
        }
        Agent::cast(self.clis[name].clone(), part, self.agents.env, self.spec, self.controls)
    }

    fn judges(&mut self, workers: &[Agent], access: Access) -> Result<BTreeMap<usize, Agent>> {
        let Some(criteria) = &self.spec.judge else {
            ensure!(
                self.controls.judge_agent.is_none(),
                "judge_agent needs judge, which says what good work is. Give both."
            );
            return Ok(BTreeMap::new());
        };
        ensure!(!criteria.trim().is_empty(), "judge is empty. Say what good work must satisfy.");
        Prompt::parse(criteria, &self.spec.columns).context("in judge")?;
        let schema = Schema::parse(VERDICT)?;
        let part = |model, access| Part { model, access, schema: Some(schema.clone()) };
        if let Some((name, model)) = self.controls.judge_agent.as_deref().map(parse_label) {
            let judge = self.cast(name, part(model, Access::ReadOnly)).context("in judge_agent")?;
            return Ok([(workers.len(), judge)].into());
        }
        let mut judges = BTreeMap::new();
        for (member, worker) in workers.iter().enumerate() {
            match self.cast(&worker.config.name, part(worker.worker().model, access.min(Access::ReadOnly))) {
                Ok(judge) => drop(judges.insert(member, judge)),
                Err(error) if member == 0 => {
                    return Err(error.context("this agent cannot judge, so name a judge_agent"));
                }
                Err(_) => {}
            }
        }
        Ok(judges)
    }
}

/// `NAME` or `NAME:MODEL`. A model's name may have colons of its own.
fn parse_label(label: &str) -> (&str, Option<String>) {
    let (name, model) = label.split_once(':').unwrap_or((label, ""));
    (name.trim(), Some(model.trim().to_owned()).filter(|model| !model.is_empty()))
}
