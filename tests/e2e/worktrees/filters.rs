//! Files that git converts, stores elsewhere, or cannot read.

use super::{APPEND, COMMIT, small};
use crate::support::{Sandbox, assert_has, json};

#[test]
fn a_file_that_git_refuses_fails_its_item_alone_and_is_kept() {
    let sandbox = small();
    sandbox.sh("echo '*.ps1 text working-tree-encoding=UTF-16' >.gitattributes");
    let mut server = sandbox.server();
    let scripts = ["echo edited >>a", "echo new >a.ps1; echo edited >>b", "test ! -e a.ps1; echo edited >>c"];
    let run = server.isolated("sh -ec $item", scripts, json!({"concurrency": 1}));
    assert_eq!(run.statuses(), ["ok", "failed", "ok"]);
    let error = &run.column("error")[1];
    assert_has(error, "made a change that git cannot save: a.ps1 ");
    assert_eq!(sandbox.read(format!("{}/a.ps1", error.rsplit(' ').next().unwrap())), "new\n");
    assert_eq!(run.item(2)["changes"]["paths"], json!(["b"]));
    assert_eq!(server.merge(&run, json!({})), ["merged", "", "merged"]);
    assert_eq!(server.merge(&run, json!({"discard": true})), ["merged", "discarded", "merged"]);
}

#[test]
fn a_file_from_before_a_rule_on_line_endings_is_in_no_change_until_it_is_touched() {
    let sandbox =
        Sandbox::new().repository("printf '1\\r\\n2\\r\\n' >old.bat; touch -t 200101010000 old.bat; touch a b");
    sandbox.sh(&format!("echo '* text eol=lf' >.gitattributes; git add .gitattributes; {COMMIT} -m rule"));
    let run = sandbox.server().isolated(APPEND, ["a", "old.bat", "b"], json!({"concurrency": 1}));
    assert_eq!(
        [1, 2, 3].map(|index| run.item(index)["changes"]["paths"].clone()),
        ["a", "old.bat", "b"].map(|it| json!([it]))
    );
}

#[test]
fn the_files_in_a_folder_that_an_item_makes_unreadable_are_kept() {
    let sandbox = small();
    let mut command = sandbox.command(crate::support::BINARY);
    if rustix::process::geteuid().is_root() {
        // Root reads everything, until it gives up the right to.
        command = sandbox.command("setpriv");
        command.args(["--bounding-set=-dac_override,-dac_read_search", crate::support::BINARY]);
    }
    let mut server = crate::support::Server::spawn(&sandbox, command).initialize("test");
    let run = server.scripts(&["mkdir shut; echo kept >shut/x; chmod 0 shut; ! ls shut", "test ! -e shut"]);
    assert_eq!(run.item(1)["changes"]["paths"], json!(["shut/x"]));
}

/// Edits the filtered file `secret`, with a check that needs its real text.
fn assert_filtered_round_trip(sandbox: &Sandbox) {
    let mut server = sandbox.server();
    let script = format!("cat secret; git status -s; echo edited >>secret; git switch -qc fix; {COMMIT} -m fix secret");
    let run = server.scripts(&[&script]);
    assert_eq!(run.stdouts(), ["plain\n"]);
    assert_eq!(server.merge(&run, json!({"check": "grep plain secret"})), ["merged"]);
    assert_eq!(sandbox.sh("cat secret; git cat-file --filters fix:secret"), "plain\nedited\n".repeat(2));
    sandbox.sh("! git cat-file blob fix:secret | grep -a plain");
}

#[test]
#[ignore = "needs git-lfs"]
fn git_lfs_files_are_there_and_one_that_is_not_on_the_machine_is_not_fetched() {
    let sandbox =
        Sandbox::new().repository("git lfs install; git lfs track secret far; echo plain >secret; echo far >far");
    sandbox
        .sh("git clone -q --bare . ../remote; git remote add origin file://$PWD/../remote; git lfs push --all origin
                rm .git/lfs/objects/*/*/$(sha256sum far | cut -c-64); git cat-file blob HEAD:far >far; git add far");
    assert_eq!(sandbox.server().scripts(&["cat far"]).stdouts(), [sandbox.read("far")]);
    assert_filtered_round_trip(&sandbox);
}

#[test]
#[ignore = "needs git-crypt"]
fn git_crypt_files_are_there_unlocked() {
    let start = "git crypt init; echo 'secret filter=git-crypt diff=git-crypt' >.gitattributes; echo plain >secret";
    assert_filtered_round_trip(&Sandbox::new().repository(start));
}

#[test]
#[ignore = "needs a disk that ignores letter case"]
fn a_rename_of_letter_case_alone_is_in_its_items_change_and_no_other() {
    let sandbox =
        Sandbox::new().repository("mkdir src; echo 1 >src/x; echo 2 >button.js; echo '*.o' >.gitignore; touch src/x.o");
    sandbox.sh("test -e BUTTON.js");
    let scripts = [
        "git mv button.js Button.js",
        "mv button.js x; mv x Button.js",
        "mv src x; mv x Src",
        "ls | grep -x button.js; test -e src/x.o",
    ];
    let mut server = sandbox.server();
    let run = server.scripts(&scripts);
    for index in [1, 2] {
        assert_has(&server.patch(&run, index), "rename from button.js\nrename to Button.js\n");
    }
    assert_has(&server.patch(&run, 3), "rename from src/x\nrename to Src/x\n");
    assert_eq!(run.item(4)["changes"], json!(null));
}
