//! Merges into commits on branches.

use super::{APPEND, COMMIT, small};
use crate::support::{BINARY, Sandbox, Value, assert_has, json, merged, numbers};

impl Sandbox {
    pub(super) fn with_identity(self) -> Self {
        self.sh("git config --global user.name 'A User'; git config --global user.email user@localhost");
        self
    }

    /// Of the commits that `main` lacks, oldest first.
    pub(super) fn subjects(&self, branch: &str) -> Vec<String> {
        self.sh(&format!("git log --reverse --format=%s main..{branch}")).lines().map(String::from).collect()
    }

    fn branches(&self) -> Vec<String> {
        self.sh("git for-each-ref --format='%(refname:lstrip=2)' refs/heads").lines().map(String::from).collect()
    }

    /// HEAD, the stash, and the index and every file byte for byte.
    pub(super) fn checkout_state(&self) -> String {
        self.sh("git rev-parse HEAD; git symbolic-ref HEAD; git stash list; cksum .git/index
                 find . -path ./.git -prune -o -type f -exec cksum {} + | sort")
    }
}

#[test]
fn each_item_is_a_commit_of_the_users_and_the_checkout_is_untouched() {
    let sandbox = small().with_identity();
    sandbox.sh("sed -i s/a1/mine/ a; echo staged >>log; git add log; echo secret >untracked");
    let (before, mut server) = (sandbox.checkout_state(), sandbox.server());
    let run = server.isolated("[ $item = c ] || echo edited >>$item", ["b", "a", "c"], json!({}));
    let call = json!({"run_id": run.id(), "branch": "fix", "check": "! grep -r -e mine -e secret *"});
    let forecast = server.text("merge_run", merged(call.clone(), json!({"dry_run": true})));
    assert_has(&forecast, "Would commit 2 items (1-2) to the branch fix");
    assert_eq!(sandbox.branches(), ["main"]);
    assert_eq!(
        server.text("merge_run", call.clone()),
        "Committed 2 items (1-2) to the branch fix, +2 -0. The check passes. 1 item (3) changed no file."
    );
    assert_eq!(
        sandbox.sh("git log --reverse --format='%s, %an <%ae>, %cn' --numstat main..fix"),
        "Update b, A User <user@localhost>, A User\n\n1\t0\tb\nUpdate a, A User <user@localhost>, A User\n\n1\t0\ta\n"
    );
    let (run, commits) = (server.get(run.id()), sandbox.sh("git rev-parse fix~ fix; echo"));
    assert_eq!(run.column("branch"), ["fix", "fix", ""]);
    assert_eq!(run.column("commit"), commits.lines().collect::<Vec<_>>());

    assert_has(&server.text("merge_run", call), "Nothing was merged: 2 items had been committed.");
    server.merge(&run, json!({"branch": "fix", "indexes": [1, 2]}));
    assert_eq!(sandbox.subjects("fix").len(), 2);
    assert_eq!((sandbox.checkout_state(), sandbox.kept_refs()), (before, Vec::new()));
    sandbox.sh("git fsck --strict --no-dangling");
    sandbox.assert_no_worktree();
}

#[test]
fn uncommitted_work_stays_out_of_a_union_and_an_item_that_needs_it_is_a_conflict() {
    let sandbox = small().with_identity();
    sandbox.sh("echo mine >>log; echo mine >draft; echo mine >notes");
    let mut server = sandbox.server();
    let run = server.scripts(&["echo one >>draft", "echo two >>notes", "echo three >>log"]);
    let call = json!({"run_id": run.id(), "branch": "fix", "union": ["log", "draft"], "repair": true});
    assert_has(&server.text("merge_run", call), "2 items (1-2) cannot do without your uncommitted work");
    assert_eq!(server.get(run.id()).column("attempts"), ["1"; 3]);
    assert_eq!(sandbox.sh("git diff --name-only main fix; git show fix:log"), "log\nlog\nthree\n");

    assert_eq!(server.merge(&run, json!({"indexes": [1]})), ["merged", "conflict", "merged"]);
    assert_eq!(sandbox.read("draft"), "mine\none\n");
    sandbox.sh("git add notes; git commit -qm Notes");
    server.run("redo_items", json!({"run_id": run.id()}));
    assert_eq!(server.merge(&run, json!({"branch": "later"})), ["merged"; 3]);
    assert_eq!(sandbox.sh("git show later:notes"), "mine\ntwo\n");
}

#[test]
fn with_no_identity_nothing_is_written() {
    let mut server = small().server();
    let run = server.isolated(APPEND, ["a"], json!({}));
    let before = server.sandbox.git_state();
    assert_has(
        &server.error("merge_run", json!({"run_id": run.id(), "branch": "fix"})),
        "Set user.name and user.email",
    );
    assert_eq!(server.sandbox.git_state(), before);
    server.sandbox.sh("git config user.name 'A User'; git config user.email user@localhost");
    assert_eq!(server.merge(&run, json!({"branch": "fix"})), ["merged"]);
}

#[test]
fn a_branch_that_is_not_ours_to_write_refuses_the_whole_merge() {
    let sandbox = small().with_identity();
    sandbox.sh("git branch b-theirs; git branch deep/er");
    let mut server = sandbox.server();
    let run = server.isolated(APPEND, ["a", "b", "c"], json!({}));
    server.merge(&run, json!({"branch": "ours", "indexes": [3]}));
    sandbox.sh("git worktree add -q ../other ours");
    let before = sandbox.git_state();
    for (options, error) in [
        (json!({"branch": "main"}), "the branch main is checked out"),
        (json!({"branch": "ours"}), "the branch ours is checked out"),
        (json!({"branch": "{{item}}-theirs"}), "the branch b-theirs exists and par5-mcp did not make it"),
        (json!({"branch": "deep"}), "both the branches deep and deep/er"),
        (json!({"branch": "main/{{item}}"}), "both the branches main and main/a"),
        (json!({"branch": "fix/{{item.dir}}"}), "no branch named \"fix/.\", as item 1"),
        (json!({"branch": "HEAD"}), "no branch named"),
        (json!({"branch": "fix/$item"}), "Write {{item}}"),
        (json!({"branch": "fix/{{ item }}"}), "no spaces"),
        (json!({"branch": "{{item.owner}}"}), "names no field"),
        (json!({"branch": "fix", "message": "{{item.ext}}"}), "item 1 gives a message that is empty"),
        (json!({"message": "Fix"}), "Give a branch"),
        (json!({"branch": "fix", "discard": true}), "takes no branch"),
        (json!({"repair": true, "revert": true}), "takes no repair"),
        (json!({"revert": true, "indexes": [3]}), "item 3 is on a branch"),
    ] {
        assert_has(&server.error("merge_run", merged(json!({"run_id": run.id()}), options)), error);
    }
    assert_eq!(sandbox.git_state(), before);
}

#[test]
fn an_items_text_stays_text_in_a_name_and_a_message() {
    let sandbox = small().with_identity();
    let allowed = ["$(touch${IFS}pwned)", "`id`;'\"&|>x", "{{item.index}}", "%H%n", "#résumé"];
    let refused = ["--force", "a b", "x\ndelete refs/heads/main", "../main", "@{-1}", "x.lock", "@"];
    let mut server = sandbox.server();
    let run = server.isolated("touch file$PAR5_INDEX", allowed.iter().chain(&refused), json!({}));
    for index in allowed.len() + 1..=allowed.len() + refused.len() {
        let call = json!({"run_id": run.id(), "branch": "{{item}}", "indexes": [1, index]});
        assert_has(&server.error("merge_run", call), &format!("as item {index} would have it"));
    }
    assert_eq!(sandbox.branches(), ["main"]);
    server.merge(&run, json!({"branch": "{{item}}", "message": "{{item}}", "indexes": [1, 2, 3, 4, 5]}));
    server.merge(&run, json!({"branch": "rest", "message": "{{item}}"}));
    let run = server.get(run.id());
    assert_eq!(run.column("branch")[..allowed.len()], allowed);
    assert_eq!(sandbox.branches().len(), allowed.len() + 2);
    for (commit, item) in run.column("commit").iter().zip(run.column("item")) {
        assert_eq!(sandbox.sh(&format!("git log -1 --pretty=format:%B {commit}")), item + "\n");
    }
    assert_eq!(sandbox.sh("find .. -name pwned -o -name x"), "");
}

#[test]
fn each_of_many_branches_is_checked_by_itself_and_equal_messages_share_a_commit() {
    let sandbox = small().with_identity();
    let mut server = sandbox.server();
    let items: Vec<_> = numbers(24).iter().zip((1..=12).cycle()).map(|(file, dir)| format!("d{dir}/{file}")).collect();
    let run = server.isolated("mkdir ${item.dir}; echo $item >$item", &items, json!({"concurrency": 2}));
    let check = "[ $(ls | grep -c ^d) -le 1 ] && ! test -e d2/14 && ! test -e d3";
    let call = json!({"run_id": run.id(), "branch": "fix/{{item.dir}}", "message": "Fix {{item.dir}}", "check": check});
    let reply = server.text("merge_run", call);
    for part in ["21 items (1-2, 4-13, 16-24) to 11 branches", "  fix/d2: 2\n", "and 1 more: query(", "3 items"] {
        assert_has(&reply, part);
    }
    assert_eq!(sandbox.sh("git log --format=%s --name-only main..fix/d1"), "Fix d1\n\nd1/1\nd1/13\n");
    assert_eq!(sandbox.sh("git diff --name-only main fix/d2; git branch --list fix/d3"), "d2/2\n");
    assert_eq!(sandbox.branches().len(), 12);
}

#[test]
fn a_second_pass_builds_on_the_first_ones_branch_and_on_the_users_commits_there() {
    let sandbox = small().with_identity();
    let mut server = sandbox.server();
    let first = server.isolated(APPEND, ["a", "b"], json!({}));
    server.merge(&first, json!({"branch": "fix"}));
    let second = server.isolated("sed -i s/edited/again/ $item", ["a", "b"], json!({"base": "fix"}));
    sandbox.sh(&format!("git switch -q fix; sed -i s/a1/mine/ a; {COMMIT} -am Mine; git switch -q main"));
    assert_eq!(server.merge(&second, json!({"branch": "fix", "message": "Again"})), ["merged"; 2]);
    assert_eq!(sandbox.subjects("fix"), ["Update a", "Update b", "Mine", "Again"]);
    assert_eq!(sandbox.sh("git show fix:a | sed -n '1p;$p'"), "mine\nagain\n");
}

#[test]
fn a_follow_up_adds_only_its_further_change_and_a_named_item_can_go_to_a_second_place() {
    let sandbox = small().with_identity().fake_claude("rm started; echo more >>a; answer done");
    let mut server = sandbox.server();
    let run = server.agent("claude", "{{item}}", ["a"], json!({"worktree": true}));
    server.merge(&run, json!({"branch": "fix"}));
    server.run("redo_items", json!({"run_id": run.id(), "follow_up": "More."})).assert_all_ok();
    server.merge(&run, json!({"branch": "fix"}));
    assert_eq!(sandbox.sh("git log --format= --numstat main..fix"), "1\t0\ta\n".repeat(2));
    sandbox.sh("git branch -qD fix");
    server.merge(&run, json!({"branch": "anew", "indexes": [1]}));
    assert_eq!(sandbox.sh("git log --format= --numstat main..anew"), "2\t0\ta\n");
    server.merge(&run, json!({"indexes": [1]}));
    assert_eq!(sandbox.sh("git diff --numstat"), "2\t0\ta\n");
    let call = json!({"run_id": run.id(), "branch": "third", "indexes": [1]});
    assert_has(&server.error("merge_run", call), "item 1 is merged into your files");
}

#[test]
fn the_manuals_migration_ends_in_one_pull_request_for_each_folder() {
    let files = "services/cart/api.py services/cart/db.py services/tax/rates.py";
    let agent = r#"rm started; file=$(echo "$item" | grep -o 'services/.*py' | head -n1)
        sed -i 's/warn(/warning(/' $file
        sed -i "s/$/ ${file##*/}/" ${file%/*}/done; answer done"#;
    let sandbox = Sandbox::new()
        .repository(&format!(
            "for file in {files}; do mkdir -p ${{file%/*}}; echo 'log.warn()' >$file; echo Done: >${{file%/*}}/done; done"
        ))
        .with_identity()
        .fake_claude(agent)
        .script("pytest", "! git grep -q '<<<<'")
        .script("gh", "echo \"$@\" >>~/requests");
    std::os::unix::fs::symlink(BINARY, sandbox.root.join("bin/par5-mcp")).unwrap();
    sandbox
        .sh("git init -q --bare ../origin; git remote add origin ../origin; git push -q origin main; echo key >.env");

    let manual = include_str!("../../../docs/delivery.md").split("\n## ").nth(1).unwrap();
    for block in manual.split("```sh\n").skip(1) {
        let runs: Value = serde_json::from_str(&sandbox.sh("par5-mcp runs --json")).unwrap();
        let id = runs["runs"][0]["run_id"].as_str().unwrap_or_default();
        sandbox.sh(&block.split("```").next().unwrap().replace("RUN", id));
    }
    assert_eq!(
        sandbox.sh("sort ~/requests"),
        "pr create --head warning/services/cart --fill\npr create --head warning/services/tax --fill\n"
    );
    let pushed =
        |branch: &str| sandbox.sh(&format!("git -C ../origin log --format= --name-only main..{branch} | sort -u"));
    assert_eq!(pushed("warning/services/cart"), "services/cart/api.py\nservices/cart/db.py\nservices/cart/done\n");
    assert_eq!(pushed("warning/services/tax"), "services/tax/done\nservices/tax/rates.py\n");
    assert_eq!(sandbox.sh("git -C ../origin show warning/services/cart:services/cart/done"), "Done: api.py db.py\n");
    assert_eq!(sandbox.status(), "?? .env\n");
}
