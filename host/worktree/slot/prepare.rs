//! Making a slot a copy of the checkout.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::Worktree;
use super::clone::{MOST_COPIED_GIB, Proceed, Selection};
use super::extras::kept_folder;
use super::repository::Pattern;
use crate::config::Environment;
use crate::system::{OsStrExt, OsStringExt, lock};
use crate::worktree::{Edits, Mapping, files, git, index};

/// Each becomes an argument of every reset.
const MAX_UNIGNORED_SETUP_FILES: usize = 1000;
/// Variables that can name a build folder outside the checkout, with their keys under `[build]` in Cargo's settings.
const BUILD_FOLDERS: [(&str, &str); 3] =
    [("CARGO_TARGET_DIR", "target-dir"), ("CARGO_BUILD_TARGET_DIR", ""), ("CARGO_BUILD_BUILD_DIR", "build-dir")];

/// What a new worktree needs beyond the base's files.
pub struct Preparation<'a> {
    /// Ignored files to bring from the user's checkout in any case, as git pathspecs.
    pub copy: &'a [String],
    /// With one, no other ignored file is brought.
    pub setup: Option<&'a str>,
    pub env: &'a Environment,
    pub proceed: Proceed<'a>,
    /// Runs `setup` at the top of the slot.
    pub run: &'a dyn Fn(&str, &Mapping) -> Result<()>,
}

/// What all slots of one owner are made from.
pub struct Model {
    pattern: Pattern,
    selection: Selection,
    submodules: Vec<PathBuf>,
    links: Vec<PathBuf>,
    has_python: bool,
    /// By variable. Slots that shared one would take each other's builds for their own.
    build_folders: BTreeMap<&'static str, PathBuf>,
}

impl Model {
    fn read(store: &Edits, preparation: &Preparation) -> Result<Self> {
        let base = &store.base;
        let listing = store.git.call(&["ls-tree", "-r", "-z", &base.commit]).bytes()?;
        let tracked = || git::fields(&listing).map(git::staged);
        let with_mode = |mode: &str| {
            tracked().filter(|(words, _)| words.starts_with(mode.as_bytes())).map(|(_, path)| git::path(path)).collect()
        };
        let has = |ending: &str| tracked().any(|(_, path)| path.ends_with(ending.as_bytes()));
        let build_folders =
            if has("Cargo.toml") { build_folders(&base.root, preparation.env) } else { BTreeMap::new() };
        let shared: Vec<_> = build_folders.values().cloned().collect();
        let selection =
            if preparation.setup.is_some() { Selection::default() } else { Selection::everything(store, &shared)? };
        Ok(Self {
            pattern: Pattern::read(&base.root, &base.git_dir, &base.common_dir, &store.calls)?,
            selection: selection.and_named(store, preparation.copy)?,
            submodules: with_mode(index::SUBMODULE_MODE),
            links: with_mode(index::LINK_MODE),
            has_python: has(".py"),
            build_folders,
        })
    }
}

fn build_folders(root: &Path, env: &Environment) -> BTreeMap<&'static str, PathBuf> {
    let home = env.get("CARGO_HOME").map_or_else(|| env.resolve("~/.cargo".as_ref(), root), PathBuf::from);
    let folders = root.ancestors().map(|folder| folder.join(".cargo")).chain([home]);
    let read = |folder: PathBuf| Some((fs::read_to_string(folder.join("config.toml")).ok()?.parse().ok()?, folder));
    let settings: Vec<(toml::Table, PathBuf)> = folders.filter_map(read).collect();
    let configured = |key: &str| {
        let value = |table: &toml::Table| Some(table.get("build")?.get(key)?.as_str()?.to_owned());
        let (path, folder) = settings.iter().find_map(|(table, folder)| Some((value(table)?, folder)))?;
        // One with a placeholder differs by workspace already, and a relative one in the checkout comes along.
        let is_own = path.contains('{') || (folder.starts_with(root) && !path.starts_with(['/', '.']));
        (!is_own).then(|| folder.with_file_name(path))
    };
    let named = |name: &str| env.get(name).map(PathBuf::from);
    let shared = BUILD_FOLDERS.into_iter().filter_map(|(name, key)| match named(name) {
        Some(path) => (path.is_absolute() && !path.starts_with(root)).then_some((name, path)),
        None => Some((name, configured(key)?)),
    });
    shared.collect()
}

impl Worktree<'_> {
    pub(super) fn prepare(&mut self, preparation: &Preparation) -> Result<()> {
        let store = self.store;
        self.announce("copying files")?;
        let model = {
            let mut known = lock(&store.model);
            let model = known.clone().map_or_else(|| Model::read(store, preparation).map(Arc::new), Ok)?;
            known.insert(model).clone()
        };
        model.pattern.write(self.root(), &store.head, &[&store.folder.join("objects")])?;
        self.git = self.own_git();
        self.check_out(&store.base.commit)?;
        self.write_item_index(&store.base.commit)?;
        self.furnish(&model, preparation)?;
        if let Some(setup) = preparation.setup {
            self.announce("running setup")?;
            (preparation.run)(setup, &self.mapping)?;
        }
        self.note_prepared(&model)?;
        self.note_repository()?;
        files::remove(&self.note("preparing"))
    }

    /// What the caller should know of this slot.
    pub fn remark(&self) -> Option<String> {
        let model = lock(&self.store.model).clone()?;
        let left_out = &model.selection.left_out;
        let names =
            left_out.iter().take(5).map(|path| path.display().to_string()).reduce(|all, it| all + ", " + &it)?;
        let more = if left_out.len() > 5 { format!(" and {} more", left_out.len() - 5) } else { String::new() };
        Some(format!(
            "The worktrees lack {names}{more}: with no reflinks here, each gets at most {MOST_COPIED_GIB} GiB of ignored \
             files. If the items need more, give a setup that makes it."
        ))
    }

    fn announce(&self, stage: &str) -> Result<()> {
        files::write(&self.note("preparing"), stage.as_bytes(), false)
    }

    /// Adds all that a check would find in the checkout beside the base's files, pointed into the slot.
    fn furnish(&mut self, model: &Model, preparation: &Preparation) -> Result<()> {
        let Preparation { env, proceed, .. } = *preparation;
        let mut mapping = self.mapping.clone().within(env);
        mapping.set("PAR5_BASE", &self.store.tracked);
        let (shared, inside): (Vec<_>, Vec<_>) = model.selection.brought.iter().partition(|path| path.is_absolute());
        inside.into_iter().chain(&model.submodules).try_for_each(|path| self.bring(path, proceed))?;
        for (name, folder) in &model.build_folders {
            let own = self.note("builds").join(name);
            if shared.contains(&folder) {
                self.clone_tree(folder, &own, true, proceed)?;
            }
            mapping.set(name, own);
        }
        if model.has_python {
            let folder = self.note("python");
            fs::create_dir_all(&folder)?;
            fs::write(folder.join("sitecustomize.py"), include_str!("sitecustomize.py"))?;
            let theirs = env.get("PYTHONPATH").map(|path| [b":", &mapping.point(path.as_bytes())[..]].concat());
            mapping.set(
                "PYTHONPATH",
                OsString::from_vec([folder.as_os_str().as_bytes(), &theirs.unwrap_or_default()].concat()),
            );
            mapping.set(crate::worktree::mapping::PYTHON_HOOK, folder);
        }
        self.mapping = mapping;
        self.tracked_links.clone_from(&model.links);
        self.inventory.get_mut().submodules = model.submodules.iter().map(Into::into).collect();
        self.point_links()?;
        Ok(fs::create_dir_all(&self.mapping.cwd)?)
    }

    fn note_prepared(&mut self, model: &Model) -> Result<()> {
        let survey = self.survey()?;
        let count = survey.untracked.len();
        ensure!(
            count <= MAX_UNIGNORED_SETUP_FILES,
            "the setup left {count} files that git does not ignore. Add them to .gitignore."
        );
        let root = self.root().to_owned();
        let is_kept = |path: &&PathBuf| path.is_relative() && kept_folder(&root, path).is_some();
        self.dependencies = model.selection.brought.iter().filter(is_kept).cloned().collect();
        self.spared = survey.untracked.iter().map(|path| exclusion(path.as_os_str().as_bytes())).collect();
        self.prepared = survey.untracked.iter().chain(&survey.ignored).cloned().collect();
        fs::write(self.note("prepared"), git::joined(&self.prepared))?;
        self.take_inventory(&survey.ignored)?;
        self.ignored.set(Some(survey.ignored));
        Ok(())
    }
}

/// The argument of `git clean` that spares this one path.
fn exclusion(path: &[u8]) -> OsString {
    let mut argument = b"--exclude=/".to_vec();
    for &byte in path {
        if b"\\*?[ ".contains(&byte) {
            argument.push(b'\\');
        }
        argument.push(byte);
    }
    OsString::from_vec(argument)
}
