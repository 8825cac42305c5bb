//! Taking merged items back out.

use super::{APPEND, COMMIT, small};
use crate::support::{Sandbox, assert_has, json, numbers};

#[test]
fn a_revert_keeps_the_users_edits_and_its_items_can_be_merged_again() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.scripts(&["echo 1 >>a", "git mv b moved; mkdir new; echo 2 >new/x; chmod +x log", "echo 3 >>c"]);
    assert_eq!(server.merge(&run, json!({})), ["merged"; 3]);
    sandbox.sh("sed -i s/a1/mine/ a; sed -i s/^3/mine/ c; git gc -q --prune=now");
    let (before, status) = (sandbox.git_state(), sandbox.status());
    assert_eq!(server.merge(&run, json!({"revert": true, "dry_run": true})), ["reverted", "reverted", "merged"]);
    assert_eq!(sandbox.status(), status);

    let output = sandbox.cli(&["merge", run.id(), "--revert"]);
    assert_eq!(output.status.code(), Some(1));
    assert_has(
        &String::from_utf8(output.stdout).unwrap(),
        "Still merged, 1 item:\n  3 echo 3 >>c: clashes with later edits to c\n",
    );
    assert_eq!(server.get(run.id()).column("merge"), ["reverted", "reverted", "merged"]);
    assert_eq!((sandbox.status(), sandbox.git_state()), (" M a\n M c\n".into(), before));
    assert_eq!(sandbox.sh("head -n1 a; tail -qn1 a c"), "mine\na9\nmine\n");
    sandbox.sh(&format!("git show {}:new/x", server.get(run.id()).item(2)["ref"].as_str().unwrap()));

    assert_eq!(server.merge(&run, json!({})), ["merged"; 3]);
    assert_eq!(sandbox.status(), status);
}

#[test]
fn one_entry_is_taken_out_of_the_middle_of_a_changelog() {
    for (start, entry) in
        [("log\n", "- @\n"), ("log\n", "\n## Fixed\n@\n"), ("log\r\n", "@\r\nend\r\n"), ("log", "\n@")]
    {
        let sandbox = Sandbox::new();
        sandbox.write("log", start);
        let sandbox = sandbox.repository("echo 'log merge=union' >.gitattributes");
        let mut server = sandbox.server();
        let entries: Vec<_> = numbers(4).iter().map(|number| entry.replace('@', number)).collect();
        sandbox.write("../home/entry", entry);
        let run = server.isolated("tr @ $item <~/entry >>log", numbers(4), json!({}));
        assert_eq!(server.merge(&run, json!({})), ["merged"; 4]);
        assert_eq!(server.merge(&run, json!({"revert": true, "indexes": [2]}))[1], "reverted", "{entry:?}");
        assert_eq!(sandbox.read("log"), [start, &entries[0], &entries[2], &entries[3]].concat());
        assert_eq!(server.merge(&run, json!({"revert": true})), ["reverted"; 4]);
        assert_eq!(sandbox.read("log"), start);
    }
}

#[test]
fn an_edit_that_another_merged_item_made_too_stays() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.isolated("echo edited >>$item; echo $item >>log; echo import >>c", ["a", "b"], json!({}));
    assert_eq!(server.merge(&run, json!({"union": ["log"]})), ["merged"; 2]);
    assert_eq!(server.merge(&run, json!({"revert": true, "indexes": [1]})), ["reverted", "merged"]);
    assert_eq!(sandbox.sh("tail -qn1 a b c; cat log"), "a9\nedited\nimport\nlog\nb\n");
    assert_eq!(server.merge(&run, json!({"revert": true})), ["reverted"; 2]);
    assert_eq!(sandbox.status(), "");
}

#[test]
fn a_merged_item_is_reverted_and_not_discarded_even_once_committed() {
    let sandbox = small();
    let mut server = sandbox.server();
    let run = server.isolated(APPEND, ["a", "b"], json!({}));
    assert_has(&server.text("merge_run", json!({"run_id": run.id(), "revert": true})), "no such item is merged");
    server.merge(&run, json!({}));
    sandbox.sh(&format!("{COMMIT} -am merged"));
    let discard = json!({"run_id": run.id(), "discard": true, "indexes": [2]});
    assert_has(
        &server.error("merge_run", discard.clone()),
        "item 2 is merged, and discard leaves your files alone. Take it out with revert",
    );
    assert_has(&server.error("merge_run", json!({"run_id": run.id(), "revert": true, "check": "x"})), "takes no check");
    assert_eq!(server.merge(&run, json!({"revert": true, "indexes": [2]})), ["merged", "reverted"]);
    assert_eq!(server.merge(&run, discard), ["merged", "discarded"]);
    assert_eq!(sandbox.status(), " M b\n");
}
