//! A slot's own git repository. It is for the item alone: our git commands in the slot use the user's settings.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Worktree;
use crate::system::OsStrExt;
use crate::worktree::git::{self, Calls, Git, Refusal};
use crate::worktree::{files, index, objects};

/// What is copied from the user's git folder.
const COPIED: [&str; 6] = ["hooks", "info/exclude", "info/attributes", "info/sparse-checkout", "git-crypt", "shallow"];
/// Settings that describe the user's git folder itself, or have been followed already.
const LAYOUT: [&str; 10] = [
    "core.repositoryformatversion",
    "core.bare",
    "core.worktree",
    "core.fsmonitor",
    "core.splitindex",
    "core.ignorecase",
    "extensions.",
    "include.",
    "includeif.",
    "lfs.storage",
];

/// Ids by the full name of the ref.
type Refs = BTreeMap<String, String>;

/// What a new repository takes over from one of the user's.
pub struct Pattern {
    git_dir: PathBuf,
    common_dir: PathBuf,
    settings: Vec<u8>,
    refs: Refs,
    /// The refs that name another, such as `origin/HEAD`.
    aliases: Refs,
}

impl Pattern {
    pub fn read(root: &Path, git_dir: &Path, common_dir: &Path, calls: &Calls) -> Result<Self> {
        let git = Git::at(root, git_dir, calls);
        let (mut refs, mut aliases) = (Refs::new(), Refs::new());
        let list = ["for-each-ref", "--format=%(refname) %(objectname) %(symref)"];
        let kinds = ["refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/replace"];
        for line in git.call(&list).args(kinds).text()?.lines() {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [name, id] => refs.insert(name.into(), id.into()),
                [name, _, target] => aliases.insert(name.into(), target.into()),
                _ => None,
            };
        }
        let settings = settings(&git, root, common_dir, calls)?;
        Ok(Self { git_dir: git_dir.into(), common_dir: common_dir.into(), settings, refs, aliases })
    }

    /// Makes `.git` in `root`, with no index and HEAD detached, so that a bare `git push` moves no branch.
    pub fn write(&self, root: &Path, head: &str, lenders: &[&Path]) -> Result<()> {
        let git_dir = root.join(".git");
        objects::borrow(&git_dir.join("objects"), &[lenders, &[&self.common_dir.join("objects")]].concat())?;
        for source in BTreeSet::from([&self.common_dir, &self.git_dir]) {
            let mut names = Vec::new();
            for name in COPIED {
                // With the slash, a folder may be a link.
                let name = if source.join(name).is_dir() { format!("{name}/") } else { name.into() };
                files::walk(source, name.as_ref(), &mut |_| true, &mut |path, _| names.push(path.to_owned()));
            }
            names.retain(|name| name.extension().is_none_or(|kind| kind != "sample"));
            names.iter().try_for_each(|name| files::clone(&source.join(name), &git_dir.join(name)))?;
        }
        let format = if head.len() > 40 { "1\n[extensions]\nobjectFormat = sha256" } else { "0" };
        let own = format!("[core]\nignoreCase = {}\nrepositoryFormatVersion = {format}\n", index::folds_case(root));
        fs::write(git_dir.join("config"), [own.as_bytes(), &self.settings].concat())?;
        fs::write(git_dir.join("HEAD"), format!("{head}\n"))?;
        fs::create_dir_all(git_dir.join("refs"))?;
        for (name, target) in &self.aliases {
            fs::create_dir_all(git_dir.join(name).with_file_name(""))?;
            fs::write(git_dir.join(name), format!("ref: {target}\n"))?;
        }
        Ok(fs::write(git_dir.join("packed-refs"), packed(&self.refs))?)
    }
}

/// All that holds in the user's repository and would not hold in another, as the text of a settings file.
fn settings(git: &Git, root: &Path, common_dir: &Path, calls: &Calls) -> Result<Vec<u8>> {
    let list = |git: &Git| git.call(&["config", "--list", "--show-scope", "-z"]).bytes();
    let pairs = |listing: &[u8]| {
        let fields: Vec<_> = git::fields(listing).map(<[u8]>::to_vec).collect();
        fields.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect::<Vec<_>>()
    };
    // A user's own file may include another for repositories in some folder, often for their identity.
    let anywhere = pairs(&list(&Git::at(root, &calls.folder, calls))?);
    let mut text = Vec::new();
    for (_, entry) in pairs(&list(git)?).into_iter().filter(|pair| !anywhere.contains(pair)) {
        let mut parts = entry.splitn(2, |byte| *byte == b'\n');
        let (key, value) = (String::from_utf8_lossy(parts.next().unwrap_or_default()), parts.next().unwrap_or(b"true"));
        let is_url = key.starts_with("remote.") && key.ends_with("url");
        let local = Some(root.join(git::path(value))).filter(|path| is_url && !value.is_empty() && path.exists());
        if !LAYOUT.iter().any(|start| key.starts_with(start)) {
            text.extend(setting(&key, local.as_ref().map_or(value, |path| path.as_os_str().as_bytes())));
        }
    }
    let storage = git.call(&["config", "--get", "lfs.storage"]).answer()?.1;
    let storage = common_dir.join(git::path(Some(storage.trim_ascii()).filter(|it| !it.is_empty()).unwrap_or(b"lfs")));
    Ok([text, setting("lfs.storage", storage.as_os_str().as_bytes())].concat())
}

fn setting(key: &str, value: &[u8]) -> Vec<u8> {
    let quoted = |text: &[u8]| {
        let escaped = text.iter().flat_map(|&byte| match byte {
            b'"' | b'\\' => vec![b'\\', byte],
            b'\n' => b"\\n".to_vec(),
            _ => vec![byte],
        });
        [b'"'].into_iter().chain(escaped).chain([b'"']).collect::<Vec<_>>()
    };
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    let header = match section.split_once('.') {
        Some((section, inner)) => [section.as_bytes(), b" ", &quoted(inner.as_bytes())].concat(),
        None => section.into(),
    };
    [b"[", &header[..], b"]\n", name.as_bytes(), b" = ", &quoted(value), b"\n"].concat()
}

fn packed(refs: &Refs) -> String {
    refs.iter().flat_map(|(name, id)| [id, " ", name, "\n"]).collect()
}

fn unpacked(text: &str) -> Refs {
    text.lines().filter_map(|line| line.split_once(' ')).map(|(id, name)| (name.into(), id.into())).collect()
}

impl Worktree<'_> {
    /// Notes the repository as the preparation has left it, for each item to start from.
    pub(super) fn note_repository(&self) -> Result<()> {
        let (git_dir, mut names) = (self.root().join(".git"), Vec::new());
        files::walk(&git_dir, "".as_ref(), &mut |folder| folder != "modules", &mut |name, _| {
            names.push(name.to_owned());
        });
        names.retain(|name| name != "index");
        names.iter().try_for_each(|name| Ok(files::clone(&git_dir.join(name), &self.note("repository").join(name))?))
    }

    /// Undoes all that was done to the repository.
    pub(super) fn renew_repository(&self) -> Result<()> {
        let (git_dir, noted) = (self.root().join(".git"), self.note("repository"));
        if files::is_folder(&git_dir) {
            // Submodules that a set-up fetched are there.
            files::entries(&git_dir)
                .iter()
                .filter(|it| !it.ends_with("modules"))
                .try_for_each(|it| files::remove(it))?;
        } else {
            files::remove(&git_dir)?;
        }
        fs::create_dir_all(git_dir.join("refs"))?;
        files::below(&noted).iter().try_for_each(|name| files::clone(&noted.join(name), &git_dir.join(name)))?;
        let head = self.start().head;
        Ok(if head == self.store.head { Ok(()) } else { fs::write(git_dir.join("HEAD"), head + "\n") }?)
    }

    /// Gives the repository an index of HEAD, so that all that differs from that is uncommitted and not staged.
    pub(super) fn write_item_index(&self, tree: &str) -> Result<()> {
        let (index, head) = (self.root().join(".git/index"), &self.start().head);
        index::copy_index(&self.note("index"), &index)?;
        let (git, links) = (self.git.with_index(&index), &self.inventory.borrow().links);
        if tree != head {
            git.call(&["read-tree", "--reset", head]).run()?;
        }
        if links.is_empty() {
            return Ok(());
        }
        // The item must neither commit the links that we have pointed, nor point them back with a reset.
        let pointed =
            git.call(&["ls-files", "-z"]).paths()?.into_iter().filter(|it| links.contains_key(it.as_os_str()));
        git.call(&["update-index", "--skip-worktree", "-z", "--stdin"]).input_paths(pointed).run()
    }

    /// An item that carries on has the branches of its earlier attempts, and one that starts again does not.
    pub(super) fn set_branches(&self, index: usize, carries_on: bool) -> Result<()> {
        let (path, own) = (self.root().join(".git/packed-refs"), self.published(index)?);
        if !own.is_empty() {
            let mut refs = unpacked(&fs::read_to_string(&path)?);
            refs.retain(|name, id| own.get(name) != Some(id));
            refs.extend(own.into_iter().filter(|_| carries_on));
            fs::write(path, packed(&refs))?;
        }
        Ok(())
    }

    /// Gives the user's repository the item's new branches and tags. Where the name is taken, as for a branch of the
    /// user's that the item has moved, it gets another. Returns one such pair of names.
    pub(super) fn publish_branches(&self, index: usize) -> Result<Option<(String, String)>> {
        let (git_dir, store) = (self.root().join(".git"), self.store);
        let Ok(before) = fs::read_to_string(self.note("repository").join("packed-refs")) else { return Ok(None) };
        let has_loose = ["refs/heads", "refs/tags"].iter().any(|kind| !files::below(&git_dir.join(kind)).is_empty());
        if !has_loose && fs::read_to_string(git_dir.join("packed-refs")).is_ok_and(|now| now == before) {
            return Ok(None);
        }
        let list = |git: &Git| {
            let list = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags"];
            git.call(&list).text().map(|text| unpacked(&text))
        };
        let (before, mut own) = (unpacked(&before), self.published(index)?);
        let send = || {
            let mut made = list(&Git::at(self.root(), &git_dir, &store.calls))?;
            made.retain(|name, id| before.get(name) != Some(id));
            let known = before.values().cloned().chain([self.start().head]).map(|id| format!("^{id}\n"));
            let revisions: String = made.values().map(|id| format!("{id}\n")).chain(known).collect();
            store.publish(&store.git.with_objects(&git_dir.join("objects")), &revisions).map(|()| made)
        };
        let made = match send() {
            // The item has wrecked its repository. Its files are kept all the same.
            Err(error) if error.is::<Refusal>() => return Ok(None),
            made => made?,
        };
        let (theirs, mut renamed) = (list(&store.user)?, None);
        let in_use = store.user.call(&["worktree", "list", "--porcelain"]).text()?;
        for (name, id) in made.into_iter().filter(|(name, id)| theirs.get(name) != Some(id)) {
            let is_in_use = in_use.lines().any(|line| line.strip_prefix("branch ") == Some(&name));
            let old = own.get(&name).filter(|_| theirs.contains_key(&name) && !is_in_use).map_or("", String::as_str);
            if store.user.call(&["update-ref", &name, &id, old]).run().is_ok() {
                own.insert(name, id);
                continue;
            }
            let (kind, short) = name["refs/".len()..].split_once('/').unwrap_or_default();
            let other = format!("{}/{short}", store.worktree_name(&index.to_string()));
            store.update_refs(&format!("update refs/{kind}/{other} {id}\n"))?;
            renamed = Some((short.to_owned(), other));
        }
        files::write_json(&self.published_path(index), &own, false).map(|()| renamed)
    }

    fn published(&self, index: usize) -> Result<Refs> {
        Ok(files::read_json(&self.published_path(index))?.unwrap_or_default())
    }

    fn published_path(&self, index: usize) -> PathBuf {
        self.store.folder.join(format!("patches/{index}.branches"))
    }
}
