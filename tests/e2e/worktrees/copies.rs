//! What a check finds in the checkout it finds in the slot, as the slot's own.

use super::{APPEND, small};
use crate::support::{Sandbox, assert_has, json, numbers, until};

#[test]
fn ignored_files_come_along_with_their_times_and_no_edit_reaches_the_users() {
    let sandbox = Sandbox::new().repository(
        "printf '%s\\n' node_modules data .trees >.gitignore; mkdir -p node_modules/x data ../beside
         echo dep >node_modules/x/lib; echo rows >data/rows; touch -t 200101010000 data/rows; echo far >../beside/file
         ln -s $PWD/data/rows node_modules/absolute; ln -s $PWD/a tracked; ln -s ../beside out; echo a >a",
    );
    sandbox.sh("git worktree add -q .trees/other; git init -q nested; touch nested/file");
    let look = "cat node_modules/x/lib node_modules/absolute out/file; ls nested; find data -type f ! -newer /bin/sh";
    let edit = "test ! -e .trees/other; git diff --quiet; git reset -q --hard
                for file in node_modules/x/lib node_modules/absolute tracked; do echo edited >>$file; done";
    let (before, mut server) = (sandbox.sh(look), sandbox.server());
    let run = server.scripts(&[look, edit]);
    assert_eq!([&run.stdouts()[0], &sandbox.sh(look)], [&before; 2]);
    assert_has(&before, "data/rows");
    assert_eq!((&run.item(1)["changes"], &run.item(2)["changes"]["paths"]), (&json!(null), &json!(["a", "data/rows"])));
    assert_eq!(sandbox.read("a"), "a\n");
}

#[test]
fn past_the_limit_the_largest_folders_are_left_out_and_named() {
    let sandbox = small();
    sandbox.sh("printf '%s\\n' huge little >.gitignore; mkdir huge little; echo x >little/x; truncate -s 3G huge/x");
    let has_reflinks = sandbox.sh("cp --reflink=always a ../tmp/a 2>/dev/null && echo yes || :") == "yes\n";
    let mut server = sandbox.server();
    let run = server.scripts(&["ls -d little/x huge/x || :"]);
    assert_eq!(run.stdouts(), [if has_reflinks { "huge/x\nlittle/x\n" } else { "little/x\n" }]);
    assert_eq!(server.summary(&run).contains("The worktrees lack huge: "), !has_reflinks);
}

#[test]
fn the_checkouts_path_in_a_command_check_item_or_variable_leads_into_the_slot() {
    let sandbox = small();
    let work = sandbox.work().display().to_string();
    let sandbox = sandbox.env("TARGET", format!("{work}/b")).env("HOME", work.strip_suffix("/work").unwrap());
    let mut server = sandbox.server();
    let command = format!("echo new >{work}/$item; echo new >$TARGET; echo new >~/work/log; echo {work}/x >conf");
    let check = format!("grep new {work}/a && grep a1 $PAR5_CHECKOUT/a");
    let run = server.isolated(&command, ["a"], json!({"check": check}));
    run.assert_all_ok();
    let traced = server.isolated(
        "echo new >$(echo $item | sed 's/.* //; s/:.*//')",
        [format!("TypeError at {work}/c:1:1")],
        json!({}),
    );
    assert_eq!((sandbox.sh("git status -s"), &traced.item(1)["changes"]["paths"]), (String::new(), &json!(["c"])));
    assert_eq!(server.merge(&run, json!({"check": format!("grep new {work}/a $TARGET")})), ["merged"]);
    assert_eq!(sandbox.sh("cat a b log conf"), format!("new\nnew\nnew\n{work}/x\n"));
    let planned = server.isolated(&format!("cat {work}/$item"), ["a"], json!({"dry_run": true}));
    assert_eq!(planned.item(1)["command"], "cat /WORKTREE/a");
}

#[test]
fn a_program_on_the_path_is_the_slots_own() {
    let sandbox =
        Sandbox::new().repository("mkdir tools; printf '#!/bin/sh\\nexit 0\\n' >tools/lint; chmod +x tools/lint");
    let path = format!("{}/tools:{}/bin:/usr/bin:/bin", sandbox.work().display(), sandbox.root.display());
    let run =
        sandbox.env("PATH", path).server().isolated("sed -i s/0/7/ $item", ["tools/lint"], json!({"check": "lint"}));
    assert_eq!(run.column("error"), ["failed the check with exit 7"]);
}

#[test]
fn an_agent_is_told_of_the_slot_and_its_answer_reads_as_the_checkouts() {
    let body = r#"rm started; for file in $(echo "$item" | grep -o '/[^ ]*/[ab]$'); do echo new >$file; done; answer "Wrote $PWD/a.""#;
    let sandbox = small().fake_claude(body);
    let (work, mut server) = (sandbox.work().display().to_string(), sandbox.server());
    let options = json!({"worktree": true, "check": "grep new b || { echo mend $PWD/b; false; }", "retries": 1});
    let run = server.agent("claude", &format!("Edit {work}/{{{{item}}}}"), ["a"], options);
    run.assert_all_ok();
    assert_eq!((sandbox.status(), &run.item(1)["changes"]["paths"]), (String::new(), &json!(["a", "b"])));
    assert_eq!(run.column("output"), [format!("Wrote {work}/a.")]);
}

#[test]
fn an_agents_project_settings_are_those_of_its_slot() {
    let sandbox = small().script("claude", "echo \"$@\"");
    sandbox.write(".claude/commands/audit.md", "Audit it");
    let options =
        json!({"access": "edit", "worktree": true, "setup": r#"echo '{"hooks": {}}' >.claude/settings.json"#});
    let run = sandbox.server().agent("claude", "/audit {{item}}", ["a"], options);
    assert_has(&run.column("error")[0], "sets `hooks`");
}

#[test]
fn one_failure_in_two_slots_is_one_cause_in_the_checkouts_path() {
    let sandbox = small();
    let command =
        "echo >>~/began; until [ $(wc -l <~/began) = 2 ]; do sleep 0.02; done; echo \"error in $PWD/x\" >&2; false";
    let (line, mut server) = (format!("error in {}/x", sandbox.work().display()), sandbox.server());
    let run = server.isolated(command, numbers(2), json!({}));
    assert_eq!(run.column("error"), vec![format!("failed with exit 1: {line}"); 2]);
    let exported = String::from_utf8(sandbox.cli(&["export", run.id(), "--format", "html"]).stdout).unwrap();
    for text in [server.summary(&run), exported, run.stderrs().concat()] {
        assert!(text.contains("error in") && !text.contains(&format!("par5-{}-", &run.id()[..8])), "{text}");
    }
}

#[test]
fn a_runs_setup_replaces_the_setting_also_in_its_merge_and_replies_tell_of_it() {
    let sandbox = small().config("[worktree]\nsetup = 'npm ci'");
    sandbox.sh("printf '%s\\n' made other >.gitignore; touch other");
    let (setup, mut server) =
        ("echo working; until [ -e ~/go ]; do sleep 0.02; done; echo fresh >made", sandbox.server());
    let command = "test ! -e other && cat made && rm made && echo edited >>$item";
    let run = server.isolated(command, ["a", "b"], json!({"setup": setup, "wait_seconds": 0, "concurrency": 1}));
    until("the reply tells of it", || {
        server.summary(&run).contains("Preparing 1 worktree: running setup, with output in ")
    });
    sandbox.sh("touch ~/go");
    assert_eq!(server.finish(run.id()).stdouts(), ["fresh\n"; 2]);
    assert_eq!(server.merge(&run, json!({"check": "test -f made"})), ["merged"; 2]);

    assert_eq!(server.isolated(APPEND, ["a"], json!({"dry_run": true}))["setup"], "npm ci");
    let options = json!({"list_id": server.list(["a"]), "command": APPEND, "setup": "true"});
    assert_has(&server.error("run_shell_across_list", options), "setup prepares worktrees");
}

#[test]
fn a_silent_setup_is_stopped() {
    let mut server = small().config("agent_idle_seconds = 1").server();
    let run = server.isolated(APPEND, ["a"], json!({"setup": "sleep 600"}));
    assert_eq!((run["stop_reason"].as_str(), run.count("pending")), (Some("error"), 1));
    assert_has(&server.summary(&run), "printed nothing for 1");
}

#[test]
fn a_submodule_is_there_and_an_edit_inside_it_fails_its_item_alone_with_the_file_kept() {
    let sandbox = Sandbox::new().repository(&format!(
        "git init -q ../lib; cd ../lib; mkdir cache; echo code >cache/x; echo '*.o' >.gitignore; git add .; {} -m lib
         cd ../work; git -c protocol.file.allow=always submodule -q add ../lib vendor/lib; echo a >a",
        super::COMMIT
    ));
    let (before, mut server) = (sandbox.git_state(), sandbox.server());
    let build = "cat vendor/lib/cache/x; git -C vendor/lib log --format=%s; git status -s; touch vendor/lib/x.o; echo edited >>a";
    let scripts = ["echo edited >>vendor/lib/cache/x; touch new", "rm -r vendor/lib/cache", build];
    let run = server.isolated("sh -ec $item", scripts, json!({"concurrency": 1, "retries": 1}));
    assert_eq!(
        (run.statuses(), run.column("attempts").concat()),
        (["failed", "failed", "ok"].map(String::from).to_vec(), "111".into())
    );
    let error = &run.column("error")[0];
    assert_has(error, "vendor/lib/cache/x is in the submodule vendor/lib");
    assert_eq!(sandbox.read(format!("{}/vendor/lib/cache/x", error.rsplit(' ').next().unwrap())), "code\nedited\n");
    assert_eq!(run.stdouts()[2], "code\nlib\n");
    assert_eq!(server.merge(&run, json!({"check": "test -f vendor/lib/cache/x"})), ["", "", "merged"]);
    assert_eq!((sandbox.status(), sandbox.git_state()), (" M a\n".into(), before));
}
