//! The `slurm` launcher: one allocation a run, and one step a process.
//!
//! Each task of the allocation is a seat on a known node, and a slot takes a seat before it takes an item. So no item
//! waits in Slurm with its clock running, and a dead node shows as seats on which nothing starts.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::allocation::{Allocation, Fate, Programs};
use crate::config::Environment;
use crate::process::{Route, lacks_cause};
use crate::run::owner::session::Session;
use crate::run::state::Entry;
use crate::system::lock;

/// Steps in a row that fail to start before a seat is given up. One may be only a busy controller.
const STRIKES: u32 = 3;
/// An item whose step is lost this often is likely the cause, and running it again may cost money.
const LOSSES: u32 = 3;
const PACE: Duration = Duration::from_millis(100);

pub struct Slurm {
    name: String,
    options: Vec<String>,
    programs: Programs,
    pool: Mutex<Pool>,
    changed: Condvar,
}

#[derive(Default)]
struct Pool {
    allocation: Option<Allocation>,
    /// A slot is waiting for an allocation on behalf of all.
    asking: bool,
    free: Vec<Seat>,
    /// By slot, with whether its step failed to start.
    taken: HashMap<usize, (Seat, bool)>,
    /// By item.
    losses: HashMap<usize, u32>,
    /// Why the last step failed to start.
    complaint: String,
}

struct Seat {
    node: String,
    strikes: u32,
}

impl Slurm {
    pub fn prepare(env: &Environment, name: &str, options: &[String]) -> Result<Self> {
        ensure!(
            !options.iter().any(|option| option.starts_with("--no-s")),
            "--no-shell would leave the job running after the run. Remove it from launchers.{name}.slurm in par5.toml."
        );
        let programs = Programs::find(env.search_path())?;
        Ok(Self {
            name: name.into(),
            options: options.into(),
            programs,
            pool: Mutex::default(),
            changed: Condvar::new(),
        })
    }

    /// Waits until `slot` has a seat, or the run has halted. An error means that it never will have one.
    pub fn enter(&self, session: &Session, slot: usize, slots: usize) -> Result<bool> {
        let mut pool = lock(&self.pool);
        while !session.is_halted() {
            if let Some(best) = (0..pool.free.len()).min_by_key(|&at| pool.free[at].strikes) {
                let seat = pool.free.remove(best);
                pool.taken.insert(slot, (seat, false));
                return Ok(true);
            }
            if pool.asking || !pool.taken.is_empty() {
                pool = self.changed.wait_timeout(pool, PACE).unwrap_or_else(PoisonError::into_inner).0;
                continue;
            }
            // It stays set after an error, since the caller then halts the run.
            pool.asking = true;
            let (spent, complaint) = (pool.allocation.take(), std::mem::take(&mut pool.complaint));
            drop(pool);
            if let Some(spent) = spent {
                self.allow_another(&spent, &complaint)?;
            }
            let allocation = self.allocate(session, slots)?;
            pool = lock(&self.pool);
            let tasks = allocation.iter().flat_map(|allocation| &allocation.tasks);
            pool.free = tasks.map(|node| Seat { node: node.clone(), strikes: 0 }).collect();
            (pool.allocation, pool.asking) = (allocation, false);
            self.changed.notify_all();
        }
        Ok(false)
    }

    pub fn leave(&self, slot: usize) {
        let mut pool = lock(&self.pool);
        let Some((seat, struck)) = pool.taken.remove(&slot) else { return };
        let strikes = if struck { seat.strikes + 1 } else { 0 };
        if strikes < STRIKES {
            pool.free.push(Seat { strikes, ..seat });
        }
        self.changed.notify_one();
    }

    pub fn route(&self, slot: usize) -> Route {
        let pool = lock(&self.pool);
        let allocation = pool.allocation.as_ref().expect("a seat keeps its allocation");
        allocation.route(&self.programs, &pool.taken[&slot].0.node)
    }

    /// Notes a step that ended with no word from its node, and returns whether its item should run again.
    pub fn stranded(&self, slot: usize, index: usize, started: bool, why: &str) -> bool {
        let mut pool = lock(&self.pool);
        if started {
            let losses = pool.losses.entry(index).or_default();
            *losses += 1;
            return *losses < LOSSES;
        }
        pool.taken.entry(slot).and_modify(|(_, struck)| *struck = true);
        // The line with the cause does not always reach `srun` before it exits.
        if pool.complaint.is_empty() || !lacks_cause(why) {
            why.clone_into(&mut pool.complaint);
        }
        true
    }

    /// Gives the nodes back.
    pub fn close(&self) {
        let allocation = lock(&self.pool).allocation.take();
        drop(allocation);
    }

    /// A run gets another job only if this one lost its nodes or used up its steps.
    /// A time limit or an `scancel` is somebody's decision.
    fn allow_another(&self, spent: &Allocation, complaint: &str) -> Result<()> {
        let id = &spent.id;
        match spent.fate(&self.programs) {
            Fate::NodesFailed => Ok(()),
            Fate::Running if complaint.contains("Step limit reached") => Ok(()),
            Fate::Running => bail!(
                "Slurm job {id} cannot start items: {complaint}\nThe nodes need par5-mcp and the run's folder at the \
                 same paths as here."
            ),
            Fate::Ended(how) => {
                let how = how.map(|how| format!(" ({how})")).unwrap_or_default();
                bail!("Slurm job {id} ended before the run did{how}. A resume asks for a new one.")
            }
        }
    }

    fn allocate(&self, session: &Session, slots: usize) -> Result<Option<Allocation>> {
        let spec = &session.run().spec;
        // The user's come last, and so win. With --no-kill, a job outlives one of its nodes.
        let ours = [format!("--job-name=par5-{}", spec.short_id()), format!("--ntasks={slots}"), "--no-kill".into()];
        let options = [&ours[..], &self.options].concat();
        let waiting = |said: &[String]| {
            let reason = if said.is_empty() { String::new() } else { format!(" ({})", said.join("; ")) };
            session.record(Entry::Waiting { on: Some(format!("a Slurm allocation{reason}")) });
        };
        waiting(&[]);
        let allocation = Allocation::request(&self.programs, &options, &spec.cwd, &waiting, &|| session.is_halted());
        session.record(Entry::Waiting { on: None });
        allocation.map_err(|error| {
            anyhow::anyhow!("{error:#}\nMend launchers.{}.slurm in par5.toml, or lower concurrency.", self.name)
        })
    }
}
