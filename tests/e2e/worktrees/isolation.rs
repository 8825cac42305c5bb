//! A slot is a repository of its own, and the user's gets only what an item means it to.

use super::{APPEND, COMMIT, small};
use crate::support::{assert_has, json, until};

const GIT: &str = "git -c user.name=t -c user.email=t@localhost";

#[test]
fn items_that_stash_at_once_each_get_their_own_work_back() {
    let sandbox = small();
    sandbox.sh(&format!("echo mine >>c; {GIT} stash -q"));
    let (before, mut server) = (sandbox.git_state(), sandbox.server());
    let command = format!(
        "after() {{ until [ -e ~/$1 ]; do sleep 0.02; done; }}; {APPEND}
         [ $item = a ] || after a.stashed; {GIT} stash -q; touch ~/$item.stashed
         if [ $item = a ]; then after b.stashed; else after a.popped; fi; git stash pop -q; touch ~/$item.popped"
    );
    let run = server.isolated(&command, ["a", "b"], json!({}));
    run.assert_all_ok();
    assert_eq!([1, 2].map(|index| run.item(index)["changes"]["paths"].clone()), [json!(["a"]), json!(["b"])]);
    assert_eq!(sandbox.git_state(), before);
}

#[test]
fn an_items_settings_hooks_and_index_flags_hide_no_edit_and_reach_nobody() {
    let sandbox = small();
    let (before, mut server) = (sandbox.git_state(), sandbox.server());
    let run = server.scripts(&[
        "git update-index --assume-unchanged a; git update-index --skip-worktree b; echo own >>b
         git config my.key 1; mkdir -p .git/info .git/hooks; echo new >>.git/info/exclude; touch .git/hooks/pre-commit",
        "echo edited >>a; touch new; test -z \"$(git config my.key)\"; test ! -e .git/hooks/pre-commit; git status -s",
    ]);
    assert_eq!(run.stdouts()[1], " M a\n?? new\n");
    assert_eq!([1, 2].map(|index| run.item(index)["changes"]["paths"].clone()), [json!(["b"]), json!(["a", "new"])]);
    assert_eq!(sandbox.git_state(), before);
}

#[test]
fn an_item_has_the_users_head_settings_and_hooks_with_their_work_uncommitted() {
    let sandbox = small();
    sandbox.sh("echo mine >>b; echo key >.env; git tag v1; git config my.sub.key 'a \"b\" \\c'
         printf '[includeIf \"gitdir:%s/\"]\\npath = work\\n' \"$PWD\" >~/.gitconfig; printf '[user]\\nname = At Work\\n' >~/work
         mkdir -p .git/hooks; echo 'echo hooked >&2' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit");
    let look =
        "git rev-parse HEAD main v1; git --no-optional-locks status -s; git config my.sub.key; git config user.name";
    let script = format!("{look}; echo edited >>a; git diff --name-only $PAR5_BASE; {COMMIT} -m own a");
    let run = sandbox.server().scripts(&[&script, &script]);
    assert_eq!(run.stdouts(), vec![sandbox.sh(look) + "a\n"; 2]);
    assert_eq!(run.stderrs(), ["hooked\n"; 2]);
}

#[test]
fn a_push_carries_only_what_the_item_committed_and_so_does_its_ref() {
    let sandbox = small();
    sandbox.sh("git clone -q --bare . ../remote; git remote add origin ../remote; echo key >.env; echo mine >>b");
    let (secret, mut server) = (sandbox.sh("git hash-object .env"), sandbox.server());
    let run =
        server.scripts(&[&format!("git switch -qc fix; echo edited >>a; {COMMIT} -m fix a; git push -q origin fix")]);
    for (folder, name) in [("../remote", "fix"), (".", "fix"), (".", run.item(1)["ref"].as_str().unwrap())] {
        assert_eq!(
            sandbox.sh(&format!("cd {folder}; git rev-list --count {name}; git diff --name-only main {name}")),
            "2\na\n"
        );
        sandbox.sh(&format!("cd {folder}; git fsck --no-dangling; ! git cat-file -e {secret}"));
    }
    assert_eq!(server.merge(&run, json!({})), ["merged"]);
    assert_eq!(sandbox.status(), " M a\n M b\n?? .env\n");
}

#[test]
fn new_branches_and_tags_appear_and_none_of_the_users_moves() {
    let sandbox = small();
    let (head, mut server) = (sandbox.sh("git rev-parse main"), sandbox.server());
    let command =
        format!("set -e; git switch -qc fix-$item; {APPEND}; {COMMIT} -am $(cat ~/word); grep -q second ~/word");
    sandbox.sh("echo first >~/word");
    let run = server.isolated(&command, ["a"], json!({}));
    sandbox.sh("echo second >~/word");
    server.resume(&run, json!({"retry_failed": true})).assert_all_ok();
    assert_eq!(sandbox.sh("git log --format=%s fix-a"), "second\nstart\n");

    let run =
        server.scripts(&[&format!("git switch -q main; echo edited >>b; {COMMIT} -am moved; {GIT} tag -am v2 v2")]);
    let other = format!("par5-{}-1/main", &run.id()[..8]);
    assert_has(&server.summary(&run), &format!("item 1's main is {other}."));
    assert_eq!(
        sandbox.sh(&format!("git rev-parse main; git log -1 --format=%s {other}; git describe {other}")),
        head + "moved\nv2\n"
    );
}

#[test]
fn a_dry_run_writes_nothing_and_a_call_does_not_wait_for_the_snapshot() {
    let sandbox = small().script("slow", "touch ~/reading; until [ -e ~/go ]; do sleep 0.02; done; cat");
    sandbox.sh("echo 'big filter=slow' >.git/info/attributes; git config filter.slow.clean slow; echo data >big");
    let (listing, mut server) = ("find .git -type f | sort", sandbox.server());
    let before = sandbox.sh(listing);
    server.isolated(APPEND, ["a"], json!({"dry_run": true}));
    assert_eq!((sandbox.sh(listing), sandbox.root.join("home/reading").exists()), (before, false));

    let run = server.isolated("cat big", ["a"], json!({"wait_seconds": 0}));
    until("the snapshot has begun", || sandbox.root.join("home/reading").exists());
    assert_has(&server.summary(&run), "Taking a snapshot of the checkout.");
    server.kill(true);
    sandbox.sh("touch ~/go");
    assert_eq!(sandbox.server().resume(&run, json!({})).stdouts(), ["data\n"]);
}

#[test]
fn the_base_outlives_what_the_user_unstages_and_prunes() {
    let sandbox = small();
    sandbox.sh("echo staged >new; git add new");
    let mut server = sandbox.server();
    let run = server.isolated("cat new; echo edited >>$item", ["a", "b"], json!({"max_items": 1}));
    sandbox.sh("git rm -qf new; git switch -qc other; git gc -q --prune=now");
    assert_eq!(server.resume(&run, json!({})).stdouts(), ["staged\n"; 2]);
    assert_eq!(server.merge(&run, json!({})), ["merged"; 2]);
}

#[test]
fn a_repository_may_use_sha256_or_be_shallow() {
    for script in [
        format!("rm -rf .git; git init -q --object-format=sha256; git add .; {COMMIT} -m start"),
        format!(
            "{COMMIT} --allow-empty -m next; git clone -q --depth 1 file://$PWD ../new; rm -rf .git; mv ../new/.git ."
        ),
    ] {
        let sandbox = small();
        sandbox.sh(&script);
        let mut server = sandbox.server();
        let run =
            server.scripts(&[&format!("git switch -qc fix; echo edited >>a; {COMMIT} -am fix; git log --format=%s")]);
        assert_eq!(sandbox.sh("git log --format=%s fix"), run.stdouts()[0]);
        assert_eq!(server.merge(&run, json!({})), ["merged"]);
    }
}
