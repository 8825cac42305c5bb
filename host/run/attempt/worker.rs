//! The thread of a slot that has an agent to follow or a worktree to look after.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;

use super::workspace::{Workspace, point, pointed_row};
use super::{Attempt, Message, Site, contained};
use crate::run::schedule::{Event, Facts, Outcome, Task};
use crate::run::state::{Halt, ProblemKind, Step};

pub enum Errand {
    /// Make the slot's worktree, from this seat.
    Prepare(Option<usize>),
    /// With the flag that says when the CLI's wait is hopeless.
    Do(Box<Task>, Arc<AtomicBool>),
}

/// Until the errands end.
pub fn work(site: &Site, slot: usize, errands: Receiver<Errand>) {
    let mut workspace = Workspace::new(site, slot);
    for errand in errands {
        site.report(match errand {
            Errand::Prepare(seat) => {
                let prepare =
                    || Facts::unstarted(workspace.prepare(seat).unwrap_or_else(|error| trouble(site, &error)));
                Event::Prepared(slot, contained(prepare).outcome)
            }
            Errand::Do(task, give_up) => {
                Event::Ended(slot, Box::new(contained(|| run(site, &mut workspace, &task, &give_up))))
            }
        });
    }
    contained(|| {
        if let Err(error) = workspace.close() {
            site.report(Event::Note(format!("A worktree is left: {error:#}")));
        }
        Facts::default()
    });
    let _ = site.reports.send(Message::Left);
}

fn run(site: &Site, workspace: &mut Workspace, task: &Task, give_up: &AtomicBool) -> Facts {
    let mapping = match workspace.enter(task) {
        Ok(entered) => entered,
        Err(error) => return Facts::unstarted(trouble(site, &error)),
    };
    let (list, mapping) = (&site.record.list, mapping.as_ref());
    let pointed = mapping.map(|mapping| point(mapping, list, task.index)).unwrap_or_default();
    let folder = mapping.map_or(&site.record.spec.cwd, |mapping| &mapping.cwd);
    let attempt = Attempt { site, task, row: pointed_row(list, task.index, &pointed), folder, mapping };
    let mut facts = match site.plan.crew().zip(task.member).map(|(crew, member)| crew.agent(member, task.step)) {
        Some(judge) if task.step == Step::Judge => return attempt.run_judge(judge, give_up),
        Some(agent) if task.mates.is_empty() => attempt.run_agent(agent, give_up),
        Some(agent) => return attempt.run_batch(agent, give_up),
        None => attempt.run_command(),
    };
    if facts.outcome == Outcome::Passed && task.step == Step::Work && site.plan.check.is_some() {
        facts.end.unsaved = site.edits.is_some();
        return facts;
    }
    let left = workspace.leave().and_then(|fault| match fault {
        None => attempt.keep_in_bounds(workspace.change.as_ref(), &mut facts).map(|()| None),
        fault => Ok(fault),
    });
    match left {
        Ok(None) => {}
        // It runs again, and will meet the same then.
        Ok(Some((ProblemKind::Unsavable, _))) if !matches!(facts.outcome, Outcome::Passed | Outcome::Failed) => {}
        Ok(Some((kind, line))) => {
            (facts.outcome, facts.end.error) = (Outcome::Failed, Some(attempt.problem(kind, &line)));
        }
        Err(error) => (facts.outcome, facts.end.unsaved) = (trouble(site, &error), true),
    }
    facts
}

/// Git fails too when we stop it.
fn trouble(site: &Site, error: &anyhow::Error) -> Outcome {
    if site.is_stopping.load(Ordering::Relaxed) { Outcome::Stopped } else { Outcome::Broken(Halt::error(error)) }
}
