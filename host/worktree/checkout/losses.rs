//! Finds the work that a turn wiped or overwrote. What nobody can have meant is put back, and the rest goes in a patch.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::camera::Camera;
use super::history::{self, Step};
use super::log::Turn;
use super::words::Text;
use super::{Checkout, Files};
use crate::worktree::index::{self, TreeEntry};
use crate::worktree::{landing, unpick};

/// How many versions of a file are in memory at once.
const VERSIONS_AT_ONCE: usize = 16;

/// It is stored, so a new field needs a default.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Losses {
    pub put_back: Files,
    /// Wiped and left so, since the user may have meant it.
    pub wiped: Files,
    pub overwritten: Files,
    /// It has both of these, and applies to the checkout as the turn left it.
    pub patch: Option<PathBuf>,
}

type Entries = BTreeMap<PathBuf, TreeEntry>;

/// A file that changed during the turn.
struct File<'a> {
    path: &'a Path,
    steps: &'a [Step],
    /// The items that name it.
    owners: BTreeSet<usize>,
    /// As it was at the start in HEAD, and in the user's index.
    committed: &'a TreeEntry,
    staged: &'a TreeEntry,
}

/// Work that went back to what git has.
struct Wipe<'a> {
    work: &'a TreeEntry,
    left: &'a TreeEntry,
    /// No item that names the file was running, and the run was.
    is_stray: bool,
}

struct Review<'a> {
    checkout: &'a Checkout,
    turn: &'a Turn,
    /// The shots that show a stray wipe. Whatever else went back with one went the same way.
    sweeps: HashSet<usize>,
    /// The contents that have come to another path.
    moved: HashSet<&'a str>,
}

/// Gives the files that it has put back, too.
pub fn mend(checkout: &Checkout, turn: &Turn, camera: &mut Camera) -> Result<(Losses, Entries)> {
    let (git, start) = (&checkout.store.git, &turn.start);
    let steps = history::steps(git, turn)?;
    let as_in = |tree: &String| -> Result<Entries> {
        Ok(index::differences(git, &start.tree, tree)?.into_iter().map(|file| (file.path, file.new)).collect())
    };
    let head = start.head.as_ref().unwrap_or(&checkout.store.base.commit);
    let (committed, staged) = (as_in(head)?, as_in(start.staged.as_ref().unwrap_or(head))?);
    let files = steps.iter().map(|(path, steps)| {
        let [committed, staged] = [&committed, &staged].map(|tree| tree.get(path).unwrap_or(&steps[0].old));
        File { path, steps, owners: checkout.names.of(path), committed, staged }
    });
    let files: Vec<_> = files.collect();
    let moved = files.iter().filter(|file| file.first() != file.last()).map(|file| file.last().id.as_str()).collect();
    let mut review = Review { checkout, turn, sweeps: HashSet::new(), moved };
    let strays = files.iter().flat_map(|file| review.wipes(file).filter(|step| !review.is_owners(file, step)));
    review.sweeps = strays.map(|step| step.shot).collect();

    let (is_same_head, stashed) = (checkout.head()? == start.head, review.stashed()?);
    let (mut put_back, mut patched) = (Entries::new(), Entries::new());
    let (mut wiped, mut overwritten) = (BTreeSet::new(), BTreeSet::new());
    for file in &files {
        let (mut now, mut whole) = (file.last(), file.last().clone());
        if let Some(wipe) = review.wipe(file)? {
            if wipe.is_stray && is_same_head && now == wipe.left && !stashed.contains(&wipe.work.id) {
                (now, whole) = (wipe.work, wipe.work.clone());
                put_back.insert(file.path.into(), whole.clone());
            } else if let Some(entry) = review.with_work(&wipe, now)? {
                whole = entry;
                wiped.insert(file.path.to_owned());
            }
        }
        // The loss of one item's own file has just been told.
        let seen = if file.owners.len() == 1 { &whole } else { now };
        if let Some(entry) = review.with_overwritten(file, seen, &whole)? {
            whole = entry;
            overwritten.insert(file.path.to_owned());
        }
        if whole != *now {
            patched.insert(file.path.into(), whole);
        }
    }

    let with = |tree: &str, entries: &Entries| checkout.amend(tree, entries.iter().map(|(path, it)| (&**path, it)));
    let (written, last) =
        (landing::write(&checkout.store, &camera.snapshot(), &with(&camera.tree, &put_back)?), camera.take());
    if let Err(error) = written {
        tracing::warn!("cannot put wiped work back: {error:#}");
        wiped.extend(put_back.keys().cloned());
        patched = std::mem::take(&mut put_back).into_iter().chain(patched).collect();
    }
    let last = last?;
    let patch =
        (!patched.is_empty()).then(|| checkout.write_patch("lost", &last, &with(&last, &patched)?)).transpose()?;
    let (wiped, overwritten) = (Files::of(&wiped), Files::of(&overwritten));
    Ok((Losses { put_back: Files::of(&put_back.keys().cloned().collect()), wiped, overwritten, patch }, put_back))
}

impl File<'_> {
    fn first(&self) -> &TreeEntry {
        &self.steps[0].old
    }

    fn last(&self) -> &TreeEntry {
        &self.steps[self.steps.len() - 1].new
    }

    fn has_users_work(&self) -> bool {
        self.first() != self.committed
    }
}

impl Review<'_> {
    /// Whether an item that names the file was running when it took that step.
    fn is_owners(&self, file: &File, step: &Step) -> bool {
        let shot = &self.turn.shots[step.shot];
        !shot.running.is_disjoint(&file.owners) || !shot.ended.is_disjoint(&file.owners)
    }

    /// The steps in which it went back to what git has, and lost the work of the user or of an item that names it.
    fn wipes<'f>(&self, file: &'f File) -> impl Iterator<Item = &'f Step> {
        file.steps.iter().enumerate().filter_map(|(position, step)| {
            let is_clean = [file.committed, file.staged].contains(&&step.new);
            let is_users = file.has_users_work() && is_clean && step.new != *file.first();
            let has_owners_work = file.steps[..position].iter().any(|earlier| self.is_owners(file, earlier));
            let is_owners = has_owners_work && (is_clean || step.new == *file.first());
            let is_moved = step.new.is_absent() && self.moved.contains(step.old.id.as_str());
            ((is_users || is_owners) && step.old != *file.committed && !is_moved).then_some(step)
        })
    }

    fn wipe<'f>(&self, file: &'f File) -> Result<Option<Wipe<'f>>> {
        // An item may delete its file, or undo what it did to it. It is hardly meant to undo what the user did.
        let counts = |step: &&Step| {
            let undoes_user = file.has_users_work() && !step.new.is_absent() && step.new != *file.first();
            !self.is_owners(file, step) || self.sweeps.contains(&step.shot) || undoes_user
        };
        if let Some(step) = self.wipes(file).find(counts) {
            let is_stray = !self.is_owners(file, step) && !self.turn.shots[step.shot].is_late;
            return Ok(Some(Wipe { work: &step.old, left: &step.new, is_stray }).filter(|it| it.work != file.last()));
        }
        // A wipe and a further edit may both fall between two snapshots.
        let is_rewritten = file.has_users_work() && file.committed.is_file() && file.last().is_file();
        if !is_rewritten
            || file.steps.iter().all(|step| self.is_owners(file, step) && !self.sweeps.contains(&step.shot))
        {
            return Ok(None);
        }
        let entries = [file.committed, file.first(), file.last()];
        let texts = history::texts(&self.checkout.store.git, entries)?;
        let [committed, first, last] = entries.map(|entry| Text::new(text(&texts, entry)));
        let absent = HashSet::<_>::from_iter(first.added_to(&last));
        let is_gone = first.added_to(&committed).iter().all(|at| absent.contains(at));
        let is_gone = is_gone && !first.lost(&committed, &last).is_empty();
        Ok(is_gone.then(|| Wipe { work: file.first(), left: file.committed, is_stray: false }))
    }

    /// The objects of the stashes that were made during the turn.
    fn stashed(&self) -> Result<HashSet<String>> {
        let mut stashes = self.checkout.stashes()?;
        stashes.retain(|stash| !self.turn.start.stashes.contains(stash));
        if stashes.is_empty() {
            return Ok(HashSet::new());
        }
        let bases = stashes.iter().map(|stash| format!("^{stash}^"));
        let list = self.checkout.store.git.call(&["rev-list", "--objects", "--no-object-names"]);
        Ok(list.args(&stashes).args(bases).text()?.lines().map(String::from).collect())
    }

    /// The file `now` with the wiped work in it, unless it has that again.
    fn with_work(&self, wipe: &Wipe, now: &TreeEntry) -> Result<Option<TreeEntry>> {
        let (store, entries) = (&self.checkout.store, [now, wipe.left, wipe.work]);
        if now == wipe.left {
            return Ok(Some(wipe.work.clone()));
        }
        let texts = history::texts(&store.git, entries)?;
        let sides = entries.map(|entry| text(&texts, entry));
        if !now.is_file() || !wipe.work.is_file() || sides.iter().any(|side| side.contains(&0)) {
            return Ok(Some(wipe.work.clone()));
        }
        let [last, left, work] = sides.map(Text::new);
        if !work.added_to(&left).is_empty() && work.lost(&left, &last).is_empty() {
            return Ok(None);
        }
        let paths = ["ours", "base", "theirs"].map(|side| store.folder.join(format!("union.{side}")));
        paths.iter().zip(sides).try_for_each(|(path, side)| fs::write(path, side))?;
        let joined = store.git.call(&["merge-file", "--stdout", "--union"]).args(&paths).bytes()?;
        let id = unpick::store(&store.git, &joined)?;
        Ok((id != now.id).then(|| TreeEntry { mode: now.mode.clone(), id }))
    }

    /// `whole` with the lines that were added during the turn and that `now` lacks, if there are any.
    fn with_overwritten(&self, file: &File, now: &TreeEntry, whole: &TreeEntry) -> Result<Option<TreeEntry>> {
        let git = &self.checkout.store.git;
        // An item is free to rework its own file, and a file that came and went was somebody's scratch.
        let is_own = |step: &Step| file.owners.len() == 1 && self.is_owners(file, step);
        let last_foreign = file.steps.iter().rposition(|step| !is_own(step)).unwrap_or(0);
        let is_swept = self.sweeps.contains(&file.steps[file.steps.len() - 1].shot);
        let is_scratch = file.first().is_absent() && now.is_absent() && !is_swept && file.owners.is_empty();
        let is_draft = |step: &Step| is_own(step) && !self.turn.shots[step.shot].running.is_disjoint(&file.owners);
        let is_kept = |step: &Step| step.new == *now || (now.is_absent() && self.moved.contains(step.new.id.as_str()));
        let earlier = file.steps[..last_foreign].iter().enumerate();
        let is_reworked = |at: usize, step: &Step| is_draft(step) && is_own(&file.steps[at + 1]);
        let earlier = earlier.filter(|(at, step)| !is_reworked(*at, step) && !is_kept(step));
        let earlier: Vec<_> = earlier.map(|(_, step)| step).filter(|step| step.new.is_file()).collect();
        if earlier.is_empty() || is_scratch {
            return Ok(None);
        }
        let ends = history::texts(git, [now, whole])?;
        let (last, mut result, mut mode) = (Text::new(text(&ends, now)), text(&ends, whole).to_vec(), None);
        if result.contains(&0) {
            return Ok(None);
        }
        for steps in earlier.rchunks(VERSIONS_AT_ONCE) {
            let texts = history::texts(git, steps.iter().flat_map(|step| [&step.old, &step.new]))?;
            // The latest first, so that each earlier line comes to stand above it.
            for step in steps.iter().rev() {
                let [old, new] = [&step.old, &step.new].map(|entry| Text::new(text(&texts, entry)));
                let lost = new.lost(&old, &last);
                if !lost.is_empty() {
                    result = new.put_into(&lost, &result);
                    mode = Some(if whole.is_file() { &whole.mode } else { &step.new.mode });
                }
            }
        }
        mode.map(|mode| Ok(TreeEntry { mode: mode.clone(), id: unpick::store(git, &result)? })).transpose()
    }
}

/// Empty for what is no file.
fn text<'a>(texts: &'a HashMap<String, Vec<u8>>, entry: &TreeEntry) -> &'a [u8] {
    texts.get(&entry.id).map_or(&[], Vec::as_slice)
}
