//! What only Linux's `/proc` tells. A test that needs it is ignored elsewhere, with that reason.

use std::fs;
use std::path::PathBuf;

use super::Server;

impl Server {
    /// The most that it has held, in MiB.
    pub fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
    }

    /// The folder of a live thread of this name.
    pub fn thread(&self, name: &str) -> Option<PathBuf> {
        let mut threads = fs::read_dir(format!("/proc/{}/task", self.pid())).unwrap().flatten().map(|it| it.path());
        threads.find(|thread| fs::read_to_string(thread.join("comm")).is_ok_and(|own| own.trim_end() == name))
    }

    pub fn is_in_a_call(&self) -> bool {
        self.thread("call").is_some()
    }
}
