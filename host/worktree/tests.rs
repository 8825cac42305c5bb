//! The moments that a test from outside cannot aim at: between two writes of a merge, and inside a git command.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::ledger::{Ledger, Written, draft_path};
use super::*;
use crate::config::Environment;
use crate::process::{Ended, Ending, Launch};

struct Fixture {
    root: PathBuf,
    store: Edits,
    _folder: tempfile::TempDir,
}

/// The test binary cannot be a guard.
fn unguarded(launch: Launch) -> Ended {
    let (stdin, stderr) = (tempfile::NamedTempFile::new().unwrap(), launch.stderr.unwrap());
    fs::write(&stdin, launch.stdin.unwrap_or_default()).unwrap();
    let mut command = Command::new(&launch.argv[0]);
    command.args(&launch.argv[1..]).current_dir(launch.cwd).stdin(stdin.reopen().unwrap());
    command.stdout(fs::File::create(&launch.stdout).unwrap()).stderr(fs::File::create(&stderr).unwrap());
    for (name, value) in launch.env {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let how = Ending::Exited(command.status().unwrap().code().unwrap());
    let [stdout_bytes, stderr_bytes] = [launch.stdout, stderr].map(|path| fs::metadata(path).unwrap().len());
    Ended { stdout_bytes, stderr_bytes, ..Ended::unstarted(how) }
}

fn sh(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    for name in REPOSITORY_VARIABLES {
        command.env_remove(name);
    }
    let output = command.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        sh(
            folder.path(),
            "git init -q repo; cd repo; seq 9 >a; seq 9 >z; echo log >log
             git add .; git -c user.name=t -c user.email=t@localhost commit -qm start",
        );
        let base = Base::capture(&folder.path().join("repo"), None, Arc::new(unguarded)).unwrap();
        let mut store = Edits::open(&base, "0123456789", &folder.path().join("store"), Arc::new(unguarded)).unwrap();
        store.take_base().unwrap();
        Self { root: base.root, store, _folder: folder }
    }

    fn slot(&self) -> Worktree<'_> {
        let preparation = Preparation {
            copy: &[],
            setup: None,
            env: &Environment::read(None),
            proceed: &|| Ok(()),
            run: &|_, _| Ok(()),
        };
        Worktree::create(&self.store, "1", &preparation).unwrap()
    }

    fn items(&self, scripts: &[&str]) -> Vec<Candidate> {
        let slot = self.slot();
        let mut candidates = Vec::new();
        for (index, script) in (1..).zip(scripts) {
            slot.begin(index, None).unwrap();
            sh(slot.root(), script);
            let record = |change: Option<Change>| {
                candidates.push(Candidate { index, commit: change.unwrap().commit, since: None });
                Ok(())
            };
            slot.save(index, record).unwrap();
        }
        slot.remove().unwrap();
        candidates
    }

    fn merge(&self, candidates: &[Candidate], proceed: &dyn Fn() -> Result<()>) -> Vec<MergeResult> {
        let merge = Merge { candidates, union: &["log".into()], check: None, dry_run: false, proceed };
        collect(|record| self.store.merge(&merge, record).map(drop))
    }

    /// Leaves things as a crash would after `a` and `log` are written and just before the draft of `z` is renamed.
    fn crash_midway(&self) {
        let candidates = self.items(&["echo A >>a; echo one >>log", "echo Z >>z; echo two >>log"]);
        let merge =
            Merge { candidates: &candidates, union: &["log".into()], check: None, dry_run: false, proceed: &|| Ok(()) };
        self.store.merge(&merge, &mut |_| bail!("killed")).map(drop).unwrap_err();
        let mut ledger = Ledger::read(&self.store).unwrap().unwrap();
        Ledger::remove(&self.store).unwrap();
        ledger.outcomes = None;
        ledger.write(&self.store).unwrap();
        let mut written = Written::open(&self.store, &ledger.paths()).unwrap();
        ["a", "log", "z"].iter().try_for_each(|name| written.note(Path::new(name))).unwrap();
        fs::rename(self.root.join("z"), draft_path(&self.root.join("z"))).unwrap();
        self.sh("seq 9 >z");
    }

    fn finish(&self) -> Vec<MergeResult> {
        collect(|record| self.store.finish_merge(record))
    }

    fn salvage(&self) -> Vec<(usize, Option<usize>)> {
        let store = Edits::open(&self.store.base, "0123456789", &self.store.folder, Arc::new(unguarded)).unwrap();
        let mut saved = Vec::new();
        let mut record = |index, change: Option<Change>| {
            saved.push((index, change.map(|change| change.file_count)));
            Ok(())
        };
        store.salvage(&mut record).unwrap();
        assert!(!self.root.join(".git/worktrees").exists());
        saved
    }

    fn sh(&self, script: &str) -> String {
        sh(&self.root, script)
    }
}

fn collect(merge: impl FnOnce(&mut dyn FnMut(&MergeResults) -> Result<()>) -> Result<()>) -> Vec<MergeResult> {
    let mut all = Vec::new();
    merge(&mut |outcomes| {
        all.extend(outcomes.values().cloned());
        Ok(())
    })
    .unwrap();
    all
}

fn conflict(file: &str) -> MergeResult {
    MergeResult::Conflict { files: vec![file.into()], partly_in: Vec::new() }
}

#[test]
fn half_a_merge_is_completed_with_no_line_doubled() {
    let repo = Fixture::new();
    repo.crash_midway();
    assert_eq!(repo.finish(), [MergeResult::Merged, MergeResult::Merged]);
    assert_eq!(repo.sh("cat log; tail -n1 z; git status --porcelain"), "log\none\ntwo\nZ\n M a\n M log\n M z\n");
    assert_eq!(repo.finish(), []);
}

#[test]
fn edits_made_after_half_a_merge_are_kept() {
    let repo = Fixture::new();
    repo.crash_midway();
    repo.sh("echo mine >>log; seq 0 9 >z");
    assert_eq!(repo.finish(), [MergeResult::Merged, MergeResult::Merged]);
    assert_eq!(repo.sh("cat log; head -n1 z; tail -n1 z"), "log\none\ntwo\nmine\n0\nZ\n");
}

#[test]
fn an_item_that_conflicts_after_half_a_merge_is_taken_out_whole() {
    let repo = Fixture::new();
    repo.crash_midway();
    repo.sh("echo mine >>z");
    assert_eq!(repo.finish(), [MergeResult::Merged, conflict("z")]);
    assert_eq!(repo.sh("cat log; tail -n2 z"), "log\none\n9\nmine\n");
}

#[test]
fn edits_between_the_snapshot_and_the_writes_are_kept() {
    let repo = Fixture::new();
    let candidates = repo.items(&["echo A >>a", "echo theirs >new"]);
    let edited = Cell::new(false);
    let edit_once = || {
        if !edited.replace(true) {
            repo.sh("seq 0 9 >a; echo mine >new");
        }
        Ok(())
    };
    assert_eq!(repo.merge(&candidates, &edit_once), [MergeResult::Merged, conflict("new")]);
    assert_eq!(repo.sh("head -n1 a; tail -n1 a; cat new"), "0\nA\nmine\n");
}

#[test]
fn a_slot_is_salvaged_past_the_locks_of_a_killed_git() {
    let repo = Fixture::new();
    let slot = repo.slot();
    slot.begin(7, None).unwrap();
    sh(slot.root(), "echo A >>a; echo new >new");
    sh(slot.root(), "touch .git/index.lock $PWD.index.lock");
    repo.sh("touch .git/refs/par5/0123456789/7.lock");
    assert_eq!(repo.salvage(), [(7, Some(2))]);
    assert!(!slot.root().exists());
}

#[test]
fn a_stored_runs_slot_that_is_a_linked_worktree_is_salvaged_whether_git_knows_it_or_not() {
    for damage in ["true", "rm -r .git/worktrees"] {
        let repo = Fixture::new();
        repo.sh("slot=../store/par5-01234567-1; git worktree add -q --detach $slot; echo 7 >$slot.item
                 echo A >>$slot/a; touch $slot/new $slot/made; printf 'made\\0' >$slot.prepared");
        repo.sh(damage);
        assert_eq!(repo.salvage(), [(7, Some(2))]);
        assert_eq!(repo.sh("git status --porcelain"), "");
    }
}

#[test]
fn half_made_worktrees_are_removed_and_credited_to_no_item() {
    let repo = Fixture::new();
    let slot = repo.slot();
    sh(slot.root(), "rm a");
    repo.sh(
        "mkdir -p .git/worktrees/par5-01234567-2; cd .git/worktrees/par5-01234567-2; touch locked gitdir commondir",
    );
    assert_eq!(repo.salvage(), []);
}

#[test]
fn only_paths_into_the_checkout_are_pointed_at_the_worktree() {
    let repo = Fixture::new();
    let outer = repo.root.parent().unwrap();
    symlink(&repo.root, outer.join("alias")).unwrap();
    fs::create_dir(outer.join("repo2")).unwrap();
    let point = |rest: &str| {
        let item = format!("{}/{rest}", outer.display());
        repo.store.base.point(item.as_bytes(), Path::new("/slot")).map(|bytes| String::from_utf8(bytes).unwrap())
    };
    for (item, pointed) in [
        ("repo", "/slot"),
        ("repo/a:12", "/slot/a:12"),
        ("repo/new/folder/", "/slot/new/folder/"),
        ("alias/a", "/slot/a"),
        ("repo2/../repo/a", "/slot/a"),
    ] {
        assert_eq!(point(item).as_deref(), Some(pointed));
    }
    for item in ["repo2/a", "repo/../repo2", "repo/.git/config"] {
        assert_eq!(point(item), None, "{item}");
    }
    assert_eq!(repo.store.base.point(b"a", Path::new("/slot")), None);
}

#[test]
fn a_path_in_a_text_is_pointed_only_where_it_names_the_checkout() {
    let repo = Fixture::new();
    symlink(&repo.root, repo.root.with_file_name("alias")).unwrap();
    let (mapping, root) = (Mapping::new(&repo.store.base, Path::new("/slot")), repo.root.to_str().unwrap());
    for text in ["@", "at @/c:1:1", "-I@/inc", "a:@/bin:b", "file://@/x", "'@'", "See @.", "(@/a)", "${X:-@}", "#!@/sh"]
    {
        assert_eq!(mapping.point_text(&text.replace('@', root)), text.replace('@', "/slot"));
        assert_eq!(mapping.restore(&text.replace('@', "/slot")), text.replace('@', root));
    }
    for text in ["@2/a", "@.old", "@-x", "/mnt@", "$HOME@", "${D}@", "https:/@", "@/../other"]
        .map(|text| text.replace('@', root))
    {
        assert_eq!(mapping.point_text(&text), text);
    }
    assert_eq!(mapping.point_text(&format!("cat {}/a", repo.root.with_file_name("alias").display())), "cat /slot/a");
    assert_eq!(mapping.restore("/slot2"), "/slot2");
}
