//! What items changed in their worktrees.

use super::View;
use super::text::{line, plural};
use crate::run::{Item, Status, Stream};
use crate::worktree::{Change, ChangedFile};

/// Of one item's files, in a line.
const NAMED_FILES: usize = 5;

impl View<'_> {
    /// For the verdict: what waits to be merged, and how to review and merge it.
    pub fn unmerged(&self) -> Option<String> {
        self.run.spec.base.as_ref().filter(|_| !self.state.is_active())?;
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
            text += &format!("The changes of {what} ({totals}) are not in your files yet: {}\n", self.merge_call(&[]));
        }
        if !others.is_empty() {
            let what = plural(others.len(), "failed or unfinished item");
            text += &format!("The changes of {what} are kept, and merged only if named in indexes.\n");
        }
        Some(text + &format!("To review one: {}", self.voice.read(self.id(), *first, Stream::Patch, 0)))
    }

    /// A line for each item's change, while there is room.
    pub fn changes(&self, room: usize) -> String {
        if self.run.spec.base.is_none() {
            return String::new();
        }
        let changed: Vec<_> = self.state.items().filter_map(|(index, item)| Some((index, item.unmerged()?))).collect();
        let mut text = String::from(if changed.is_empty() { "" } else { "Changed:\n" });
        for (position, (index, change)) in changed.iter().enumerate() {
            let entry = format!("  {index} {}: {}\n", self.name(*index), files(change));
            if text.len() + entry.len() > room {
                let call = self.voice.page(self.id(), None, None, index - 1);
                return text + &format!("  and {} more: {call}\n", changed.len() - position);
            }
            text += &entry;
        }
        text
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
        Some((added, removed)) => format!("+{added} -{removed}"),
        None => "(binary)".into(),
    };
    format!("{from}{} {lines}", name(&file.path))
}
