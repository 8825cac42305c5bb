//! Many items in few lines: failures by cause, and each distinct output once.

use std::collections::HashMap;
use std::hash::Hash;

use super::View;
use super::causes::cause;
use super::text::{capital, labelled, plural, ranges};
use crate::run::{Item, Status, Stream};

/// How many items' files one summary reads, so that its cost does not grow with the run.
const MOST_READ: usize = 2000;
const EXAMPLES: usize = 5;
/// How many items that say the same are named, if they are failures or in a minority.
const MOST_NAMED: usize = 40;

impl View<'_> {
    /// Rare causes come first and are shown whole, so a flood of one kind hides no other.
    pub fn failures(&self, mut room: usize) -> String {
        if self.state.counts.failures() == 0 {
            return String::new();
        }
        let failed = self.state.items().filter(|(_, item)| item.status.is_failure());
        let mut causes = group(failed.filter_map(|(index, item)| Some((cause(item.error.as_ref()?), index))));
        causes.sort_by_key(|(_, indexes)| indexes.len());
        let (mut text, mut hidden) = (String::new(), Vec::new());
        let named = self.budget.map_or(usize::MAX, |_| MOST_NAMED);
        for (position, (cause, indexes)) in causes.iter().enumerate() {
            let line_of = |index: &usize| Some((self.state.item(*index).error.as_ref()?.line.as_str(), *index));
            let share = (room / (causes.len() - position)).max(room.min(500));
            let (lines, left_out) = self.lines(&group(indexes.iter().filter_map(line_of)), share, named);
            if !lines.is_empty() {
                let count =
                    if indexes.len() > 20 { format!(" ({})", plural(indexes.len(), "item")) } else { String::new() };
                let block = format!("{}{count}:\n{lines}", capital(cause));
                room = room.saturating_sub(block.len());
                text += &block;
            }
            hidden.extend(left_out);
        }
        for status in [Status::Failed, Status::TimedOut] {
            let count = hidden.iter().filter(|index| self.state.item(**index).status == status).count();
            if count > 0 {
                let (status, call) = (status.words(), self.voice.with_status(self.id(), status, 0));
                text += &format!("{count} more {status}, not named here: {call}\n");
            }
        }
        let is_quoted = |item: &[u8]| matches!(item, [b'"', name @ .., b'"'] if name.contains(&b'\\'));
        if causes.iter().flat_map(|(_, indexes)| indexes).any(|index| is_quoted(self.run.list.item(*index))) {
            text +=
                "A failed item looks like a name that git has quoted. List the names with -z, as in git ls-files -z.\n";
        }
        text
    }

    pub fn denials(&self, room: usize) -> String {
        if self.run.spec.agent().is_none() {
            return String::new();
        }
        let denied = self.state.items().filter(|(_, item)| !item.denied().is_empty());
        let groups = group(denied.map(|(index, item)| (super::text::clip(&item.denied().join("; "), 300), index)));
        match self.lines(&groups, room, 8) {
            _ if groups.is_empty() => String::new(),
            (lines, hidden) if hidden.is_empty() => format!("Actions denied:\n{lines}"),
            (lines, hidden) => format!("Actions denied:\n{lines}  and for {} more\n", hidden.len()),
        }
    }

    /// What the ok items printed.
    pub fn outputs(&self, room: usize) -> String {
        let (state, is_agent) = (&self.state, self.run.spec.agent().is_some());
        let ok = || state.items().filter(|(_, item)| item.status == Status::Ok);
        let (count, redone) = (state.counts.of(Status::Ok), self.redone());
        let is_shown = |(index, item): &(usize, &Item)| item.has_output() && redone.is_none_or(|it| it.contains(index));
        let printed = redone.map_or(state.printed, |_| ok().filter(is_shown).count());
        let most = (room / printed.max(1)).clamp(if is_agent { 600 } else { 240 }, 4000).min(room / 2);

        // In list order, until the distinct outputs fill the room.
        let (mut groups, mut known, mut used, mut reached) =
            (Vec::<(String, Vec<usize>)>::new(), HashMap::new(), 0, count);
        let (mut first_cut, mut read, mut gone) = (None, 0, 0);
        for (position, (index, _)) in ok().enumerate().filter(|(_, item)| is_shown(item)).take(printed) {
            let (stream, excerpt) = self.output(index, most);
            if excerpt.is_gone && read < MOST_READ {
                (read, gone) = (read + 1, gone + 1);
                continue;
            }
            let text = if stream == Stream::Stderr { format!("(stderr) {}", excerpt.text) } else { excerpt.text };
            let same: Option<usize> = known.get(&text).copied().filter(|_| excerpt.cut == 0);
            used += match same.map(|group| groups[group].1.len()) {
                None => labelled(&self.label(&[index], 1), &text).len(),
                Some(..MOST_NAMED) => self.label(&[index], 1).len() + 2,
                Some(_) => 0,
            };
            if used > room || read == MOST_READ {
                reached = position;
                break;
            }
            read += 1;
            first_cut = first_cut.or((excerpt.cut > 0).then_some((index, stream)));
            let group = same.unwrap_or_else(|| {
                known.insert(text.clone(), groups.len());
                groups.push((text, Vec::new()));
                groups.len() - 1
            });
            groups[group].1.push(index);
        }

        let mut text = String::new();
        if !groups.is_empty() {
            text += if is_agent { "Answers" } else { "Output" };
            text += if redone.is_some() { " of those redone:\n" } else { ":\n" };
            let named = (count / 2).clamp(8, MOST_NAMED);
            text.extend(groups.iter().map(|(output, indexes)| labelled(&self.label(indexes, named), output)));
        }
        if let Some((index, stream)) = first_cut {
            text += &format!("For all of one: {}\n", self.voice.read(self.id(), index, stream, 0));
        }
        if gone > 0 {
            text += &format!("The output of {} has been deleted.\n", plural(gone, "ok item"));
        }
        if read < printed {
            let call = self.voice.with_status(self.id(), Status::Ok, reached);
            text += &format!("{} more with output, not shown: {call}\n", printed - read);
        }
        if redone.is_some() {
            return text + &format!("For all the ok items: {}\n", self.voice.with_status(self.id(), Status::Ok, 0));
        }
        if state.printed_both > 0 && !is_agent {
            text += &format!("{} of the ok items also wrote to stderr.\n", state.printed_both);
        }
        match count - printed {
            0 => text,
            quiet if quiet == state.counts.total() => text + "None printed anything.\n",
            quiet if count + state.counts.failures() == state.counts.total() => {
                text + &format!("The other {quiet} printed nothing.\n")
            }
            quiet => text + &format!("{quiet} ok printed nothing.\n"),
        }
    }

    /// A line for each group while there is room, and the items that went unnamed.
    fn lines(&self, groups: &[(impl AsRef<str>, Vec<usize>)], room: usize, named: usize) -> (String, Vec<usize>) {
        let (mut text, mut hidden, mut full) = (String::new(), Vec::new(), false);
        for (line, indexes) in groups {
            // When very many say the same, the cause is not in the items, and a few names will do.
            let wanted = if indexes.len() > named { EXAMPLES } else { indexes.len() };
            let mut shown = if full { 0 } else { wanted };
            while shown > 0 {
                let more =
                    if shown < indexes.len() { format!(" and {} more", indexes.len() - shown) } else { String::new() };
                let entry = labelled(&(self.label(&indexes[..shown], named) + &more), line.as_ref());
                if text.len() + entry.len() <= room {
                    text += &entry;
                    break;
                }
                shown /= 2;
            }
            full |= shown == 0;
            hidden.extend(&indexes[shown..]);
        }
        (text, hidden)
    }

    /// Up to `named` items by index and name; more by index alone.
    fn label(&self, indexes: &[usize], named: usize) -> String {
        if indexes.len() > named {
            return format!("{} items ({})", indexes.len(), ranges(indexes, 200));
        }
        indexes.iter().map(|index| format!("{index} {}", self.name(*index))).collect::<Vec<_>>().join(", ")
    }
}

/// In order of first appearance.
pub fn group<K: Eq + Hash + Clone>(entries: impl Iterator<Item = (K, usize)>) -> Vec<(K, Vec<usize>)> {
    let (mut groups, mut positions) = (Vec::new(), HashMap::new());
    for (key, index) in entries {
        let position = *positions.entry(key.clone()).or_insert_with(|| {
            groups.push((key, Vec::new()));
            groups.len() - 1
        });
        groups[position].1.push(index);
    }
    groups
}
