//! The `command` adapter's settings `answer` and `rate_limit`.

use crate::support::{Run, Sandbox, Server, assert_has, json};

fn server(settings: &str, script: &str) -> Server {
    let agent = format!("[agents.any]\nadapter = 'command'\nprogram = 'any'\n[agents.any.settings]\n{settings}");
    Sandbox::new().config(agent).script("any", script).server()
}

/// The CLI prints each item.
fn printing(settings: &str, items: &[&str]) -> Run {
    server(settings, "cat").agent("any", "{{item}}", items, json!({}))
}

#[test]
fn the_answer_is_in_the_last_line_that_has_the_path() {
    let run = printing(
        "answer = 'said.0.text'",
        &[
            "{\"said\": [{\"text\": \"first\"}]}\n{\"said\": [{\"text\": \"last\"}]}\n{\"said\": null}\n{\"bye\": 1}",
            "{\"said\": [{\"text\": {\"price\": 1.50}}]}",
            "{\n  \"said\": [\n    {\"text\": \"over many lines\"}\n  ]\n}",
        ],
    );
    run.assert_all_ok();
    let outputs = run.column("output");
    assert_eq!(
        outputs.iter().map(|it| it.trim_end()).collect::<Vec<_>>(),
        ["last", "{\"price\": 1.50}", "over many lines"]
    );
}

#[test]
fn the_answer_is_in_a_whole_value_at_the_top() {
    let good = [
        "{\"result\": \"draft\"}\n {\"result\": \"final\"}",
        "{\n\"items\": [\n{\"result\": \"inner ]\\\"\"}\n],\n\"result\": \"final\"\n}",
        "\u{feff}{\"result\": \"final\"}",
        "[==== a bar\n{\"result\": \"final\"}\n[INFO] {done",
    ];
    let run = printing("answer = 'result'", &good);
    assert!(run.column("output").iter().all(|it| it.trim_end() == "final"), "{:?}", run.column("output"));

    let cut = [
        "{\"result\": \"draft\"}\n{\"result\": \"fin",
        "{\"result\": \"draft\"}\n{\"all\": [\n{\"result\": \"inner\"}",
    ];
    assert_eq!(printing("answer = 'result'", &cut).statuses(), ["failed"; 2]);
}

#[test]
fn an_item_needs_both_the_answer_and_exit_0() {
    let missing = printing("answer = 'result'", &["{\"other\": 1}"]);
    assert_has(&missing.column("error")[0], "printed no JSON with `result`");

    let script = r#"echo '{"result": "half"}'; echo '{"error": {"message": "it broke"}}'; exit 1"#;
    let failed = server("answer = 'result'", script).agent("any", "{{item}}", ["a"], json!({}));
    assert_has(&failed.column("error")[0], "it broke");
}

#[test]
fn the_schema_is_asked_for_and_holds_for_the_answer() {
    let mut server = server("answer = 'result'", r#"cat >sent; echo '{"result": "{\"n\": 1}"}'"#);
    let schema = json!({"type": "object", "required": ["n"]}).to_string();
    let run = server.agent("any", "{{item}}", ["a"], json!({"output_schema": schema}));
    assert_eq!(run.item(1)["answer"], json!({"n": 1}));
    assert_eq!(server.sandbox.read("sent").matches(&schema).count(), 1);
}

#[test]
fn a_rate_limit_is_a_failure_that_matches_and_nothing_else() {
    let script = "read -r item; echo \"$item\"; [ \"$item\" = 'Slow down' ]";
    let mut server = server("rate_limit = '(?i)^slow down'", script);

    let run = server.agent("any", "{{item}}", ["Slow down", "no quota or api key"], json!({}));
    assert_eq!(run.column("status"), ["ok", "failed"]);

    let run = server.agent("any", "{{item}}", ["SLOW DOWN, and try again in 2 hours"], json!({}));
    assert_eq!((&run["stop_reason"], run.count("pending")), (&json!("rate_limit"), 1));
}

#[test]
fn a_bad_setting_is_refused_before_anything_starts() {
    for (settings, reason) in [
        ("answer = 'a..b'", "answer is not a dotted path"),
        ("rate_limit = '('", "rate_limit is not a regular expression"),
        ("rate_limit = '429|'", "rate_limit matches any failure"),
    ] {
        let mut server = server(settings, "");
        let call = json!({"list_id": server.list(["a"]), "agent": "any", "prompt": "{{item}}"});
        assert_has(&server.error("run_agent_across_list", call), reason);
    }
}

#[test]
fn with_neither_setting_stdout_keeps_its_exact_bytes() {
    let mut server = server("", r"printf 'a\r\nb'");
    assert_eq!(server.agent("any", "{{item}}", ["a"], json!({})).stdouts(), ["a\r\nb"]);
}
