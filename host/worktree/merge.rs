//! Puts items into the user's checkout, or takes them out again, one merge at a time.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::combine::{Combiner, names};
use super::ledger::{Ledger, Written};
use super::search::{Check, Search};
use super::{Candidate, Edits, MergeResult, MergeResults, index, landing};

/// How long a resume, which cannot be cancelled yet, waits for another run's merge.
const RESUME_PATIENCE: Duration = Duration::from_secs(10);

pub struct Merge<'a> {
    /// In the order in which they are merged.
    pub candidates: &'a [Candidate],
    /// Globs, as in `.gitattributes`, of files in which both sides' lines are kept.
    pub union: &'a [String],
    pub check: Option<Check<'a>>,
    pub dry_run: bool,
    /// Asked between steps, though never between two writes to the user's files. An error ends the merge.
    pub proceed: &'a dyn Fn() -> Result<()>,
}

/// What a merge showed, beyond each item's outcome.
#[derive(Default)]
pub struct Findings {
    /// The check passed on just the items that were merged.
    pub has_passed: bool,
    /// How it fails with every item, if several are blamed.
    pub together: Option<String>,
    /// The items whose conflict is with the lack of the user's uncommitted work.
    pub dependent: BTreeSet<usize>,
}

/// It has to make the outcomes durable: if it is cut short, `complete` offers them again.
pub type Recorder<'a> = &'a mut dyn FnMut(&MergeResults) -> Result<()>;

/// The right to write to the checkout. It lasts through the check, since two merges that pass apart may fail together.
pub struct Turn {
    _lock: Option<File>,
}

impl Edits {
    /// `wait` is asked for as long as another merge has the checkout. Some network file systems cannot lock a folder;
    /// the caller then goes ahead, as git itself would.
    pub fn take_turn(&self, wait: &dyn Fn() -> Result<()>) -> Result<Turn> {
        let folder = File::open(&self.base.root).ok();
        while matches!(folder.as_ref().map(File::try_lock), Some(Err(TryLockError::WouldBlock))) {
            wait()?;
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(Turn { _lock: folder })
    }

    /// `complete`, for a caller that has no turn.
    pub fn finish_merge(&self, record: Recorder) -> Result<()> {
        self.recover_moves(record)?;
        if Ledger::read(self)?.is_none() {
            return Ledger::remove(self);
        }
        let began = Instant::now();
        let _turn = self.take_turn(&|| {
            let root = self.base.root.display();
            ensure!(began.elapsed() < RESUME_PATIENCE, "another run is being merged into {root}. Resume after that.");
            Ok(())
        })?;
        self.complete(record)
    }

    /// Completes a merge or revert that was interrupted while writing. Call it before choosing the candidates of another.
    pub fn complete(&self, record: Recorder) -> Result<()> {
        self.recover_moves(record)?;
        if let Some(mut ledger) = Ledger::read(self)? {
            let outcomes = if let Some(outcomes) = ledger.outcomes {
                outcomes
            } else {
                let combiner = Combiner::new(self, &ledger.union, ledger.revert, &|| Ok(()))?;
                landing::land(self, &combiner, &mut ledger)?
            };
            record(&outcomes)?;
        }
        Ledger::remove(self)
    }

    /// Records an interrupted merge that had written every file, and writes none.
    pub fn acknowledge(&self, record: Recorder) -> Result<()> {
        self.recover_moves(record)?;
        let Ok(Some(Ledger { outcomes: Some(outcomes), .. })) = Ledger::read(self) else { return Ok(()) };
        record(&outcomes)?;
        Ledger::remove(self)
    }

    /// Takes these items out of an interrupted merge, and writes no file. If that is the end of the merge, gives the
    /// files that it had written.
    pub fn give_up(&self, indexes: &BTreeSet<usize>) -> Result<Vec<String>> {
        let mut ledger = Ledger::read(self).ok().flatten().unwrap_or_default();
        Written::open(self, &ledger.paths())?;
        ledger.candidates.retain(|candidate| !indexes.contains(&candidate.index));
        ledger.left_out.retain(|index, _| !indexes.contains(index));
        if !ledger.candidates.is_empty() {
            return ledger.write(self).map(|()| Vec::new());
        }
        let written = names(&Written::paths(self));
        Ledger::remove(self).map(|()| written)
    }

    pub fn merge(&self, merge: &Merge, record: Recorder) -> Result<Findings> {
        let combiner = Combiner::new(self, merge.union, false, merge.proceed)?;
        self.apply(&combiner, merge, record)
    }

    /// Each candidate leads from what was merged, as `since`, back to the base.
    pub fn revert(&self, merge: &Merge, record: Recorder) -> Result<()> {
        self.apply(&Combiner::new(self, &[], true, merge.proceed)?, merge, record).map(drop)
    }

    fn apply(&self, combiner: &Combiner, merge: &Merge, record: Recorder) -> Result<Findings> {
        let (mut outcomes, mut findings) = (MergeResults::new(), Findings::default());
        let mut candidates = merge.candidates.to_vec();
        if merge.dry_run || merge.check.is_some() {
            let now = combiner.now(&candidates, BTreeSet::new())?;
            let start = Ledger::read(self)?.unwrap_or_default().undo(self, &now.tree)?.tree;
            (outcomes, findings.together) = match &merge.check {
                Some(check) => {
                    let mut search = Search::open(self, combiner, check, true)?;
                    let found = search.run(&start, &candidates);
                    search.close(found)?
                }
                None => (combiner.combine(&start, &candidates)?.1, None),
            };
            candidates.retain(|candidate| outcomes[&candidate.index].is_done());
            findings.has_passed = merge.check.is_some();
            if merge.dry_run {
                let writes = index::differences(&self.git, &now.tree, &combiner.combine(&start, &candidates)?.0)?;
                landing::spare_filtered(self, &now, &writes)?;
                return record(&outcomes).map(|()| findings);
            }
        }
        // The user may have gone on working during the check, so landing merges afresh.
        let mut ledger = Ledger::new(self, candidates, merge.union, combiner.is_revert)?;
        let landed = landing::land(self, combiner, &mut ledger)?;
        findings.has_passed &= landed.values().all(MergeResult::is_done);
        outcomes.extend(landed);
        record(&outcomes)?;
        Ledger::remove(self).map(|()| findings)
    }
}
