//! A dry run: what the first items would do.

use anyhow::{Context, Result};

use crate::adapters::Request;
use crate::lists::{List, Row};
use crate::run::attempt::{point, pointed_row};
use crate::run::plan::{Batch, Bounds, Doer, Letter, Plan, Scene};
use crate::run::schedule::Worker;
use crate::run::state::{Spec, State, Step};
use crate::template::Command;
use crate::worktree::Mapping;

const SHOWN: usize = 5;

pub struct Preview {
    pub spec: Spec,
    /// How many items would run, and how many at once.
    pub count: usize,
    pub slots: usize,
    /// How many checks at once, if that is fewer.
    pub checks: Option<usize>,
    pub is_detached: bool,
    /// What would prepare each worktree.
    pub setup: Option<String>,
    /// The run's agent and its fallbacks, and the judge, as `NAME` or `NAME:MODEL`.
    pub agents: Vec<String>,
    pub judge_agent: Option<String>,
    pub notes: Vec<String>,
    pub items: Vec<Planned>,
}

#[derive(Default, serde::Serialize)]
pub struct Planned {
    pub index: usize,
    pub item: String,
    pub command: Option<String>,
    pub stdin: Option<String>,
    pub check: Option<String>,
    pub may_change: Option<String>,
    pub judge: Option<String>,
    /// Why the item would fail before it started.
    pub error: Option<String>,
}

impl Preview {
    pub fn new(spec: Spec, plan: Plan, list: &List, is_detached: bool) -> Self {
        let count = plan.controls.max_items.unwrap_or(usize::MAX).min(list.len());
        let mapping = spec.base.as_ref().map(|base| Mapping::new(base, "/WORKTREE".as_ref()).within(&plan.env));
        let items = (1..=count.min(SHOWN)).map(|index| {
            let pointed = mapping.as_ref().map(|mapping| point(mapping, list, index)).unwrap_or_default();
            // No worktree is there yet for `item.contents` to be read from.
            let planned = planned(&spec, &plan, &pointed_row(list, index, &pointed), mapping.as_ref())
                .or_else(|_| planned(&spec, &plan, &list.row(index), mapping.as_ref()));
            let planned =
                planned.unwrap_or_else(|error| Planned { error: Some(format!("{error:#}")), ..Planned::default() });
            Planned { index, item: String::from_utf8_lossy(list.item(index)).into_owned(), ..planned }
        });
        let mut items: Vec<_> = items.collect();
        if spec.batch.is_some() && count > 1 {
            let rows: Vec<_> = (1..=count.min(plan.rules.batch)).map(|index| list.row(index)).collect();
            items.iter_mut().take(rows.len()).for_each(|item| (item.command, item.stdin) = (None, None));
            items.truncate(rows.len());
            if let Ok((command, stdin)) = first_batch(&spec, &plan, &rows) {
                (items[0].command, items[0].stdin) = (Some(command), stdin);
            }
        }
        let (crew, slots) = (&plan.rules.crew, plan.rules.slots.min(count.div_ceil(plan.rules.batch)));
        let agents = crew[..plan.rules.workers].iter().map(Worker::label).collect();
        let judge_agent = plan.rules.judges.first().map(|judge| crew[*judge].label());
        let setup =
            mapping.as_ref().zip(plan.worktree.setup.as_ref()).map(|(mapping, setup)| mapping.point_text(setup));
        let checks = plan.rules.checks.filter(|checks| *checks < slots);
        Self { items, count, slots, checks, is_detached, setup, agents, judge_agent, notes: plan.notes, spec }
    }
}

fn planned(spec: &Spec, plan: &Plan, row: &Row, mapping: Option<&Mapping>) -> Result<Planned> {
    let show = |command: &Command| {
        command
            .show(row, &spec.cwd)
            .map(|text| mapping.map_or_else(|| text.clone(), |mapping| mapping.point_text(&text)))
    };
    let scene = Scene { row, folder: &spec.cwd, mapping };
    let letter = |template: &str| {
        let mut letter = Letter::default();
        letter.write(template, &spec.columns, &scene).map(|()| letter)
    };
    let (command, stdin) = match &plan.doer {
        Doer::Shell(command) => (show(command)?, None),
        Doer::Agents(_) => show_agent(spec, plan, letter(spec.template())?, mapping)?,
    };
    let check = plan.check.as_ref().map(show).transpose()?;
    let may_change = Some(Bounds::of(spec, &scene)?.shown.join(", ")).filter(|_| !spec.may_change.is_empty());
    let judge = spec.judge.as_deref().map(letter).transpose()?.map(|letter| letter.text);
    Ok(Planned { command: Some(command), stdin, check, may_change, judge, ..Planned::default() })
}

fn first_batch(spec: &Spec, plan: &Plan, rows: &[Row]) -> Result<(String, Option<String>)> {
    let schema = plan.crew().and_then(|crew| crew.agent(0, Step::Work).schema.as_ref());
    show_agent(spec, plan, Batch::write(spec, schema, rows)?.letter, None)
}

fn show_agent(spec: &Spec, plan: &Plan, letter: Letter, mapping: Option<&Mapping>) -> Result<(String, Option<String>)> {
    let agent = plan.crew().context("the run has no agent")?.agent(0, Step::Work);
    let request = agent.request(letter, &spec.output_dir, mapping.map(|mapping| mapping.cwd.as_path()))?;
    let budget_usd = plan.rules.budget.cost_left(&State::new(0), &agent.worker()).map(|(left, _)| left);
    agent.show(&Request { budget_usd, ..request })
}
