//! Names on a disk that ignores letter case, as a Mac's does. There, two paths of one tree can be one file.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::git::Git;
use super::{files, index};

pub struct Spelling<'a> {
    root: &'a Path,
    ignores_case: bool,
}

impl<'a> Spelling<'a> {
    /// Asks the disk, since `core.ignoreCase` is only what was so where the repository was made.
    pub fn of(root: &'a Path) -> Self {
        Self { root, ignores_case: index::folds_case(root) }
    }

    /// The same for all names of one file.
    pub fn key(&self, path: &Path) -> PathBuf {
        path.to_str().filter(|_| self.ignores_case).map_or_else(|| path.into(), |text| text.to_lowercase().into())
    }

    /// These files of the checkout, as its folders list them.
    pub fn on_disk(&self, paths: BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
        if !self.ignores_case {
            return paths;
        }
        let mut folders: HashMap<PathBuf, HashMap<PathBuf, OsString>> = HashMap::new();
        let mut enter = |folder: PathBuf, name: &Path| {
            let listed = folders.entry(folder.clone()).or_insert_with(|| {
                let entries = files::entries(&self.root.join(&folder));
                let names = entries.iter().filter_map(|entry| entry.file_name());
                names.map(|name| (self.key(name.as_ref()), name.to_owned())).collect()
            });
            folder.join(listed.get(&self.key(name)).map_or(name, Path::new))
        };
        paths.iter().map(|path| path.iter().map(Path::new).fold(PathBuf::new(), &mut enter)).collect()
    }

    /// The entries of `git`'s index that are other names of these files.
    pub fn aliases(&self, git: &Git, paths: &BTreeSet<PathBuf>) -> Result<Vec<PathBuf>> {
        if !self.ignores_case {
            return Ok(Vec::new());
        }
        let keys: HashSet<_> = paths.iter().map(|path| self.key(path)).collect();
        let mut listed = git.call(&["ls-files", "-z"]).paths()?;
        listed.retain(|path| !paths.contains(path) && keys.contains(&self.key(path)));
        Ok(listed)
    }

    /// The files that are new in `merged`, and that the disk could not hold beside its others.
    pub fn clashes(&self, git: &Git, before: &str, merged: &str) -> Result<Vec<PathBuf>> {
        if !self.ignores_case {
            return Ok(Vec::new());
        }
        let added = index::differences(git, before, merged)?.into_iter().filter(|file| file.old.is_absent());
        let mut added: Vec<_> = added.map(|file| file.path).collect();
        if added.is_empty() {
            return Ok(added);
        }
        let all = git.call(&["ls-tree", "-r", "-z", "--name-only", merged]).paths()?;
        let mut keys: Vec<_> = all.iter().map(|path| self.key(path)).collect();
        // In this order a name is followed by its twins, and then by what lies in a folder of that name.
        keys.sort();
        let taken: HashSet<_> =
            keys.windows(2).filter(|pair| pair[1].starts_with(&pair[0])).map(|it| &*it[0]).collect();
        added.retain(|path| self.key(path).ancestors().any(|key| taken.contains(key)));
        Ok(added)
    }
}
