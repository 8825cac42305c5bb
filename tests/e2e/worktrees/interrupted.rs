//! Merges that stop at a chosen moment, and what the next call makes of them.

use super::small;
use crate::support::{Run, Sandbox, Server, assert_has, json};

/// A run whose merge was cut short by `script`, which runs just before the first write.
fn cut_short(script: &str) -> (Sandbox, Server, Run) {
    let sandbox = small();
    sandbox.sh("mv ../bin/git ../home/git");
    let hook = "case \"$*\" in *'ls-files -z --modified') [ ! -e ~/hook ] || sh ~/hook ;; esac; exec ~/git \"$@\"";
    let sandbox = sandbox.script("git", hook);
    let mut server = sandbox.server();
    let run = server.scripts(&["echo 1 >>a; echo 1 >>c", "echo 2 >>b"]);
    sandbox.write("../home/hook", format!("rm ~/hook; cd {}; {script}", sandbox.record(run.id()).display()));
    server.text("merge_run", json!({"run_id": run.id(), "wait_seconds": 0}));
    (sandbox, server, run)
}

/// `a` and `b` are written, and `c` is not.
fn half_written() -> (Sandbox, Server, Run) {
    let (sandbox, mut server, run) = cut_short("rm git/staged/c");
    assert_has(server.finish(run.id())["message"].as_str().unwrap(), "partly written");
    (sandbox, server, run)
}

#[test]
fn a_discard_after_a_kill_writes_nothing() {
    let (sandbox, _killed, run) = cut_short("echo >~/stopped; sleep 600");
    sandbox.until_lines("../home/stopped", 1);
    sandbox.kill_all(&["par5-mcp", "par5-owner"]);
    assert_eq!(sandbox.server().merge(&run, json!({"discard": true})), ["discarded"; 2]);
    assert_eq!(sandbox.server().merge(&run, json!({})), ["discarded"; 2]);
    assert_eq!(sandbox.status(), "");
}

#[test]
fn a_discard_names_what_half_a_merge_wrote_even_if_its_ledger_is_damaged() {
    for is_damaged in [false, true] {
        let (sandbox, mut server, run) = half_written();
        if is_damaged {
            sandbox.write(sandbox.record(run.id()).join("git/merge.ledger"), "");
            assert_has(&server.error("merge_run", json!({"run_id": run.id()})), "Discard");
        }
        assert_eq!(
            server.text("merge_run", json!({"run_id": run.id(), "discard": true})),
            "Discarded 2 items (1-2). What an interrupted merge wrote stays, in files such as a, b."
        );
        assert_eq!(sandbox.status(), " M a\n M b\n");
    }
}

#[test]
fn an_item_that_is_discarded_after_half_a_merge_is_not_completed() {
    let (sandbox, mut server, run) = half_written();
    assert_eq!(server.merge(&run, json!({"discard": true, "indexes": [1]})), ["discarded", ""]);
    assert_eq!(server.merge(&run, json!({})), ["discarded", "merged"]);
    assert_eq!(sandbox.status(), " M b\n");
}

#[test]
fn an_item_of_which_a_part_cannot_be_taken_back_is_not_said_to_be_left_out_whole() {
    let (sandbox, mut server, run) = half_written();
    sandbox.sh("echo mine >>a; echo mine >>c");
    let reply = server.text("merge_run", json!({"run_id": run.id()}));
    assert_has(&reply, "Left out, 1 item:\n");
    assert_has(&reply, "conflict in c; an interrupted call put a part of it in a, which you have edited since");
    assert_eq!(sandbox.sh("tail -qn2 a c"), "1\nmine\nc9\nmine\n");
}
