//! All that a run needs in order to go, checked before anything starts or is stored.

mod agent;
mod agents;
mod args;
mod batch;
mod bounds;
mod briefing;
mod cli;
mod crew;
mod json_in_prose;
mod letter;
mod schema;

pub use self::agent::Agent;
pub use self::agents::Agents;
pub use self::batch::{Batch, answers as batch_answers};
pub use self::bounds::Bounds;
pub use self::crew::{Crew, DEPTH};
pub use self::letter::{Letter, Scene};

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::config;
use crate::lists::Row;
use crate::process::{Ending, Shell, capture};
use crate::run::launcher::Launcher;
use crate::run::schedule::{Rules, Workplace};
use crate::run::state::{Controls, Spec, Step};
use crate::system::slots_allowed;
use crate::template::{Command, Role};

pub struct Plan {
    pub doer: Doer,
    pub check: Option<Command>,
    pub launcher: Launcher,
    pub shell: Shell,
    pub worktree: config::Worktree,
    /// The longest time that its `setup` may be silent.
    pub setup_idle: Option<Duration>,
    pub env: config::Environment,
    pub controls: Controls,
    pub rules: Rules,
    pub timeout: Option<Duration>,
    /// The longest time without output.
    pub idle: Option<Duration>,
    pub notes: Vec<String>,
}

/// What does the work.
pub enum Doer {
    Shell(Command),
    Agents(Crew),
}

impl Plan {
    pub fn prepare(
        agents: Agents,
        spec: &Spec,
        controls: Controls,
        depth: usize,
        give_up: &dyn Fn() -> bool,
    ) -> Result<Self> {
        let Agents { env, settings, .. } = agents;
        ensure!(spec.cwd.is_dir(), "the run's folder {} no longer exists. Restore it.", spec.cwd.display());
        let is_set = |name: &str| env.is_set(name);
        let command = |text: &str, role| Command::parse(text, role, &spec.columns, &is_set);
        let mut notes = Vec::new();
        let mut slots = controls.concurrency.unwrap_or(settings.concurrency);
        let (doer, of_agents, idle) = if let Some(crew) = Crew::prepare(agents, spec, &controls, depth, &mut notes)? {
            slots = slots.min(crew.most_at_once());
            let rules = crew.rules();
            (Doer::Agents(crew), rules, settings.agent_idle.filter(|_| controls.timeout_seconds.is_none()))
        } else {
            ensure!(!spec.template().trim().is_empty(), "the command is empty. Give one, such as `wc -l $item`.");
            ensure!(
                [&controls.model, &controls.agent, &controls.judge, &controls.judge_agent]
                    .iter()
                    .all(|it| it.is_none())
                    && controls.max_cost_usd.is_none()
                    && controls.max_total_tokens.is_none(),
                "a model, a judge or a spending cap needs an agent, and this run has a shell command. Leave it out."
            );
            let command = command(spec.template(), Role::Work)?;
            notes.extend(command.remark(spec.total));
            (Doer::Shell(command), Rules::default(), None)
        };
        let wanted = slots.min(spec.total).max(1);
        let slots = slots_allowed(wanted);
        if slots < wanted {
            notes.push(format!(
                "The limit on open files allows {slots} items at once, not {wanted}. Raise `ulimit -n`."
            ));
        }
        let check =
            spec.check.as_deref().map(|check| command(check, Role::Check)).transpose().context("in the check")?;
        if let (Doer::Agents(_), Some(check)) = (&doer, &check) {
            require_syntax(agents, spec, check, give_up)?;
        }
        ensure!(
            check.is_some() || controls.check_concurrency.is_none(),
            "check_concurrency needs a check, and this run has none. Leave it out."
        );
        Bounds::vet(spec)?;
        let launcher = Launcher::prepare(env, settings, spec.launcher.as_deref())?;
        let rules = Rules {
            slots,
            retries: spec.retries,
            max_failures: spec.max_failures,
            batch: spec.batch.unwrap_or(1),
            checks: check.as_ref().map(|_| controls.check_concurrency.unwrap_or(slots)),
            workplace: Workplace { worktree: spec.base.is_some(), seat: launcher.has_seats(), shared: false },
            ..of_agents
        };
        Ok(Self {
            doer,
            check,
            launcher,
            worktree: config::Worktree {
                setup: spec.setup.clone().or(settings.worktree.setup.clone()),
                ..settings.worktree.clone()
            },
            setup_idle: settings.agent_idle,
            env: env.clone(),
            shell: Launcher::shell(env, settings, spec.launcher.as_deref())?,
            rules,
            timeout: controls.timeout_seconds.and_then(config::unless_zero),
            controls,
            idle,
            notes,
        })
    }

    /// `None` for an agent's step.
    pub fn command(&self, step: Step) -> Option<&Command> {
        match (step, &self.doer) {
            (Step::Work, Doer::Shell(command)) => Some(command),
            (Step::Work, Doer::Agents(_)) | (Step::Judge, _) => None,
            (Step::Check, _) => self.check.as_ref(),
        }
    }

    /// The longest that one of an item's processes may be silent.
    pub fn patience(&self) -> Option<Duration> {
        self.timeout.or(self.idle)
    }

    pub fn crew(&self) -> Option<&Crew> {
        match &self.doer {
            Doer::Shell(_) => None,
            Doer::Agents(crew) => Some(crew),
        }
    }
}

/// A check that the shell cannot parse would fail every agent's work, after it had been paid for.
fn require_syntax(
    Agents { env, settings, .. }: Agents,
    spec: &Spec,
    check: &Command,
    give_up: &dyn Fn() -> bool,
) -> Result<()> {
    let Ok(text) = check.show(&Row::sample(b"1", spec.columns.len()), &spec.cwd) else { return Ok(()) };
    let parse = Shell::here(settings.shell.as_deref(), env.search_path())?.parsing(&text);
    // Whatever else keeps the shell from running is for the run itself to report.
    let Ok(output) = capture(parse, &spec.cwd, &env.temp_dir(), 1 << 20, give_up) else {
        return Ok(());
    };
    ensure!(
        !matches!(output.how, Ending::Exited(1 | 2)),
        "the check is not valid shell ({}). Correct it.",
        output.stderr
    );
    Ok(())
}
