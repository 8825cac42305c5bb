//! The MCP surface: both handshakes, the tool list, arguments, progress and cancellation.

use crate::support::{BINARY, Sandbox, Server, Value, assert_has, json, merged, numbers, until};

fn tool<'a>(tools: &'a [Value], name: &str) -> Option<&'a Value> {
    tools.iter().find(|tool| tool["name"] == name)
}

fn modern(params: Value) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "codex-mcp-client", "version": "1"},
    });
    merged(params, json!({"_meta": meta}))
}

#[test]
fn a_client_may_open_with_discover() {
    let sandbox = Sandbox::new();
    let mut server = Server::spawn(&sandbox, sandbox.command(BINARY));
    assert_has(&server.request("server/discover", modern(json!({}))).to_string(), "par5-mcp");
    let mut call = |name: &str, arguments: Value| {
        let result = server.request("tools/call", modern(json!({"name": name, "arguments": arguments})));
        result["content"][0]["text"].as_str().unwrap().to_owned()
    };
    let list = call("create_list", json!({"items": ["a"]})).split('"').nth(1).unwrap().to_owned();
    let reply = call("run_shell_across_list", json!({"list_id": list, "command": "sleep 600", "wait_seconds": 0}));
    assert_has(&reply, "wait_seconds=280");
}

#[test]
fn a_modern_client_that_listens_hears_of_new_tools() {
    let sandbox = Sandbox::new();
    let mut server = Server::spawn(&sandbox, sandbox.command(BINARY));
    server.request("tools/list", modern(json!({})));
    server.send("subscriptions/listen", modern(json!({"notifications": {"toolsListChanged": true}})));
    server.receive_where(|message| message["method"] == "notifications/subscriptions/acknowledged");
    sandbox.config("[agents.extra]\nadapter = 'command'");
    server.request("tools/call", modern(json!({"name": "list_all_lists"})));
    server.receive_where(|message| message["method"] == "notifications/tools/list_changed");
}

#[test]
fn the_predecessors_tools_keep_their_arguments() {
    let tools = Server::start().tools();
    let contract = [
        ("create_list", vec!["items"]),
        ("create_list_from_shell", vec!["command"]),
        ("get_list", vec!["list_id"]),
        ("update_list", vec!["list_id", "items"]),
        ("delete_list", vec!["list_id"]),
        ("list_all_lists", vec![]),
        ("run_shell_across_list", vec!["list_id", "command"]),
        ("run_agent_across_list", vec!["list_id", "agent", "prompt"]),
    ];
    for (name, required) in contract {
        assert_eq!(tool(&tools, name).unwrap()["inputSchema"]["required"], json!(required), "{name}");
    }
    let properties = &tool(&tools, "run_agent_across_list").unwrap()["inputSchema"]["properties"];
    assert_eq!(properties["agent"]["enum"], json!(["claude", "gemini", "codex", "opencode"]));
    assert_eq!(properties["model"]["type"], "string");
    assert!(properties["launcher"].is_null());
}

#[test]
fn the_tool_list_is_small_flat_annotated_and_documented() {
    let tools = Sandbox::new().config("[launchers.jail]\nprefix = ['env']").server().tools();
    let size = json!({"tools": tools}).to_string().len();
    assert!(size < 18_000, "{size}");
    let manual = include_str!("../../docs/tools.md");
    for tool in &tools {
        assert!(tool["annotations"]["readOnlyHint"].is_boolean(), "{tool}");
        assert_has(manual, &format!("`{}`", tool["name"].as_str().unwrap()));
        for (name, schema) in tool["inputSchema"]["properties"].as_object().unwrap() {
            let is_plain = |key: &String| ["type", "description", "enum", "items"].contains(&key.as_str());
            assert!(schema["type"].is_string() && schema.as_object().unwrap().keys().all(is_plain), "{schema}");
            assert_has(manual, &format!("`{name}`"));
        }
    }
}

#[test]
fn with_every_agent_disabled_the_agent_tool_is_absent() {
    let sandbox = Sandbox::new().env("PAR5_DISABLE_CLAUDE", "0").env("PAR5_DISABLE_GEMINI", "false");
    let tools = sandbox.clone().env("PAR5_DISABLE_CODEX", "").server().tools();
    let agents = &tool(&tools, "run_agent_across_list").unwrap()["inputSchema"]["properties"]["agent"]["enum"];
    assert_eq!(*agents, json!(["codex", "opencode"]));
    let tools = sandbox.env("PAR5_DISABLE_CODEX", "1").config("[agents.opencode]\nenabled = false").server().tools();
    assert!(tool(&tools, "run_agent_across_list").is_none() && tool(&tools, "run_shell_across_list").is_some());
}

#[test]
fn bad_calls_are_error_results_that_name_the_fix() {
    let mut server = Server::start();
    let list = server.list(["a"]);
    assert_has(&server.error("nope", json!({})), "create_list");
    assert_has(&server.error("create_list", json!({"items": [1]})), "`items` must be an array of strings");
    assert_has(&server.error("get_list", json!({})), "`list_id` is missing");
    assert_has(&server.error("get_list", json!({"list_id": "no-such-list"})), "\"no-such-list\"");
    assert_has(&server.error("get_run", json!({"run_id": "abc"})), "list_runs");
    for (options, message) in [
        (json!({"concurrency": 1025}), "from 1 to 1024"),
        (json!({"timeout_seconds": -1}), "0 or more"),
        (json!({"cwd": "missing"}), "Give another cwd"),
        (json!({"launcher": "far"}), "[launchers.far]"),
        (json!({"command": " "}), "the command is empty"),
    ] {
        let arguments = merged(json!({"list_id": list, "command": "touch ran"}), options);
        assert_has(&server.error("run_shell_across_list", arguments), message);
    }
    assert!(!server.sandbox.path("ran").exists());
    assert_eq!(server.json("list_runs", json!({"all": true}))["runs"], json!([]));
}

#[test]
fn loose_arguments_work_and_unknown_ones_are_pointed_out() {
    let mut server = Server::start();
    let list = server.list(["a"]);
    server.write("this is not JSON\n");
    let loose = json!({"list_id": list, "command": "true", "concurrency": "2", "cwd": null, "check": ""});
    let the_clients = json!({"_trace": 1, "wait_for_previous": true});
    let reply = server.text("run_shell_across_list", merged(loose, the_clients.clone()));
    assert!(reply.starts_with("Completed 1 command") && !reply.contains("Ignored"), "{reply}");
    let reply = server.text("get_list", merged(json!({"list_id": list, "page": 2}), the_clients));
    assert!(reply.ends_with("Ignored unknown arguments: `page`."), "{reply}");
}

#[test]
fn a_tool_that_runs_or_merges_refuses_any_unknown_argument() {
    let sandbox = Sandbox::new().fake_claude("begin; answer done");
    let mut server = sandbox.server();
    let list = server.list(["a", "b"]);
    let agent = json!({"list_id": list, "agent": "claude", "prompt": "{{item}}"});
    let pilot = server.run("run_agent_across_list", merged(agent.clone(), json!({"max_items": 1})));
    for (tool, call, unknown, known) in [
        ("run_agent_across_list", agent, "sandbox", "access"),
        ("run_shell_across_list", json!({"list_id": list, "command": "echo >> started"}), "limit", "max_items"),
        ("create_list_from_shell", json!({"command": "echo >> started"}), "working_directory", "cwd"),
        ("resume_run", json!({"run_id": pilot.id()}), "dry_run", "retry_failed"),
        ("merge_run", json!({"run_id": pilot.id()}), "preview", "dry_run"),
    ] {
        let error = server.error(tool, merged(call, json!({unknown: true})));
        assert_has(&error, &format!("{tool} has no `{unknown}`, so nothing was done. Its arguments are "));
        assert_has(&error, known);
    }
    assert_eq!(sandbox.starts(), 1);
}

#[test]
fn json_comes_as_text_and_as_structured_content_and_text_comes_alone() {
    let mut server = Server::start();
    let run = server.shell("true", ["a"]);
    let result = server.call("get_run", json!({"run_id": run.id(), "format": "json"}));
    assert_eq!(result["structuredContent"], run.0);
    assert!(server.call("get_run", json!({"run_id": run.id()}))["structuredContent"].is_null());
}

#[test]
fn calls_sent_just_before_the_end_of_stdin_are_answered() {
    let mut server = Server::start();
    server.write(r#"{"jsonrpc":"2.0","id":99,"method":"tools/list"}"#);
    server.close_stdin();
    assert!(server.receive(99)["tools"].is_array());
    assert!(server.exit_status().success());
    assert!(Sandbox::new().cli(&[]).status.success());
}

#[test]
fn progress_rises_and_names_the_run() {
    let mut server = Server::start();
    let list = server.list(numbers(3));
    let command = "until [ -e go$item ]; do sleep 0.02; done";
    let arguments = json!({"list_id": list, "command": command});
    let id = server.send(
        "tools/call",
        json!({"name": "run_shell_across_list", "arguments": arguments, "_meta": {"progressToken": 7}}),
    );
    let next =
        |server: &mut Server| server.receive_where(|it| it["method"] == "notifications/progress")["params"].take();
    let first = next(&mut server);
    assert_eq!((&first["progressToken"], &first["progress"], &first["total"]), (&json!(7), &json!(0.0), &json!(3.0)));
    assert_has(first["message"].as_str().unwrap(), "Run ");
    assert_eq!(next(&mut server)["progress"], 0.5, "a heartbeat, with nothing ended");
    server.sandbox.write("go1", "");
    assert_eq!(next(&mut server)["progress"], 1.0);
    server.sandbox.write("go2", "");
    server.sandbox.write("go3", "");
    assert_has(&server.receive(id).to_string(), "Completed 3");
}

#[test]
fn cancelling_the_starting_call_cancels_the_run_and_no_other_cancel_does() {
    let mut server = Server::start();
    let list = server.list(numbers(3));
    let arguments = json!({"list_id": list, "command": "echo >> started; sleep 600", "concurrency": 1});
    let answered = server
        .send_call("run_shell_across_list", merged(arguments.clone(), json!({"wait_seconds": 0, "format": "json"})));
    let kept = server.receive(answered)["structuredContent"]["run_id"].take();
    let waiting = server.send_call("get_run", json!({"run_id": kept, "wait_seconds": 50}));
    let starting = server.send_call("run_shell_across_list", arguments);
    server.sandbox.until_lines("started", 2);
    for id in [answered, waiting, starting] {
        server.notify("notifications/cancelled", json!({"requestId": id}));
    }
    until("the second run is cancelled", || {
        server.json("list_runs", json!({}))["runs"][0]["stop_reason"] == "cancelled"
    });
    assert_eq!(server.get(kept.as_str().unwrap())["state"], "running");
}

/// With the client's minute scaled down to the server's longest wait.
#[test]
fn an_item_that_outlasts_the_wait_is_fetched_by_the_call_that_the_reply_gives() {
    let mut server = Sandbox::new().env("PAR5_WAIT_SECONDS", "0.2").server();
    let list = server.list(["slow"]);
    let command = "until [ -e go ]; do sleep 0.02; done; echo result";
    let reply =
        server.text("run_shell_across_list", json!({"list_id": list, "command": command, "wait_seconds": 9999}));
    let id = server.json("list_runs", json!({}))["runs"][0]["run_id"].as_str().unwrap()[..8].to_owned();
    assert!(reply.starts_with("Still running"), "{reply}");
    assert_has(&reply, &format!("get_run(run_id=\"{id}\", wait_seconds=0.2)"));
    server.sandbox.write("go", "");
    until("it ends", || server.text("get_run", json!({"run_id": id, "wait_seconds": 0.2})).contains("ok: result"));
}

#[test]
fn the_longest_wait_follows_the_client() {
    let sandbox = Sandbox::new();
    for (client, seconds) in [("opencode", 50), ("gemini-cli-mcp-client", 570), ("claude-code", 3600)] {
        let mut server = Server::spawn(&sandbox, sandbox.command(BINARY)).initialize(client);
        let run = server.shell_with("sleep 600", ["a"], json!({"wait_seconds": 0}));
        assert_has(&server.summary(&run), &format!("wait_seconds={seconds})"));
    }
}
