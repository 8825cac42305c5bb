//! Files that keep both sides' lines, such as a changelog.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::unpick::{is_open, store};
use super::{Base, Edits, index};

pub struct Union<'a> {
    store: &'a Edits,
    /// For git, unless only the repository's own attributes name such files.
    pub setting: Option<OsString>,
    /// Those of the base's files that it applies to.
    files: BTreeSet<PathBuf>,
}

impl Edits {
    /// Those of the base's files that keep both sides' lines.
    pub fn union_files(&self, globs: &[String]) -> Result<BTreeSet<PathBuf>> {
        Ok(Union::new(self, globs)?.files)
    }
}

impl<'a> Union<'a> {
    pub fn new(store: &'a Edits, globs: &[String]) -> Result<Self> {
        let path = store.folder.join("attributes");
        // One with no globs may be made while another is in use.
        if !globs.is_empty() {
            fs::write(&path, attributes(globs, &store.base)?)?;
        }
        let setting: OsString = [OsStr::new("core.attributesFile="), path.as_os_str()].into_iter().collect();
        let setting = Some(setting).filter(|_| !globs.is_empty());
        let git = index::load(&store.git, &store.folder.join("union"), &store.base.commit)?;
        let files = git.call_with(setting.as_deref().as_slice(), &["ls-files", "-z", ":(attr:merge=union)"]).paths()?;
        Ok(Self { store, setting, files: files.into_iter().collect() })
    }

    /// To git, a last line that gains its newline is a changed line, so a union repeats it for each side that adds
    /// another. This merges such files again, and gives the corrected tree.
    pub fn mend(&self, merged: String, [ours, base, theirs]: [&str; 3]) -> Result<String> {
        if self.files.is_empty() {
            return Ok(merged);
        }
        let git = &self.store.git;
        let mut mended = Vec::new();
        for mut file in index::differences(git, ours, &merged)? {
            if !self.files.contains(&file.path) || !file.new.is_file() {
                continue;
            }
            let read = |tree: &str| {
                let name: OsString = [tree.as_ref(), ":".as_ref(), file.path.as_os_str()].into_iter().collect();
                git.call(&["cat-file", "blob"]).args([name]).bytes().ok()
            };
            let is_open_text = |text: &Vec<u8>| is_open(text) && !text.contains(&0);
            let Some(base) = read(base).filter(is_open_text) else { continue };
            let Some((ours, theirs)) = read(ours).zip(read(theirs)).filter(|(ours, _)| *ours != base) else { continue };
            let text = self.join(&[ours, base, theirs])?;
            file.new.id = store(git, &text)?;
            mended.push(file);
        }
        if mended.is_empty() {
            return Ok(merged);
        }
        let git = index::load(git, &self.store.folder.join("union"), &merged)?;
        index::set(&git, mended.iter().map(|file| (file.path.as_path(), &file.new)))?;
        index::write_tree(&git)
    }

    /// The union of ours, the base and theirs, as if each ended with a newline. It ends as theirs does.
    fn join(&self, sides: &[Vec<u8>; 3]) -> Result<Vec<u8>> {
        let has_crlf = sides.iter().any(|text| memchr::memmem::find(text, b"\r\n").is_some());
        let newline: &[u8] = if has_crlf { b"\r\n" } else { b"\n" };
        let paths = ["ours", "base", "theirs"].map(|side| self.store.folder.join(format!("union.{side}")));
        for (path, text) in paths.iter().zip(sides) {
            fs::write(path, [&text[..], if is_open(text) { newline } else { b"" }].concat())?;
        }
        let text = self.store.git.call(&["merge-file", "--stdout", "--union", "--diff3"]).args(&paths).bytes()?;
        Ok(text.strip_suffix(newline).filter(|_| is_open(&sides[2])).unwrap_or(&text).to_vec())
    }
}

/// A glob with a slash counts from the top of the repository, and from the run's folder too.
fn attributes(globs: &[String], base: &Base) -> Result<String> {
    let mut attributes = String::new();
    for glob in globs {
        let wrong =
            || format!("union has {glob:?}, which is not a glob of this repository's files. Write it like docs/*.md.");
        ensure!(!glob.is_empty() && !glob.starts_with('!') && !glob.contains(['\n', '\0']), wrong());
        for pattern in patterns(glob, base).with_context(wrong)? {
            let quoted = pattern.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
            attributes += &format!("\"{quoted}\" merge=union\n");
        }
    }
    Ok(attributes)
}

fn patterns(glob: &str, base: &Base) -> Option<Vec<PathBuf>> {
    let top = Path::new("/");
    if let Some(inside) = base.point(glob.as_bytes(), top) {
        return Some(vec![super::git::path(&inside)]);
    }
    let (mut glob, mut folder) = (glob.trim_start_matches("./"), base.prefix.as_path());
    let mut patterns = Vec::from_iter((!glob.starts_with("../")).then(|| glob.into()));
    while let Some(rest) = glob.strip_prefix("../") {
        (glob, folder) = (rest, folder.parent()?);
    }
    patterns.push(top.join(folder).join(glob.trim_start_matches('/')));
    Some(patterns)
}
