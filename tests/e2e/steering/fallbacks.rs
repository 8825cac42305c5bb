use super::{order, project};
use crate::support::{Sandbox, assert_has, json, numbers};

#[test]
fn the_dear_agent_gets_only_what_the_cheap_one_fails_and_starts_from_the_base() {
    let mut server = project().fake_crew("echo $me >>${item%%[!ab]*}; answer done", "").server();
    let check = "[ $item = a ] || grep -q dear $item || { echo too cheap; false; }";
    let options = json!({"worktree": true, "concurrency": 1, "check": check, "retries": 1, "fallback": ["dear:big"]});

    let run = server.agent("cheap", "{{item}}", ["a", "b"], options);

    run.assert_all_ok();
    assert_eq!([run.column("agent"), run.column("model")], [["cheap", "dear"], ["", "big"]]);
    let turns = server.sandbox.take_turns();
    assert_eq!(order(&turns), "cheap1 cheap2 cheap2 dear2");
    assert!(turns[3].prompt.contains("too cheap") && !turns[3].args.contains("--resume"), "{:?}", turns[3]);
    assert_has(&server.summary(&run), "  cheap: 1 ok; 330 tokens, $0.75\n  dear:big: 1 ok; 110 tokens, $0.25");
    server.run("merge_run", json!({"run_id": run.id()}));
    assert_eq!([server.sandbox.read("a"), server.sandbox.read("b")], ["a\ncheap\n", "b\ndear\n"]);
}

#[test]
fn an_agent_that_cannot_go_on_leaves_all_its_items_to_the_next() {
    for (trouble, most) in [("refuse 401", 1), ("retrying 429 7200000; sleep 600", 1), ("echo gone >&2; exit 3", 3)] {
        let mut server =
            Sandbox::new().fake_crew(&format!("[ $me = cheap ] || {{ answer fine; exit; }}; {trouble}"), "").server();

        let run = server.agent("cheap", "{{item}}", numbers(6), json!({"concurrency": 1, "fallback": ["dear"]}));

        run.assert_all_ok();
        assert_eq!(run.column("agent"), ["dear"; 6]);
        let turns = server.sandbox.take_turns();
        assert_eq!(turns.len(), 6 + most, "{trouble}: {}", order(&turns));
        assert_has(&server.summary(&run), "cheap gave way to the next agent");
    }
}

#[test]
fn the_run_halts_when_no_agent_is_left_and_no_item_is_blamed() {
    let mut server = Sandbox::new().fake_crew("refuse 401", "").server();

    let run = server.agent("cheap", "{{item}}", numbers(5), json!({"concurrency": 1, "fallback": ["dear"]}));

    assert_eq!((&run["stop_reason"], run.count("pending")), (&json!("auth"), 5));
    assert_eq!(server.sandbox.take_turns().len(), 2);
}

#[test]
fn the_calls_cap_covers_every_agent_and_a_ceiling_only_its_own() {
    let options = json!({"concurrency": 1, "check": "[ $(cat by) = dear ]", "fallback": ["dear"]});
    let mut server = Sandbox::new().fake_crew("echo $me >by; answer fine", "dear.max_cost_usd = 1").server();

    let run =
        server.agent("cheap", "{{item}}", numbers(9), crate::support::merged(options, json!({"max_cost_usd": 1})));
    assert_eq!((&run["stop_reason"], &run["usage"]["cost_usd"], run.count("ok")), (&json!("budget"), &json!(1.0), 2));

    let run = server.resume(&run, json!({"max_cost_usd": 100}));
    assert_eq!((&run["stop_reason"], run.count("ok"), run.count("failed")), (&json!("budget"), 4, 0));
    assert_eq!(run["agents"][1]["usage"]["cost_usd"], 1.0);
}

#[test]
fn a_bad_name_is_refused_before_anything_is_paid_for() {
    let mut server = Sandbox::new().fake_crew("answer fine", "").server();
    for (options, cause) in [
        (json!({"fallback": ["dear", "deer:big"]}), "in fallback"),
        (json!({"fallback": [":big"]}), "in fallback"),
        (json!({"judge": "Is good", "judge_agent": "nobody"}), "in judge_agent"),
        (json!({"judge_agent": "critic"}), "judge_agent needs judge"),
        (json!({"judge": "{{item.nothing}}"}), "in judge"),
    ] {
        assert_has(&server.refusal(options), cause);
    }
}
