//! The run's own store of git objects. It borrows the user's, and gives them only what a ref of theirs needs.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::git::Git;
use super::{Edits, files};
use crate::system::OsStrExt;

/// Makes a store that also sees all that the `lenders` have.
pub fn borrow(store: &Path, lenders: &[&Path]) -> Result<()> {
    for folder in ["info", "pack"] {
        fs::create_dir_all(store.join(folder)).with_context(|| format!("cannot make {}", store.display()))?;
    }
    let lines: Vec<_> = lenders.iter().flat_map(|lender| [lender.as_os_str().as_bytes(), b"\n"]).collect();
    files::write(&store.join("info/alternates"), &lines.concat(), false)
}

impl Edits {
    /// Makes sure that the run itself has all that `commits` add to `parent`. Git writes no object that it can borrow,
    /// and the user's repository drops one that was only staged.
    pub(super) fn own(&self, commits: &[&str], parent: &str) -> Result<()> {
        let store = self.folder.join("objects");
        let list = self.git.call(&["rev-list", "--objects", "--no-object-names", &format!("^{parent}")]);
        let ids = list.args(commits).text()?;
        let borrowed: Vec<_> = ids.lines().filter(|id| !store.join(&id[..2]).join(&id[2..]).exists()).collect();
        if borrowed.is_empty() {
            return Ok(());
        }
        self.git
            .call(&["pack-objects", "--quiet"])
            .args([store.join("pack/pack")])
            .input(borrowed.join("\n") + "\n")
            .run()
    }

    /// Copies into the user's repository the objects of `revisions`, which has an id or a `^id` on each line.
    pub(super) fn publish(&self, from: &Git, revisions: &str) -> Result<()> {
        let pack =
            from.call(&["pack-objects", "--quiet", "--revs", "--stdout", "--window=0"]).input(revisions).bytes()?;
        self.user.call(&["unpack-objects", "-q"]).input(pack).run()
    }
}
