//! The reply to a merge: what landed, and what did not and why.

use std::collections::BTreeMap;

use super::View;
use super::causes::{self, merge_failure};
use super::changes::totals;
use super::groups::group;
use super::text::{capital, fit, line, plural, ranges};
use crate::run::{Aim, Item, MergeEnd, Repaired};
use crate::worktree::{Delivery, MergeResult};

const NAMED_BRANCHES: usize = 10;

impl View<'_> {
    pub fn merge_reply(&self) -> String {
        let Some(end) = &self.state.last_merge else { return fit(self.verdict(), self.budget) };
        let mut text = self.merge_report(self.room(0));
        if !self.failed_repairs(end).is_empty() {
            text += &self.failures(self.room(text.len()));
        }
        fit(text, self.budget)
    }

    pub(super) fn failed_repairs(&self, end: &MergeEnd) -> Vec<usize> {
        let redone = end.repaired.iter().flat_map(|repaired| &repaired.indexes).copied();
        redone.filter(|index| has_failed(self.state.item(*index))).collect()
    }

    /// The latest merge, unless the run has gone on since.
    pub fn merge_report(&self, room: usize) -> String {
        let Some(end) = &self.state.last_merge else { return String::new() };
        if let Some(failure) = &end.failure {
            return format!("{}\n", capital(merge_failure(failure)));
        }
        if let Some(reverted) = &end.reverted {
            return super::checkout::revert_report(end, reverted);
        }
        let left_out = self.left_out(end);
        let mut text = self.headline(end) + "\n" + &self.branch_lines(end);
        let advice = if end.aim == Aim::Merge { self.merge_advice(end, &left_out) } else { String::new() };
        if left_out.is_empty() {
            return text + &advice;
        }
        let count = plural(left_out.len(), "item");
        text += &match end.aim {
            Aim::Revert => format!("Still merged, {count}:\n"),
            _ if left_out.iter().any(|(_, outcome)| outcome.is_partial()) => format!("Left out, {count}:\n"),
            _ => format!("Left out whole, {count}:\n"),
        };
        let causes = group(left_out.iter().map(|(index, outcome)| (describe(outcome), *index)));
        let mut rest = left_out.len();
        for (cause, indexes) in causes {
            let entry = format!("  {}: {cause}\n", self.several(&indexes));
            if text.len() + entry.len() + advice.len() > room {
                let status = self.state.item(indexes[0]).merge().filter(|_| !end.dry_run).map(MergeResult::name);
                let call = status.map(|status| format!(": {}", self.voice.page(self.id(), Some(status), None, 0)));
                text += &format!("  and {rest} more{}\n", call.unwrap_or_default());
                break;
            }
            text += &entry;
            rest -= indexes.len();
        }
        text + &advice
    }

    /// Whether the latest merge did all that it was asked for.
    pub fn merged_everything(&self) -> bool {
        let is_whole = |end: &MergeEnd| {
            let is_reverted = end.reverted.as_ref().is_none_or(|reverted| reverted.left.count == 0);
            end.failure.is_none()
                && end.repair_halt().is_none()
                && is_reverted
                && self.left_out(end).is_empty()
                && self.missing(end, has_failed).is_empty()
        };
        self.state.last_merge.as_deref().is_some_and(is_whole)
    }

    /// For a merge of the whole run, also those that an earlier merge left out and this one did not try.
    fn left_out<'a>(&'a self, end: &'a MergeEnd) -> Vec<(usize, &'a MergeResult)> {
        let mut outcomes: BTreeMap<_, _> = BTreeMap::new();
        if is_of_all(end) {
            outcomes.extend(self.state.items().filter_map(|(index, item)| Some((index, item.merge()?))));
        }
        for (index, outcome) in &end.outcomes {
            let partial = self.state.item(*index).merge().filter(|it| it.is_partial() && outcome.is_left_out());
            outcomes.insert(*index, partial.unwrap_or(outcome));
        }
        outcomes.into_iter().filter(|(_, it)| it.is_left_out() || matches!(it, MergeResult::Stays { .. })).collect()
    }

    /// The items of this kind that a merge of the whole run had to pass over, or that a repair has left so.
    fn missing(&self, end: &MergeEnd, is_of_kind: fn(&Item) -> bool) -> Vec<usize> {
        let is_open = |item: &Item| matches!(item.merge(), None | Some(MergeResult::Reverted | MergeResult::Unchanged));
        let is_named = |index: &usize| end.repaired.is_some() && end.indexes.iter().flatten().any(|it| it == index);
        let missing = self.state.items().filter(|(index, item)| {
            is_of_kind(item) && is_open(item) && (is_of_all(end) || (item.is_repaired() && is_named(index)))
        });
        missing.map(|(index, _)| index).collect()
    }

    fn headline(&self, end: &MergeEnd) -> String {
        let with = |wanted: MergeResult| -> Vec<usize> {
            end.outcomes.iter().filter(|(_, outcome)| *outcome == wanted).map(|(index, _)| *index).collect()
        };
        let [merged, unchanged, discarded, reverted] =
            [MergeResult::Merged, MergeResult::Unchanged, MergeResult::Discarded, MergeResult::Reverted].map(with);
        let tense = |did: &'static str, would: &'static str| if end.dry_run { would } else { did };
        let root = self.run.spec.base.as_ref().map(|base| base.root.display().to_string()).unwrap_or_default();
        let mut sentences = Vec::from_iter(end.dry_run.then(|| "Dry run, nothing changed.".to_owned()));
        if !merged.is_empty() {
            let (verb, totals) = (tense("Merged", "Would merge"), totals(merged.iter().map(|it| self.state.item(*it))));
            sentences.push(format!("{verb} {} into {root} as uncommitted changes, {totals}.", named(&merged)));
        }
        let branches = branches(end);
        let mut committed: Vec<_> = branches.iter().flat_map(|(_, indexes)| indexes).copied().collect();
        committed.sort_unstable();
        if let Some((first, _)) = branches.first() {
            let (verb, totals) =
                (tense("Committed", "Would commit"), totals(committed.iter().map(|it| self.state.item(*it))));
            let place = match branches.len() {
                1 => format!("the branch {}", line(first.as_bytes(), 200)),
                count => format!("{count} branches"),
            };
            sentences.push(format!("{verb} {} to {place}, {totals}.", named(&committed)));
        }
        let has_merged = !merged.is_empty() || !committed.is_empty();
        sentences.extend((has_merged && end.checked).then(|| "The check passes.".into()));
        if !reverted.is_empty() {
            let verb = tense("Reverted", "Would revert");
            sentences.push(format!("{verb} {} in {root}.", named(&reverted)));
            sentences
                .extend((!end.dry_run).then(|| "The next merge takes them again, unless you discard them.".into()));
        }
        if !discarded.is_empty() {
            sentences.push(format!("{} {}.", tense("Discarded", "Would discard"), named(&discarded)));
        }
        if !has_merged && reverted.is_empty() && discarded.is_empty() {
            sentences.push(self.nothing_done(end));
        }
        sentences.extend(end.output_stays.then(|| "The ignored files that they wrote stay.".into()));
        let folder = match &end.output_left[..] {
            [only] => Some(only.as_path()),
            folders => folders.first().and_then(|first| first.parent()),
        };
        sentences.extend(folder.map(|folder| {
            let which =
                if end.branch.is_some() { "go in no commit, and" } else { "whose paths something else has written" };
            format!("Ignored files {which} stay in {}.", folder.display())
        }));
        if !end.written.is_empty() {
            sentences.push(format!("What an interrupted merge wrote stays, in files such as {}.", paths(&end.written)));
        }
        sentences.extend((!unchanged.is_empty()).then(|| format!("{} changed no file.", named(&unchanged))));
        let missing = [(self.missing(end, has_failed), "failed"), (self.missing(end, is_unfinished), "did not finish")];
        for (indexes, why) in missing.iter().filter(|(indexes, _)| !indexes.is_empty()) {
            sentences.push(format!("Missing: {} that {why}.", named(indexes)));
        }
        sentences.extend(self.repair_report(end));
        sentences.join(" ")
    }

    fn branch_lines(&self, end: &MergeEnd) -> String {
        let branches = branches(end);
        let entry = |(name, indexes): &(&String, Vec<usize>)| {
            format!("  {}: {}\n", line(name.as_bytes(), 200), ranges(indexes, 100))
        };
        let mut text: String = branches.iter().take(NAMED_BRANCHES).filter(|_| branches.len() > 1).map(entry).collect();
        if let Some(more) = branches.len().checked_sub(NAMED_BRANCHES).filter(|more| *more > 0) {
            let call = self.voice.query(&format!("SELECT branch, count(*) FROM \"{}\" GROUP BY 1", self.id()));
            text += &format!("  and {more} more{}\n", if end.dry_run { String::new() } else { format!(": {call}") });
        }
        text
    }

    fn nothing_done(&self, end: &MergeEnd) -> String {
        let tense = if end.dry_run { "would be" } else { "was" };
        let count = |wanted: MergeResult| self.state.items().filter(|(_, item)| item.merge() == Some(&wanted)).count();
        let committed =
            self.state.items().filter(|(_, item)| matches!(item.merge(), Some(MergeResult::Delivered(_)))).count();
        match end.aim {
            Aim::Revert if end.outcomes.is_empty() && committed > 0 => {
                format!(
                    "Nothing {tense} reverted: no such item is in your files, and only git takes commits from a branch."
                )
            }
            Aim::Revert if end.outcomes.is_empty() => format!("Nothing {tense} reverted: no such item is merged."),
            Aim::Revert => format!("Nothing {tense} reverted."),
            Aim::Discard => format!("Nothing {tense} discarded: no such item has an unmerged change."),
            Aim::Merge => {
                let earlier = [
                    (count(MergeResult::Merged), "already"),
                    (committed, "committed"),
                    (count(MergeResult::Discarded), "discarded"),
                ];
                let earlier = earlier.iter().filter(|(count, _)| *count > 0);
                let earlier: Vec<_> =
                    earlier.map(|(count, how)| format!("{} had been {how}", plural(*count, "item"))).collect();
                let earlier = if earlier.is_empty() { String::new() } else { format!(": {}", earlier.join(", ")) };
                let again = committed > 0 && end.indexes.is_none();
                let again = if again { " To take a committed item somewhere else, name it in indexes." } else { "" };
                format!("Nothing {tense} merged{earlier}.{again}")
            }
        }
    }

    /// The sentences on a repair.
    fn repair_report(&self, end: &MergeEnd) -> Vec<String> {
        let Some(Repaired { indexes, halt }) = &end.repaired else { return Vec::new() };
        let verb = if end.dry_run { "would redo" } else { "redid" };
        let redone = (!indexes.is_empty())
            .then(|| format!("The repair {verb} {}.", named(&indexes.iter().copied().collect::<Vec<_>>())));
        let stopped = halt.as_ref().map(|halt| {
            let why = causes::halt(halt).map(|why| format!(" {}", capital(&why))).unwrap_or_default();
            format!("The repair stopped ({}).{why}", halt.reason().name())
        });
        let spent = self.spending().filter(|_| redone.is_some() && !end.dry_run);
        [redone, stopped, spent].into_iter().flatten().collect()
    }
}

/// The items that a merge committed, by branch.
fn branches(end: &MergeEnd) -> Vec<(&String, Vec<usize>)> {
    group(end.outcomes.iter().filter_map(|(index, outcome)| match outcome {
        MergeResult::Delivered(delivery) => Some((&delivery.branch, *index)),
        _ => None,
    }))
}

pub(super) fn named(indexes: &[usize]) -> String {
    format!("{} ({})", plural(indexes.len(), "item"), ranges(indexes, 200))
}

pub fn describe(outcome: &MergeResult) -> String {
    let part = |how: &str, files: &[String]| match files {
        [] => String::new(),
        files => format!("; an interrupted call put a part of it {how} {}, which you have edited since", paths(files)),
    };
    match outcome {
        MergeResult::Conflict { files, partly_in } => format!("conflict in {}{}", paths(files), part("in", partly_in)),
        MergeResult::Stays { files, partly_out } => {
            format!("clashes with later edits to {}{}", paths(files), part("back in", partly_out))
        }
        MergeResult::MergeCheckFailed { reason } => format!("fails the merge's check: {reason}"),
        MergeResult::Delivered(Delivery { branch, commit }) => {
            format!("merged, as {} on {}", commit.get(..12).unwrap_or(commit), line(branch.as_bytes(), 200))
        }
        other => other.name().into(),
    }
}

pub fn paths(files: &[String]) -> String {
    files.iter().map(|file| line(file.as_bytes(), 200)).collect::<Vec<_>>().join(", ")
}

fn is_of_all(end: &MergeEnd) -> bool {
    end.aim == Aim::Merge && end.indexes.is_none()
}

fn has_failed(item: &Item) -> bool {
    item.status.is_failure()
}

fn is_unfinished(item: &Item) -> bool {
    item.status.is_waiting()
}
