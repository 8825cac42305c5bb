//! What agents did to the checkout itself.

use std::path::Path;

use super::View;
use super::text::{line, plural};
use crate::run::{MergeEnd, State};
use crate::template::quote;
use crate::worktree::{Files, Losses, Reverted, Tally};

/// How many files a line names.
const NAMED: usize = 8;

impl View<'_> {
    /// For the verdict's first line.
    pub fn overwritten(&self) -> &'static str {
        let mut losses = tally(&self.state).into_iter().flat_map(|tally| &tally.losses);
        if losses.any(|losses| losses.overwritten.count > 0) { " Edits were overwritten." } else { "" }
    }

    pub(super) fn in_checkout(&self) -> Option<String> {
        let (tally, mut lines) = (tally(&self.state)?, checkout_notes(&self.state));
        if tally.named.count + tally.unnamed.count > 0 {
            lines.push(format!("To take the changes back: {}", self.merge_call(&[("revert", true.into())])));
        } else if self.state.last_merge.is_none() {
            lines.push("No file that git sees has changed.".into());
        }
        Some(lines.join("\n")).filter(|text| !text.is_empty())
    }
}

/// What was lost, and then what has changed.
pub fn checkout_notes(state: &State) -> Vec<String> {
    let Some(tally) = tally(state) else { return Vec::new() };
    let mut lines: Vec<_> = tally.losses.iter().flat_map(losses).collect();
    lines.extend(listed("Changed, and named by no item", &tally.unnamed, NAMED));
    lines.extend(listed("Changed, and named by items", &tally.named, NAMED / 2));
    lines.extend(listed("In no snapshot, as too large, unreadable or in LFS", &tally.skipped, NAMED / 2));
    lines
}

pub fn revert_report(end: &MergeEnd, reverted: &Reverted) -> String {
    let mut lines = Vec::from_iter(end.dry_run.then(|| "Dry run, nothing changed.".to_owned()));
    let (verb, tense) = if end.dry_run { ("Would revert", "would be") } else { ("Reverted", "was") };
    lines.push(listed(verb, &reverted.files, NAMED).unwrap_or_else(|| format!("Nothing {tense} reverted.")));
    lines.extend(listed("Left as they are, since later edits are in the way", &reverted.left, usize::MAX));
    lines.extend(reverted.patch.as_ref().map(|patch| format!("To undo this: {}", apply(patch))));
    lines.join("\n") + "\n"
}

fn tally(state: &State) -> Option<&Tally> {
    state.checkout.as_deref().filter(|_| !state.is_active())
}

fn losses(losses: &Losses) -> Vec<String> {
    let lines = [
        listed("Lines were added and then overwritten (worktree prevents that)", &losses.overwritten, NAMED),
        listed("Work was wiped, and is not put back, as that may have been meant", &losses.wiped, NAMED),
        losses.patch.as_ref().map(|patch| format!("To get back what was lost: {}", apply(patch))),
        listed("Work was wiped, as by git checkout or reset, and has been put back", &losses.put_back, NAMED),
    ];
    lines.into_iter().flatten().collect()
}

/// `What: a, b and 7 more files.`
fn listed(what: &str, files: &Files, most: usize) -> Option<String> {
    let named: Vec<_> = files.paths.iter().take(most).map(|path| line(path.as_bytes(), 100)).collect();
    let more = files.count.saturating_sub(named.len());
    let more = if more > 0 { format!(" and {}", plural(more, "more file")) } else { String::new() };
    (files.count > 0).then(|| format!("{what}: {}{more}.", named.join(", ")))
}

/// In a subfolder, git would pass over the rest of the patch in silence.
fn apply(patch: &Path) -> String {
    format!("git apply {}, at the repository's top", quote(patch.as_os_str().as_encoded_bytes()))
}
