//! Telling an item's work from whatever else is in its worktree, and saving it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Worktree;
use super::extras::{Survey, kept_folder};
use crate::system::files::{is_disk_full, last_change};
use crate::worktree::git::{Git, Refusal};
use crate::worktree::output::replace_folder;
use crate::worktree::{Change, files, git, index};

/// Past this many files that git refuses, the rest are not tried one by one.
const MOST_REFUSALS: usize = 20;

/// What the caller should know of an item's work.
#[derive(Default)]
pub struct Saved {
    /// One of the new files that were left out as its check's.
    pub left_out: Option<PathBuf>,
    /// A branch or tag whose name was taken, and the name that it got.
    pub renamed: Option<(String, String)>,
    /// What no change can hold, and where its files are.
    pub refused: Option<String>,
}

/// Files that git cannot take, each with the reason.
type Refused = Vec<(PathBuf, String)>;

impl Worktree<'_> {
    pub(super) fn note_start(&self) -> Result<()> {
        files::remove(&self.note("own"))?;
        files::remove(&self.note("start"))?;
        if index::folds_case(self.root()) {
            let misspelled = index::respelled(&self.git)?.into_iter().map(|(_, on_disk)| on_disk);
            fs::write(self.note("respelled"), git::joined(misspelled))?;
        }
        Ok(fs::write(self.note("start"), "")?)
    }

    /// Notes which new and ignored files are the item's own. Those that appear from now on are its check's, such as
    /// `.coverage`, which would otherwise put every item in conflict with the first.
    pub fn before_check(&self) -> Result<()> {
        let Survey { deleted, untracked, ignored, .. } = self.survey()?;
        let (written, gone) = self.touched_extras(&ignored);
        files::write(&self.note("own"), &git::joined([deleted, untracked, written, gone].concat()), false)
    }

    /// Saves the item's work, committed or not. The worktree stays the item's until `record` has succeeded.
    pub fn save(&self, index: usize, record: impl FnOnce(Option<Change>) -> Result<()>) -> Result<Saved> {
        let (store, root, mut saved) = (self.store, self.root(), Saved::default());
        let (survey, own) = self.survey_work()?;
        let is_own = |path: &PathBuf| own.as_ref().is_none_or(|own| is_among(path, own));
        let staged = self.staged()?;
        let (mut new, left_out): (Vec<_>, Vec<_>) =
            survey.untracked.iter().cloned().partition(|path| is_own(path) || staged.contains(path));
        saved.left_out = left_out.into_iter().next();
        // What the item has made git track is no longer ignored.
        let ignored: BTreeSet<_> = survey.ignored.iter().cloned().collect();
        new.extend(staged.into_iter().filter(|path| is_among(path, &ignored) && !self.was_prepared(path)));

        let (mut written, mut gone) = self.touched_extras(&survey.ignored);
        let tracked: BTreeSet<_> = new.iter().collect();
        written.retain(|path| is_own(path) && !tracked.contains(path));
        gone.retain(is_own);
        let mut refused = self.submodule_edits(&written, &gone)?;
        let is_refused: BTreeSet<_> = refused.iter().map(|(path, _)| path.clone()).collect();
        written.retain(|path| !is_refused.contains(path) && kept_folder(root, path).is_none());

        let edited = [self.really_changed(survey.changed)?, new].concat();
        edited.iter().chain(&written).for_each(|path| _ = self.mapping.restore_file(&root.join(path)));
        let tree = self.write_tree(&survey.deleted, &edited, &mut refused)?;
        saved.refused = self.keep_refused(index, &refused)?;
        let time = |path: &PathBuf| Some((path.into(), self.inventory.borrow().files.get(path.as_os_str())?.modified));
        store.keep_output(index, root, &written, &written.iter().filter_map(time).collect())?;
        saved.renamed = self.publish_branches(index)?;
        record(if tree == self.start.borrow().1 && written.is_empty() {
            store.keep_nothing(index).map(|()| None)?
        } else {
            Some(store.keep(index, &tree, &self.start())?)
        })?;
        self.ignored.set(Some(survey.ignored));
        files::remove(&self.note("item")).map(|()| saved)
    }

    /// Also gives what `before_check` noted, unless the check has removed a file: then a new one may be that, renamed.
    fn survey_work(&self) -> Result<(Survey, Option<BTreeSet<PathBuf>>)> {
        let mut survey = self.survey()?;
        let own = self.noted_paths("own").filter(|before| {
            let deleted: BTreeSet<_> = survey.deleted.iter().collect();
            let ignored = survey.ignored.iter().cloned().collect();
            let is_there = |path: &PathBuf| files::exists(&self.root().join(path));
            let is_extra = |path: &PathBuf| self.was_prepared(path) || is_among(path, &ignored);
            deleted.iter().all(|path| before.contains(*path))
                && before.iter().all(|path| is_there(path) || deleted.contains(path) || is_extra(path))
        });
        loop {
            survey.untracked.retain(|path| !is_among(path, &self.prepared));
            // A repository that the item made is kept as plain files, since a commit could hold only its name.
            let is_own = |path: &PathBuf| own.as_ref().is_none_or(|own| is_among(path, own));
            let made = survey.untracked.iter().filter(|path| index::is_repository(path) && is_own(path));
            // In the place of a tracked file, git lists it only as that file, changed or deleted.
            let replacing = survey
                .changed
                .iter()
                .chain(&survey.deleted)
                .filter(|path| files::is_reachable(self.root(), &path.join(".git")));
            let git_dirs = made.chain(replacing).map(|path| self.root().join(path).join(".git"));
            let git_dirs: Vec<_> = git_dirs.filter(|git_dir| files::exists(git_dir)).collect();
            if git_dirs.is_empty() {
                return Ok((survey, own));
            }
            git_dirs.iter().try_for_each(|git_dir| files::remove(git_dir))?;
            survey = self.survey()?;
        }
    }

    fn was_prepared(&self, path: &Path) -> bool {
        self.inventory.borrow().files.contains_key(path.as_os_str())
            || (is_among(path, &self.prepared) && kept_folder(self.root(), path).is_some())
    }

    /// The files that the item has added to its own index.
    fn staged(&self) -> Result<BTreeSet<PathBuf>> {
        let git_dir = self.root().join(".git");
        if self.is_untouched(&git_dir.join("index")) {
            return Ok(BTreeSet::new());
        }
        let list = ["diff-index", "--cached", "-z", "--name-only", "--diff-filter=A", &self.start().commit];
        match self.git.with_index(&git_dir.join("index")).call(&list).paths() {
            Err(error) if error.is::<Refusal>() => Ok(BTreeSet::new()),
            paths => Ok(paths?.into_iter().filter(|path| self.root().join(path).is_file()).collect()),
        }
    }

    /// Whether it was last written before the item began.
    fn is_untouched(&self, path: &Path) -> bool {
        let time = |path: &Path| path.symlink_metadata().ok().map(|file| last_change(&file));
        time(path).zip(time(&self.note("start"))).is_some_and(|(written, start)| written < start)
    }

    /// Git also lists a file that is as it was checked out, if it would now store that differently, as it does after a
    /// new rule on line endings. And it lists the links that we have pointed.
    fn really_changed(&self, mut changed: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let (root, links, pristine) = (self.root(), &self.inventory.borrow().links, self.note("pristine"));
        changed.retain(|path| {
            links.get(path.as_os_str()).is_none_or(|ours| !fs::read_link(root.join(path)).is_ok_and(|now| now == *ours))
        });
        // A clock may be too coarse to tell the checkout from the item's start.
        let start = self.note("start").metadata().map(|note| last_change(&note)).ok();
        let is_old =
            |path: &&PathBuf| root.join(path).symlink_metadata().is_ok_and(|it| Some(last_change(&it)) <= start);
        let doubtful: BTreeSet<_> = changed.iter().filter(is_old).cloned().collect();
        if !doubtful.is_empty() {
            let prefix: OsString = ["--prefix=".into(), pristine.join("").into_os_string()].into_iter().collect();
            let write = self.git.call(&["checkout-index", "--force", "-z"]).args([prefix, "--stdin".into()]);
            write.input_paths(&doubtful).run()?;
            let mode = |file: &Path| file.symlink_metadata().map(|it| it.permissions()).ok();
            let is_same = |now: &Path, then: &Path| files::are_alike(now, then) && mode(now) == mode(then);
            changed.retain(|path| !doubtful.contains(path) || !is_same(&root.join(path), &pristine.join(path)));
            files::remove(&pristine)?;
        }
        Ok(changed)
    }

    fn write_tree(&self, deleted: &[PathBuf], edited: &[PathBuf], refused: &mut Refused) -> Result<String> {
        if !deleted.is_empty() {
            self.git.call(&["update-index", "--force-remove", "-z", "--stdin"]).input_paths(deleted).run()?;
        }
        self.add(edited, refused)?;
        if index::folds_case(self.root()) {
            let (before, mut renames) =
                (self.noted_paths("respelled").unwrap_or_default(), index::respelled(&self.git)?);
            renames.retain(|(_, on_disk)| !before.contains(on_disk));
            index::respell(&self.git, &renames)?;
        }
        index::write_tree(&self.git)
    }

    /// Halves the files until those are found that git refuses.
    fn add(&self, paths: &[PathBuf], refused: &mut Refused) -> Result<()> {
        let add = || index::add(&self.git, paths);
        let added = if refused.is_empty() { files::despite_permissions(self.root(), add) } else { add() };
        let reason = match added.map_err(anyhow::Error::downcast::<Refusal>) {
            Ok(()) => return Ok(()),
            Err(Ok(refusal)) if File::open(self.root()).is_ok_and(|it| is_disk_full(&it)) => return Err(refusal.into()),
            Err(refusal) => refusal?.reason,
        };
        if paths.len() == 1 || refused.len() >= MOST_REFUSALS {
            refused.extend(paths.iter().map(|path| (path.clone(), format!("was refused by git ({reason})"))));
            return Ok(());
        }
        paths.chunks(paths.len().div_ceil(2)).try_for_each(|half| self.add(half, refused))
    }

    /// Those of the touched files that lie in a submodule, and that it does not ignore.
    fn submodule_edits(&self, written: &[PathBuf], gone: &[PathBuf]) -> Result<Refused> {
        let (root, submodules) = (self.root(), &self.inventory.borrow().submodules);
        let mut by_repository: BTreeMap<&Path, Vec<&Path>> = BTreeMap::new();
        for path in written.iter().chain(gone) {
            if let Some(submodule) = submodules.iter().find(|submodule| path.starts_with(submodule)) {
                let inner =
                    path.ancestors().find(|it| it.starts_with(submodule) && root.join(it).join(".git").exists());
                let repository = inner.unwrap_or(submodule.as_ref());
                by_repository.entry(repository).or_default().push(path.strip_prefix(repository)?);
            }
        }
        let mut refused = Refused::new();
        for (repository, paths) in by_repository {
            let git = Git::at(&root.join(repository), &root.join(repository).join(".git"), &self.store.calls);
            let answer = git.call(&["check-ignore", "-z", "--stdin"]).input_paths(&paths).answer().unwrap_or_default();
            let ignored: BTreeSet<_> = git::fields(&answer.1).map(git::path).collect();
            let why = format!("is in the submodule {}, which needs a run of its own", repository.display());
            refused
                .extend(paths.iter().filter(|it| !ignored.contains(**it)).map(|it| (repository.join(it), why.clone())));
        }
        Ok(refused)
    }

    fn keep_refused(&self, index: usize, refused: &Refused) -> Result<Option<String>> {
        let folder = self.store.folder.join(format!("unsaved/{index}"));
        let is_file = |path: &PathBuf| self.root().join(path).is_file() || self.root().join(path).is_symlink();
        let paths: Vec<_> = refused.iter().map(|(path, _)| path.clone()).filter(is_file).collect();
        if !paths.is_empty() {
            replace_folder(&folder, self.root(), &paths)?;
        }
        let kept = if paths.is_empty() { String::new() } else { format!("; kept in {}", folder.display()) };
        Ok(refused.first().map(|(path, why)| format!("{} {why}{kept}", path.display())))
    }
}

fn is_among(path: &Path, files_and_folders: &BTreeSet<PathBuf>) -> bool {
    path.ancestors().any(|ancestor| files_and_folders.contains(ancestor))
}
