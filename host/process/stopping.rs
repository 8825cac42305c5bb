//! Ending a process with all its descendants: TERM, a grace, then KILL until none is left.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::SHORT_GRACE;
use crate::system::table::{self, Process};

/// Between two looks at the process table.
pub const PACE: Duration = Duration::from_millis(15);
/// After KILL, how long to wait for a process that belongs to another user or is stuck in the kernel.
const PATIENCE: Duration = Duration::from_secs(5);

/// The signs by which a process belongs to an item, even after its parent has gone.
pub struct Family {
    pub leader: i32,
    pub marker: Option<OsString>,
    pub pipes: Vec<u64>,
}

/// The process table at one moment.
pub struct Census {
    processes: Vec<Process>,
    children: HashMap<i32, Vec<usize>>,
    /// Those that we adopted, with their marker and pipes.
    orphans: Vec<(usize, Option<OsString>, Vec<u64>)>,
}

impl Census {
    /// `spawned` are the children that we did not adopt.
    pub fn take(spawned: &HashSet<i32>) -> Option<Self> {
        let processes = table::scan().ok()?;
        let mut children = HashMap::<i32, Vec<usize>>::new();
        for (position, process) in processes.iter().enumerate() {
            children.entry(process.parent).or_default().push(position);
        }
        let ours = children.get(&own_id()).into_iter().flatten().map(|&position| (position, processes[position].pid));
        let orphans = ours
            .filter(|(_, pid)| !spawned.contains(pid))
            .map(|(position, pid)| (position, table::settled_variable(pid, table::MARKER), table::pipes(pid)))
            .collect();
        Some(Self { processes, children, orphans })
    }

    pub fn members(&self, family: &Family) -> Vec<usize> {
        let mut members = self.select(|process| process.session == family.leader || process.group == family.leader);
        let orphans = self.orphans.iter().filter(|(_, marker, pipes)| {
            (marker.is_some() && *marker == family.marker) || pipes.iter().any(|pipe| family.pipes.contains(pipe))
        });
        members.extend(orphans.map(|(position, ..)| position));
        members
    }

    pub fn adopted(&self) -> Vec<usize> {
        self.orphans.iter().map(|(position, ..)| *position).collect()
    }

    pub fn in_groups(&self, groups: &[i32]) -> Vec<usize> {
        self.select(|process| groups.contains(&process.group))
    }

    fn select(&self, wanted: impl Fn(&Process) -> bool) -> Vec<usize> {
        (0..self.processes.len()).filter(|&position| wanted(&self.processes[position])).collect()
    }

    fn with_descendants(&self, mut roots: Vec<usize>) -> Vec<Process> {
        let mut seen = HashSet::new();
        while let Some(position) = roots.pop() {
            if seen.insert(position) {
                roots.extend(self.children.get(&self.processes[position].pid).into_iter().flatten());
            }
        }
        seen.into_iter().map(|position| self.processes[position]).collect()
    }
}

pub struct Stopping {
    kill_at: Instant,
    /// Those seen alive at the last step, remembered because one may leave the family before the next. `None` at first.
    alive: Option<HashSet<(i32, u64)>>,
}

impl Stopping {
    pub fn new(grace: Duration) -> Self {
        Self { kill_at: Instant::now() + grace, alive: None }
    }

    pub fn hasten(&mut self, grace: Duration) {
        self.kill_at = self.kill_at.min(Instant::now() + grace);
    }

    /// TERM goes out once, so that what a trap starts in order to clean up can finish. A `group` is signalled whole,
    /// which also reaches a process forked since the census.
    pub fn step(&mut self, census: &Census, mut members: Vec<usize>, group: Option<i32>) {
        let first = self.alive.is_none();
        let known = self.alive.take().unwrap_or_default();
        members.extend(census.select(|process| known.contains(&(process.pid, process.born))));
        let mut alive = census.with_descendants(members);
        alive.retain(|process| process.pid != own_id());
        let signals: &[Signal] = match (first, Instant::now() >= self.kill_at) {
            (true, _) => &[Signal::TERM, Signal::CONT],
            (false, true) => &[Signal::KILL],
            (false, false) => &[],
        };
        let group = group.filter(|group| alive.iter().any(|process| process.group == *group));
        for &signal in signals {
            let _ = group.and_then(Pid::from_raw).map(|group| kill_process_group(group, signal));
            for process in alive.iter().filter(|process| Some(process.group) != group) {
                self::signal(process.pid, signal);
            }
        }
        self.alive = Some(alive.iter().map(|process| (process.pid, process.born)).collect());
    }

    /// For when the process table cannot be read: only the group is in reach.
    pub fn step_blind(&mut self, group: i32) {
        let signal = if Instant::now() >= self.kill_at { Signal::KILL } else { Signal::TERM };
        if Pid::from_raw(group).is_none_or(|group| kill_process_group(group, signal).is_err()) {
            self.alive = Some(HashSet::new());
        }
    }

    pub fn is_done(&self) -> bool {
        self.alive.as_ref().is_some_and(HashSet::is_empty)
    }

    pub fn has_given_up(&self, now: Instant) -> bool {
        now > self.kill_at + PATIENCE
    }
}

/// Processes that are held still, as after Ctrl-Z. Dropping it lets them go on.
pub struct Frozen {
    pub since: Instant,
    processes: HashSet<i32>,
}

impl Frozen {
    /// Looks again until it finds no new one, since any may fork before it stops.
    pub fn take(spawned: &HashSet<i32>, members: impl Fn(&Census) -> Vec<usize>) -> Self {
        let mut this = Self { since: Instant::now(), processes: HashSet::new() };
        while let Some(census) = Census::take(spawned) {
            let mut found = census.with_descendants(members(&census));
            found.retain(|process| this.processes.insert(process.pid));
            for process in &found {
                signal(process.pid, Signal::STOP);
            }
            if found.is_empty() {
                break;
            }
        }
        this
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.processes.iter().for_each(|pid| signal(*pid, Signal::CONT));
    }
}

/// Ends every process that was started with this variable: the last resort, once a guard has itself been killed.
pub fn end_marked(name: &str, value: &str) {
    let mut stopping = Stopping::new(SHORT_GRACE);
    while let Some(census) = Census::take(&HashSet::new()) {
        let marked = census.select(|process| table::settled_variable(process.pid, name).is_some_and(|it| it == value));
        stopping.step(&census, marked, None);
        if stopping.is_done() || stopping.has_given_up(Instant::now()) {
            return;
        }
        std::thread::sleep(PACE);
    }
}

fn signal(pid: i32, signal: Signal) {
    let _ = Pid::from_raw(pid).map(|pid| kill_process(pid, signal));
}

fn own_id() -> i32 {
    std::process::id() as i32
}
