//! `may_change`: the files to which an item's change must keep.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::letter::Scene;
use crate::lists::Row;
use crate::run::state::Spec;
use crate::template::Prompt;

/// One item's.
#[derive(Default)]
pub struct Bounds {
    set: GlobSet,
    /// The globs, as a reader would write them.
    pub shown: Vec<String>,
}

impl Bounds {
    /// Refuses a glob that is wrong for every item.
    pub fn vet(spec: &Spec) -> Result<()> {
        for glob in &spec.may_change {
            ensure!(
                !glob.trim().is_empty()
                    && !glob.starts_with('!')
                    && !glob.contains("$item")
                    && !glob.contains("${item"),
                "may_change has {glob:?}, which is not a glob of the files that may change. Write it like {{{{item}}}} \
                 or src/**/*.ts."
            );
        }
        Self::of(spec, &Scene { row: &Row::sample(b"1", spec.columns.len()), folder: &spec.cwd, mapping: None })
            .map(drop)
    }

    /// A glob counts from the item's folder. One that is only a pattern for names, as `*.py` is, matches at any depth.
    pub fn of(spec: &Spec, scene: &Scene) -> Result<Self> {
        let (mut set, mut shown) = (GlobSetBuilder::new(), Vec::new());
        for written in &spec.may_change {
            let wrong = |why: &dyn std::fmt::Display| anyhow!("may_change has {written:?}: {why}");
            let template = Prompt::parse(&scene.point(written), &spec.columns).map_err(|error| wrong(&error))?;
            let glob = template.render_with(scene.row, scene.folder, literal)?;
            if glob.is_empty() {
                continue;
            }
            shown.push(template.render(scene.row, scene.folder)?.0);
            let is_of_names = template.is_constant() && !glob.contains('/') && glob.contains(['*', '?']);
            let from = if glob.starts_with('/') { String::new() } else { literal(&scene.folder.to_string_lossy()) };
            let whole = normal(&format!("{from}/{}{glob}", if is_of_names { "**/" } else { "" }));
            ensure!(!whole.is_empty() && whole != "/**", wrong(&"it covers the whole disk. Is a field empty?"));
            let built = GlobBuilder::new(&whole).literal_separator(true).empty_alternates(true).build();
            set.add(built.map_err(|error| wrong(&format!("{}. Correct it.", error.kind())))?);
        }
        Ok(Self { set: set.build()?, shown })
    }

    /// Those of the paths from `root` that no glob covers. One that matches a folder covers all that is in it.
    pub fn outside(&self, root: &Path, mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
        paths.retain(|path| !root.join(path).ancestors().any(|it| self.set.is_match(it)));
        paths
    }
}

fn literal(text: &str) -> String {
    text.chars().flat_map(|c| "\\*?[]{},!".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// Without `.`, `..` and doubled slashes.
fn normal(glob: &str) -> String {
    let mut parts = Vec::new();
    for part in glob.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    parts.into_iter().flat_map(|part| ["/", part]).collect()
}
