//! Writes a merge into the user's checkout: the only code that touches their files.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::combine::{Combiner, names};
use super::index::{self, Difference, Snapshot};
use super::ledger::{Ledger, Written, draft_path};
use super::spelling::Spelling;
use super::{Edits, MergeResult, MergeResults, files};
use crate::system::files::{identity, inherit_permissions};

/// How often to start over because a file changed under us.
const PASSES: usize = 8;

/// Merges the ledger's candidates into the checkout as it is now, and notes the outcomes in the ledger.
pub fn land(store: &Edits, combiner: &Combiner, ledger: &mut Ledger) -> Result<MergeResults> {
    let mut written = Written::open(store, &ledger.paths())?;
    let mut busy = PathBuf::new();
    for _ in 0..PASSES {
        let now = combiner.now(&ledger.candidates, ledger.paths())?;
        let undone = ledger.undo(store, &now.tree)?;
        let (merged, outcomes) = combiner.combine(&undone.tree, &ledger.candidates)?;
        let outcomes = set_aside(combiner, ledger, outcomes, &undone.adopted)?;
        let mut writes = index::differences(&store.git, &now.tree, &merged)?;
        writes.retain(|write| !undone.adopted.contains(&write.path));
        // Deletions go first, to make room where a folder becomes a file or a file a folder.
        writes.sort_by_key(|write| !write.new.is_absent());
        spare_filtered(store, &now, &writes)?;
        let staged = stage(store, &merged, &writes)?;
        ledger.intend(&undone.tree, &writes);
        ledger.write(store)?;
        let changed = write_all(store, &combiner.spelling, &now, &staged, &writes, &mut written);
        if !matches!(changed, Ok(None)) {
            written = Written::open(store, &ledger.paths())?;
        }
        let changed =
            changed.map_err(|error| anyhow!("{error:#}. The merge is partly written: mend that, and merge again."))?;
        files::remove(&staged)?;
        if let Some(path) = changed {
            busy = path;
            continue;
        }
        for (index, _) in outcomes.iter().filter(|(_, outcome)| **outcome == MergeResult::Merged) {
            store.land_output(*index)?;
        }
        ledger.outcomes = Some(outcomes.clone());
        ledger.write(store)?;
        return Ok(outcomes);
    }
    bail!("{} keeps changing, so the merge is partly written. Stop what writes it, and merge again.", busy.display())
}

/// Makes the checkout, which is `now`, into `tree`. There is no ledger: each file is either as it was or as it is to be.
pub fn write(store: &Edits, now: &Snapshot, tree: &str) -> Result<()> {
    let mut writes = index::differences(&store.git, &now.tree, tree)?;
    if writes.is_empty() {
        return Ok(());
    }
    writes.sort_by_key(|write| !write.new.is_absent());
    spare_filtered(store, now, &writes)?;
    let (staged, paths) = (stage(store, tree, &writes)?, writes.iter().map(|write| write.path.clone()).collect());
    let changed =
        write_all(store, &Spelling::of(&store.base.root), now, &staged, &writes, &mut Written::open(store, &paths)?);
    clear_drafts(store, &paths)?;
    files::remove(&staged)?;
    changed?
        .map_or(Ok(()), |path| bail!("{} changed meanwhile, so not every file is written. Try again.", path.display()))
}

/// Those that a `write` of these paths has left.
pub fn clear_drafts(store: &Edits, paths: &BTreeSet<PathBuf>) -> Result<()> {
    Written::open(store, paths)?;
    Ledger::remove(store)
}

/// Gives the outcomes of all items. One that is left out now stays out, or a later pass would call it merged with no part
/// of it in the `adopted` files.
fn set_aside(
    combiner: &Combiner,
    ledger: &mut Ledger,
    mut outcomes: MergeResults,
    adopted: &BTreeSet<PathBuf>,
) -> Result<MergeResults> {
    for candidate in ledger.candidates.extract_if(.., |candidate| !outcomes[&candidate.index].is_done()) {
        let mut outcome = outcomes[&candidate.index].clone();
        if let MergeResult::Conflict { partly_in: part, .. } | MergeResult::Stays { partly_out: part, .. } =
            &mut outcome
            && !adopted.is_empty()
        {
            *part = names(combiner.paths(std::slice::from_ref(&candidate))?.intersection(adopted));
        }
        ledger.left_out.insert(candidate.index, outcome);
    }
    outcomes.extend(ledger.left_out.clone());
    Ok(outcomes)
}

/// A filter such as nbstripout keeps a part of a file out of git's objects, so a merge made among those would drop it.
pub fn spare_filtered(store: &Edits, now: &Snapshot, writes: &[Difference]) -> Result<()> {
    let replaced: Vec<_> = writes.iter().filter(|write| write.old.is_file()).collect();
    let ask = now.git.call(&["check-attr", "-z", "--stdin", "filter"]);
    let answers = ask.input_paths(replaced.iter().map(|write| &write.path)).bytes()?;
    // Each answer is the path, the attribute and its value.
    for (write, filter) in replaced.iter().zip(answers.split(|byte| *byte == 0).skip(2).step_by(3)) {
        if matches!(filter, b"unspecified" | b"unset") {
            continue;
        }
        let Ok(on_disk) = fs::read(store.base.root.join(&write.path)) else { continue };
        let path: OsString = [OsStr::new("--path="), write.path.as_os_str()].into_iter().collect();
        let stored = now.git.call(&["cat-file", "blob", &write.old.id]).bytes()?;
        let checked_out = now.git.call(&["cat-file", "--filters"]).args([path, write.old.id.clone().into()]).bytes()?;
        ensure!(
            [stored, checked_out].iter().any(|text| without_returns(text).eq(without_returns(&on_disk))),
            "{} holds more than its git filter passes on, and merging would lose that. Save a copy, take that part out \
             of the file, and merge again; or leave its item out with indexes.",
            write.path.display()
        );
    }
    Ok(())
}

fn without_returns(text: &[u8]) -> impl Iterator<Item = &u8> {
    text.iter().filter(|byte| **byte != b'\r')
}

/// Has git write the new files in our folder, with the line endings and filters that a checkout would give them.
fn stage(store: &Edits, tree: &str, writes: &[Difference]) -> Result<PathBuf> {
    let staged = store.folder.join("staged/");
    files::remove(&staged)?;
    let prefix: OsString = [OsString::from("--prefix="), staged.clone().into()].into_iter().collect();
    let paths = writes.iter().filter(|write| !write.new.is_absent()).map(|write| &write.path);
    let git = index::load(&store.git, &store.folder.join("merged"), tree)?;
    git.call(&["checkout-index", "-z"]).args([prefix, "--stdin".into()]).input_paths(paths).run()?;
    Ok(staged)
}

/// Stops at, and returns, a file that is no longer as in `now`.
fn write_all(
    store: &Edits,
    spelling: &Spelling,
    now: &Snapshot,
    staged: &Path,
    writes: &[Difference],
    written: &mut Written,
) -> Result<Option<PathBuf>> {
    let root = &store.base.root;
    // Git vouches for the time from the snapshot to the stamps, and the stamps for the time after.
    let deleted = writes.iter().filter(|write| write.new.is_absent()).map(|write| spelling.key(&write.path));
    let deleted: BTreeSet<_> = deleted.collect();
    // A new name that finds a file with another spelling finds none once that is deleted.
    let is_respelled = |write: &Difference| write.old.is_absent() && deleted.contains(&spelling.key(&write.path));
    let stamps: Vec<_> = writes.iter().map(|it| Stamp::of(root, &it.path).filter(|_| !is_respelled(it))).collect();
    let modified = BTreeSet::from_iter(now.git.call(&["ls-files", "-z", "--modified"]).paths()?);
    for (write, stamp) in writes.iter().zip(&stamps) {
        if modified.contains(&write.path) || (write.old.is_absent() && stamp.is_some()) {
            return Ok(Some(write.path.clone()));
        }
    }

    for (write, stamp) in writes.iter().zip(stamps) {
        let unchanged = || Stamp::of(root, &write.path) == stamp;
        let done = if write.new.is_absent() {
            delete(store, &write.path, unchanged, || written.note(&write.path))
        } else {
            replace(&staged.join(&write.path), &root.join(&write.path), unchanged, || written.note(&write.path))
        };
        if !done.with_context(|| format!("cannot write {}", write.path.display()))? {
            return Ok(Some(write.path.clone()));
        }
    }
    Ok(None)
}

fn delete(
    store: &Edits,
    path: &Path,
    unchanged: impl Fn() -> bool,
    note: impl FnOnce() -> io::Result<()>,
) -> io::Result<bool> {
    let root = &store.base.root;
    if !unchanged() {
        return Ok(false);
    }
    if Stamp::of(root, path).is_some() {
        fs::remove_file(root.join(path))?;
    }
    note()?;
    // Emptied folders go too, as with git, but not the one that the caller stands in.
    for folder in path.ancestors().skip(1).take_while(|folder| !store.base.prefix.starts_with(folder)) {
        fs::remove_dir(root.join(folder)).ok();
    }
    Ok(true)
}

fn replace(
    staged: &Path,
    path: &Path,
    unchanged: impl Fn() -> bool,
    note: impl FnOnce() -> io::Result<()>,
) -> io::Result<bool> {
    let draft = draft_path(path);
    files::copy(staged, &draft)?;
    keep_permissions(path, &draft)?;
    note()?;
    if files::is_folder(path) {
        remove_empty_folders(path)?;
    }
    if !unchanged() {
        return Ok(false);
    }
    fs::rename(&draft, path).map(|()| true)
}

/// Git knows only whether a file is executable. A private file has to stay private.
fn keep_permissions(old: &Path, new: &Path) -> io::Result<()> {
    let (Ok(before), after) = (old.symlink_metadata(), new.symlink_metadata()?) else { return Ok(()) };
    if !before.is_file() || !after.is_file() {
        return Ok(());
    }
    inherit_permissions(&before, new)
}

fn remove_empty_folders(folder: &Path) -> io::Result<()> {
    files::entries(folder)
        .iter()
        .filter(|entry| files::is_folder(entry))
        .try_for_each(|it| remove_empty_folders(it))?;
    fs::remove_dir(folder)
}

/// Changes whenever a file is written.
#[derive(PartialEq)]
struct Stamp {
    identity: (u64, u64),
    size: u64,
    modified: Option<SystemTime>,
}

impl Stamp {
    /// None for a folder, and for what lies beyond a link, which is no file of this checkout.
    fn of(root: &Path, path: &Path) -> Option<Self> {
        if !path.ancestors().skip(1).all(|folder| files::is_folder(&root.join(folder))) {
            return None;
        }
        let file = root.join(path).symlink_metadata().ok().filter(|metadata| !metadata.is_dir())?;
        Some(Self { identity: identity(&file), size: file.len(), modified: file.modified().ok() })
    }
}
