//! What items changed in their worktrees.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::View;
use super::groups::group;
use super::text::{line, plural, ranges};
use crate::run::{Item, Status, Stream};
use crate::worktree::{Change, ChangedFile};

/// Of one item's files, in a line.
const NAMED_FILES: usize = 5;
/// Of those that have one cause, or one kind of change.
const NAMED_ITEMS: usize = 3;

impl View<'_> {
    /// For the verdict: what waits to be merged, and how to review and merge it.
    pub fn unmerged(&self) -> Option<String> {
        if self.run.spec.base.is_none() || self.state.is_active() {
            return self.in_checkout();
        }
        if self.run.has_loose_ends() {
            let call = self.merge_call(&[("dry_run", true.into())]);
            return Some(format!(
                "Edits from before the interruption are kept, and show after a resume or this: {call}"
            ));
        }
        let waiting = || self.state.items().filter(|(_, item)| item.unmerged().is_some() && item.merge().is_none());
        let (ok, others): (Vec<_>, Vec<_>) = waiting().partition(|(_, item)| item.status == Status::Ok);
        let Some((first, _)) = ok.first().or(others.first()) else {
            let is_untouched = self.state.items().all(|(_, item)| item.change().is_none());
            return is_untouched.then(|| "No item changed a file.".into());
        };
        let mut text = String::new();
        if !ok.is_empty() {
            let (what, totals) = (plural(ok.len(), "ok item"), totals(ok.iter().map(|(_, item)| *item)));
            // What follows work that is on a branch belongs there too.
            let branches: BTreeSet<_> = ok.iter().filter_map(|(_, it)| Some(it.edit.as_ref()?.delivery()?.0)).collect();
            let (place, call) = match Vec::from_iter(branches)[..] {
                [] => ("in your files", self.merge_call(&[])),
                [only] => ("on their branch", self.merge_call(&[("branch", only.into())])),
                _ => ("on their branches", "merge again with the same branch.".into()),
            };
            text += &format!("The changes of {what} ({totals}) are not {place} yet: {call}\n");
        }
        if !others.is_empty() {
            let what = plural(others.len(), "failed or unfinished item");
            text += &format!("The changes of {what} are kept, and merged only if named in indexes.\n");
        }
        Some(text + &format!("To review one: {}", self.voice.read(self.id(), *first, Stream::Patch, 0)))
    }

    /// The changes that wait, with a line for each kind. Rare kinds come first, so that a flood of one hides no other.
    pub fn changes(&self, room: usize) -> String {
        if self.run.spec.base.is_none() {
            return String::new();
        }
        let changed: Vec<_> = self.state.items().filter_map(|(index, item)| Some((index, item.unmerged()?))).collect();
        let mut editors: HashMap<&str, usize> = HashMap::new();
        for file in changed.iter().flat_map(|(_, change)| &change.files) {
            *editors.entry(&file.path).or_default() += 1;
        }
        let mut kinds = group(changed.iter().map(|(index, change)| (self.kind(*index, change, &editors), *index)));
        kinds.sort_by_key(|(_, indexes)| indexes.len());
        let (mut text, mut rest) = (String::from(if changed.is_empty() { "" } else { "Changed:\n" }), changed.len());
        for (kind, indexes) in &kinds {
            let items = || indexes.iter().map(|index| self.state.item(*index));
            let entry = if indexes.len() > NAMED_ITEMS {
                format!("  {}: {kind} ({})\n", self.several(indexes), totals(items()))
            } else {
                let changes = indexes.iter().zip(items().filter_map(Item::change));
                let lines = changes.map(|(index, it)| format!("  {}: {}\n", self.several(&[*index]), files(it)));
                lines.collect::<Vec<_>>().concat()
            };
            if text.len() + entry.len() > room {
                text += &format!("  and {rest} more: {}\n", self.voice.page(self.id(), None, None, indexes[0] - 1));
                break;
            }
            text += &entry;
            rest -= indexes.len();
        }
        let is_idle = |item: &Item| item.status == Status::Ok && item.change().is_none() && item.merge().is_none();
        let idle: Vec<_> = self.state.items().filter(|(_, item)| is_idle(item)).map(|(index, _)| index).collect();
        if !changed.is_empty() && !idle.is_empty() {
            text += &format!("{} ({}) changed nothing.\n", plural(idle.len(), "ok item"), ranges(&idle, 200));
        }
        text
    }

    /// A change in words that leave out what is particular to its item.
    fn kind(&self, index: usize, change: &Change, editors: &HashMap<&str, usize>) -> String {
        let item = String::from_utf8_lossy(self.run.list.item(index));
        let item = Path::new(item.trim_start_matches("./"));
        let is_own = |path: &String| item.ends_with(path) || (item != "" && Path::new(path).ends_with(item));
        let (mut parts, mut others) = (BTreeSet::new(), change.file_count - change.files.len());
        for file in &change.files {
            let gone = if file.deleted { " (deleted)" } else { "" };
            if is_own(&file.path) || file.renamed_from.as_ref().is_some_and(is_own) {
                let moved = if file.renamed_from.is_some() { " (renamed)" } else { "" };
                parts.insert((0, format!("its own file{gone}{moved}")));
            } else if editors[&*file.path] > 1 && parts.len() < NAMED_FILES {
                parts.insert((1, format!("{}{gone}", line(file.path.as_bytes(), 200))));
            } else {
                others += 1;
            }
        }
        let noun = if parts.is_empty() { "file" } else { "other file" };
        let others = (others > 0).then(|| if others > 1 { format!("several {noun}s") } else { plural(others, noun) });
        parts.into_iter().map(|(_, part)| part).chain(others).collect::<Vec<_>>().join(", ")
    }

    /// A few items by index and name; more by index alone.
    pub(super) fn several(&self, indexes: &[usize]) -> String {
        if indexes.len() > NAMED_ITEMS {
            return format!("{} items ({})", indexes.len(), ranges(indexes, 200));
        }
        indexes.iter().map(|index| format!("{index} {}", self.name(*index))).collect::<Vec<_>>().join(", ")
    }

    /// One item's change and what became of it, for its details.
    pub fn change_parts(&self, index: usize) -> [(&'static str, String); 2] {
        let item = self.state.item(index);
        let changed = item.change().map(files).unwrap_or_default();
        [("changed", changed), ("merge", item.merge().map(super::merge::describe).unwrap_or_default())]
    }

    pub(super) fn merge_call(&self, arguments: &[(&str, serde_json::Value)]) -> String {
        self.voice.call(("merge_run", "merge"), self.id(), arguments)
    }
}

/// `+12 -3`.
pub fn totals<'a>(items: impl Iterator<Item = &'a Item>) -> String {
    let sum = |(added, removed), change: &Change| (added + change.added, removed + change.removed);
    let (added, removed) = items.filter_map(Item::change).fold((0, 0), sum);
    format!("+{added} -{removed}")
}

/// `a.py +2 -1, old.py => new.py +0 -0, logo.png (binary)`.
pub fn files(change: &Change) -> String {
    let named: Vec<_> = change.files.iter().take(NAMED_FILES).map(file).collect();
    match change.file_count - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more (+{} -{} in all)", named.join(", "), change.added, change.removed),
    }
}

fn file(file: &ChangedFile) -> String {
    let name = |path: &String| line(path.as_bytes(), 200);
    let from = file.renamed_from.as_ref().map(|from| format!("{} => ", name(from))).unwrap_or_default();
    let lines = match file.lines {
        _ if file.deleted => "(deleted)".into(),
        _ if file.ignored => "(ignored)".into(),
        Some((added, removed)) => format!("+{added} -{removed}"),
        None => "(binary)".into(),
    };
    format!("{from}{} {lines}", name(&file.path))
}
