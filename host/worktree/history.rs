//! An item's work over several turns and merges: what is left to merge, all of it as one change, and its move to a new base.

use std::path::PathBuf;

use anyhow::Result;

use super::bases::Taken;
use super::combine::{Combiner, Step};
use super::places::{Place, Rest};
use super::{Candidate, Change, Edits, OnBranch};

/// Each commit is a change against its parent. Of two with one parent, the later replaces the earlier. Otherwise the
/// later one's parent has the earlier in it.
#[derive(Clone)]
pub struct History {
    pub index: usize,
    /// The latest, which may be the last that landed.
    pub commit: String,
    /// Those that have been merged, oldest first.
    pub landed: Vec<String>,
    /// Whether the last of them went there, and not to a branch.
    pub is_in_checkout: bool,
    pub on_branches: Vec<OnBranch>,
}

/// Two commits with one parent, which has nothing of the item.
pub(super) struct Whole {
    pub landed: String,
    pub all: String,
}

impl History {
    pub fn has_news(&self) -> bool {
        self.landed.last() != Some(&self.commit)
    }

    /// As it was when these had landed, and it had done nothing more.
    pub(super) fn as_of(&self, landed: &[String]) -> Self {
        Self { commit: landed.last().unwrap_or(&self.commit).clone(), landed: landed.to_vec(), ..self.clone() }
    }
}

impl Edits {
    /// For a place that has all that has landed.
    pub(super) fn further(&self, history: &History) -> Result<Candidate> {
        let mut since = history.landed.last().cloned();
        if let Some(last) = &since
            && self.parent(last)? != self.parent(&history.commit)?
        {
            since = None;
        }
        Ok(Candidate { index: history.index, commit: history.commit.clone(), since })
    }

    /// For a place that has none of it. It fails in the files where others have since edited the item's lines.
    pub(super) fn entire(&self, history: &History) -> Result<Rest> {
        Ok(self.whole(history)?.map(|whole| Candidate { index: history.index, commit: whole.all, since: None }))
    }

    /// The change of an item that has been taken back out, if that is more than `change`.
    pub fn reunite(&self, history: &History, change: Option<&Change>) -> Result<Option<Change>> {
        let all = self.whole(history)?.ok().map(|whole| whole.all);
        let news = all.filter(|all| change.is_none_or(|change| change.commit != *all));
        news.map(|all| self.keep_commit(history.index, &all, &self.taken(&format!("{all}^"))?)).transpose()
    }

    pub(super) fn whole(&self, history: &History) -> Result<Result<Whole, Vec<PathBuf>>> {
        let History { commit, landed, .. } = history;
        if landed.iter().all(|part| part == commit) {
            return Ok(Ok(Whole { landed: commit.clone(), all: commit.clone() }));
        }
        let ground = self.parent(commit)?;
        let since = self.further(history)?.since.unwrap_or(ground.clone());
        let (combiner, mut parent) = (Combiner::new(self, &[], true, &|| Ok(()))?, ground.clone());
        let mut root = None;
        for part in landed.iter().rev() {
            let later = std::mem::replace(&mut parent, self.parent(part)?);
            if later != parent {
                let back = Candidate { index: history.index, commit: parent.clone(), since: Some(part.clone()) };
                match combiner.step(&root.map_or_else(|| self.tree_of(&ground), Ok)?, &back)? {
                    Ok(tree) => root = Some(tree),
                    Err(files) => return Ok(Err(files)),
                }
            }
        }
        let Some(root) = root else { return Ok(Ok(Whole { landed: since, all: commit.clone() })) };
        let root = self.git.commit(&root, &ground, &format!("Without item {}", history.index))?;
        let on_root =
            |commit: &str| self.git.commit(&format!("{commit}^{{tree}}"), &root, &self.message(history.index));
        Ok(Ok(Whole { landed: on_root(&since)?, all: on_root(commit)? }))
    }

    /// Has an item that is merged start again where it did before, so that it does nothing twice. One that `carries_on`
    /// starts from that work.
    pub fn stay(&mut self, history: &History, carries_on: bool) {
        if let Some(last) = history.landed.last() {
            self.grounds.insert(history.index, if carries_on { last.clone() } else { format!("{last}^") });
        }
    }

    /// Has these items start from the present base, whichever is taken after it.
    pub fn start_here(&mut self, indexes: &[usize]) {
        self.grounds.extend(indexes.iter().map(|index| (*index, self.base.commit.clone())));
    }

    /// Moves the items' work onto this turn's base, and has each new change recorded. What has landed becomes a part of
    /// the item's own ground. Gives those whose work does not apply, with the files.
    pub fn carry(
        &mut self,
        histories: &[History],
        is_checkout: bool,
        union: &[String],
        record: &mut dyn FnMut(usize, Option<Change>) -> Result<()>,
    ) -> Result<Vec<(usize, Vec<PathBuf>)>> {
        let (mut grounds, mut left) = (Vec::new(), Vec::new());
        if histories.is_empty() {
            return Ok(left);
        }
        let (combiner, base_tree) = (Combiner::new(self, union, false, &|| Ok(()))?, self.tree_of(&self.base.commit)?);
        for history in histories {
            let (index, last) = (history.index, history.landed.last());
            if last.is_none() && self.parent(&history.commit)? == self.base.commit {
                continue;
            }
            let moved = match self.with_landed(&combiner, history, &base_tree, is_checkout)? {
                Ok(under) if history.has_news() => {
                    combiner.step(&under, &self.further(history)?)?.map(|it| (under, it))
                }
                under => under.map(|under| (under.clone(), under)),
            };
            let (under, tree) = match moved {
                Ok(trees) => trees,
                Err(files) => {
                    left.push((index, files));
                    continue;
                }
            };
            let mut start = self.current();
            if let Some(last) = last {
                // A commit of its own even where the tree is the base's, so that no part that has landed shares it.
                let ground = self.git.commit(&under, &start.commit, &format!("With {last}"))?;
                start = if under == base_tree { Taken { commit: ground, ..start } } else { self.taken(&ground)? };
                grounds.push((index, start.commit.clone()));
            }
            if tree == under && Self::output_left(&self.folder, index).is_none() {
                record(index, None)?;
                self.keep_nothing(index)?;
            } else {
                record(index, Some(self.keep(index, &tree, &start)?))?;
            }
        }
        self.grounds.extend(grounds);
        Ok(left)
    }

    fn with_landed(&self, combiner: &Combiner, history: &History, base_tree: &str, is_checkout: bool) -> Result<Step> {
        if history.landed.is_empty() || (history.is_in_checkout && is_checkout) {
            return Ok(Ok(base_tree.into()));
        }
        let had = self.found(history, &Place { commit: &self.head, tree: base_tree, branch: None })?;
        match self.rest(&history.as_of(&history.landed), had)? {
            Ok(rest) => combiner.step(base_tree, &rest),
            Err(files) => Ok(Err(files)),
        }
    }

    pub(super) fn parent(&self, commit: &str) -> Result<String> {
        self.git.call(&["rev-parse", "--verify", &format!("{commit}^")]).text()
    }
}
