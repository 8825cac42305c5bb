//! The reply to a run: the verdict, the failures, then the output.

use std::collections::{BTreeSet, HashMap};

use super::View;
use super::excerpt::LONGEST;
use super::text::fit;
use crate::run::Stream;

/// Up to this size, a run gets the line for each item that scripts written for the TypeScript server parse.
const SMALL_RUN: usize = 25;
/// The most bytes for a larger run that is still going. Its output would be paid for again with every poll.
const POLL: usize = 1500;

impl View<'_> {
    pub fn summary(&self) -> String {
        if let Some(budget) = self.budget.filter(|_| self.run.spec.total > SMALL_RUN && self.state.is_active()) {
            let poll =
                View { budget: Some(budget.min(POLL)), state: self.state.clone(), spec: self.spec.clone(), ..*self };
            let verdict = poll.verdict();
            return fit(verdict.clone() + &poll.failures(poll.room(verdict.len())), poll.budget);
        }
        let mut text = self.trouble();
        let listing = (self.run.spec.total <= SMALL_RUN || self.budget.is_none()).then(|| self.listing(text.len()));
        if let Some(listing) = listing.flatten() {
            text += &listing;
        } else {
            text += &self.denials(self.room(text.len()) / 4);
            text += &self.changes(self.room(text.len()) / 2);
            // A pilot's few answers are there to be read.
            let is_pilot = (!self.state.is_complete() && self.state.counts.ended() <= SMALL_RUN)
                || self.redone().is_some_and(|redone| redone.len() <= SMALL_RUN);
            let (room, is_tallied) = (self.room(text.len()), !is_pilot && self.run.spec.total > SMALL_RUN);
            text += &is_tallied.then(|| self.tally(room)).flatten().unwrap_or_else(|| self.outputs(room));
        }
        fit(text, self.budget)
    }

    /// The items of the latest turn, if it redid some and others had ended before. The caller has seen those.
    pub(super) fn redone(&self) -> Option<&BTreeSet<usize>> {
        self.state.redone.as_ref().filter(|redone| redone.len() < self.state.counts.ended())
    }

    /// The verdict, the latest merge and the failures.
    pub fn trouble(&self) -> String {
        let mut text = self.verdict();
        text += &self.merge_report(self.room(text.len()) / 2);
        let room = self.room(text.len());
        let wants_the_rest = self.state.printed > 0 || self.run.spec.total <= SMALL_RUN;
        text + &self.failures(if wants_the_rest { room / 3 * 2 } else { room })
    }

    /// Every item with its files, and as much of its output as fits. `None` if not even the lines do.
    fn listing(&self, used: usize) -> Option<String> {
        let room = self.budget.map_or(usize::MAX, |budget| budget.saturating_sub(used));
        let first = if self.budget.is_some() { 4000 } else { LONGEST };
        let sizes = std::iter::successors(Some(first), |most| (*most > 60).then_some(most * 2 / 3));
        sizes.map(|most| self.item_lines(most)).find(|text| text.len() <= room)
    }

    fn item_lines(&self, most: usize) -> String {
        let (mut text, mut seen) = (String::new(), HashMap::new());
        for (index, item) in self.state.items() {
            if item.attempts == 0 {
                text += &format!("- {}: {}\n", self.name(index), item.status.name());
                continue;
            }
            let [stdout, stderr] = [Stream::Stdout, Stream::Stderr].map(|stream| self.run.outputs.path(index, stream));
            text += &format!(
                "- {}: stdout at \"{}\", stderr at \"{}\"\n",
                self.name(index),
                stdout.display(),
                stderr.display()
            );
            let details = self.details(index, "", most);
            let first = if details.len() > 80 { *seen.entry(details.clone()).or_insert(index) } else { index };
            let status = item.status.words();
            text += &if first == index { details } else { format!("  {status}, the same as item {first}\n") };
        }
        text
    }
}
