//! One Slurm job, held for as long as this value lives.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::share::{Seat, seats};
use crate::config::Environment;
use crate::process::{NODE_ARGUMENT, Route, Tether, VERSION, find_program};

const PACE: Duration = Duration::from_millis(50);
/// What `salloc` runs once it has the nodes. It ends with its stdin.
const HOLDER: &str = r#"
kill -USR1 "$PAR5_KEEPER"
env | sed -n 's/^SLURM_/par5 variable &/p'
"$0" show hostnames | sed 's/^/par5 node /'
"$0" --details show job "$SLURM_JOB_ID" | sed -n 's/^ *Nodes=\([^ ]*\) .*GRES=\(..*\)/\1 \2/p' | while read -r nodes gres; do
    for node in $("$0" show hostnames "$nodes"); do echo "par5 resources $node $gres"; done
done
echo par5 ready
read -r _
"#;
/// A user's defaults for `srun` that would alter or divert the step's streams.
const STREAM_VARIABLES: [&str; 8] = [
    "SLURM_LABELIO",
    "SLURM_UNBUFFEREDIO",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE",
    "SRUN_INPUT",
    "SRUN_OUTPUT",
    "SRUN_ERROR",
];
/// The variables that say how to reach the cluster, and nothing of a job.
const CLUSTER_VARIABLES: [&str; 4] = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"];
/// What the whole job asked for, which a step would ask for again.
const JOB_GPU_VARIABLES: [&str; 3] = ["SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_SOCKET"];

pub struct Programs {
    salloc: PathBuf,
    srun: PathBuf,
    scontrol: PathBuf,
    /// This binary, which the nodes must have at the same path.
    own: PathBuf,
    /// The variables of a job that we are ourselves inside. They would pass for those of ours.
    foreign: Vec<OsString>,
}

impl Programs {
    pub fn find(env: &Environment) -> Result<Self> {
        let find = |name: &str| {
            find_program(name.as_ref(), env.search_path(), "PATH").map_err(|_| {
                anyhow::anyhow!("{name} is not on PATH. Run par5-mcp where Slurm's commands are, such as a login node.")
            })
        };
        let own = std::env::current_exe().ok().filter(|path| path.exists());
        let own = own.context("par5-mcp's own file, which the nodes run, has been replaced. Restart par5-mcp.")?;
        let is_foreign = |name: &&str| {
            (name.starts_with("SLURM_") || name.starts_with("SRUN_")) && !CLUSTER_VARIABLES.contains(name)
        };
        let names = env.names().filter(|_| env.is_set("SLURM_JOB_ID"));
        let foreign = names.filter(is_foreign).map(Into::into).collect();
        Ok(Self { foreign, salloc: find("salloc")?, srun: find("srun")?, scontrol: find("scontrol")?, own })
    }
}

pub struct Allocation {
    pub id: String,
    seats: Vec<Seat>,
    variables: Vec<(String, String)>,
    _salloc: Tether,
}

pub enum Fate {
    Running,
    NodesFailed,
    /// With Slurm's word for how, if it has one.
    Ended(Option<String>),
}

impl Allocation {
    /// Waits for the job, telling `waiting` all that Slurm has said so far. `None` once `give_up` says so.
    pub fn request(
        programs: &Programs,
        options: &[String],
        cwd: &Path,
        waiting: &dyn Fn(&[String]),
        give_up: &dyn Fn() -> bool,
    ) -> Result<Option<Self>> {
        let mut argv: Vec<OsString> = vec![programs.salloc.clone().into()];
        argv.extend(options.iter().map(Into::into));
        argv.extend(["/bin/sh".into(), "-c".into(), HOLDER.into(), programs.scontrol.clone().into()]);
        let salloc = Tether::start(&argv, cwd, &programs.foreign).context("cannot start salloc")?;
        let (mut said, mut nodes, mut variables) = (Vec::new(), Vec::new(), Vec::new());
        let mut resources = HashMap::new();
        loop {
            if give_up() {
                return Ok(None);
            }
            let line = match salloc.lines.recv_timeout(PACE) {
                Ok(line) => line,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => bail!("Slurm gave no allocation: {}", said.join("; ")),
            };
            if let Some((name, value)) = line.strip_prefix("par5 variable ").and_then(|rest| rest.split_once('=')) {
                variables.push((name.to_owned(), value.to_owned()));
            } else if let Some(node) = line.strip_prefix("par5 node ") {
                nodes.push(node.to_owned());
            } else if let Some((node, text)) = line.strip_prefix("par5 resources ").and_then(|it| it.split_once(' ')) {
                resources.insert(node.to_owned(), text.to_owned());
            } else if line == "par5 ready" {
                break;
            } else if said.len() < 8 && !line.trim().is_empty() {
                said.push(line.trim_start_matches("salloc: ").trim_start_matches("error: ").to_owned());
                waiting(&said);
            }
        }
        let mut this = Self { id: String::new(), seats: Vec::new(), variables, _salloc: salloc };
        this.id = this.variable("SLURM_JOB_ID").unwrap_or_default().to_owned();
        if this.variable("SLURM_GPUS_PER_TASK").is_some() {
            // A step inherits that, and so has its share already.
            resources.clear();
        }
        this.seats = seats(&nodes, this.variable("SLURM_TASKS_PER_NODE").unwrap_or_default(), &resources);
        ensure!(!this.id.is_empty() && !this.seats.is_empty(), "Slurm named no job or no nodes: {}", said.join("; "));
        Ok(Some(this))
    }

    pub fn seats(&self) -> usize {
        self.seats.len()
    }

    /// The way to one task's worth of a node.
    pub fn route(&self, programs: &Programs, seat: usize) -> Route {
        let Seat { node, resources } = &self.seats[seat];
        let mut options: Vec<String> = vec![format!("--jobid={}", self.id), format!("--nodelist={node}")];
        options.extend(["--nodes=1", "--ntasks=1", "--exact", "--mpi=none", "--export=ALL", "--quiet"].map(Into::into));
        // Since 22.05, a step does not inherit this.
        options.extend(self.variable("SLURM_CPUS_PER_TASK").map(|count| format!("--cpus-per-task={count}")));
        options.extend(resources.as_ref().map(|share| format!("--gres={share}")));
        if self.variable("SLURM_MEM_PER_CPU").is_none() {
            // Otherwise one step takes all of the job's memory on its node, and the others wait for it.
            options.push("--mem=0".into());
        }
        let mut argv: Vec<OsString> = vec![programs.srun.clone().into()];
        argv.extend(options.into_iter().map(Into::into));
        argv.extend([programs.own.clone().into(), NODE_ARGUMENT.into(), VERSION.into()]);
        let set = self.variables.iter().map(|(name, value)| (name.into(), Some(value.into())));
        let removed = STREAM_VARIABLES.into_iter().chain(JOB_GPU_VARIABLES).map(|name| (name.into(), None));
        let foreign = programs.foreign.iter().map(|name| (name.clone(), None));
        Route { argv, env: foreign.chain(set).chain(removed).collect() }
    }

    pub fn fate(&self, programs: &Programs) -> Fate {
        let argv = [programs.scontrol.clone().into(), "show".into(), "job".into(), self.id.clone().into()];
        let line = Tether::start(&argv, Path::new("/"), &[]).ok().and_then(|scontrol| {
            let mut lines = std::iter::from_fn(|| scontrol.lines.recv_timeout(Duration::from_secs(10)).ok());
            lines.find(|line| line.trim_start().starts_with("JobState="))
        });
        let field = |name| line.as_ref()?.split_whitespace().find_map(|word| word.strip_prefix(name));
        // For a while, any ending shows as COMPLETING.
        match (field("JobState="), field("Reason=").filter(|reason| *reason != "None")) {
            (Some("RUNNING"), _) => Fate::Running,
            (Some("NODE_FAIL"), _) | (_, Some("NodeDown")) => Fate::NodesFailed,
            (Some("COMPLETING"), reason) => Fate::Ended(reason.map(Into::into)),
            (state, _) => Fate::Ended(state.map(Into::into)),
        }
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}
