//! Follow-ups to items whose commits the user has since amended, rebased or squashed, as in a pull request's review.

use super::small;
use crate::support::{Run, Sandbox, Server, assert_has, json};

/// Two items on the branch `fix`, each with a line in its own file, a line in `log` and a new file.
fn delivered() -> (Sandbox, Server, Run) {
    let work = r#"own=$(echo a b | cut -d' ' -f$PAR5_INDEX); echo ${item% *} >>$own
        if [ "$item" = second ]; then rm new-$own; else echo $own >>log; echo $own >new-$own; fi; answer done"#;
    let sandbox = small().with_identity().fake_crew(work, "");
    let mut server = sandbox.server();
    let run = server.agent("cheap", "first {{item}}", ["a", "b"], json!({"worktree": true}));
    assert_eq!(server.merge(&run, json!({"branch": "fix", "union": ["log"]})), ["merged"; 2]);
    (sandbox, server, run)
}

fn follow_up(server: &mut Server, run: &Run) -> String {
    server.text("redo_items", json!({"run_id": run.id(), "follow_up": "second"}))
}

const EACH_ONCE: &str = "tail -qn2 a b; cat log; ls | grep new || :";
const EXPECTED: &str = "first\nsecond\nfirst\nsecond\nlog\na\nb\n";

#[test]
fn a_follow_up_reaches_a_branch_that_was_rewritten() {
    for rewrite in [
        "git switch -q fix; git commit -q --amend -m Reworded",
        "echo other >other; git add other; git commit -qm Other; git rebase -q main fix",
        "git switch -q fix; git reset -q --soft main; git commit -qm Squashed",
    ] {
        let (sandbox, mut server, run) = delivered();
        sandbox.sh(&format!("{rewrite}; git switch -q main"));
        assert_has(&follow_up(&mut server, &run), "branch=\"fix\")");

        assert_eq!(server.merge(&run, json!({"branch": "fix", "union": ["log"]})), ["merged"; 2], "{rewrite}");

        assert_eq!(sandbox.sh(&format!("git switch -q fix; {EACH_ONCE}")), EXPECTED, "{rewrite}");
    }
}

#[test]
fn a_follow_up_reaches_the_files_or_a_new_branch_after_a_squash_merge() {
    for (commit, branch) in [("git commit -qm Squashed", ""), (":", ""), ("git commit -qm Squashed", "next")] {
        let (sandbox, mut server, run) = delivered();
        sandbox.sh(&format!("git merge -q --squash fix; {commit}; git branch -qD fix"));
        follow_up(&mut server, &run);

        assert_eq!(server.merge(&run, json!({"branch": branch, "union": ["log"]})), ["merged"; 2], "{commit}");

        let switch = if branch.is_empty() { ":" } else { "git switch -q next" };
        assert_eq!(sandbox.sh(&format!("{switch}; {EACH_ONCE}")), EXPECTED, "{commit} {branch}");
    }
}

#[test]
fn a_branch_that_was_reset_gets_all_of_the_work_again() {
    let (sandbox, mut server, run) = delivered();
    sandbox.sh("git branch -qf fix main");
    follow_up(&mut server, &run);
    server.merge(&run, json!({"branch": "fix", "union": ["log"]}));
    assert_eq!(sandbox.sh(&format!("git switch -q fix; {EACH_ONCE}")), EXPECTED);
}

#[test]
fn a_branch_gets_only_what_it_lacks_wherever_the_item_has_been_since() {
    let (sandbox, mut server, run) = delivered();
    let to = |branch: &str| json!({"branch": branch, "union": ["log"], "indexes": [1, 2]});
    server.merge(&run, to("copy"));
    server.merge(&run, to("fix"));
    assert_eq!(sandbox.subjects("fix").len(), 2);

    follow_up(&mut server, &run);
    server.merge(&run, to(""));
    assert_eq!(server.merge(&run, json!({"revert": true})), ["reverted"; 2]);
    assert_has(&server.error("redo_items", json!({"run_id": run.id(), "indexes": [1]})), "is on a branch");
    for branch in ["fix", "copy"] {
        assert_eq!(server.merge(&run, to(branch)), ["merged"; 2]);
        assert_eq!(sandbox.sh(&format!("git switch -q {branch}; {EACH_ONCE}; git switch -q main")), EXPECTED);
    }
}

#[test]
fn a_base_is_the_branch_and_not_a_tag_of_its_name() {
    let (sandbox, mut server, _) = delivered();
    sandbox.sh("git tag fix main");
    server.isolated("test -e $item", ["new-a"], json!({"base": "fix"})).assert_all_ok();
}

#[test]
fn an_empty_branch_in_a_terminal_is_no_merge_into_the_files() {
    let (sandbox, _, run) = delivered();
    assert_eq!(sandbox.cli(&["merge", run.id(), "--indexes", "1", "--branch", ""]).status.code(), Some(2));
    assert_eq!(sandbox.status(), "");
}
