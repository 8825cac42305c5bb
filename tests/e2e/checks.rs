//! A check that ends by piping into a viewer has the verdict of the program before that.

use crate::support::*;

/// `job` prints a great deal, leaves a mark that it got to its end, and exits with its argument.
fn servers() -> [Server; 2] {
    ["", "shell = 'sh'"]
        .map(|config| Sandbox::new().config(config).script("job", "set -e; seq 100000; touch done$1; exit $1").server())
}

#[test]
fn the_program_before_the_viewers_decides_and_is_left_to_finish() {
    let checks = [
        "job $item | tail -5",
        "job $item | head -1",
        "job $item | tee log | head -1 | cat",
        "cd . && job $item 2>&1 | /usr/bin/env tail -n 5",
        "job $item | /bin/cat >/dev/null;",
        "job $item |\n  tail # the end\n\n",
        "set -e; job $item | head -1",
        "true | job $item | LC_ALL=C tail",
        "(cd . && job $item) | head -1",
        "(cd . && job $item | tail)",
        "{ true; job $item; } 2>&1 | tail",
        "for x in 1; do if true; then job $item; fi; done | tail",
        "case a in b|cat) ;; *) job $item;; esac | tail",
        "if true; then job $item | tail; else true; fi",
        "job $item | tail && echo fine | cat",
        "job $item <<E | tail\ntext\nE",
        "sh -c 'job $item | tail'",
        "x=$(yes | head -1); yes | head -1 >file && job $item | tail",
    ];
    for mut server in servers() {
        for check in checks {
            let run = server.shell_with("rm -f done$item", ["0", "3"], json!({"check": check}));
            assert_eq!(run.statuses(), ["ok", "failed"], "{check}");
            assert!(server.sandbox.path("done0").exists() && server.sandbox.path("done3").exists(), "{check}");
        }
    }
}

#[test]
fn bash_forms_have_their_verdict() {
    let [mut server, _] = servers();
    for check in
        ["job $item &>/dev/null", "job $item |& tail", "[[ a && $item == 0 ]] | cat", "time { job $item; } | tail"]
    {
        assert_eq!(
            server.shell_with("true", ["0", "3"], json!({"check": check})).statuses(),
            ["ok", "failed"],
            "{check}"
        );
    }
}

#[test]
fn other_pipes_mean_what_the_shell_means() {
    for mut server in servers() {
        for check in ["job 3 | grep -q 1", "! job 3 | tail", "job 3 | tail; true", "job 3 | tail || true"] {
            server.shell_with("job 3 | tail -1", ["a"], json!({"check": check})).assert_all_ok();
        }
    }
}

#[test]
fn the_viewer_still_chooses_what_is_shown() {
    let [mut server, _] = servers();
    let run = server.shell_with("true", ["3"], json!({"check": "job $item | tee log | head -12345 | tail -2"}));
    assert_has(&server.summary(&run), "12344");
    assert_eq!(server.sandbox.read("log").lines().count(), 100_000);
}

#[test]
fn a_merges_check_has_the_same_verdict() {
    let sandbox = Sandbox::new();
    sandbox.sh("git init -q; git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m base");
    let mut server = sandbox.server();
    let run = server.shell_with("touch $item", ["good", "bad"], json!({"worktree": true}));
    server.text("merge_run", json!({"run_id": run.id(), "check": "test ! -e bad | tail -5"}));
    server.finish(run.id());
    assert_eq!(["good", "bad"].map(|name| sandbox.path(name).exists()), [true, false]);
}
