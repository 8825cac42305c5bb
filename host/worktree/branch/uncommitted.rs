//! Takes the user's uncommitted work out from under an item's change, so that none of it reaches a commit.
//!
//! A plain three-way merge would do that too, but for a union, which would keep the user's lines beside the item's.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::Result;

use crate::worktree::bases::Taken;
use crate::worktree::combine::Combiner;
use crate::worktree::{Candidate, Edits, git, index};

/// The change alone, or the files in which it cannot do without that work.
type Sifted = Result<Candidate, Vec<PathBuf>>;

pub struct Sieve<'a> {
    store: &'a Edits,
    reverter: Combiner<'a>,
    /// By a change's parent: the base under it, and the paths of its uncommitted work.
    bases: HashMap<String, (Taken, BTreeSet<PathBuf>)>,
}

impl<'a> Sieve<'a> {
    pub fn new(store: &'a Edits) -> Result<Self> {
        Ok(Self { store, reverter: Combiner::new(store, &[], true, &|| Ok(()))?, bases: HashMap::new() })
    }

    /// By index, in the order given.
    pub fn sift(
        &mut self,
        candidates: Vec<Candidate>,
        proceed: &dyn Fn() -> Result<()>,
    ) -> Result<Vec<(usize, Sifted)>> {
        let (git, mut sifted) = (&self.store.git, Vec::new());
        let parents: String = candidates.iter().map(|candidate| candidate.base() + "\n").collect();
        let parents = git.call(&["cat-file", "--batch-check=%(objectname)"]).input(parents).text()?;
        let list = ["diff-tree", "--stdin", "--always", "-r", "-z", "--name-only", "--no-renames"];
        let listing = git.call(&list).input(candidates.iter().map(Candidate::line).collect::<String>()).bytes()?;
        // Each commit's id, and then its paths.
        let (mut fields, mut rest) = (git::fields(&listing).skip(1), candidates.into_iter().peekable());
        for parent in parents.lines() {
            let Some(candidate) = rest.next() else { break };
            let next = rest.peek().map(|next| next.commit.as_bytes());
            let touched: Vec<_> = fields.by_ref().take_while(|field| Some(*field) != next).map(git::path).collect();
            if !self.bases.contains_key(parent) {
                let base = self.store.base_under(parent)?;
                let paths = index::differences(git, &base.head, &base.commit)?.into_iter().map(|file| file.path);
                self.bases.insert(parent.into(), (base, paths.collect()));
            }
            let (base, uncommitted) = &self.bases[parent];
            if touched.iter().any(|path| uncommitted.contains(path)) {
                proceed()?;
                sifted.push((candidate.index, self.without(base, parent, &candidate)?));
            } else {
                sifted.push((candidate.index, Ok(candidate)));
            }
        }
        Ok(sifted)
    }

    fn without(&self, base: &Taken, parent: &str, &Candidate { index, ref commit, .. }: &Candidate) -> Result<Sifted> {
        let back = Candidate { index, commit: base.head.clone(), since: Some(base.commit.clone()) };
        let mut last = base.head.clone();
        for side in [parent, commit].into_iter().filter(|side| *side != base.commit) {
            match self.reverter.step(&self.store.tree_of(side)?, &back)? {
                Ok(tree) => last = self.store.git.commit(&tree, &last, "Without uncommitted work")?,
                Err(files) => return Ok(Err(files)),
            }
        }
        Ok(Ok(Candidate { index, commit: last, since: None }))
    }
}
