//! Merges on a disk that keeps letter case and ignores it, as a Mac's does.

use crate::support::{Sandbox, json};

fn project() -> Sandbox {
    let sandbox = Sandbox::new().repository("seq 9 >button.js; mkdir lib; echo one >lib/one");
    assert!(sandbox.path("BUTTON.JS").exists(), "run this under tests/letter_case/with-disk");
    sandbox
}

#[test]
#[ignore = "needs a disk that ignores letter case"]
fn a_rename_of_letter_case_alone_is_merged_and_reverted() {
    for rename in ["git mv button.js Button.js", "mv button.js x; mv x Button.js; echo 10 >>Button.js"] {
        let sandbox = project();
        let mut server = sandbox.server();
        let run = server.scripts(&[rename, "git mv lib x; git mv x Lib"]);
        assert_eq!(server.merge(&run, json!({"check": "ls"})), ["merged"; 2]);
        assert_eq!(sandbox.sh("ls; head -n1 Button.js; cat Lib/one"), "Button.js\nLib\n1\none\n");
        assert_eq!(server.merge(&run, json!({"revert": true})), ["reverted"; 2]);
        assert_eq!(sandbox.sh("ls"), "button.js\nlib\n");
        assert_eq!(sandbox.status(), "");
    }
}

#[test]
#[ignore = "needs a disk that ignores letter case"]
fn names_that_the_disk_cannot_tell_apart_are_one_conflict() {
    let sandbox = project();
    let mut server = sandbox.server();
    let run = server.scripts(&[
        "echo first >Notes.md",
        "echo second >notes.md",
        "mkdir NOTES.MD; echo third >NOTES.MD/x",
        "echo theirs >Local",
        "echo fine >other",
    ]);
    sandbox.sh("echo local >.git/info/exclude; echo mine >local");
    assert_eq!(server.merge(&run, json!({})), ["merged", "conflict", "conflict", "conflict", "merged"]);
    assert_eq!(server.get(run.id()).item(2)["merge_error"], "conflict in notes.md");
    assert_eq!(sandbox.sh("ls | grep -i notes; cat Notes.md local"), "Notes.md\nfirst\nmine\n");
}
