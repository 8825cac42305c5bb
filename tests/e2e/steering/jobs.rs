use crate::support::{Sandbox, Value, assert_has, json};

fn options(sandbox: &Sandbox, args: &[&str]) -> Value {
    let output = sandbox.cli(&[&["run", "--json"], args].concat());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["options"].take()
}

#[test]
fn a_tuned_run_is_kept_as_a_job_and_runs_on_another_list_with_flags_winning() {
    let sandbox = super::project().fake_crew("case $item in Judge*) verdict true Fine.;; *) answer 42;; esac", "");
    let mut server = sandbox.server();
    let asked = json!({"model": "small", "output_schema": {"type": "integer"}, "worktree": true, "may_change": ["{{item}}"],
        "check": "test -s $item", "retries": 2, "fallback": ["dear:big"], "judge": "Is good", "max_cost_usd": 5, "max_items": 1});
    let run = server.agent("cheap", "Old {{item}}", ["a", "b"], asked);
    let tuned = server.redo(&run, json!({"indexes": [1], "prompt": "New \"\"\" '''\n{{item}} \\n"}));
    sandbox.write("../job.toml", sandbox.cli(&["export", run.id(), "--format", "job"]).stdout);

    assert_eq!(options(&sandbox, &["--job", "../job.toml", "b"]), tuned["options"]);

    let changed = options(&sandbox, &["--job", "../job.toml", "--retries", "1", "--agent", "critic", "b"]);
    assert_eq!(
        [&changed["retries"], &changed["agent"], &changed["model"]],
        [&json!(1), &json!("critic"), &json!(null)]
    );
}

#[test]
fn a_job_saved_with_a_bom_and_crlf_works_and_one_with_no_command_takes_it_from_the_line() {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", "\u{feff}command = 'echo $item'\r\n\r\nconcurrency = 2\r\n");
    sandbox.write("bare.toml", "retries = 1");

    assert_eq!(sandbox.cli(&["run", "--job", "job.toml", "a", "b"]).stdout, b"a\nb\n");
    assert_eq!(sandbox.cli(&["run", "--job", "bare.toml", "echo $item", "a"]).stdout, b"a\n");
}

#[test]
fn a_flag_turns_a_jobs_worktree_off_and_a_second_command_is_no_item() {
    let sandbox = Sandbox::new();
    sandbox.write("job.toml", "command = 'echo $item'\nworktree = true");

    assert_eq!(sandbox.cli(&["run", "--job", "job.toml", "--worktree=false", "a"]).stdout, b"a\n");
    let output = sandbox.cli(&["run", "--job", "job.toml", "--worktree=false", "wc $item", "a"]);
    assert_has(&String::from_utf8_lossy(&output.stderr), "would be taken for an item");
}

#[test]
fn a_bad_job_is_refused_by_its_fault_and_runs_nothing() {
    let sandbox = Sandbox::new();
    for (rest, cause) in [
        ("retrys = 2", "there is no option `retrys`"),
        ("program = 'sh'", "there is no option `program`"),
        ("retries = 'many'", "`retries` must be a whole number"),
        ("retries = ", "line 2"),
        ("judge = 'Is good'", "`judge` is for an agent"),
    ] {
        sandbox.write("job.toml", format!("command = 'touch ran'\n{rest}"));

        let output = sandbox.cli(&["run", "--job", "job.toml", "a"]);

        assert_has(&String::from_utf8_lossy(&output.stderr), cause);
        assert!(output.status.code() == Some(2) && !sandbox.path("ran").exists());
    }
    assert_has(&String::from_utf8_lossy(&sandbox.cli(&["run", "--job", "gone.toml", "a"]).stderr), "gone.toml");
}
