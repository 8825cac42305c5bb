//! Structured answers, from the agent's mouth to replies and exports.

use crate::support::{Sandbox, Server, assert_has, json};

/// An agent that answers with this text.
fn parrot(answer: &str) -> Server {
    let config = "[agents.parrot]\nadapter = 'command'\nprogram = 'parrot'\nargs = []";
    let sandbox = Sandbox::new().script("parrot", "echo >> started; cat answer").config(config);
    sandbox.write("answer", answer);
    sandbox.server()
}

#[test]
fn an_answer_that_was_cut_short_fails() {
    let mut server = parrot(r#"{"name":"app","deps":[{"name":"left"},{"name":"rig"#);
    let run =
        server.agent("parrot", "{{item}}", ["a"], json!({"output_schema": {"type": "object", "required": ["name"]}}));
    assert_eq!(run.statuses(), ["failed"]);
    assert_has(&run.column("error")[0], "cut short");
}

#[test]
fn a_schema_that_would_check_nothing_is_refused_before_anything_is_spent() {
    let mut server = parrot("{}");
    let call = json!({"list_id": server.list(["a"]), "agent": "parrot", "prompt": "{{item}}", "output_schema": {"verdict": "string"}});
    assert_has(&server.error("run_agent_across_list", call), "has `verdict`, which is no keyword");
    assert_eq!(server.sandbox.starts(), 0);
}

#[test]
fn numbers_keep_their_digits_in_replies_and_exports() {
    let mut server = parrot(r#"So: { "id": 123456789012345678901234, "in": [0.10000000000000000001, 1.50] }"#);
    let exact = r#""answer":{"id":123456789012345678901234,"in":[0.10000000000000000001,1.50]}"#;
    let run = server.agent("parrot", "{{item}}", ["a"], json!({"output_schema": {"type": "object"}}));
    let printed = |args: &[&str]| String::from_utf8(server.sandbox.cli(args).stdout).unwrap();
    assert_has(&printed(&["export", run.id()]), exact);
    assert_has(&printed(&["show", run.id(), "--json"]), exact);
    let csv = printed(&["export", run.id(), "--format", "csv"]);
    assert_has(&csv, r#",123456789012345678901234,"[0.10000000000000000001,1.50]","#);

    // On the wire, since the tests' own client would round them.
    let opening =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let get = json!({"name": "get_run", "arguments": {"run_id": run.id(), "format": "json"}});
    let requests = [("initialize", opening), ("tools/call", get)].map(|(method, params)| {
        format!("{}\n", json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}))
    });
    server.sandbox.write("requests", requests.concat());
    let wait = "until grep -qs structuredContent wire; do sleep 0.02; done";
    let wire = server.sandbox.sh(&format!("{{ cat requests; {wait}; }} | {} > wire; cat wire", crate::support::BINARY));
    assert_has(wire.split_once("structuredContent").unwrap().1, exact);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads Linux's /proc")]
fn a_wrong_answer_to_a_recursive_schema_fails_cheaply() {
    let node = |kind| json!({"type": "object", "properties": {"kind": {"pattern": kind}, "child": {"$ref": "#"}}});
    let schema = json!({"anyOf": (["a", "b", "c", "d"].map(node))});
    for depth in [9, 100] {
        let mut server = parrot(&format!("{}7{}", r#"{"kind":"abcd","child":"#.repeat(depth), "}".repeat(depth)));
        let run = server.agent("parrot", "{{item}}", ["a"], json!({"output_schema": schema}));
        assert_has(&run.column("error")[0], "`anyOf`");
        assert!(server.peak_memory() < 400);
    }
}
