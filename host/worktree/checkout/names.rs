//! Which items name which files.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use crate::lists::List;
use crate::worktree::{Base, files, git};

#[derive(Default)]
pub struct Names {
    /// Files and folders, from the top of the repository.
    by_path: HashMap<PathBuf, Vec<usize>>,
    /// Cells that are no path, as in `Fix src/{{item}}.py`.
    by_stem: HashMap<OsString, Vec<usize>>,
}

impl Names {
    pub fn new(base: &Base, list: &List) -> Self {
        let mut names = Self::default();
        for index in 1..=list.len() {
            // A linter's finding starts with its file, as in `src/a.py:12: unused`.
            let cells = list.row(index).cells.into_iter();
            for cell in cells.flat_map(|cell| [cell, cell.split(|byte| *byte == b':').next().unwrap_or(cell)]) {
                let Some(path) = from_top(base, cell) else { continue };
                if !cell.contains(&b'/') && !files::exists(&base.root.join(&path)) {
                    names.by_stem.entry(git::path(cell).into()).or_default().push(index);
                }
                names.by_path.entry(path).or_default().push(index);
            }
        }
        names
    }

    pub fn of(&self, file: &Path) -> BTreeSet<usize> {
        let by_path = file.ancestors().filter_map(|path| self.by_path.get(path));
        let by_stem = [file.file_name(), file.file_stem()].into_iter().filter_map(|name| self.by_stem.get(name?));
        by_path.chain(by_stem).flatten().copied().collect()
    }
}

/// `None` for the whole of the run's folder, which singles out no file.
fn from_top(base: &Base, cell: &[u8]) -> Option<PathBuf> {
    let path = match base.point(cell, Path::new("")) {
        Some(inside) => git::path(&inside),
        None => base.prefix.join(git::path(cell)),
    };
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => plain.push(name),
            Component::CurDir => {}
            Component::ParentDir if plain.pop() => {}
            _ => return None,
        }
    }
    Some(plain).filter(|path| !base.prefix.starts_with(path))
}
