//! Deleting what old runs leave.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use crate::config::Keep;
use crate::process::Guard;
use crate::run::owner::{RUN_ID, edits};
use crate::run::record::{Folder, Record, Store, Writer};
use crate::run::state::Spec;
use crate::worktree::Checkout;

/// For git, in a repository that nobody has asked about.
const GIT_PATIENCE: Duration = Duration::from_secs(10);
/// Says that a run has been looked at since its last entry, and is to stay.
const KEPT: &str = "pruned";

/// Deletes the output of the runs that nobody has worked on for long, and the records that `keep` lets go. A run with
/// unmerged work stays whole.
pub fn prune(store: &Store, keep: Keep) {
    for folder in store.folders() {
        let is_seen =
            || modified(&folder, KEPT) >= modified(&folder, "journal.jsonl") && folder.dir.join(KEPT).exists();
        if is_old(&folder, keep)
            && (keep.is_chosen || !is_seen())
            && !folder.with_ownership(|is_owned| is_owned)
            && let Err(error) = prune_one(&folder, keep)
        {
            tracing::warn!("cannot prune {}: {error:#}", folder.dir.display());
        }
    }
}

fn prune_one(folder: &Folder, keep: Keep) -> Result<()> {
    if !folder.is_published() {
        return Ok(fs::remove_dir_all(&folder.dir)?);
    }
    let (spec, age) = (folder.spec()?, modified(folder, "journal.jsonl"));
    // Held to the end, so that a resume finds the run either whole or gone.
    let (mut writer, mut state) = Writer::claim(folder, &spec, Duration::ZERO)?;
    if modified(folder, "journal.jsonl") != age || !is_old(folder, keep) {
        return Ok(());
    }
    let goes = keep.is_chosen || (spec.agent().is_none() && state.is_complete());
    if let Some(base) = &spec.base {
        let record = Record::read(folder.clone(), spec.clone())?;
        let guard = Arc::new(Guard::start(&[(RUN_ID, spec.id.clone())], Some(&writer.guard_lock.0))?);
        let deadline = Instant::now() + GIT_PATIENCE;
        let is_needed = guard.attend(&|| Instant::now() > deadline, || {
            let journal = &mut edits::Journal { writer: &mut writer, state: &mut state };
            let store = base.git_dir.is_dir().then(|| edits::open(&record, guard.chores(None), journal)).transpose()?;
            let is_needed = edits::has_unmerged_work(&record, journal.state);
            store.flatten().filter(|_| goes && !is_needed).map_or(Ok(()), |store| store.forget_all())?;
            Ok(is_needed)
        })?;
        if is_needed {
            return Ok(fs::write(folder.dir.join(KEPT), "")?);
        }
    }
    delete_output(&spec)?;
    Checkout::delete_snapshots(&folder.checkout_folder())?;
    if !goes {
        return Ok(fs::write(folder.dir.join(KEPT), "")?);
    }
    fs::remove_file(folder.dir.join("run.json"))?;
    Ok(fs::remove_dir_all(&folder.dir)?)
}

fn delete_output(spec: &Spec) -> std::io::Result<()> {
    if spec.output_dir.ends_with(&spec.id) && spec.output_dir.exists() {
        fs::remove_dir_all(&spec.output_dir)
    } else {
        Ok(())
    }
}

fn is_old(folder: &Folder, keep: Keep) -> bool {
    let touched = modified(folder, "journal.jsonl").or_else(|| modified(folder, ""));
    touched.and_then(|time| time.elapsed().ok()).is_some_and(|age| age > keep.time)
}

fn modified(folder: &Folder, name: &str) -> Option<SystemTime> {
    folder.dir.join(name).metadata().and_then(|file| file.modified()).ok()
}
