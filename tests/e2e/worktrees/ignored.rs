//! The ignored files that an item writes, and attempts that start again.

use super::small;
use crate::support::{Sandbox, assert_has, json};

fn ignoring(patterns: &str) -> Sandbox {
    Sandbox::new().repository(&format!("printf '%s\\n' {patterns} >.gitignore; echo old >a"))
}

#[test]
fn an_ignored_file_is_part_of_the_result_and_the_next_item_does_not_see_it() {
    let sandbox = ignoring("reports out .coverage");
    let mut server = sandbox.server();
    let scripts = ["mkdir reports out; echo found >reports/a.md; echo binary >out/app", "test ! -e reports"];
    let options = json!({"concurrency": 1, "check": "touch .coverage; test -s out/app"});
    let run = server.isolated("sh -ec $item", scripts, options);
    assert_eq!(run.column("error"), ["", "failed the check with exit 1"]);
    assert_has(&server.summary(&run), "changed: out/app (ignored), reports/a.md (ignored)\n");
    assert_eq!(server.merge(&run, json!({"dry_run": true})), ["merged", ""]);
    assert_eq!(sandbox.sh("ls"), "a\n");
    assert_eq!(server.merge(&run, json!({})), ["merged", ""]);
    assert_eq!(sandbox.sh("cat reports/a.md out/app; test ! -e .coverage"), "found\nbinary\n");
}

#[test]
fn an_ignored_file_that_something_else_has_written_stays_in_the_record() {
    let sandbox = ignoring("'*.log'");
    sandbox.sh("echo old | tee calm.log busy.log >gone.log; touch -t 200101010000 *.log");
    let mut server = sandbox.server();
    let run =
        server.scripts(&["echo one | tee -a calm.log busy.log >new.log; rm gone.log", "cat *.log; echo two >new.log"]);
    assert_eq!(run.stdouts()[1], "old\n".repeat(3));
    sandbox.write("busy.log", "mine\n");
    assert_eq!(server.merge(&run, json!({})), ["merged"; 2]);
    assert_eq!(sandbox.sh("cat calm.log busy.log new.log gone.log"), "old\none\nmine\none\nold\n");
    let kept = sandbox.record(run.id()).join("git/ignored");
    assert_eq!(
        [kept.join("1/busy.log"), kept.join("2/new.log")].map(|path| sandbox.read(path)),
        ["old\none\n", "two\n"]
    );
}

#[test]
fn each_item_finds_the_ignored_folders_of_the_checkout_and_no_others() {
    let sandbox = ignoring("out logs");
    sandbox.sh("mkdir -p logs/empty");
    sandbox.server().scripts(&["mkdir out out/deep logs/new; rmdir logs/empty"; 3]);
}

#[test]
fn dependencies_and_caches_stay_with_the_slot() {
    let folders = "node_modules vendor target env .myCache";
    let sandbox = ignoring(folders);
    sandbox.sh("mkdir node_modules; touch node_modules/dep");
    let make =
        format!("for it in {folders}; do mkdir -p $it; touch $it/x; done; touch target/CACHEDIR.TAG env/pyvenv.cfg");
    let run = sandbox.server().scripts(&[&make, "ls */x .myCache/x | wc -l; rm -r node_modules", "ls node_modules"]);
    assert_eq!((run.stdouts()[1].trim(), run.stdouts()[2].trim()), ("5", "dep"));
    assert_eq!(run.column("changes"), [""; 3]);
}

#[test]
fn an_ignored_file_that_the_item_adds_to_git_is_in_its_patch() {
    let mut server = ignoring("dist").server();
    let run = server.scripts(&["mkdir dist; echo built >dist/x; git add -f dist", "test ! -e dist"]);
    assert_eq!(run.item(1)["changes"], json!({"files": 1, "added": 1, "removed": 0, "paths": ["dist/x"]}));
}

#[test]
fn a_command_that_is_tried_again_starts_from_the_base() {
    let sandbox = ignoring("log");
    let mut server = sandbox.server();
    let run = server.isolated("echo new | tee -a log >>$item; ! mkdir ~/failed", ["a"], json!({"retries": 1}));
    assert_eq!((run.column("attempts"), server.merge(&run, json!({}))), (vec!["2".into()], vec!["merged".into()]));
    assert_eq!(sandbox.sh("cat a log"), "old\nnew\nnew\n");
}

#[test]
fn a_check_that_is_resumed_alone_finds_the_saved_work() {
    let sandbox = small();
    sandbox.sh("echo out >.git/info/exclude");
    let mut server = sandbox.server();
    let check = "[ -e ~/go ] || { echo >~/checking; sleep 600; }; grep edited a && grep built out";
    let command = "echo >>~/ran; echo edited >>$item; echo built >out";
    let run = server.isolated(command, ["a"], json!({"check": check, "wait_seconds": 0}));
    sandbox.until_lines("../home/checking", 1);
    server.text("cancel_run", json!({"run_id": run.id()}));
    sandbox.sh("touch ~/go");
    server.resume(&run, json!({})).assert_all_ok();
    assert_eq!(server.merge(&run, json!({})), ["merged"]);
    assert_eq!(sandbox.sh("cat ~/ran out"), "\nbuilt\n");
}
