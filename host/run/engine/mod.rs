//! What both front ends call: start, find, resume and cancel runs, and shut down.

pub mod options;
pub mod params;
mod preview;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

pub use self::preview::Preview;
use crate::adapters::Registry;
use crate::config::{Environment, Settings};
use crate::lists::List;
use crate::process::{GRACE, Guard, Shell, end_marked};
use crate::run::engine::options::{ResumeOptions, RunOptions};
use crate::run::owner::edits as worktrees;
use crate::run::owner::session::{RUN_ID, Session};
use crate::run::plan::{Agents, DEPTH, Plan};
use crate::run::record::{Owner, Run, Store, catch_up};
use crate::run::schedule::Throttle;
use crate::run::state::{Entry, FORMAT, Spec, State, StopReason, Work, now_ms};
use crate::system::{ancestors_variable, lock, start_thread};
use crate::worktree::Base;

/// How many runs stay in memory for the next call, besides those in use.
const REMEMBERED: usize = 4;

pub struct Engine {
    pub env: Environment,
    pub adapters: Registry,
    pub store: Store,
    /// The most recently used is last.
    runs: Mutex<Vec<Arc<Run>>>,
    live: Mutex<Live>,
    throttles: Mutex<HashMap<String, Arc<Mutex<Throttle>>>>,
    pruned: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Live {
    sessions: Vec<Weak<Session>>,
    /// Also those of runs that have ended and left something in the background.
    guards: Vec<Arc<Guard>>,
    closed: bool,
}

impl Live {
    fn require_open(&self) -> Result<()> {
        ensure!(!self.closed, "par5-mcp is shutting down. Try again once it has restarted.");
        Ok(())
    }

    fn add_guard(&mut self, guard: Arc<Guard>) {
        self.guards.retain(|guard| !guard.has_exited());
        self.guards.push(guard);
    }
}

pub enum Started {
    Run(Arc<Run>),
    DryRun(Box<Preview>),
}

impl Engine {
    pub fn new(env: Environment) -> Self {
        Self {
            adapters: Registry::new(env.adapters_dir(), env.cache_dir()),
            store: Store::new(&env),
            env,
            runs: Mutex::default(),
            live: Mutex::default(),
            throttles: Mutex::default(),
            pruned: Mutex::default(),
        }
    }

    pub fn settings(&self) -> Settings {
        Settings::load(&self.env)
    }

    pub fn agents<'a>(&'a self, settings: &'a Settings) -> Agents<'a> {
        Agents { env: &self.env, adapters: &self.adapters, settings }
    }

    /// For a command that belongs to no run.
    pub fn shell(&self, settings: &Settings) -> Result<Shell> {
        Shell::here(settings.shell.as_deref(), self.env.search_path())
    }

    pub fn depth(&self) -> usize {
        depth(&self.env)
    }

    /// The folder that a caller means by `cwd`: relative to our own, or else `default`.
    pub fn folder(&self, cwd: Option<&Path>, default: &Path) -> Result<PathBuf> {
        let path = cwd.map_or(default.to_owned(), |cwd| self.env.resolve(cwd, &self.env.cwd));
        let fail = |why: &dyn std::fmt::Display| anyhow!("cannot work in {}: {why}. Give another cwd.", path.display());
        let real = path.canonicalize().map_err(|error| fail(&error))?;
        ensure!(real.is_dir(), fail(&"it is not a folder"));
        ensure!(real.to_str().is_some(), fail(&"its name is not UTF-8"));
        Ok(real)
    }

    pub fn results_root(&self, settings: &Settings) -> PathBuf {
        self.store.results_root(settings, &mut Vec::new())
    }

    /// `made_in` is where the list was made.
    pub fn start(&self, settings: &Settings, list: Arc<List>, made_in: &Path, options: RunOptions) -> Result<Started> {
        settings.check()?;
        let (id, mut notes) = (uuid::Uuid::new_v4().to_string(), Vec::new());
        let work = match options.agent {
            Some(agent) => {
                let ceiling = self.agents(settings).config(&agent)?.access;
                let access = options.access.unwrap_or(ceiling);
                ensure!(
                    access <= ceiling,
                    "access {} is above the ceiling that par5.toml sets for {agent}. Ask for {} or less.",
                    access.name(),
                    ceiling.name()
                );
                Work::Agent { agent, prompt: options.prompt, access, output_schema: options.output_schema }
            }
            None => Work::Shell { command: options.command },
        };
        let cwd = self.folder(options.cwd.as_deref(), made_in)?;
        let spec = Spec {
            version: FORMAT,
            created_at: now_ms(),
            started_in: self.env.cwd.to_string_lossy().as_ref().into(),
            output_dir: self.store.results_root(settings, &mut notes).join(&id),
            total: list.len(),
            columns: list.columns().to_vec(),
            item_column: list.item_column(),
            work,
            check: options.check,
            retries: options.retries,
            max_failures: options.max_failures,
            launcher: options.launcher,
            base: options.worktree.then(|| Base::capture(&cwd)).transpose()?,
            cwd,
            id,
        };
        let mut job = Plan::prepare(self, settings, &spec, options.controls)?;
        if options.dry_run {
            return Ok(Started::DryRun(Box::new(Preview::new(spec, job, &list))));
        }
        self.prune(settings);
        let record = self.store.new_record(&spec.id, &mut notes)?;
        job.notes.extend(notes);
        let run = Arc::new(Run::new(record, spec, list));
        if let Err(error) = self.create(&run, job) {
            let _ = std::fs::remove_dir_all(&run.record.dir);
            let _ = std::fs::remove_dir(&run.spec.output_dir);
            return Err(error);
        }
        Ok(Started::Run(run))
    }

    /// Returns whether there was any item to run.
    pub fn resume(&self, settings: &Settings, run: &Arc<Run>, options: ResumeOptions) -> Result<bool> {
        settings.check()?;
        let owner = run.claim()?;
        if owner.after_crash {
            // In case the guard died with its server.
            end_marked(RUN_ID, &run.spec.id);
        }
        let worktrees = worktrees::open_for_items(&owner)?;
        let (counts, earlier) = run.peek(|state| (state.counts, state.controls.clone()));
        if counts.ended() == counts.total() && !(options.retry_failed && counts.failures() > 0) {
            return Ok(false);
        }
        worktrees.iter().try_for_each(crate::worktree::Store::keep_base)?;
        let mut job = Plan::prepare(self, settings, &run.spec, options.controls.over(&earlier))?;
        // A resume turns the failures into pending items, which is for nothing if none can start.
        let spent = run.peek(|state| job.rules.budget.exhausted(state)).and_then(|halt| halt.message);
        if let Some(why) = spent.filter(|_| options.retry_failed && counts.failures() > 0) {
            bail!("nothing can run again until more spending is allowed. {why}");
        }
        job.worktrees = worktrees;
        if !run.spec.output_dir.exists() {
            job.notes.push("The output files of earlier attempts have been deleted since.".into());
        }
        self.store.make_output_dir(&run.spec.output_dir)?;
        self.go(owner, job, options.retry_failed, |_| Ok(())).map(|()| true)
    }

    /// Asks the owner to stop, wherever that is. `Run::wait` says when it has.
    pub fn cancel(&self, run: &Run) -> Result<()> {
        let sessions = self.sessions();
        if let Some(session) = sessions.iter().find(|session| session.run().spec.id == run.spec.id) {
            session.stop(StopReason::Cancelled, GRACE);
        } else if run.peek(State::is_active) {
            let path = run.record.cancel_request();
            std::fs::write(&path, "").with_context(|| format!("cannot ask for the cancel in {}", path.display()))?;
        }
        Ok(())
    }

    pub fn find(&self, prefix: &str) -> Result<Arc<Run>> {
        let record = self.store.find(prefix);
        // A run of ours must stay in reach, to be cancelled, even if its record has been deleted.
        let is_it = |run: &&Arc<Run>| match &record {
            Ok(record) => run.record.dir == record.dir,
            Err(_) => prefix.len() >= 8 && run.spec.id.starts_with(prefix) && run.is_owned_here(),
        };
        let known = lock(&self.runs).iter().find(is_it).cloned();
        let run = if let Some(run) = known {
            run
        } else {
            let record = record?;
            let spec = record.spec()?;
            let list = Arc::new(record.list(&spec)?);
            Arc::new(Run::new(record, spec, list))
        };
        Ok(self.remember(run))
    }

    /// Newest first: all, or those started or run in our folder. Each journal is read only when its turn comes.
    pub fn list(&self, settings: &Settings, all: bool) -> impl ExactSizeIterator<Item = (Spec, Arc<State>)> {
        self.prune(settings);
        let readable = |record: crate::run::record::Folder| Some((record.spec().ok()?, record));
        let mut found: Vec<_> = self.store.records().filter_map(readable).collect();
        found.retain(|(spec, _)| all || spec.started_in == self.env.cwd || spec.cwd == self.env.cwd);
        found.sort_by_key(|(spec, _)| std::cmp::Reverse(spec.created_at));
        found.into_iter().map(|(spec, record)| {
            let known = lock(&self.runs).iter().find(|run| run.spec.id == spec.id).cloned();
            let state = known.map_or_else(
                || {
                    let mut state = Arc::new(State::new(spec.total));
                    let _ = catch_up(&record, &mut state, &mut 0);
                    state
                },
                |run| run.state(),
            );
            (spec, state)
        })
    }

    /// Interrupts every run of ours, ends what any left in the background, and refuses new ones.
    pub fn interrupt(&self, grace: Duration) {
        lock(&self.live).closed = true;
        for session in self.sessions() {
            session.stop(StopReason::Interrupted, grace);
        }
        for guard in &lock(&self.live).guards {
            guard.stop_all(grace);
        }
    }

    /// The same, then waits a little longer than `grace` for the journals to close. The guards see to the rest.
    pub fn shut_down(&self, grace: Duration) {
        self.interrupt(grace);
        let deadline = Instant::now() + grace + Duration::from_millis(150);
        let is_busy = || !self.sessions().is_empty() || lock(&self.live).guards.iter().any(|guard| !guard.has_exited());
        while is_busy() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.live).closed
    }

    /// Has `interrupt` and `shut_down` reach a guard that belongs to no session.
    pub fn enlist(&self, guard: &Arc<Guard>) -> Result<()> {
        let mut live = lock(&self.live);
        live.require_open()?;
        live.add_guard(guard.clone());
        Ok(())
    }

    pub fn throttle(&self, agent: &str) -> Arc<Mutex<Throttle>> {
        lock(&self.throttles).entry(agent.to_owned()).or_default().clone()
    }

    fn create(&self, run: &Arc<Run>, mut job: Plan) -> Result<()> {
        // Only an agent's work is dear enough to wait for the disk.
        let durable = job.agent().is_some();
        let unwritable = |error| run.record.unwritable(&error);
        self.store.make_output_dir(&run.spec.output_dir)?;
        run.record.create(&run.list, durable).map_err(unwritable)?;
        self.remember(run.clone());
        let owner = run.claim()?;
        job.worktrees = worktrees::open(&owner)?;
        self.go(owner, job, false, |job| {
            run.record.publish(&run.spec, durable).map_err(unwritable)?;
            job.worktrees.iter().try_for_each(crate::worktree::Store::keep_base)
        })
    }

    /// Begins a session, calling `publish` once the run shows as running and before any item starts.
    fn go(
        &self,
        owner: Owner,
        mut job: Plan,
        retry_failed: bool,
        publish: impl FnOnce(&Plan) -> Result<()>,
    ) -> Result<()> {
        let mut env = vec![(RUN_ID, owner.run.spec.id.clone())];
        if let Some(agent) = job.agent() {
            env.push((DEPTH, agent.depth.to_string()));
            lock(&job.throttle).reopen(now_ms());
        }
        let guard = Arc::new(Guard::start(&env, Some(&owner.guard_lock.0))?);
        let begin = Entry::Begin { at: now_ms(), controls: job.controls.clone(), slots: job.rules.slots, retry_failed };
        let notes = job.notes.drain(..).map(|text| Entry::Note { text });
        ([begin].into_iter().chain(notes).try_for_each(|entry| owner.append(entry)))
            .map_err(|error| owner.run.record.unwritable(&error))?;
        publish(&job)?;

        let mut live = lock(&self.live);
        live.require_open()?;
        let session = Arc::new(Session::new(owner, job, guard.clone()));
        live.sessions.retain(|session| session.strong_count() > 0);
        live.sessions.push(Arc::downgrade(&session));
        start_thread("run", move || session.drive())?;
        live.add_guard(guard);
        Ok(())
    }

    fn sessions(&self) -> Vec<Arc<Session>> {
        lock(&self.live).sessions.iter().filter_map(Weak::upgrade).collect()
    }

    /// Gives the one handle that this process has for the run.
    fn remember(&self, run: Arc<Run>) -> Arc<Run> {
        let mut runs = lock(&self.runs);
        let run = runs.iter().position(|known| known.spec.id == run.spec.id).map_or(run, |known| runs.remove(known));
        let old = runs.len().saturating_sub(REMEMBERED - 1);
        runs.extract_if(..old, |run| Arc::strong_count(run) == 1).for_each(drop);
        runs.push(run.clone());
        run
    }

    /// At most once an hour. Never on bad settings, whose `keep_days` is unknown.
    fn prune(&self, settings: &Settings) {
        let (Some(keep), Ok(())) = (settings.keep, settings.check()) else { return };
        let mut pruned = lock(&self.pruned);
        if pruned.is_none_or(|at| at.elapsed() > keep.min(Duration::from_hours(1))) {
            *pruned = Some(Instant::now());
            drop(pruned);
            self.store.prune(keep);
        }
    }
}

fn depth(env: &Environment) -> usize {
    let values = ancestors_variable(DEPTH).into_iter().chain(env.get(DEPTH).map(Into::into));
    values.filter_map(|value| value.to_str()?.parse().ok()).max().unwrap_or(0)
}
