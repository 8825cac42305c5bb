//! A dry run: what the first items would do.

use anyhow::Result;

use crate::adapters::Request;
use crate::lists::{List, Row};
use crate::run::attempt::{point, pointed_row};
use crate::run::plan::{Doer, Plan};
use crate::run::state::Spec;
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
    /// Why the item would fail before it started.
    pub error: Option<String>,
}

impl Preview {
    pub fn new(spec: Spec, plan: Plan, list: &List, is_detached: bool) -> Self {
        let count = plan.rules.max_items.unwrap_or(usize::MAX).min(list.len());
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
        let slots = plan.rules.slots.min(count);
        let setup =
            mapping.as_ref().zip(plan.worktree.setup.as_ref()).map(|(mapping, setup)| mapping.point_text(setup));
        let checks = plan.rules.checks.filter(|checks| *checks < slots);
        Self { items: items.collect(), count, slots, checks, is_detached, setup, notes: plan.notes, spec }
    }
}

fn planned(spec: &Spec, plan: &Plan, row: &Row, mapping: Option<&Mapping>) -> Result<Planned> {
    let show = |command: &Command| {
        command
            .show(row, &spec.cwd)
            .map(|text| mapping.map_or_else(|| text.clone(), |mapping| mapping.point_text(&text)))
    };
    let (command, stdin) = match &plan.doer {
        Doer::Shell(command) => (show(command)?, None),
        Doer::Agent(agent) => {
            let request = agent.request(row, &spec.cwd, None, &spec.output_dir, mapping)?;
            agent.show(&Request { budget_usd: plan.rules.budget.cost_usd, ..request })?
        }
    };
    let check = plan.check.as_ref().map(show).transpose()?;
    Ok(Planned { command: Some(command), stdin, check, ..Planned::default() })
}
