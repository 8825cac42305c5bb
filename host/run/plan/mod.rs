//! All that a run needs in order to go, checked before anything starts or is stored.

mod agent;
mod agents;
mod args;
mod briefing;
mod json_in_prose;
mod schema;

pub use self::agent::{Agent, DEPTH};
pub use self::agents::Agents;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::config::{self, Settings};
use crate::lists::Row;
use crate::process::{Ending, Shell, capture};
use crate::run::engine::Engine;
use crate::run::launcher::Launcher;
use crate::run::schedule::{Budget, Rules, Throttle};
use crate::run::state::{Controls, Spec};
use crate::system::slots_allowed;
use crate::template::{Command, Role};
use crate::worktree::Store;

pub struct Plan {
    pub task: Task,
    pub check: Option<Command>,
    pub launcher: Launcher,
    pub shell: Shell,
    pub throttle: Arc<Mutex<Throttle>>,
    pub worktree: config::Worktree,
    /// Opened once the run has an owner.
    pub worktrees: Option<Store>,
    pub controls: Controls,
    pub rules: Rules,
    pub timeout: Option<Duration>,
    /// The longest time without output.
    pub idle: Option<Duration>,
    pub notes: Vec<String>,
}

pub enum Task {
    Shell(Command),
    Agent(Box<Agent>),
}

impl Plan {
    pub fn prepare(engine: &Engine, settings: &Settings, spec: &Spec, controls: Controls) -> Result<Self> {
        ensure!(spec.cwd.is_dir(), "the run's folder {} no longer exists. Restore it.", spec.cwd.display());
        let is_set = |name: &str| engine.env.is_set(name);
        let command = |text: &str, role| Command::parse(text, role, &spec.columns, &is_set);
        let mut notes = Vec::new();
        let mut slots = controls.concurrency.unwrap_or(settings.concurrency);
        let (task, budget, idle) = if let Some(agent) =
            Agent::prepare(engine.agents(settings), spec, &controls, engine.depth(), &mut notes)?
        {
            slots = slots.min(agent.config.max_concurrency.unwrap_or(slots));
            let budget = agent.budget(&controls, &mut notes)?;
            // A refusal that holds for every item, such as of an access level, is one error and not one for each.
            agent.adapter.start(&agent.request(&Row::sample(b"1", spec.columns.len()), None, &spec.output_dir)?)?;
            (Task::Agent(Box::new(agent)), budget, settings.agent_idle.filter(|_| controls.timeout_seconds.is_none()))
        } else {
            ensure!(!spec.template().trim().is_empty(), "the command is empty. Give one, such as `wc -l $item`.");
            ensure!(
                controls.model.is_none() && controls.max_cost_usd.is_none() && controls.max_total_tokens.is_none(),
                "a model or a spending cap needs an agent, and this run has a shell command. Leave it out."
            );
            let command = command(spec.template(), Role::Work)?;
            notes.extend(command.remark(spec.total));
            (Task::Shell(command), Budget::default(), None)
        };
        let wanted = slots.min(spec.total).max(1);
        let slots = slots_allowed(wanted);
        if slots < wanted {
            notes.push(format!(
                "The limit on open files allows {slots} items at once, not {wanted}. Raise `ulimit -n`."
            ));
        }
        let (retries, max_failures, max_items) = (spec.retries, spec.max_failures, controls.max_items);
        let check =
            spec.check.as_deref().map(|check| command(check, Role::Check)).transpose().context("in the check")?;
        if let (Task::Agent(_), Some(check)) = (&task, &check) {
            require_syntax(engine, settings, spec, check)?;
        }
        Ok(Self {
            task,
            check,
            launcher: Launcher::prepare(&engine.env, settings, spec.launcher.as_deref())?,
            worktree: settings.worktree.clone(),
            worktrees: None,
            shell: Launcher::shell(&engine.env, settings, spec.launcher.as_deref())?,
            throttle: engine.throttle(spec.agent().unwrap_or_default()),
            rules: Rules { slots, retries, max_failures, max_items, budget },
            timeout: controls.timeout_seconds.and_then(config::unless_zero),
            controls,
            idle,
            notes,
        })
    }

    pub fn agent(&self) -> Option<&Agent> {
        match &self.task {
            Task::Shell(_) => None,
            Task::Agent(agent) => Some(agent),
        }
    }
}

/// A check that the shell cannot parse would fail every agent's work, after it had been paid for.
fn require_syntax(engine: &Engine, settings: &Settings, spec: &Spec, check: &Command) -> Result<()> {
    let Ok(text) = check.show(&Row::sample(b"1", spec.columns.len()), &spec.cwd) else { return Ok(()) };
    let parse = engine.shell(settings)?.parsing(&text);
    // Whatever else keeps the shell from running is for the run itself to report.
    let Ok(output) = capture(parse, &spec.cwd, &engine.env.temp_dir(), 1 << 20, &|| engine.is_closed()) else {
        return Ok(());
    };
    ensure!(
        !matches!(output.how, Ending::Exited(1 | 2)),
        "the check is not valid shell ({}). Correct it.",
        output.stderr
    );
    Ok(())
}
