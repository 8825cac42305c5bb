use super::{order, project};
use crate::support::{Sandbox, assert_has, json};

#[test]
fn a_judge_sees_the_work_sends_it_back_and_then_passes_it() {
    let body = "case $me in
        critic) grep -q mended a && verdict true 'Now it is.' || verdict false 'Mend it.';;
        *) case $item in *'Mend it.'*) echo mended;; *) echo rough;; esac >>a; answer 'I did it.';;
    esac";
    let mut server = project().fake_crew(body, "").server();
    let options = json!({"worktree": true, "retries": 1, "judge": "{{item}} is mended", "judge_agent": "critic:wise"});

    let run = server.agent("cheap", "Edit {{item}}", ["a"], options);

    run.assert_all_ok();
    assert_eq!([run.column("output"), run.column("agent")], [["I did it."], ["cheap"]]);
    assert_eq!((&run.item(1)["judge_reason"], &run["usage"]["cost_usd"]), (&json!("Now it is."), &json!(0.6)));
    let turns = server.sandbox.take_turns();
    assert_eq!(order(&turns), "cheap1 critic1 cheap1 critic1");
    for part in ["a is mended", "<task>\nEdit a\n</task>", "<answer>\nI did it.\n</answer>", " a\n+rough\n+mended\n"] {
        assert_has(&turns[3].prompt, part);
    }
    assert!(turns[2].args.contains("--resume") && !turns[3].args.contains("--resume"), "{turns:?}");
    assert!(turns[3].args.contains("Read,Grep,Glob") && turns[3].args.contains("wise"), "{:?}", turns[3]);
}

#[test]
fn a_refusal_with_no_retry_left_fails_the_item_with_the_reason() {
    let body = "case $item in Judge*) verdict false 'It is empty.';; *) answer done;; esac";
    let mut server = Sandbox::new().fake_crew(body, "").server();

    let run = server.agent("cheap", "{{item}}", ["a", "b"], json!({"judge": "Is good", "check": "[ $item = a ]"}));

    assert_eq!(run.statuses(), ["failed", "failed"]);
    assert_has(&run.column("error")[0], "It is empty.");
    assert_eq!(server.sandbox.take_turns().len(), 3, "work that fails its check is not judged");
}

#[test]
fn a_judge_that_cannot_answer_passes_nothing_and_only_the_judging_is_repeated() {
    for trouble in ["answer 'Looks good to me'", r#"answer '{\"pass\":\"yes\",\"reason\":\"\"}'"#, "exit 3"] {
        let body = format!("case $me in cheap) answer done;; dear) verdict true Fine.;; *) {trouble};; esac");
        let mut server = Sandbox::new().fake_crew(&body, "").server();

        let run = server.agent(
            "cheap",
            "{{item}}",
            ["a"],
            json!({"judge": "Is good", "judge_agent": "critic", "retries": 3}),
        );

        assert_eq!(run.statuses(), ["failed"]);
        assert_has(&run.column("error")[0], "not judged");
        server.resume(&run, json!({"retry_failed": true, "judge_agent": "dear"})).assert_all_ok();
        assert_eq!(order(&server.sandbox.take_turns()), "cheap1 critic1 critic1 dear1");
    }
}

#[test]
fn after_a_kill_in_the_judging_the_work_is_not_paid_for_again() {
    let body =
        "case $me in cheap) echo edit >>a; answer done;; *) [ -e $HOME/go ] || { echo >$HOME/judging; sleep 600; }
        grep -q edit a && verdict true Fine.;; esac";
    let sandbox = project().fake_crew(body, "");
    let mut server = sandbox.server();
    let options = json!({"worktree": true, "judge": "Is good", "judge_agent": "critic", "wait_seconds": 0});
    let run = server.agent("cheap", "{{item}}", ["a"], options);
    sandbox.until_lines("../home/judging", 1);

    sandbox.kill_all(&["par5-mcp", "par5-owner"]);
    sandbox.write("../home/go", "");

    let mut server = sandbox.server();
    assert_eq!(server.finish(run.id()).count("ok"), 0);
    server.resume(&run, json!({})).assert_all_ok();
    assert_eq!(order(&sandbox.take_turns()), "cheap1 critic1 critic1");
}

#[test]
fn a_judge_that_is_not_signed_in_stops_the_run_and_the_answer_is_kept() {
    let mut server = Sandbox::new().fake_crew("[ $me = cheap ] && answer done || refuse 401", "").server();
    let options = json!({"judge": "Is good", "judge_agent": "critic", "concurrency": 1});

    let run = server.agent("cheap", "{{item}}", ["a", "b", "c"], options);

    assert_eq!((&run["stop_reason"], run.count("ok"), run.count("failed")), (&json!("auth"), 0, 0));
    assert_has(run["message"].as_str().unwrap(), "critic");
    assert_eq!(order(&server.sandbox.take_turns()), "cheap1 critic1");
}
