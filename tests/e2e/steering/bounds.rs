use super::{order, project};
use crate::support::{assert_has, json};

#[test]
fn an_agent_that_empties_the_test_is_sent_back_though_the_check_passes() {
    let body = "echo edit >>a; case $item in *tests/t*) git checkout -q $PAR5_BASE -- tests;; *) : >tests/t;; esac; answer done";
    let mut server = project().fake_crew(body, "").server();
    let options = json!({"worktree": true, "may_change": ["{{item}}"], "check": "true", "retries": 1});

    let run = server.agent("cheap", "{{item}}", ["a"], options);

    run.assert_all_ok();
    assert_eq!(order(&server.sandbox.take_turns()), "cheap1 cheap1");
    server.run("merge_run", json!({"run_id": run.id(), "check": "true"}));
    assert_eq!(server.sandbox.read("tests/t"), "test\n");
}

#[test]
fn every_kind_of_change_outside_the_globs_fails_by_the_files_name() {
    let sandbox = project();
    sandbox.write(".git/info/exclude", "*.log\n");
    let mut server = sandbox.server();
    let cases = [
        ("echo >>a; mkdir -p docs/deep; echo >docs/deep/x; echo >tests/new.md", ""),
        ("true", ""),
        ("rm b", "b"),
        ("chmod +x b", "b"),
        ("mv tests/t docs", "tests/t"),
        ("echo >tests/a", "tests/a"),
        ("echo >out.log", "out.log"),
        ("echo >>b; git -c user.name=t -c user.email=t@localhost commit -qam hidden", "b"),
    ];
    let options = json!({"worktree": true, "concurrency": 2, "may_change": ["a", "docs", "*.md"]});

    let run = server.shell_with("sh -ec $item", cases.map(|(script, _)| script), options);

    for ((script, file), error) in cases.into_iter().zip(run.column("error")) {
        assert!(error.is_empty() == file.is_empty() && error.ends_with(file), "{script}: {error}");
    }
}

#[test]
fn an_items_own_text_matches_literally() {
    let mut server = project().server();
    let options = json!({"worktree": true, "may_change": "{{item}}"});

    let run = server.shell_with("echo >$item; [ $item = '[id].ts' ] || echo >b", ["[id].ts", "*", "{b,c}"], options);

    assert_eq!(run.statuses(), ["ok", "failed", "failed"]);
}

#[test]
fn a_bad_glob_is_refused_before_anything_is_paid_for() {
    let mut server = project().fake_crew("answer fine", "").server();
    for glob in ["src/[a", "{a,b", "", "!tests", "$item", "{{item.nothing}}"] {
        assert_has(&server.refusal(json!({"worktree": true, "may_change": [glob]})), "may_change has");
    }
    assert_has(&server.refusal(json!({"may_change": ["a"]})), "Set worktree");
}
