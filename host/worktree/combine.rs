//! Three-way merges of items' changes, made among git's objects with no checkout.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::union::Union;
use super::{Edits, files, git};

const LISTED_CONFLICTS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub index: usize,
    pub commit: String,
    /// An earlier commit of the item that is already merged, to compare with in place of the base.
    pub since: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeResult {
    Merged,
    Unchanged,
    Conflict { files: Vec<String> },
    MergeCheckFailed { reason: String },
    Discarded,
}

impl MergeResult {
    pub const NAMES: [&str; 5] = ["merged", "unchanged", "conflict", "merge_check_failed", "discarded"];

    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::Merged => 0,
            Self::Unchanged => 1,
            Self::Conflict { .. } => 2,
            Self::MergeCheckFailed { .. } => 3,
            Self::Discarded => 4,
        }]
    }

    pub fn is_left_out(&self) -> bool {
        matches!(self, Self::Conflict { .. } | Self::MergeCheckFailed { .. })
    }
}

/// By the item's index.
pub type MergeResults = BTreeMap<usize, MergeResult>;

/// A merged tree, or the files in conflict.
type Step = Result<String, Vec<String>>;

pub struct Combiner<'a> {
    store: &'a Edits,
    union: Union<'a>,
    proceed: &'a dyn Fn() -> Result<()>,
    /// By tree and commit. Bisecting and landing repeat most steps.
    known: RefCell<HashMap<(String, String), Step>>,
}

impl<'a> Combiner<'a> {
    /// An error from `proceed`, which is asked between steps, ends the work.
    pub fn new(store: &'a Edits, union: &[String], proceed: &'a dyn Fn() -> Result<()>) -> Result<Self> {
        let union = Union::new(store, union)?;
        Ok(Self { store, union, proceed, known: RefCell::default() })
    }

    /// Merges each in turn into `tree`, leaving out whole any that conflicts.
    pub fn combine(&self, tree: &str, candidates: &[Candidate]) -> Result<(String, MergeResults)> {
        let (mut tree, mut outcomes) = (tree.to_owned(), MergeResults::new());
        for candidate in candidates {
            (self.proceed)()?;
            let outcome = match self.step(&tree, candidate)? {
                Ok(merged) => {
                    tree = merged;
                    MergeResult::Merged
                }
                Err(files) => MergeResult::Conflict { files },
            };
            outcomes.insert(candidate.index, outcome);
        }
        Ok((tree, outcomes))
    }

    fn step(&self, tree: &str, candidate: &Candidate) -> Result<Step> {
        let key = (tree.to_owned(), candidate.commit.clone());
        if let Some(step) = self.known.borrow().get(&key) {
            return Ok(step.clone());
        }
        // As a child of the base, like the item, whatever has become of the user's branch since.
        let git = &self.store.git;
        let base = candidate.since.as_ref().unwrap_or(&self.store.base.commit);
        let ours = git.commit(tree, base, "Merged so far")?;
        let commit = &match &candidate.since {
            Some(since) => git.commit(&format!("{}^{{tree}}", candidate.commit), since, "Since the last merge")?,
            None => candidate.commit.clone(),
        };
        // In the other styles, a union keeps only once the lines that two entries have in common.
        let settings = ["merge.conflictStyle=diff3", "merge.directoryRenames=false", "merge.renames=true"];
        let mut settings = Vec::from(settings.map(OsStr::new));
        settings.extend(self.union.setting.as_deref());
        let merge = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &ours, commit];
        let (clean, output) = git.call_with(&settings, &merge).answer()?;
        let mut fields = git::fields(&output).map(String::from_utf8_lossy);
        let merged = fields.next().unwrap_or_default();
        ensure!(!merged.is_empty(), "commit {commit} is no longer in the repository. Apply the item's patch by hand.");
        let step = if clean {
            Ok(self.union.mend(merged.into(), [tree, base, commit])?)
        } else {
            // A file that is in the way of a folder is named after the side that it came from.
            let plain = |name: &str| name.replace(&format!("~{ours}"), "").replace(&format!("~{commit}"), "");
            Err(fields.take(LISTED_CONFLICTS).map(|name| plain(&name)).collect())
        };
        self.known.borrow_mut().insert(key, step.clone());
        Ok(step)
    }

    /// The user's files where the candidates would put theirs. Git would not see the ignored ones among them; once
    /// in a snapshot, they conflict like any other.
    pub fn in_the_way(&self, candidates: &[Candidate]) -> Result<BTreeSet<PathBuf>> {
        let commits: Vec<_> = candidates.iter().flat_map(|candidate| [&candidate.commit, "\n"]).collect();
        let list = ["diff-tree", "--stdin", "-r", "-z", "--no-commit-id", "--name-only", "--diff-filter=d"];
        let paths = self.store.git.call(&list).input(commits.concat()).paths()?;
        Ok(self.occupants(paths.into_iter().collect()))
    }

    /// The files at, above or below these paths in the user's checkout.
    pub fn occupants(&self, paths: BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        let root = &self.store.base.root;
        let mut found = BTreeSet::new();
        let mut paths = Vec::from_iter(paths);
        while let Some(path) = paths.pop() {
            let blocks = |ancestor: &&std::path::Path| !files::is_folder(&root.join(ancestor));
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
