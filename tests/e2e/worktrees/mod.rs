//! Items in worktrees, and the merge of their changes, with real git.

mod advice;
mod branches;
mod copies;
mod crashes;
mod filters;
mod ignored;
mod interrupted;
mod isolation;
mod letter_case;
mod merging;
mod newest_git;
mod projects;
mod repairs;
mod repositories;
mod resuming;
mod reverting;
mod review;
mod slots;
mod verdicts;

use crate::support::{Run, Sandbox, Server, Value, json, merged};

/// Names the author on the command line, so that no repository here has an identity.
const COMMIT: &str = "git -c user.name=t -c user.email=t@localhost commit -q";

/// Edits the file that the item names.
const APPEND: &str = "echo edited >>$item";

impl Sandbox {
    /// Makes the working folder a repository, whose first commit is what `script` leaves.
    pub fn repository(self, script: &str) -> Self {
        self.sh(&format!("git init -q -b main\n{script}\ngit add -A; {COMMIT} -m start"));
        self
    }

    /// All of the user's that is git's: HEAD, branches, stash, settings, and the index byte for byte.
    fn git_state(&self) -> String {
        self.sh("git rev-parse HEAD; git for-each-ref refs/heads refs/tags; git stash list; git config --local -l
                 cksum <\"$(git rev-parse --git-path index)\"")
    }

    fn status(&self) -> String {
        self.sh("git --no-optional-locks status --porcelain -uall")
    }

    fn kept_refs(&self) -> Vec<String> {
        self.sh("git for-each-ref --format='%(refname:lstrip=3)' refs/par5").lines().map(String::from).collect()
    }

    #[track_caller]
    fn assert_no_worktree(&self) {
        assert_eq!(self.sh("git worktree list").lines().count(), 1);
        assert_eq!(self.sh("find .. -name 'par5-????????-*' -o -name '.par5-*'; find .git -name '*.lock'"), "");
    }
}

impl Server {
    #[track_caller]
    fn isolated(&mut self, command: &str, items: impl IntoIterator<Item = impl AsRef<str>>, options: Value) -> Run {
        self.shell_with(command, items, merged(json!({"worktree": true}), options))
    }

    /// Each item is a script of its own, and must succeed.
    #[track_caller]
    fn scripts(&mut self, scripts: &[&str]) -> Run {
        let run = self.isolated("sh -ec $item", scripts, json!({"concurrency": 1}));
        run.assert_all_ok();
        run
    }

    /// Each item's `merge` afterwards.
    #[track_caller]
    fn merge(&mut self, run: &Run, options: Value) -> Vec<String> {
        self.run("merge_run", merged(json!({"run_id": run.id()}), options)).column("merge")
    }

    #[track_caller]
    fn patch(&mut self, run: &Run, index: usize) -> String {
        self.text("read_output", json!({"run_id": run.id(), "index": index, "stream": "patch"}))
    }
}

/// A repository with the files `a`, `b` and `c` of nine lines each, and `log` of one.
fn small() -> Sandbox {
    Sandbox::new().repository("for name in a b c; do seq 9 | sed s/^/$name/ >$name; done; echo log >log")
}
