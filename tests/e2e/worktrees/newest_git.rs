//! What only a recent git has.

use super::{APPEND, COMMIT, small};
use crate::support::{Sandbox, assert_has, json};

#[test]
#[ignore = "needs git 2.56"]
fn an_unfinished_cherry_pick_is_refused_in_a_reftable_repository() {
    let sandbox = Sandbox::new().env("GIT_DEFAULT_REF_FORMAT", "reftable").repository("echo 1 >a; echo 1 >b");
    let mut server = sandbox.server();
    let run = server.isolated(APPEND, ["b"], json!({}));
    sandbox.sh(&format!(
        "test -d .git/reftable; git switch -qc other; echo 2 >a; {COMMIT} -am two; git switch -q main
         echo 3 >a; {COMMIT} -am three; git -c user.name=t -c user.email=t@localhost cherry-pick other || git add a"
    ));
    assert_has(&server.error("merge_run", json!({"run_id": run.id()})), "middle of a cherry-pick");
}

#[test]
#[ignore = "needs git 2.56"]
fn no_hook_from_the_settings_runs() {
    let sandbox = small().script("spy", "echo ran >>~/hooks");
    sandbox.sh("git config hook.spy.command spy
                for event in reference-transaction post-index-change post-checkout; do git config --add hook.spy.event $event; done
                git branch proof; rm ~/hooks");
    let mut server = sandbox.server();
    let run = server.isolated(APPEND, ["a"], json!({}));
    assert_eq!(server.merge(&run, json!({"check": "ls"})), ["merged"]);
    assert_eq!(server.merge(&run, json!({"revert": true})), ["reverted"]);
    assert_eq!(sandbox.read("../home/hooks"), "");
}
