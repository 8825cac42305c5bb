//! A task that is a shell command: a run's command, or its check.

use std::sync::Arc;

use super::explain::both_ends;
use super::{Attempt, Site, contained};
use crate::process::{Ended, Launch};
use crate::run::record::Stream;
use crate::run::schedule::{Event, Facts, Outcome, Task};
use crate::run::state::{ProblemKind, Step, seconds};
use crate::template::Command;

/// Outside a worktree, a command needs no thread to wait for it.
pub fn start_command(site: &Arc<Site>, task: Task) {
    let launch = match Attempt::in_place(site, &task).command_launch() {
        Ok(launch) => launch,
        Err(error) => {
            return site.report(Event::Ended(task.slot, Box::new(Attempt::in_place(site, &task).unfit(&error))));
        }
    };
    let own = site.clone();
    site.guard.launch_then(launch, move |ended| {
        let facts = contained(|| Attempt::in_place(&own, &task).command_facts(ended));
        own.report(Event::Ended(task.slot, Box::new(facts)));
    });
}

impl Attempt<'_> {
    pub(super) fn run_command(&self) -> Facts {
        self.command_launch().map_or_else(|error| self.unfit(&error), |it| self.command_facts(self.site.guard.run(it)))
    }

    fn command(&self) -> &Command {
        self.site.plan.command(self.task.step).expect("the step is a command")
    }

    fn command_launch(&self) -> anyhow::Result<Launch> {
        self.prepare_work()?;
        let (plan, script) = (&self.site.plan, self.command().render(&self.row, self.folder)?);
        let stdout = if self.task.step == Step::Check { Stream::Check } else { Stream::Stdout };
        let launch =
            Launch { direct: script.direct, ..self.launch(plan.shell.running(script.text), Vec::new(), stdout) };
        let launch = if let Some(mapping) = self.mapping { mapping.apply(launch)? } else { launch };
        Ok(plan.launcher.wrap(self.task.seat, launch))
    }

    fn command_facts(&self, ended: Ended) -> Facts {
        if self.task.step == Step::Work {
            return self.facts(ended, &[Stream::Stderr, Stream::Stdout]);
        }
        let mut facts = self.facts(ended, &[Stream::Check]);
        let problem = facts.end.error.as_ref().filter(|_| facts.outcome == Outcome::Failed && !facts.end.unstarted);
        if let (Some(problem), Some(_)) = (problem, self.site.plan.crew()) {
            let time = |ms| seconds(std::time::Duration::from_millis(ms));
            let how = match problem.kind {
                ProblemKind::TimedOut { ms } => format!("was stopped at the time limit of {}", time(ms)),
                ProblemKind::Silent { ms } => format!("was stopped after {} without output", time(ms)),
                _ => "failed".into(),
            };
            let shown = self.restored(&self.command().show(&self.row, self.folder).unwrap_or_default());
            let printed = both_ends(&self.path(Stream::Check));
            facts.end.feedback = Some(Arc::new(format!("The check `{shown}` {how}, and printed:\n{printed}")));
        }
        facts
    }
}
