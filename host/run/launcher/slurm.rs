//! The `slurm` launcher: one allocation at a time, and one of Slurm's job steps for each process.

use std::sync::Mutex;

use anyhow::{Result, anyhow, bail, ensure};

use super::allocation::{Allocation, Fate, Programs};
use crate::config::Environment;
use crate::process::Route;
use crate::run::state::Spec;
use crate::system::lock;

pub struct Slurm {
    name: String,
    options: Vec<String>,
    programs: Programs,
    allocation: Mutex<Option<Allocation>>,
}

/// A run's request for seats.
pub struct Wish<'a> {
    pub spec: &'a Spec,
    pub slots: usize,
    /// Why the last allocation's seats were given up.
    pub complaint: &'a str,
    /// Is told all that Slurm has said so far.
    pub queued: &'a dyn Fn(&[String]),
    pub is_withdrawn: &'a dyn Fn() -> bool,
}

impl Slurm {
    pub fn prepare(env: &Environment, name: &str, options: &[String]) -> Result<Self> {
        ensure!(
            !options.iter().any(|option| option.starts_with("--no-s")),
            "--no-shell would leave the job running after the run. Remove it from launchers.{name}.slurm in par5.toml."
        );
        let programs = Programs::find(env)?;
        Ok(Self { name: name.into(), options: options.into(), programs, allocation: Mutex::default() })
    }

    /// Waits for an allocation in place of the last one, and gives its number of seats: 0 if the wish was withdrawn.
    pub fn allocate(&self, wish: &Wish) -> Result<usize> {
        let spent = lock(&self.allocation).take();
        spent.map_or(Ok(()), |spent| self.allow_another(&spent, wish.complaint))?;
        // The user's come last, and so win. With --no-kill, a job outlives one of its nodes.
        let name = format!("--job-name=par5-{}", wish.spec.short_id());
        let options = [&[name, format!("--ntasks={}", wish.slots), "--no-kill".into()][..], &self.options].concat();
        (wish.queued)(&[]);
        let allocation = Allocation::request(&self.programs, &options, &wish.spec.cwd, wish.queued, wish.is_withdrawn)
            .map_err(|error| {
                anyhow!("{error:#}\nMend launchers.{}.slurm in par5.toml, or lower concurrency.", self.name)
            })?;
        let seats = allocation.as_ref().map_or(0, Allocation::seats);
        *lock(&self.allocation) = allocation;
        Ok(seats)
    }

    pub fn route(&self, seat: usize) -> Route {
        lock(&self.allocation).as_ref().expect("a seat keeps its allocation").route(&self.programs, seat)
    }

    /// Gives the nodes back.
    pub fn close(&self) {
        let allocation = lock(&self.allocation).take();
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
}
