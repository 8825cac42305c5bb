//! The system's processes, on Linux and macOS.

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Sandbox, Signal, until};

fn look(which: ProcessesToUpdate, details: ProcessRefreshKind) -> System {
    let mut system = System::new().expect("a table of processes");
    system.refresh_processes_specifics(which, true, details.without_tasks());
    system
}

fn status(pid: u32) -> Option<ProcessStatus> {
    let pid = Pid::from_u32(pid);
    look(ProcessesToUpdate::Some(&[pid]), ProcessRefreshKind::nothing()).process(pid).map(Process::status)
}

pub fn is_alive(pid: u32) -> bool {
    status(pid).is_some_and(|status| !matches!(status, ProcessStatus::Zombie | ProcessStatus::Dead))
}

pub fn is_stopped(pid: u32) -> bool {
    status(pid) == Some(ProcessStatus::Stop)
}

/// Only Linux lets a helper rename itself.
fn name(process: &Process) -> Option<&str> {
    match process.cmd().get(1).and_then(|argument| argument.to_str()) {
        Some("--owner-process") => Some("par5-owner"),
        Some("--guard-process") => Some("par5-guard"),
        _ => process.name().to_str(),
    }
}

impl Sandbox {
    /// The ids of the live processes that were started in this sandbox, servers too.
    pub fn processes(&self) -> Vec<u32> {
        self.matching(|_| true)
    }

    /// Those of them that have one of these names.
    pub fn named(&self, names: &[&str]) -> Vec<u32> {
        self.matching(|process| name(process).is_some_and(|name| names.contains(&name)))
    }

    /// SIGKILL, with all stopped first, so that none sees another go.
    pub fn kill_all(&self, names: &[&str]) {
        let ids = self.named(names);
        for signal in [Signal::STOP, Signal::KILL] {
            for id in ids.iter().filter_map(|id| rustix::process::Pid::from_raw(*id as i32)) {
                let _ = rustix::process::kill_process(id, signal);
            }
        }
        until("they are gone", || self.processes().iter().all(|id| !ids.contains(id)));
    }

    fn matching(&self, fits: impl Fn(&Process) -> bool) -> Vec<u32> {
        let marker = format!("PAR5_TEST_SANDBOX={}", self.root.display());
        let details = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always).with_cmd(UpdateKind::Always);
        let system = look(ProcessesToUpdate::All, details);
        let ours = system.processes().values().filter(|it| it.environ().iter().any(|entry| *entry == *marker));
        let mut ids: Vec<_> = ours.filter(|it| fits(it)).map(|it| it.pid().as_u32()).collect();
        ids.sort_unstable();
        ids
    }
}
