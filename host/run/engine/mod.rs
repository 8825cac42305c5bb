//! What both front ends call: start, resume, redo, merge, cancel and find runs. It holds no live run: each has an owner process.

pub mod params;
mod preview;
mod prune;
mod spawn;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

pub use self::preview::Preview;
use self::spawn::{Answer, Link, Starting, end_strays};
use crate::adapters::Registry;
use crate::config::{Environment, Settings};
use crate::lists::List;
use crate::process::{Guard, Shell};
use crate::run::options::{Choice, MergeOptions, RunOptions};
use crate::run::owner::check_merge;
use crate::run::owner::link::{Instruction, Job, Order, Tie};
use crate::run::plan::{Agents, DEPTH, Plan};
use crate::run::record::{Folder, Record, Request, Run, Store};
use crate::run::state::{Controls, FORMAT, Halt, Spec, State, Work, now_ms};
use crate::system::{ancestors_variable, lock};
use crate::worktree::Base;

/// How many runs stay in memory for the next call, besides those in use.
const REMEMBERED: usize = 4;

pub struct Engine {
    pub env: Environment,
    pub adapters: Registry,
    front: Front,
    store: Store,
    /// The most recently used is last.
    runs: Mutex<Vec<Arc<Run>>>,
    owners: Mutex<Owners>,
    pruned: Mutex<Option<Instant>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Front {
    Server,
    /// It stays for one turn of one run, and then exits.
    Terminal,
}

/// Those that this process started.
#[derive(Default)]
struct Owners {
    links: Vec<Weak<Link>>,
    is_closed: bool,
}

pub enum Started {
    Run(Arc<Run>),
    DryRun(Box<Preview>),
}

pub enum Resumed {
    Going,
    NothingToRun,
    /// The failures stay as they are, since this would let none of them start.
    Capped(Halt),
}

/// Says whether the caller has stopped waiting.
pub type GiveUp<'a> = &'a dyn Fn() -> bool;

impl Engine {
    pub fn new(env: Environment, front: Front) -> Self {
        let (adapters, store) = (Registry::new(env.adapters_dir(), env.cache_dir()), Store::new(&env));
        let (runs, owners, pruned) = Default::default();
        Self { env, adapters, front, store, runs, owners, pruned }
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
    pub fn start(
        &self,
        settings: &Settings,
        list: &Arc<List>,
        made_in: &Path,
        options: RunOptions,
        give_up: GiveUp,
    ) -> Result<Started> {
        settings.check()?;
        let (mut notes, worktree, dry_run) = (Vec::new(), options.worktree, options.dry_run);
        let (controls, tie) = (options.controls.clone(), self.tie(settings, options.controls.detach));
        let mut spec = self.spec(settings, list, made_in, options, &mut notes)?;
        let repeats = spec.agent().and_then(|_| list.distinct()).map(|distinct| {
            format!("Only {distinct} of the {} items differ, and each repeat has an agent of its own.", list.len())
        });
        notes.extend(repeats.clone());
        if dry_run {
            let give_up = || give_up() || self.is_closed();
            let mut plan = Plan::prepare(self.agents(settings), &spec, controls, self.depth(), &give_up)?;
            plan.notes.extend(repeats);
            if worktree {
                let guard = Arc::new(Guard::start(&[], None)?);
                spec.base = Some(
                    guard.attend(&give_up, || Base::capture(&spec.cwd, spec.from.as_deref(), guard.chores(None)))?,
                );
            }
            return Ok(Started::DryRun(Box::new(Preview::new(spec, plan, list, tie == Tie::Detached))));
        }
        self.prune(settings);
        let folder = self.store.new_record(&spec.id, &mut notes)?;
        let job = Job::Start { spec: Box::new(spec.clone()), worktree, controls, notes };
        let open = || Ok(self.remember(Arc::new(Run::new(Record::new(folder.clone(), folder.spec()?, list.clone())))));
        let created = folder.create(list, spec.agent().is_some()).map_err(|error| folder.unwritable(&error));
        match created.and_then(|()| self.hand_over(&spec, &folder, tie, job, give_up, open)) {
            Ok(Answer::Begun(run)) => Ok(Started::Run(run)),
            declined => {
                let _ = std::fs::remove_dir_all(&folder.dir);
                let _ = std::fs::remove_dir(&spec.output_dir);
                Err(declined.err().unwrap_or_else(|| anyhow!("the run did not begin.")))
            }
        }
    }

    /// Runs the rest, or some items again.
    pub fn resume(
        &self,
        settings: &Settings,
        run: &Arc<Run>,
        (choice, controls): (Choice, Controls),
        give_up: GiveUp,
    ) -> Result<Resumed> {
        settings.check()?;
        let state = run.state();
        ensure!(!state.is_active(), run.folder.still_going());
        let controls = controls.over(&state.controls);
        drop(state);
        let (tie, job) = (self.tie(settings, controls.detach), Job::Resume { controls, choice });
        let answer = self.hand_over(&run.spec, &run.folder, tie, job, give_up, || Ok(run.clone()));
        Ok(match run.folder.unless_pruned(answer)? {
            Answer::Begun(_) => Resumed::Going,
            Answer::Idle(halt) => halt.map_or(Resumed::NothingToRun, Resumed::Capped),
        })
    }

    /// Starts the merge. `Run::wait` says when it has ended, and `State::last_merge` how.
    pub fn merge(&self, settings: &Settings, run: &Arc<Run>, options: MergeOptions, give_up: GiveUp) -> Result<()> {
        settings.check()?;
        run.peek(|state| check_merge(&run.spec, state, &options))?;
        ensure!(!run.peek(State::is_active), run.folder.still_going());
        let tie = self.tie(settings, Some(false));
        let answer = self.hand_over(&run.spec, &run.folder, tie, Job::Merge(options), give_up, || Ok(run.clone()));
        run.folder.unless_pruned(answer).map(drop)
    }

    /// Asks the owner to stop, wherever that is; with `drain`, to let what runs finish. `Run::wait` says when it has.
    pub fn cancel(&self, run: &Run, drain: bool) -> Result<()> {
        let (is_active, is_abandoned) = run.peek(|state| (state.is_active(), state.is_abandoned));
        if let Some(link) = self.links().iter().find(|link| link.id == run.spec.id && link.has_the_run()) {
            link.tell(&if drain { Instruction::Drain } else { Instruction::Cancel });
        } else if is_active {
            let path = run.folder.request(if drain { Request::Drain } else { Request::Cancel });
            std::fs::write(&path, "").with_context(|| format!("cannot ask for the cancel in {}", path.display()))?;
        } else if is_abandoned {
            end_strays(&run.folder, &run.spec.id);
        }
        Ok(())
    }

    pub fn find(&self, prefix: &str) -> Result<Arc<Run>> {
        let folder = self.store.find(prefix);
        // A run of ours must stay in reach, to be cancelled, even if its record has been deleted.
        let ours: Vec<_> = self.links().into_iter().filter(|link| link.has_the_run()).collect();
        let is_it = |run: &&Arc<Run>| match &folder {
            Ok(folder) => run.folder.dir == folder.dir,
            Err(_) => {
                prefix.len() >= 8 && run.spec.id.starts_with(prefix) && ours.iter().any(|it| it.id == run.spec.id)
            }
        };
        let known = lock(&self.runs).iter().find(is_it).cloned();
        let run = if let Some(run) = known {
            run
        } else {
            let folder = folder?;
            let record = folder.spec().and_then(|spec| Record::read(folder.clone(), spec));
            Arc::new(Run::new(folder.unless_pruned(record)?))
        };
        Ok(self.remember(run))
    }

    /// All runs, or those started or run in our folder.
    pub fn list(&self, all: bool) -> Listing<'_> {
        let (mut runs, mut damaged) = (Vec::new(), Vec::new());
        for folder in self.store.records() {
            match folder.spec() {
                Ok(spec) if all || spec.started_in == self.env.cwd || spec.cwd == self.env.cwd => {
                    runs.push((spec, folder));
                }
                Err(error) if folder.is_published() => damaged.push(format!("{error:#}")),
                _ => {}
            }
        }
        runs.sort_by_key(|(spec, _)| std::cmp::Reverse(spec.created_at));
        Listing { engine: self, runs, damaged }
    }

    /// Interrupts every run that depends on us, ends what any left in the background, and refuses new ones.
    pub fn interrupt(&self, grace: Duration) {
        lock(&self.owners).is_closed = true;
        self.attached().for_each(|link| link.tell(&Instruction::Interrupt(grace)));
    }

    /// The same, then waits a little longer than `grace` for their owners to go. They see to the rest.
    pub fn shut_down(&self, grace: Duration) {
        self.interrupt(grace);
        let deadline = Instant::now() + grace + Duration::from_millis(150);
        while self.attached().next().is_some() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Holds the processes of the runs that depend on us still, or lets them go on.
    pub fn suspend(&self, is_suspended: bool) {
        self.attached().for_each(|link| link.tell(&Instruction::Suspend(is_suspended)));
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.owners).is_closed
    }

    fn spec(
        &self,
        settings: &Settings,
        list: &List,
        made_in: &Path,
        options: RunOptions,
        notes: &mut Vec<String>,
    ) -> Result<Spec> {
        options.check()?;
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
        let id = uuid::Uuid::new_v4().to_string();
        Ok(Spec {
            version: FORMAT,
            created_at: now_ms(),
            started_in: self.env.cwd.to_string_lossy().as_ref().into(),
            cwd: self.folder(options.cwd.as_deref(), made_in)?,
            output_dir: self.store.results_root(settings, notes).join(&id),
            total: list.len(),
            columns: list.columns().to_vec(),
            item_column: list.item_column(),
            work,
            check: options.check,
            may_change: options.may_change,
            fallback: options.fallback,
            judge: options.judge,
            batch: options.batch.filter(|batch| *batch > 1),
            retries: options.retries,
            max_failures: options.max_failures,
            launcher: options.launcher,
            base: None,
            from: options.base,
            setup: options.setup,
            id,
        })
    }

    /// Starts an owner, and waits for its first word.
    fn hand_over(
        &self,
        spec: &Spec,
        folder: &Folder,
        tie: Tie,
        job: Job,
        give_up: GiveUp,
        open: impl FnOnce() -> Result<Arc<Run>>,
    ) -> Result<Answer> {
        let (client, is_merge) = (folder.become_client()?, matches!(job, Job::Merge(_)));
        let config = self.env.config_file.clone().filter(|_| self.env.config_named).map(Into::into);
        let depth = if spec.agent().is_some() { self.depth() } else { 0 };
        let mut owners = lock(&self.owners);
        ensure!(!owners.is_closed, "par5-mcp is shutting down. Try again once it has restarted.");
        let starting =
            Starting::new(&spec.id, Order { dir: folder.dir.clone().into(), config, depth, tie, job }, client)?;
        owners.links.retain(|link| link.strong_count() > 0);
        owners.links.push(Arc::downgrade(&starting.link));
        drop(owners);
        // Ctrl-C before a detached run has its id printed means that it is not wanted.
        let is_terminal = self.front == Front::Terminal;
        starting.answer(
            &|| if tie == Tie::Detached { is_terminal && self.is_closed() } else { give_up() },
            is_terminal && !is_merge,
            open,
        )
    }

    fn tie(&self, settings: &Settings, detach: Option<bool>) -> Tie {
        match (detach.unwrap_or(settings.detach), self.front) {
            (true, _) => Tie::Detached,
            (false, Front::Server) => Tie::Server,
            (false, Front::Terminal) => Tie::Terminal,
        }
    }

    /// How many agents stand between us and the person.
    fn depth(&self) -> usize {
        let values = ancestors_variable(DEPTH).into_iter().chain(self.env.get(DEPTH).map(Into::into));
        values.filter_map(|value| value.to_str()?.parse().ok()).max().unwrap_or(0)
    }

    fn links(&self) -> Vec<Arc<Link>> {
        lock(&self.owners).links.iter().filter_map(Weak::upgrade).collect()
    }

    fn attached(&self) -> impl Iterator<Item = Arc<Link>> {
        self.links().into_iter().filter(|link| link.tie != Tie::Detached)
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

    /// At most once an hour.
    fn prune(&self, settings: &Settings) {
        let Some(keep) = settings.keep else { return };
        let mut pruned = lock(&self.pruned);
        if pruned.is_none_or(|at| at.elapsed() > keep.time.min(Duration::from_hours(1))) {
            *pruned = Some(Instant::now());
            drop(pruned);
            prune::prune(&self.store, keep);
        }
    }
}

/// Stored runs, newest first.
pub struct Listing<'a> {
    engine: &'a Engine,
    runs: Vec<(Spec, Folder)>,
    /// Why each record that could not be listed could not.
    pub damaged: Vec<String>,
}

impl Listing<'_> {
    pub fn total(&self) -> usize {
        self.runs.len()
    }

    /// Each journal is read only when its turn comes.
    pub fn from(&self, offset: usize) -> impl Iterator<Item = (&Spec, Arc<State>)> {
        self.runs.iter().skip(offset).map(|(spec, folder)| {
            let known = lock(&self.engine.runs).iter().find(|run| run.spec.id == spec.id).cloned();
            (spec, known.map_or_else(|| Run::glance(folder, spec.total), |run| run.state()))
        })
    }
}
