//! Three-way merges of items' changes, made among git's objects with no checkout.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::index::{self, Snapshot};
use super::spelling::Spelling;
use super::union::Union;
use super::{Edits, MergeResult, MergeResults, files, git, unpick};

const LISTED_CONFLICTS: usize = 20;

/// In the other styles, a union keeps only once the lines that two entries have in common.
const SETTINGS: [&str; 3] = ["merge.conflictStyle=diff3", "merge.directoryRenames=false", "merge.renames=true"];

/// Git's own merge of text, as a driver. A status of over 128, as for a binary file, would end the whole merge.
const PLAIN_DRIVER: &str = "git merge-file --quiet --diff3 %A %O %B || exit 1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub index: usize,
    pub commit: String,
    /// An earlier commit of the item that is already merged, to compare with in place of its parent.
    pub since: Option<String>,
}

impl Candidate {
    pub(super) fn base(&self) -> String {
        self.since.clone().unwrap_or_else(|| format!("{}^", self.commit))
    }

    /// For `diff-tree --stdin`, which takes only ids, and compares a lone commit with its parent.
    pub(super) fn line(&self) -> String {
        self.since.iter().fold(self.commit.clone(), |commit, since| commit + " " + since) + "\n"
    }
}

/// A merged tree, or the files in conflict.
pub type Step = Result<String, Vec<PathBuf>>;

pub struct Combiner<'a> {
    store: &'a Edits,
    union: Union<'a>,
    pub is_revert: bool,
    pub spelling: Spelling<'a>,
    settings: Vec<OsString>,
    proceed: &'a dyn Fn() -> Result<()>,
    /// By tree and index. Bisecting and landing repeat most steps.
    known: RefCell<HashMap<(String, usize), Step>>,
}

impl<'a> Combiner<'a> {
    /// An error from `proceed`, which is asked between steps, ends the work.
    pub fn new(store: &'a Edits, union: &[String], revert: bool, proceed: &'a dyn Fn() -> Result<()>) -> Result<Self> {
        let union = Union::new(store, union)?;
        let mut settings = Vec::from(SETTINGS.map(OsString::from));
        settings.extend(union.setting.clone());
        // A driver of the user's may call it a success to drop one side, and a union keeps what a revert takes out.
        let drivers = ["config", "-z", "--name-only", "--get-regexp", r"^merge\..*\.driver$"];
        let drivers = store.git.call(&drivers).answer()?.1;
        for name in git::fields(&drivers).chain(revert.then_some(&b"merge.union.driver"[..])) {
            settings.push(git::path(&[name, b"=", PLAIN_DRIVER.as_bytes()].concat()).into());
        }
        let spelling = Spelling::of(&store.base.root);
        Ok(Self { store, union, is_revert: revert, spelling, settings, proceed, known: RefCell::default() })
    }

    /// So that each conflict names a file that the candidate has changed.
    pub fn without_renames(mut self) -> Self {
        self.settings.push("merge.renames=false".into());
        self
    }

    /// Merges each in turn into `tree`, leaving out whole any that conflicts.
    pub fn combine(&self, tree: &str, candidates: &[Candidate]) -> Result<(String, MergeResults)> {
        let (mut tree, mut outcomes) = (tree.to_owned(), MergeResults::new());
        for candidate in candidates {
            (self.proceed)()?;
            let key = (tree.clone(), candidate.index);
            let known = self.known.borrow().get(&key).cloned();
            let step = known.map_or_else(|| self.step(&tree, candidate), Ok)?;
            self.known.borrow_mut().insert(key, step.clone());
            let outcome = match step {
                Ok(merged) => {
                    tree = merged;
                    if self.is_revert { MergeResult::Reverted } else { MergeResult::Merged }
                }
                Err(files) if self.is_revert => MergeResult::Stays { files: names(&files), partly_out: Vec::new() },
                Err(files) => MergeResult::conflict(names(&files)),
            };
            outcomes.insert(candidate.index, outcome);
        }
        Ok((tree, outcomes))
    }

    pub fn step(&self, tree: &str, candidate: &Candidate) -> Result<Step> {
        // As a child of the base, like the item, whatever has become of the user's branch since.
        let (git, base) = (&self.store.git, &candidate.base());
        let ours = git.commit(tree, base, "Merged so far")?;
        let commit = &match &candidate.since {
            Some(since) => git.commit(&format!("{}^{{tree}}", candidate.commit), since, "Since the last merge")?,
            None => candidate.commit.clone(),
        };
        let settings: Vec<_> = self.settings.iter().map(OsString::as_os_str).collect();
        let merge = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &ours, commit];
        let (clean, output) = git.call_with(&settings, &merge).answer()?;
        let mut fields = git::fields(&output);
        let merged = String::from_utf8_lossy(fields.next().unwrap_or_default()).into_owned();
        ensure!(!merged.is_empty(), "commit {commit} is no longer in the repository. Apply the item's patch by hand.");
        // A file that is in the way of a folder is named after the side that it came from.
        let sides = [&ours, commit].map(|side| format!("~{side}"));
        let plain =
            |name: &[u8]| git::path(sides.iter().find_map(|it| name.strip_suffix(it.as_bytes())).unwrap_or(name));
        let conflicts: Vec<_> = fields.map(plain).collect();
        let step = match (clean, self.is_revert) {
            (true, false) => Ok(self.union.mend(merged, [tree, base, commit])?),
            (true, true) => Ok(merged),
            (false, true) if !conflicts.is_empty() => self.unpick(&merged, [tree, base, commit], conflicts)?,
            (false, _) => Err(conflicts),
        };
        let Ok(merged) = &step else { return Ok(step) };
        let clashes = self.spelling.clashes(git, tree, merged)?;
        Ok(if clashes.is_empty() { step } else { Err(clashes) })
    }

    /// Settles the conflicts of a revert in which the two sides only touch.
    fn unpick(&self, merged: &str, [ours, base, theirs]: [&str; 3], conflicts: Vec<PathBuf>) -> Result<Step> {
        let git = &self.store.git;
        let changed = |side| -> Result<BTreeMap<_, _>> {
            let files = index::differences(git, base, side)?.into_iter();
            Ok(files.filter(|it| it.old.is_file() && it.new.is_file()).map(|it| (it.path.clone(), it)).collect())
        };
        let (ours, theirs) = (changed(ours)?, changed(theirs)?);
        let (mut settled, mut left) = (Vec::new(), Vec::new());
        for path in conflicts {
            let Some((ours, theirs)) = ours.get(&path).zip(theirs.get(&path)) else {
                left.push(path);
                continue;
            };
            let read = |id: &str| git.call(&["cat-file", "blob", id]).bytes();
            match unpick::merge(git, [&read(&ours.new.id)?, &read(&ours.old.id)?, &read(&theirs.new.id)?])? {
                Some(text) => {
                    let mode = if ours.new.mode == ours.old.mode { &theirs.new.mode } else { &ours.new.mode };
                    settled.push((path, index::TreeEntry { mode: mode.clone(), id: unpick::store(git, &text)? }));
                }
                None => left.push(path),
            }
        }
        if !left.is_empty() {
            return Ok(Err(left));
        }
        let entries = settled.iter().map(|(path, entry)| (path.as_path(), entry));
        index::amend(git, &self.store.folder.join("union"), merged, entries).map(Ok)
    }

    pub fn paths(&self, candidates: &[Candidate]) -> Result<BTreeSet<PathBuf>> {
        let pairs: Vec<_> = candidates.iter().map(Candidate::line).collect();
        let list = ["diff-tree", "--stdin", "-r", "-z", "--no-commit-id", "--name-only", "--no-renames"];
        Ok(self.store.git.call(&list).input(pairs.concat()).paths()?.into_iter().collect())
    }

    /// The checkout, with the user's files at `paths` and at the candidates'. Git would not see the ignored ones among
    /// them; once in a snapshot, they conflict like any other.
    pub fn now(&self, candidates: &[Candidate], mut paths: BTreeSet<PathBuf>) -> Result<Snapshot> {
        paths.extend(self.paths(candidates)?);
        let occupants = self.spelling.on_disk(self.occupants(paths));
        let mut now = self.store.snapshot(&occupants)?;
        let aliases = self.spelling.aliases(&now.git, &occupants)?;
        if !aliases.is_empty() {
            now.git.call(&["update-index", "--force-remove", "-z", "--stdin"]).input_paths(aliases).run()?;
            let add = ["update-index", "--add", "--replace", "-z", "--stdin"];
            now.git.call_with(&[index::EXACT_CASE.as_ref()], &add).input_paths(&occupants).run()?;
            now.tree = index::write_tree(&now.git)?;
        }
        Ok(now)
    }

    /// The files at, above or below these paths in the user's checkout.
    fn occupants(&self, paths: BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        let root = &self.store.base.root;
        let mut found = BTreeSet::new();
        let mut paths = Vec::from_iter(paths);
        while let Some(path) = paths.pop() {
            let blocks = |ancestor: &&Path| !files::is_folder(&root.join(ancestor));
            if let Some(topmost) = path.ancestors().filter(blocks).last() {
                let file = root.join(topmost);
                found.extend((file.is_file() || file.is_symlink()).then(|| topmost.to_owned()));
            } else {
                let inside = files::entries(&root.join(&path));
                let names = inside.iter().filter_map(|entry| entry.file_name()).filter(|&name| name != ".git");
                paths.extend(names.map(|name| path.join(name)));
            }
        }
        found
    }
}

/// The first few, for reading.
pub fn names<'p>(paths: impl IntoIterator<Item = &'p PathBuf>) -> Vec<String> {
    paths.into_iter().take(LISTED_CONFLICTS).map(|path| path.to_string_lossy().into_owned()).collect()
}
