//! Holding an item's saved change to `may_change`.

use std::sync::Arc;

use anyhow::Result;

use super::Attempt;
use crate::run::plan::Bounds;
use crate::run::schedule::{Facts, Outcome};
use crate::run::state::ProblemKind;
use crate::worktree::Change;

const MOST_NAMED: usize = 30;

impl Attempt<'_> {
    /// Fails work that would pass. An agent that is sent back for another cause hears of this too.
    pub(super) fn keep_in_bounds(&self, change: Option<&Change>, facts: &mut Facts) -> Result<()> {
        let (spec, has_passed) = (&self.site.record.spec, facts.outcome == Outcome::Passed);
        let is_wanted = !spec.may_change.is_empty() && (has_passed || facts.end.feedback.is_some());
        let (Some(change), Some(edits), Some(mapping), true) = (change, &self.site.edits, self.mapping, is_wanted)
        else {
            return Ok(());
        };
        let paths = edits.touched(self.task.index, change)?;
        // Globs that have the item's contents may no longer render, and then cover nothing.
        let bounds = Bounds::of(spec, &self.scene()).unwrap_or_default();
        let outside = bounds.outside(&mapping.root, paths);
        if outside.is_empty() {
            return Ok(());
        }
        let named: Vec<_> = outside.iter().take(MOST_NAMED).map(|path| path.to_string_lossy()).collect();
        let more = if outside.len() > MOST_NAMED {
            format!(" and {} more", outside.len() - MOST_NAMED)
        } else {
            String::new()
        };
        let files = named.join(", ") + &more;
        if has_passed {
            self.blame(facts, ProblemKind::OutOfBounds, &files);
        }
        if self.site.plan.crew().is_some() {
            let earlier = facts.end.feedback.take().map(|text| format!("{}\n\n", text.trim_end())).unwrap_or_default();
            facts.end.feedback = Some(Arc::new(format!(
                "{earlier}This task may not change these files, named from the top of the repository: {files}\nPut \
                 them back as they were (`git diff $PAR5_BASE` shows how), and delete those that are new. It may \
                 change only: {}",
                bounds.shown.join(", ")
            )));
        }
        Ok(())
    }
}
