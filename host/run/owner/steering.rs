//! The ways in which others stop or hold a run: the line to the front end, signals, and request files in the record.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::Result;

use super::link::Instruction;
use crate::process::{GRACE, Guard, SHORT_GRACE};
use crate::run::attempt::Message;
use crate::run::record::{Folder, Request};
use crate::run::schedule::Event;
use crate::run::state::Halt;
use crate::system::{lock, on_signals, start_thread};

/// Between two looks for another process's request.
const PACE: Duration = Duration::from_millis(100);

pub struct Steering {
    pub reports: Sender<Message>,
    /// Why the owner was first told to stop.
    pub stop: OnceLock<Halt>,
    pub is_drained: AtomicBool,
    guard: Mutex<Option<Arc<Guard>>>,
    is_suspended: AtomicBool,
    is_released: AtomicBool,
}

impl Steering {
    pub fn new(reports: Sender<Message>) -> Result<Arc<Self>> {
        let (is_drained, is_suspended, is_released) = Default::default();
        let this = Arc::new(Self {
            reports,
            stop: OnceLock::new(),
            is_drained,
            guard: Mutex::default(),
            is_suspended,
            is_released,
        });
        let signalled = this.clone();
        on_signals(false, move |_| signalled.obey(&Instruction::Interrupt(SHORT_GRACE)))?;
        Ok(this)
    }

    pub fn obey(&self, instruction: &Instruction) {
        match *instruction {
            Instruction::Interrupt(grace) => self.cancel(Halt::Interrupted, grace),
            Instruction::Cancel => self.cancel(Halt::Cancelled, GRACE),
            Instruction::Drain => {
                self.is_drained.store(true, Ordering::Relaxed);
                let _ = self.reports.send(Message::Event(Event::Halt(Halt::Drained)));
            }
            Instruction::Suspend(is_suspended) => {
                self.is_suspended.store(is_suspended, Ordering::Relaxed);
                lock(&self.guard).iter().for_each(|guard| guard.suspend(is_suspended));
            }
            Instruction::Begin(_) => {}
        }
    }

    /// From now on a stop reaches the guard at once, whatever the owner is busy with.
    pub fn reach(&self, guard: &Arc<Guard>) {
        let mut reached = lock(&self.guard);
        *reached = Some(guard.clone());
        if self.stop.get().is_some() {
            guard.stop_all(SHORT_GRACE);
        } else if self.is_suspended.load(Ordering::Relaxed) {
            guard.suspend(true);
        }
    }

    /// Until `release`. The folder must be ours, with no request left from an earlier owner.
    pub fn watch(self: &Arc<Self>, folder: Folder) -> Result<()> {
        let this = self.clone();
        start_thread("requests", move || {
            let mut unheard = vec![(Request::Cancel, Instruction::Cancel), (Request::Drain, Instruction::Drain)];
            while !this.is_released.load(Ordering::Relaxed) {
                let asked = unheard.extract_if(.., |(request, _)| folder.request(*request).exists());
                asked.for_each(|(_, instruction)| this.obey(&instruction));
                std::thread::sleep(PACE);
            }
        })
    }

    /// Requests in the record are for the next owner from now on.
    pub fn release(&self) {
        self.is_released.store(true, Ordering::Relaxed);
    }

    /// The schedule hears of it before any process ends of it.
    fn cancel(&self, halt: Halt, grace: Duration) {
        let _ = self.stop.set(halt.clone());
        let _ = self.reports.send(Message::Event(Event::Cancel(halt, grace)));
        lock(&self.guard).iter().for_each(|guard| guard.stop_all(grace));
    }
}
