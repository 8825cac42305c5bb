//! Repositories as people have them, and every kind of change.

use super::{APPEND, COMMIT, small};
use crate::support::{Sandbox, assert_has, json};

/// Edits `a` in a worktree and merges that, with nothing else of the user's changed.
#[track_caller]
fn assert_round_trip(sandbox: &Sandbox) {
    let (before, mut server) = (sandbox.git_state(), sandbox.server());
    let run = server.isolated(APPEND, ["a"], json!({}));
    run.assert_all_ok();
    assert_eq!(server.merge(&run, json!({"check": "test -f a"})), ["merged"]);
    assert!(sandbox.read("a").ends_with("a9\nedited\n"));
    assert_eq!(sandbox.git_state(), before);
}

#[test]
fn head_may_be_detached() {
    let sandbox = small();
    sandbox.sh("git checkout -q --detach; echo dirty >>b");
    assert_round_trip(&sandbox);
}

#[test]
fn no_identity_is_needed_and_no_hook_or_signer_runs() {
    let sandbox = small().script("alarm", "echo $0 >>~/alarms; exit 1");
    sandbox.sh("echo dirty >>b; mkdir -p .git/hooks
         for hook in pre-commit post-commit post-checkout post-merge post-index-change reference-transaction; do
             ln -s ../../../bin/alarm .git/hooks/$hook
         done
         git config user.useConfigOnly true; git config commit.gpgSign true; git config gpg.program alarm
         git config core.fsmonitor alarm; git config diff.external alarm; git config color.ui always");
    assert_round_trip(&sandbox);
    assert_eq!(sandbox.read("../home/alarms"), "");
}

#[test]
fn the_index_may_be_split_and_the_checkout_sparse() {
    let sandbox = small();
    sandbox.sh(&format!("mkdir far; touch far/x; git add .; {COMMIT} -m far; git update-index --split-index"));
    assert_round_trip(&sandbox);
    sandbox.sh("git checkout -q a; git update-index --no-split-index; git sparse-checkout set --sparse-index near");
    assert_round_trip(&sandbox);
    assert_eq!(sandbox.status(), " M a\n");
}

#[test]
fn a_server_started_from_a_hook_leaves_the_users_index_alone() {
    let sandbox = small();
    let before = sandbox.git_state();
    let hooked = sandbox.clone().env("GIT_DIR", sandbox.path(".git")).env("GIT_INDEX_FILE", sandbox.path(".git/index"));
    let mut server = hooked.env("GIT_WORK_TREE", sandbox.work()).server();
    let run = server.scripts(&["git rm -q a"]);
    assert_eq!(sandbox.status(), "");
    assert_eq!(server.merge(&run, json!({})), ["merged"]);
    assert_eq!((sandbox.status(), sandbox.git_state()), (" D a\n".into(), before));
}

#[test]
fn cwd_may_be_a_subfolder_of_a_linked_worktree_and_other_worktrees_are_left_alone() {
    let sandbox = small();
    sandbox.sh("git worktree add -q ../linked; git worktree add -q ../unplugged; rm -r ../unplugged
                mkdir -p ../linked/sub/docs; echo linked >../linked/sub/docs/log");
    let (worktrees, mut server) = (sandbox.sh("git worktree list"), sandbox.server());
    let run = server.isolated("echo $item >>docs/log; rm ../$item", ["a", "b"], json!({"cwd": "../linked/sub"}));
    assert_eq!(server.merge(&run, json!({"union": ["docs/log"], "check": "test -d docs"})), ["merged"; 2]);
    assert_eq!(sandbox.sh("cd ../linked; cat sub/docs/log; ls"), "linked\na\nb\nc\nlog\nsub\n");
    assert_eq!((sandbox.status(), sandbox.sh("git worktree list")), (String::new(), worktrees));
}

#[test]
fn every_kind_of_change_arrives_as_if_made_in_place() {
    let start = "seq 99 >old; touch gone file run.sh; printf '\\0\\1' >blob; ln -s old link
                 for name in folder linked emptied; do mkdir $name; echo $name >$name/x; done";
    let scripts = [
        "mv old renamed",
        "rm -r gone emptied",
        "printf '\\0\\2\\377' >blob",
        "rm link; ln -s nowhere link",
        "chmod +x run.sh",
        "rm file; mkdir file; echo inside >file/x",
        "rm -r folder; echo flat >folder",
        "mv linked real; ln -s real linked",
        "for name in 'a b' ' ' -n '*' '\"q\"' 'é\\' ':(top)x' 'tab\tbed' 'new\nline'; do echo odd >\"./$name\"; done",
    ];
    let (sandbox, in_place) = (Sandbox::new().repository(start), Sandbox::new().repository(start));
    let mut server = sandbox.server();
    let run = server.scripts(&scripts);
    let summary = server.summary(&run);
    assert_has(&summary, "changed: old => renamed +0 -0\n");
    assert_has(&summary, "changed: emptied/x (deleted), gone (deleted)\n");
    assert_has(&summary, "changed: blob (binary)\n");
    assert_has(&summary, "and 4 more (+9 -0 in all)");

    let patched = Sandbox::new().repository(start);
    for (index, script) in (1..).zip(scripts) {
        in_place.sh(script);
        patched.write("../patch", server.patch(&run, index));
        patched.sh("git apply ../patch");
    }
    assert_eq!(server.merge(&run, json!({})), ["merged"; 9]);
    let contents = "ls -A; git add -A; git ls-files --stage";
    assert_eq!(sandbox.sh(contents), in_place.sh(contents));
    assert_eq!(patched.sh(contents), in_place.sh(contents));
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_name_need_not_be_utf8() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.scripts(&["echo odd >$(printf 'x\\377')"]);
    assert_eq!(server.merge(&run, json!({})), ["merged"]);
    assert_eq!(sandbox.status(), "?? \"x\\377\"\n");
}

#[test]
fn line_endings_and_permissions_are_kept() {
    let sandbox = Sandbox::new().repository(
        "echo '*.bat text eol=crlf' >.gitattributes; printf '1\\r\\n2\\r\\n3\\r\\n' | tee x.bat >raw; chmod 600 raw",
    );
    let mut server = sandbox.server();
    let run = server.scripts(&[
        "printf '4\\r\\n' | tee -a x.bat >>raw",
        "for f in x.bat raw; do sed s/1/0/ $f >new; mv new $f; done",
    ]);
    assert_eq!(run.item(1)["changes"], json!({"files": 2, "added": 2, "removed": 0, "paths": ["raw", "x.bat"]}));
    assert_eq!(server.merge(&run, json!({})), ["merged"; 2]);
    assert_eq!([sandbox.read("x.bat"), sandbox.read("raw")], ["0\r\n2\r\n3\r\n4\r\n"; 2]);
    assert!(sandbox.sh("ls -l raw").starts_with("-rw-------"));
}

#[test]
fn an_item_may_commit_switch_branch_or_wreck_its_worktree() {
    let sandbox = small();
    sandbox.sh("git branch spare");
    let (head, mut server) = (sandbox.sh("git rev-parse HEAD"), sandbox.server());
    let run = server.scripts(&[
        &format!("echo 1 >>a; {COMMIT} -am mine; touch uncommitted"),
        &format!("git checkout -qb own; echo 2 >>b; {COMMIT} -am mine"),
        "git checkout -q spare; echo 3 >>c; git rev-parse HEAD >\"$(git rev-parse --git-path MERGE_HEAD)\"",
        "touch locked \"$(git rev-parse --git-path index.lock)\"; rm -r .git",
        &format!("git init -q inner; cd inner; touch x; git add x; {COMMIT} -m inner; cd ..; git add inner"),
        "git init -q unborn; touch unborn/x; mkdir empty",
        "test -z \"$(git status --porcelain)$(git branch --show-current)\"; test ! -e empty
         ! git rev-parse -q --verify MERGE_HEAD",
    ]);
    assert_eq!(server.merge(&run, json!({}))[6], "unchanged");
    assert_eq!(sandbox.status(), " M a\n M b\n M c\n?? inner/x\n?? locked\n?? unborn/x\n?? uncommitted\n");
    assert_eq!(sandbox.sh("git rev-parse main spare; git log -1 --format=%s own"), format!("{head}{head}mine\n"));
    sandbox.assert_no_worktree();
}

#[test]
fn a_repository_that_takes_a_files_place_is_kept_as_plain_files() {
    let run = small().server().scripts(&[
        "rm a; git init -q a; touch a/x",
        &format!("rm b; git init -q b; cd b; touch x; git add x; {COMMIT} -m x"),
    ]);
    assert_eq!(
        [1, 2].map(|index| run.item(index)["changes"]["paths"].clone()),
        [json!(["a", "a/x"]), json!(["b", "b/x"])]
    );
}

#[test]
fn the_state_folder_may_lie_in_the_checkout() {
    for ignored in ["state", "nothing"] {
        let sandbox = small();
        sandbox.sh(&format!("echo {ignored} >.git/info/exclude"));
        let mut server = sandbox.clone().env("XDG_STATE_HOME", sandbox.path("state")).server();
        let run = server.scripts(&["test ! -e state/par5/runs; echo edited >>$PWD/a"]);
        assert_eq!(server.merge(&run, json!({"check": "grep edited a"})), ["merged"]);
    }
}

#[test]
fn two_servers_run_and_merge_in_one_repository_at_once() {
    let sandbox = small();
    std::thread::scope(|scope| {
        for name in ["x", "y"] {
            let mut server = sandbox.server();
            scope.spawn(move || {
                let items: Vec<_> = (1..=6).map(|number| format!("{name}{number}")).collect();
                let run = server.isolated("touch $item; echo $item >>log", items, json!({}));
                assert_eq!(server.merge(&run, json!({"union": ["log"]})), ["merged"; 6]);
            });
        }
    });
    assert_eq!(sandbox.sh("sed 1d log | sort"), sandbox.sh("ls x? y?"));
    assert_eq!(sandbox.read("log").lines().count(), 13);
    sandbox.assert_no_worktree();
}

#[test]
fn what_cannot_work_is_refused_by_name_before_anything_starts() {
    let conflict =
        format!("git checkout -qb other; echo 1 >a; {COMMIT} -am 1; git checkout -q main; echo 2 >a; {COMMIT} -am 2");
    let git = "git -c user.name=t -c user.email=t@localhost";
    for (script, cwd, reason) in [
        ("rm -rf .git", ".", "is not in a git repository"),
        ("rm -rf .git; git init -q", ".", "has no commit yet"),
        (&format!("{conflict}; ! {git} merge other"), ".", "in the middle of a merge"),
        (&format!("{conflict}; ! {git} rebase other"), ".", "in the middle of a rebase"),
        (&format!("{conflict}; ! {git} merge other; rm .git/MERGE_HEAD"), ".", "a has an unresolved merge conflict"),
        ("mkdir out; echo out >.gitignore", "out", "git ignores"),
        ("rm ../bin/git; echo 'echo git version 2.34.1' >../bin/old; chmod +x ../bin/old", ".", "git 2.38 or newer"),
    ] {
        let mut sandbox = small();
        sandbox.sh(script);
        if sandbox.root.join("bin/old").exists() {
            sandbox = sandbox.script("git", "old");
        }
        let mut server = sandbox.server();
        let options = json!({"list_id": server.list(["a"]), "command": APPEND, "worktree": true, "cwd": cwd});
        assert_has(&server.error("run_shell_across_list", options), reason);
        assert_eq!(server.json("list_runs", json!({"all": true}))["runs"], json!([]));
    }
}
