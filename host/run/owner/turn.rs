//! One owner's turn at a run's items, from its `Begin` to its `Stop`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::dispatcher::Dispatcher;
use super::edits::{Journal, Repair};
use super::link::{Tie, Word};
use super::{Owner, Parting, RUN_ID, checkout, edits};
use crate::process::{GRACE, Guard, end_marked};
use crate::run::account::Account;
use crate::run::attempt::Site;
use crate::run::options::Choice;
use crate::run::plan::{Agent, Crew, Plan};
use crate::run::record::{Record, Store, Writer};
use crate::run::schedule::{Round, Schedule};
use crate::run::state::{Controls, Entry, Halt, Phase, Spec, State, Step, now_ms};
use crate::worktree::{Base, Edits};

/// How long a run that ends everything waits for what still holds an item's output, such as a `>(…)`.
const SETTLE: Duration = Duration::from_secs(5);
/// A further guard pays for its start over this many commands.
const COMMANDS_A_GUARD: usize = 50;
const MOST_GUARDS: usize = 8;

/// All that is in hand when a turn begins.
struct Turn {
    record: Record,
    plan: Plan,
    guard: Arc<Guard>,
    round: Round,
}

pub fn start(owner: &Owner, mut spec: Spec, worktree: bool, controls: Controls, notes: Vec<String>) -> Result<Parting> {
    let mut plan = prepare(owner, &spec, worktree, controls)?;
    plan.notes.extend(notes);
    let (writer, state) = owner.claim(&spec)?;
    let guard = owner.start_guard(&spec, &writer, Some(&plan), guards(&plan, spec.total))?;
    spec.base = worktree
        .then(|| Base::capture(&spec.cwd, spec.from.as_deref(), guard.chores(edits::git_limit(plan.patience()))))
        .transpose()?;
    let record = Record::read(owner.folder.clone(), spec)?;
    let round = Round {
        indexes: (1..=record.spec.total).take(plan.controls.max_items.unwrap_or(usize::MAX)).collect(),
        redo: None,
    };
    Turn { record, plan, guard, round }.take_alone(owner, writer, state)
}

pub fn resume(owner: &Owner, controls: Controls, choice: &Choice) -> Result<Parting> {
    let spec = owner.folder.spec()?;
    let (mut writer, mut state) = owner.claim(&spec)?;
    let record = Record::read(owner.folder.clone(), spec.revised(&controls))?;
    let spec = &record.spec;
    let round = Round { indexes: choice.choose(spec, &state, controls.max_items)?, redo: choice.redo() };
    if round.indexes.is_empty() {
        let guard = owner.start_guard(spec, &writer, None, 1)?;
        edits::recover(&record, guard.chores(None), &mut Journal { writer: &mut writer, state: &mut state })?;
        if let Err(error) = checkout::recover(&record, &guard, &mut Journal { writer: &mut writer, state: &mut state })
        {
            tracing::warn!("{}", checkout::no_snapshot(&error));
        }
        return Ok(Parting::Declined(Word::Idle(None)));
    }
    let mut plan = prepare(owner, spec, spec.base.is_some(), controls)?;
    // Items that had ended become pending, which is for nothing if none can start.
    let exhausted = exhausted(&plan, &state);
    if let Some(halt) = exhausted.filter(|_| round.indexes.iter().any(|index| !state.item(*index).status.is_waiting()))
    {
        return Ok(Parting::Declined(Word::Idle(Some(halt))));
    }
    if !spec.output_dir.exists() {
        plan.notes.push("The output files of earlier attempts have been deleted since.".into());
    }
    let guard = owner.start_guard(spec, &writer, Some(&plan), guards(&plan, round.indexes.len()))?;
    Turn { record, plan, guard, round }.take_alone(owner, writer, state)
}

/// A turn within a merge, under the run's own controls but for `caps`. Says why, if any of its items is left waiting.
pub fn repair(
    owner: &Owner,
    journal: &mut Journal,
    round: Round,
    caps: Controls,
    repair: &Repair,
) -> Result<Option<Halt>> {
    let controls = caps.over(&journal.state.controls);
    let record = Record::read(owner.folder.clone(), owner.folder.spec()?.revised(&controls))?;
    let plan = prepare(owner, &record.spec, true, controls)?;
    if let Some(halt) = exhausted(&plan, journal.state) {
        return Ok(Some(halt));
    }
    let (guard, indexes) = (owner.start_guard(&record.spec, journal.writer, Some(&plan), 1)?, round.indexes.clone());
    let turn = Turn { record, plan, guard: guard.clone(), round };
    let taken = turn.take(owner, journal.writer, journal.state.clone(), Some(repair));
    guard.close(GRACE);
    *journal.state = taken?;
    let is_cut_short = indexes.iter().any(|index| journal.state.item(*index).status.is_waiting());
    Ok(match &journal.state.phase {
        Phase::Stopped(halt) if is_cut_short => Some(halt.clone()),
        _ => None,
    })
}

fn exhausted(plan: &Plan, state: &State) -> Option<Halt> {
    plan.rules.crew.first().and_then(|worker| plan.rules.budget.exhausted(state, worker))
}

fn prepare(owner: &Owner, spec: &Spec, worktree: bool, controls: Controls) -> Result<Plan> {
    let give_up = || owner.steering.stop.get().is_some();
    let mut plan = Plan::prepare(owner.agents(), spec, controls, owner.depth, &give_up)?;
    (plan.rules.workplace.worktree, plan.rules.is_detached) = (worktree, owner.tie == Tie::Detached);
    plan.rules.workplace.shared = !worktree && checkout::is_shared(spec);
    Ok(plan)
}

/// Agents, worktrees and clusters take so long that spawning is no part of it.
fn guards(plan: &Plan, items: usize) -> usize {
    let is_plain = plan.crew().is_none() && !plan.rules.workplace.worktree && !plan.rules.workplace.seat;
    let wanted = (items / COMMANDS_A_GUARD).min(plan.rules.slots).min(MOST_GUARDS);
    if is_plain && wanted > 1 {
        std::thread::available_parallelism().map_or(1, |cores| wanted.min(cores.get()))
    } else {
        1
    }
}

/// The items that go on from their own earlier work.
fn carried(state: &State, round: &Round, has_agents: bool) -> Vec<usize> {
    let carries_on = |index: &usize| match (&round.redo, state.item(*index)) {
        (Some(redo), _) => redo.follow_up.is_some(),
        (None, item) => !item.is_fresh() && (has_agents || item.first_step() != Step::Work),
    };
    round.indexes.iter().copied().filter(carries_on).collect()
}

impl Turn {
    /// As the owner's whole job.
    fn take_alone(self, owner: &Owner, mut writer: Writer, state: State) -> Result<Parting> {
        let guard = self.guard.clone();
        self.take(owner, &mut writer, state, None)?;
        Ok(owner.release(writer, guard))
    }

    /// Gives the state in which it leaves the run.
    fn take(self, owner: &Owner, writer: &mut Writer, mut state: State, repair: Option<&Repair>) -> Result<State> {
        let Self { record, mut plan, guard, round } = self;
        let (spec, store) = (&record.spec, Store::new(&owner.env));
        store.make_output_dir(&spec.output_dir)?;
        let runner = guard.chores(edits::git_limit(plan.patience()));
        let mut edits = edits::recover(&record, runner, &mut Journal { writer, state: &mut state })?;
        let join = |agent: &Agent| {
            let gap_ms = agent.adapter.manifest.start_gap_ms.into();
            Account::join(store.account(&record.folder, &agent.config.name), agent.config.max_concurrency, gap_ms)
        };
        let accounts = plan.crew().into_iter().flat_map(Crew::members).map(join).collect::<Result<_>>()?;

        let is_new = !record.folder.is_published();
        if let Some(edits) = edits.as_mut().filter(|_| !is_new) {
            for index in round.indexes.iter().filter(|_| round.redo.is_some()) {
                let kept = record.outputs.shelve_patch(*index, state.item(*index).attempts);
                kept.with_context(|| format!("cannot keep the earlier patch of item {index}"))?;
            }
            let carried = carried(&state, &round, plan.crew().is_some());
            let journal = &mut Journal { writer, state: &mut state };
            match repair {
                Some(repair) => edits::renew_merged(edits, repair, &carried, journal)?,
                None => plan.notes.extend(edits::renew(edits, &carried, journal)?),
            }
        }
        let notes: Vec<_> = plan.notes.drain(..).map(|text| Entry::Note { text }).collect();
        let mark =
            repair.map(|repair| Entry::Repairing { indexes: round.indexes.clone(), stage: repair.stage.clone() });
        let (rules, controls) = (plan.rules.clone(), plan.controls.clone());
        let (schedule, begin) = Schedule::begin(state, rules, controls, round, now_ms(), fastrand::u64(..));
        writer.append(&[vec![begin], Vec::from_iter(mark.clone()), notes].concat())?;
        if is_new {
            // Only an agent's work is dear enough to wait for the disk.
            record.folder.publish(spec, plan.crew().is_some()).map_err(|error| record.folder.unwritable(&error))?;
        }
        if repair.is_none() {
            owner.say(&Word::Begun { offset: writer.length });
        }
        // Only now, since reading the user's untracked files may take long.
        if let Some(Err(error)) = edits.as_mut().filter(|_| is_new).map(Edits::take_base) {
            let halt = owner.steering.stop.get().cloned().unwrap_or_else(|| Halt::error(&error));
            guard.close(GRACE);
            let _ = writer.append(&[Entry::Stop { at: now_ms(), halt }]);
            return Ok(schedule.into_state());
        }

        let reports = owner.steering.reports.clone();
        let site = Arc::new(Site { record, plan, guard: guard.clone(), edits, reports, is_stopping: false.into() });
        let mut dispatcher = Dispatcher::new(schedule, &site, writer, &owner.inbox, accounts);
        let sweep = dispatcher.run() || site.sweeps();
        if let Some(Err(error)) =
            site.edits.as_ref().map(|it| edits::drop_spent_refs(&site.record, dispatcher.state(), it, false))
        {
            tracing::warn!("cannot drop the run's refs: {error:#}");
        }
        match owner.tie {
            _ if sweep || repair.is_some() => guard.close(GRACE),
            Tie::Server => guard.release(),
            Tie::Terminal | Tie::Detached => guard.settle(SETTLE),
        }
        if guard.was_killed() {
            end_marked(RUN_ID, &site.record.spec.id);
        }
        site.plan.launcher.close();
        let mut state = dispatcher.close();
        if let Some(mark) = mark {
            state.apply(mark);
        }
        Ok(state)
    }
}
