//! The owner's loop: events go into the schedule, and its actions are done.

use std::collections::{HashMap, VecDeque, hash_map};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::time::Duration;

use anyhow::Result;

use super::checkout::{self, Watcher};
use crate::run::account::Account;
use crate::run::attempt::{Errand, Message, Site, start_command, work};
use crate::run::launcher::Wish;
use crate::run::record::Writer;
use crate::run::schedule::{Action, Event, Facts, Outcome, Pause, Refusal, Schedule, Task};
use crate::run::state::{Entry, Halt, State, Status, now_ms};
use crate::system::start_thread;

/// Timers stand still while the machine sleeps, and a pause ends by the wall clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub struct Dispatcher<'a> {
    schedule: Schedule,
    site: &'a Arc<Site>,
    writer: &'a mut Writer,
    inbox: &'a Receiver<Message>,
    /// By member.
    accounts: Vec<Account>,
    /// Answers to the schedule's own questions, which come before any new message.
    events: VecDeque<Event>,
    batch: Batch,
    /// By slot, made on demand.
    workers: HashMap<usize, Worker>,
    /// The watcher's thread counts as one.
    workers_alive: usize,
    watcher: Option<Watcher>,
    is_wish_withdrawn: Arc<AtomicBool>,
    /// Once the schedule has finished, whether it asks for a sweep.
    finished: Option<bool>,
}

/// What is done once for all the events that are at hand.
#[derive(Default)]
struct Batch {
    entries: Vec<Entry>,
    flush: bool,
    tasks: Vec<Task>,
    waiting: Vec<SyncSender<Result<(), String>>>,
}

struct Worker {
    errands: Sender<Errand>,
    give_up: Arc<AtomicBool>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(
        schedule: Schedule,
        site: &'a Arc<Site>,
        writer: &'a mut Writer,
        inbox: &'a Receiver<Message>,
        accounts: Vec<Account>,
    ) -> Self {
        let (events, batch, workers, is_wish_withdrawn) = Default::default();
        Self {
            schedule,
            site,
            writer,
            inbox,
            accounts,
            events,
            batch,
            workers,
            workers_alive: 0,
            watcher: None,
            is_wish_withdrawn,
            finished: None,
        }
    }

    pub fn state(&self) -> &State {
        self.schedule.state()
    }

    /// Until no step runs, none will, and the workers have cleared up. Returns whether the schedule asks for a sweep.
    pub fn run(&mut self) -> bool {
        if self.site.plan.rules.workplace.shared {
            match Watcher::start(self.site, self.schedule.state()) {
                Ok(watcher) => (self.watcher, self.workers_alive) = (Some(watcher), 1),
                Err(error) => self.events.push_back(Event::Note(checkout::no_snapshot(&error))),
            }
        }
        self.events.push_back(Event::Time);
        loop {
            self.handle_all();
            if let Some(sweep) = self.finished {
                self.workers.clear();
                self.watcher = None;
                if self.workers_alive == 0 {
                    self.accounts.clear();
                    return sweep;
                }
            }
            let until = self.schedule.wake_at().map(|at| Duration::from_millis(at.saturating_sub(now_ms())));
            match self.inbox.recv_timeout(until.map_or(LONGEST_SLEEP, |until| until.min(LONGEST_SLEEP))) {
                Ok(message) => self.take(message),
                Err(_) => self.events.push_back(Event::Time),
            }
        }
    }

    /// Journals the stop, and gives the state after it.
    pub fn close(mut self) -> State {
        self.handle_all();
        self.handle(Event::Closed);
        self.commit();
        self.schedule.into_state()
    }

    fn handle_all(&mut self) {
        loop {
            // No more than are there now, so that a flood of reports cannot hold a batch back.
            for message in self.inbox.try_iter().take(4096).collect::<Vec<_>>() {
                self.take(message);
            }
            while let Some(event) = self.events.pop_front() {
                self.handle(event);
            }
            self.commit();
            if self.events.is_empty() {
                return;
            }
        }
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Event(event) => self.events.push_back(event),
            Message::Saved(index, change, waiting) => {
                self.events.push_back(Event::Changed(index, change));
                self.batch.waiting.push(waiting);
            }
            Message::Left => self.workers_alive -= 1,
        }
    }

    fn handle(&mut self, event: Event) {
        for action in self.schedule.handle(now_ms(), event) {
            match action {
                Action::Append(entry) => {
                    if let (Some(watcher), Entry::End(end)) = (&self.watcher, &entry)
                        && end.status != Status::Running
                    {
                        watcher.ended(end.index);
                    }
                    self.batch.entries.push(entry);
                }
                Action::Flush => self.batch.flush = true,
                Action::Start(task) => self.batch.tasks.push(task),
                Action::Prepare(slot, seat) => match self.worker(slot) {
                    Ok(worker) => drop(worker.errands.send(Errand::Prepare(seat))),
                    Err(outcome) => self.events.push_back(Event::Prepared(slot, outcome)),
                },
                Action::GiveUp(slot) => {
                    self.workers.get(&slot).inspect(|worker| worker.give_up.store(true, Ordering::Relaxed));
                }
                Action::StopAll(grace) => {
                    self.site.is_stopping.store(true, Ordering::Relaxed);
                    self.site.guard.stop_all(grace);
                }
                Action::AskPlace(member) => {
                    let refusal = Refusal::Wait { until: u64::MAX, is_full: false };
                    let answer = self.with_account(member, Account::enter).unwrap_or(Err(refusal));
                    self.events.push_front(Event::Place(member, answer));
                }
                Action::Pass(member) => drop(self.with_account(member, Account::pass)),
                Action::ReleasePlace { member, succeeded } => {
                    self.with_account(member, |account| account.leave(succeeded));
                }
                Action::Limit(member, wait_seconds) => {
                    let pause = self.with_account(member, |account| account.limited(wait_seconds));
                    self.events.push_back(Event::Paused(pause.unwrap_or(Pause { until: 0, is_lasting: false })));
                }
                Action::AskSeats(complaint) => self.ask_seats(complaint),
                Action::WithdrawSeats => self.is_wish_withdrawn.store(true, Ordering::Relaxed),
                Action::Finish { sweep } => self.finished = Some(sweep),
            }
        }
    }

    fn commit(&mut self) {
        let Batch { entries, flush, tasks, waiting } = std::mem::take(&mut self.batch);
        let mut written = if entries.is_empty() { Ok(()) } else { self.writer.append(&entries) };
        if flush {
            written = written.and(self.writer.flush_to_disk());
        }
        let written = written.map_err(|error| format!("{error:#}"));
        for worker in waiting {
            let _ = worker.send(written.clone());
        }
        let halt = written.err().map(Halt::error);
        self.events.extend(halt.clone().map(Event::Halt));
        for task in tasks {
            let slot = task.slot;
            if let Err(outcome) = halt.clone().map_or_else(|| self.start(task), |halt| Err(Outcome::Broken(halt))) {
                self.events.push_back(Event::Ended(slot, Box::new(Facts::unstarted(outcome))));
            }
        }
    }

    fn start(&mut self, task: Task) -> Result<(), Outcome> {
        let index = task.index;
        if self.site.edits.is_none() && self.site.plan.command(task.step).is_some() {
            let site = self.site.clone();
            self.when_ready(index, move || start_command(&site, task));
            return Ok(());
        }
        task.mates.iter().for_each(|(mate, _)| self.when_ready(*mate, || {}));
        let worker = self.worker(task.slot)?;
        worker.give_up = Arc::default();
        let (errands, errand) = (worker.errands.clone(), Errand::Do(Box::new(task), worker.give_up.clone()));
        self.when_ready(index, move || drop(errands.send(errand)));
        Ok(())
    }

    fn when_ready(&self, index: usize, start: impl FnOnce() + Send + 'static) {
        match &self.watcher {
            Some(watcher) => watcher.then(index, start),
            None => start(),
        }
    }

    fn worker(&mut self, slot: usize) -> Result<&mut Worker, Outcome> {
        let vacant = match self.workers.entry(slot) {
            hash_map::Entry::Occupied(known) => return Ok(known.into_mut()),
            hash_map::Entry::Vacant(vacant) => vacant,
        };
        let ((errands, received), site) = (mpsc::channel(), self.site.clone());
        start_thread("slot", move || work(&site, slot, received))
            .map_err(|error| Outcome::Shortage(error.root_cause().to_string()))?;
        self.workers_alive += 1;
        Ok(vacant.insert(Worker { errands, give_up: Arc::default() }))
    }

    /// An account that cannot be kept halts the run.
    fn with_account<T>(&mut self, member: usize, work: impl FnOnce(&Account) -> Result<T>) -> Option<T> {
        work(self.accounts.get(member)?).map_err(|error| self.events.push_front(Event::Halt(Halt::error(error)))).ok()
    }

    fn ask_seats(&mut self, complaint: String) {
        let (site, withdrawn) = (self.site.clone(), self.is_wish_withdrawn.clone());
        let slots = self.schedule.slots_wanted();
        let started = start_thread("seats", move || {
            let queued = |said: &[String]| site.report(Event::Queued(said.to_vec()));
            let is_withdrawn = || withdrawn.load(Ordering::Relaxed);
            let wish = Wish {
                spec: &site.record.spec,
                slots,
                complaint: &complaint,
                queued: &queued,
                is_withdrawn: &is_withdrawn,
            };
            let seats =
                site.plan.launcher.allocate(&wish).map_err(|error| site.report(Event::Halt(Halt::error(error))));
            site.report(Event::Seats(seats.unwrap_or(0)));
        });
        if let Err(error) = started {
            self.events.extend([Event::Halt(Halt::error(error)), Event::Seats(0)]);
        }
    }
}
