//! A run's worktrees and changes, as its owner looks after them: what git holds is kept in step with the journal.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

use crate::process::{Ending, Launch, Shell};
use crate::run::attempt::explain::explain;
use crate::run::record::{Folder, Owner, Run};
use crate::run::state::{Entry, Item, Phase, Spec};
use crate::worktree::{Change, Outcomes, REPOSITORY_VARIABLES, Store};

/// `None` for a run without worktrees. Whatever a killed owner's items had done is saved first.
pub fn open(owner: &Owner) -> Result<Option<Store>> {
    let run = &owner.run;
    let Some(base) = &run.spec.base else { return Ok(None) };
    let store = Store::open(base, &run.spec.id, &run.record.git_folder())?;
    store.salvage(&mut |index, change| record_change(owner, index, change))?;
    Ok(Some(store))
}

/// The same, for items that are about to run: none may change again while half of it is merged.
pub fn open_for_items(owner: &Owner) -> Result<Option<Store>> {
    let Some(store) = open(owner)? else { return Ok(None) };
    store.finish_merge(&mut |outcomes| record_outcomes(owner, outcomes))?;
    Ok(Some(store))
}

pub fn record_change(owner: &Owner, index: usize, change: Option<Change>) -> Result<()> {
    if change.is_none() && owner.run.peek(|state| state.item(index).change().is_none()) {
        return Ok(());
    }
    owner.append(Entry::Change { index, change }).map_err(|error| owner.run.record.unwritable(&error))
}

pub fn record_outcomes(owner: &Owner, outcomes: &Outcomes) -> Result<()> {
    (outcomes.iter().try_for_each(|(&index, outcome)| owner.append(Entry::Merge { index, outcome: outcome.clone() })))
        .and_then(|()| owner.flush_to_disk())
        .map_err(|error| owner.run.record.unwritable(&error))
}

/// Drops the refs that nothing needs any more. A resume makes the base's again.
pub fn drop_spent_refs(run: &Run, store: &Store, abandoned: bool) -> Result<()> {
    let state = run.state();
    let is_unmerged = |(_, item): (usize, &Item)| item.unmerged().is_some();
    let is_needed = state.items().any(is_unmerged) || Store::has_loose_ends(&run.record.git_folder());
    if !is_needed && (abandoned || state.phase == Phase::Finished) {
        return store.forget_all();
    }
    let spent = state.items().filter(|(_, item)| item.change().is_some() && item.unmerged().is_none());
    store.forget(spent.map(|(index, _)| index))
}

/// Before an old run is pruned: clears it from the repository, and says whether it is free of unmerged work.
pub fn release(record: &Folder, spec: Spec) -> Result<bool> {
    let Some(is_gone) = spec.base.as_ref().map(|base| !base.git_dir.is_dir()) else { return Ok(true) };
    let list = Arc::new(record.list(&spec)?);
    let run = Arc::new(Run::new(record.clone(), spec, list));
    let owner = run.claim()?;
    let store = if is_gone { None } else { open(&owner)? };
    let is_unmerged = run.peek(|state| state.items().any(|(_, item)| item.unmerged().is_some()));
    if is_unmerged || Store::has_loose_ends(&record.git_folder()) {
        return Ok(false);
    }
    store.map_or(Ok(()), |store| store.forget_all())?;
    Ok(true)
}

/// Makes git, in a worktree, see that worktree, whatever the server inherited.
pub fn environment() -> impl Iterator<Item = (OsString, Option<OsString>)> {
    REPOSITORY_VARIABLES.into_iter().map(|name| (name.into(), None))
}

/// A set-up or a merge's check, which belong to no item.
pub fn script(shell: &Shell, text: &str, folder: &Path, output: &Path) -> Launch {
    Launch { env: environment().collect(), ..Launch::new(shell.running(text), folder, output) }
}

/// Why a script failed, if it did. It is an error if it never got to say.
pub fn failure(how: Ending, output: &Path) -> Result<Option<String>> {
    let cause = match how {
        Ending::Exited(0) => return Ok(None),
        Ending::Exited(code) => format!("exit {code}"),
        Ending::Signalled(signal) => format!("signal {signal}"),
        Ending::TooMuchOutput => "too much output".into(),
        Ending::NotStarted(why) | Ending::Shortage(why) | Ending::Unwritable(why) | Ending::Stranded { why, .. } => {
            bail!(why)
        }
        _ => bail!("it was interrupted. Repeat the call to complete it."),
    };
    Ok(Some(match explain(&[output]) {
        line if line.is_empty() => cause,
        line => format!("{line} ({cause}; all in {})", output.display()),
    }))
}

pub fn require_setup(how: Ending, output: &Path) -> Result<()> {
    match failure(how, output)? {
        Some(why) => bail!("[worktree] setup failed: {why}. Mend it in par5.toml."),
        None => Ok(()),
    }
}
