//! One Slurm job, held for as long as this value lives.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::process::{NODE_ARGUMENT, Route, Tether, VERSION, find_program};

const PACE: Duration = Duration::from_millis(50);
/// What `salloc` runs once it has the nodes. It ends with its stdin.
const HOLDER: &str = r#"
kill -USR1 "$PAR5_KEEPER"
env | sed -n 's/^SLURM_/par5 variable &/p'
"$0" show hostnames | sed 's/^/par5 node /'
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

pub struct Programs {
    salloc: PathBuf,
    srun: PathBuf,
    scontrol: PathBuf,
    /// This binary, which the nodes must have at the same path.
    own: PathBuf,
}

impl Programs {
    pub fn find(search_path: &OsStr) -> Result<Self> {
        let find = |name: &str| {
            find_program(name.as_ref(), search_path, "PATH").map_err(|_| {
                anyhow::anyhow!("{name} is not on PATH. Run par5-mcp where Slurm's commands are, such as a login node.")
            })
        };
        let own = std::env::current_exe().ok().filter(|path| path.exists());
        let own = own.context("par5-mcp's own file, which the nodes run, has been replaced. Restart par5-mcp.")?;
        Ok(Self { salloc: find("salloc")?, srun: find("srun")?, scontrol: find("scontrol")?, own })
    }
}

pub struct Allocation {
    pub id: String,
    /// The node of each task that was granted.
    pub tasks: Vec<String>,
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
        let salloc = Tether::start(&argv, cwd).context("cannot start salloc")?;
        let (mut said, mut nodes, mut variables) = (Vec::new(), Vec::new(), Vec::new());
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
            } else if line == "par5 ready" {
                break;
            } else if said.len() < 8 && !line.trim().is_empty() {
                said.push(line.trim_start_matches("salloc: ").trim_start_matches("error: ").to_owned());
                waiting(&said);
            }
        }
        let mut this = Self { id: String::new(), tasks: Vec::new(), variables, _salloc: salloc };
        this.id = this.variable("SLURM_JOB_ID").unwrap_or_default().to_owned();
        this.tasks = spread(&nodes, this.variable("SLURM_TASKS_PER_NODE").unwrap_or_default());
        ensure!(!this.id.is_empty() && !this.tasks.is_empty(), "Slurm named no job or no nodes: {}", said.join("; "));
        Ok(Some(this))
    }

    /// The way to one task's worth of `node`.
    pub fn route(&self, programs: &Programs, node: &str) -> Route {
        let mut options: Vec<String> = vec![format!("--jobid={}", self.id), format!("--nodelist={node}")];
        options.extend(["--nodes=1", "--ntasks=1", "--exact", "--mpi=none", "--export=ALL", "--quiet"].map(Into::into));
        // Since 22.05, a step does not inherit this.
        options.extend(self.variable("SLURM_CPUS_PER_TASK").map(|count| format!("--cpus-per-task={count}")));
        if self.variable("SLURM_MEM_PER_CPU").is_none() {
            // Otherwise one step takes all of the job's memory on its node, and the others wait for it.
            options.push("--mem=0".into());
        }
        let mut argv: Vec<OsString> = vec![programs.srun.clone().into()];
        argv.extend(options.into_iter().map(Into::into));
        argv.extend([programs.own.clone().into(), NODE_ARGUMENT.into(), VERSION.into()]);
        let set = self.variables.iter().map(|(name, value)| (name.into(), Some(value.into())));
        Route { argv, env: set.chain(STREAM_VARIABLES.map(|name| (name.into(), None))).collect() }
    }

    pub fn fate(&self, programs: &Programs) -> Fate {
        let argv = [programs.scontrol.clone().into(), "show".into(), "job".into(), self.id.clone().into()];
        let line = Tether::start(&argv, Path::new("/")).ok().and_then(|scontrol| {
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

/// Each node once for each of its tasks, taking turns. `counts` is as in "4(x2),1".
fn spread(nodes: &[String], counts: &str) -> Vec<String> {
    let counts = counts.split(',').flat_map(|group| {
        let (count, times) = group.trim_end_matches(')').split_once("(x").unwrap_or((group, "1"));
        std::iter::repeat_n(count.parse().unwrap_or(0), times.parse().unwrap_or(0))
    });
    let mut tasks: Vec<(usize, &String)> =
        nodes.iter().zip(counts).flat_map(|(node, count)| (0..count).map(move |turn| (turn, node))).collect();
    tasks.sort_by_key(|(turn, _)| *turn);
    tasks.into_iter().map(|(_, node)| node.clone()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn tasks_are_spread_as_slurm_counts_them() {
        let nodes = ["a", "b", "c"].map(String::from);
        assert_eq!(super::spread(&nodes, "2(x2),3"), ["a", "b", "c", "a", "b", "c", "c"]);
        assert_eq!(super::spread(&nodes[..1], "1"), ["a"]);
        assert!(super::spread(&nodes, "").is_empty());
    }
}
