//! Pointing what names the checkout into a slot, and back.

use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use memchr::memmem;
use regex::bytes::Regex;

use super::{Base, REPOSITORY_VARIABLES, files, git};
use crate::config::Environment;
use crate::process::Launch;
use crate::system::files::symlink;
use crate::system::{OsStrExt, OsStringExt};

/// A file is read whole to be searched.
const LARGEST_SEARCHED: u64 = 64 << 20;
/// Names the folder that points Python into the slot, for as long as it is on `PYTHONPATH`.
pub(super) const PYTHON_HOOK: &str = "PAR5_PYTHON_HOOK";
/// Up to the value, where a command begins by setting the variable.
static SETS_PYTHON_PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)(?:^|;|&&|[|({] ) *(?:env +|export +)?(?:\w+=\S* +)*PYTHONPATH=").expect("valid")
});

/// How the checkout maps onto one slot.
#[derive(Clone)]
pub struct Mapping {
    /// The top of the slot.
    pub root: PathBuf,
    /// Its copy of the run's folder.
    pub cwd: PathBuf,
    base: Base,
    /// The checkout's path, and other ways to write it.
    spellings: Vec<Vec<u8>>,
    pub(super) variables: Vec<(OsString, Option<OsString>)>,
}

impl Mapping {
    pub fn new(base: &Base, root: &Path) -> Self {
        let cwd = root.components().chain(base.prefix.components()).collect();
        let spellings = vec![bytes(&base.root).to_vec()];
        Self { root: root.into(), cwd, base: base.clone(), spellings, variables: Vec::new() }
    }

    /// Takes in what our own environment says of the checkout.
    pub fn within(mut self, env: &Environment) -> Self {
        // The home folder has the user's logins and settings, even where it is itself a repository.
        let names =
            env.names().filter(|name| *name != "HOME" && !name.starts_with("XDG_") && !name.starts_with("PAR5_"));
        for (name, value) in names.filter_map(|name| Some((name, env.get(name)?.as_bytes()))) {
            let pointed = self.point(value);
            self.variables.extend((pointed != value).then(|| (name.into(), Some(OsString::from_vec(pointed)))));
        }
        self.variables.extend(REPOSITORY_VARIABLES.map(|name| (name.into(), None)));
        self.set("PAR5_CHECKOUT", self.base.root.clone());
        let home = env.get("HOME").and_then(|home| Path::new(home).canonicalize().ok());
        if let Some(rest) = home.and_then(|home| self.base.root.strip_prefix(home).ok()).filter(|it| *it != "") {
            self.spellings.extend(["~", "$HOME", "${HOME}"].map(|home| bytes(&Path::new(home).join(rest)).to_vec()));
        }
        self
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.retain(|(known, _)| known != name);
        self.variables.push((name.into(), Some(value.into())));
    }

    /// The changes to the environment of any process that runs here.
    pub fn variables(&self) -> Vec<(OsString, Option<OsString>)> {
        self.variables.clone()
    }

    /// Makes a shell command run here: its text is pointed, and it gets the slot's environment.
    pub fn apply(&self, mut launch: Launch) -> Result<Launch> {
        for word in launch.argv.iter_mut().skip(1).chain(launch.direct.iter_mut().flatten()) {
            let pointed = self.point(word.as_bytes());
            ensure!(
                pointed == word.as_bytes() || bytes(&self.root).iter().all(|byte| is_in_name(*byte) || *byte == b'/'),
                "the command names the checkout, and a shell would misread {} in its place. Use relative paths.",
                self.root.display()
            );
            *word = OsString::from_vec(pointed);
        }
        for word in
            launch.argv.iter_mut().skip(1).filter(|_| self.variables.iter().any(|(name, _)| name == PYTHON_HOOK))
        {
            let kept = keep_python_hook(word.as_bytes());
            launch.direct.take_if(|_| kept != word.as_bytes());
            *word = OsString::from_vec(kept);
        }
        // Only a shell looks for a program on the slot's PATH.
        launch.direct.take_if(|_| self.variables.iter().any(|(name, _)| name == "PATH"));
        Ok(Launch { env: [self.variables(), launch.env].concat(), ..launch })
    }

    /// An item or a cell, which may be a path as a whole, whatever it holds.
    pub fn point_cell(&self, cell: &[u8]) -> Option<Vec<u8>> {
        self.base.point(cell, &self.root).or_else(|| Some(self.point(cell)).filter(|pointed| pointed != cell))
    }

    pub fn point_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.point(text.as_bytes())).into_owned()
    }

    /// `text`, with each path into the checkout leading to the same place in the slot.
    pub fn point(&self, text: &[u8]) -> Vec<u8> {
        let (mut pointed, mut copied) = (Vec::new(), 0);
        for at in memchr::memchr3_iter(b'/', b'~', b'$', text) {
            if let Some((length, path)) =
                (at >= copied && starts_path(&text[..at])).then(|| self.find(&text[at..])).flatten()
            {
                pointed.extend([&text[copied..at], bytes(&path)].concat());
                copied = at + length;
            }
        }
        [&pointed, &text[copied..]].concat()
    }

    /// How much of the start of `text` names a place in the checkout, and that place in the slot.
    fn find(&self, text: &[u8]) -> Option<(usize, PathBuf)> {
        // The slots may themselves lie in the checkout.
        if self.root.parent().is_some_and(|slots| slots != "/" && text.starts_with(bytes(slots))) {
            return None;
        }
        let stays_inside = |end: usize| ends_name(&text[end..]) && !text[end..].starts_with(b"/..");
        if let Some(spelling) = self.spellings.iter().find(|it| text.starts_with(it) && stays_inside(it.len())) {
            return Some((spelling.len(), self.root.clone()));
        }
        // It may be named through a link.
        let word = text.iter().take_while(|byte| is_in_name(**byte) || **byte == b'/').count();
        let ends = (2..=word).filter(|end| text[0] == b'/' && (*end == word || text[*end] == b'/'));
        let mut real = ends.map_while(|end| Some((end, git::path(&text[..end]).canonicalize().ok()?)));
        // What the first two lead to depends on the process that asks, and the third starts a URL's host.
        let is_fixed = !["/proc/", "/dev/", "//"].iter().any(|start| text.starts_with(start.as_bytes()));
        let (end, real) =
            real.find(|(end, real)| is_fixed && real.starts_with(&self.base.root) && stays_inside(*end))?;
        Some((end, self.root.components().chain(real.strip_prefix(&self.base.root).ok()?.components()).collect()))
    }

    /// Where the checkout's link at `path` must lead in the slot, if not to `target` as it is.
    pub(super) fn point_link(&self, path: &Path, target: &Path) -> Option<PathBuf> {
        if target.is_absolute() {
            return self.base.point(bytes(target), &self.root).map(|pointed| git::path(&pointed));
        }
        let ups = target.components().take_while(|part| *part == Component::ParentDir).count();
        let outside = self.base.root.join(path.parent()?).join(target);
        (ups >= path.components().count())
            .then(|| self.base.point(bytes(&outside), &self.root).map_or(outside, |pointed| git::path(&pointed)))
    }

    /// Points a text file in the slot, which keeps its time.
    pub(super) fn point_file(&self, path: &Path) {
        let mentions = |text: &[u8]| memmem::find(text, bytes(&self.base.root)).is_some();
        let literal = Self::new(&self.base, &self.root);
        rewrite(path, |text| mentions(text).then(|| literal.point(text)));
    }

    /// `text`, with the slot's path reading as the checkout's.
    pub fn restore(&self, text: &str) -> String {
        self.restored(text.as_bytes()).map_or_else(|| text.into(), |text| String::from_utf8_lossy(&text).into_owned())
    }

    /// The same in a text file or a link. Returns its size, if that has changed it.
    pub fn restore_file(&self, path: &Path) -> Option<u64> {
        let Ok(target) = fs::read_link(path) else { return rewrite(path, |text| self.restored(text)) };
        let target = self.restored(bytes(&target))?;
        fs::remove_file(path).and_then(|()| symlink(git::path(&target), path)).ok().map(|()| target.len() as u64)
    }

    fn restored(&self, text: &[u8]) -> Option<Vec<u8>> {
        let (slot, mut restored, mut copied) = (bytes(&self.root), Vec::new(), 0);
        for at in memmem::find_iter(text, slot).filter(|at| ends_name(&text[at + slot.len()..])) {
            restored.extend([&text[copied..at], bytes(&self.base.root)].concat());
            copied = at + slot.len();
        }
        (copied > 0).then(|| [&restored, &text[copied..]].concat())
    }
}

/// Or else `PYTHONPATH=. pytest` would test the checkout's files. A here-document may be the text of a file.
fn keep_python_hook(command: &[u8]) -> Vec<u8> {
    let (code, rest) = command.split_at(memmem::find(command, b"<<").unwrap_or(command.len()));
    [&SETS_PYTHON_PATH.replace_all(code, format!("${{0}}$${PYTHON_HOOK}:").as_bytes()), rest].concat()
}

/// Leaves alone what is not text, as it may hold lengths and offsets. Returns the new size.
fn rewrite(path: &Path, change: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Option<u64> {
    let file = path.symlink_metadata().ok().filter(|file| file.is_file() && file.len() <= LARGEST_SEARCHED)?;
    let text = change(&fs::read(path).ok().filter(|text| memchr::memchr(0, text).is_none())?)?;
    let draft = path.with_added_extension("par5-new");
    let write = || {
        fs::write(&draft, &text)?;
        fs::File::open(&draft)?.set_modified(file.modified()?)?;
        fs::set_permissions(&draft, file.permissions())?;
        fs::rename(&draft, path)
    };
    write().inspect_err(|_| drop(files::remove(&draft))).ok().map(|()| text.len() as u64)
}

fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte) || !byte.is_ascii()
}

/// A full stop may end a sentence.
fn ends_name(after: &[u8]) -> bool {
    !after.strip_prefix(b".").unwrap_or(after).first().is_some_and(|next| is_in_name(*next))
}

/// Whether what follows `before` is a path's start, and not the rest of a longer one. It may be joined to an option.
fn starts_path(before: &[u8]) -> bool {
    let length = before.iter().rev().take(8).take_while(|byte| is_in_name(**byte) || b"/~})".contains(byte)).count();
    matches!(&before[before.len() - length..], [] | [b'-'] | [b'-', b'A'..=b'Z' | b'a'..=b'z'])
        || before.ends_with(b"file://")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_python_hook_stays_where_a_command_sets_the_path_and_nowhere_else() {
        let kept = |command: &str| String::from_utf8(super::keep_python_hook(command.as_bytes())).unwrap();
        for command in
            ["PYTHONPATH=. t", "cd a && A=1 PYTHONPATH=\"b c\" t", "a\nexport PYTHONPATH=b; env PYTHONPATH= t"]
        {
            assert_eq!(kept(command), command.replace("PATH=", "PATH=$PAR5_PYTHON_HOOK:"));
        }
        for command in
            ["sed 's|PYTHONPATH=a|b|'", "echo export PYTHONPATH=a", "cat <<E\nPYTHONPATH=a\nE", "MYPYTHONPATH=a t"]
        {
            assert_eq!(kept(command), command);
        }
    }
}
