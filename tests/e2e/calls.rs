//! Calls that are odd, too large or given up on, and a server that a desktop client started.

use crate::support::{BINARY, Sandbox, Server, Value, assert_has, json, merged, numbers, until};

/// With the id last, as the TypeScript SDK writes it.
fn refusal(server: &mut Server, items: &str) -> String {
    let params = format!(r#"{{"name":"create_list","arguments":{{"id":1,"items":{items}}}}}"#);
    server.write(&format!("{{\"method\":\"tools/call\",\"params\":{params},\"jsonrpc\":\"2.0\",\"id\":\"a,}}\"}}\n"));
    server.receive_where(|message| message["id"] == "a,}")["error"]["message"].as_str().unwrap().to_owned()
}

#[test]
fn every_request_is_answered_with_its_id() {
    let mut server = Server::start();
    let deep = "[".repeat(200) + &"]".repeat(200);
    for items in [r#"["cut \ud83d"]"#, "[1e999]", &deep, "[NaN]", "[\"a\tb\"]", r#"["a",]"#] {
        assert_has(&refusal(&mut server, items), "the request cannot be read");
    }
    for (id, rest) in [
        (json!(70), r#""jsonrpc":"2.0","method":"tools/call","params":7"#),
        (json!(71), r#""jsonrpc":"2.0","method":"tools/call","params":{"name":"get_list","arguments":[]}"#),
        (json!(72), r#""jsonrpc":"1.0","method":"ping""#),
        (json!(73), r#""jsonrpc":"2.0""#),
        (json!(74), r#""jsonrpc":"2.0","method":"no/such""#),
        (json!(7.5), r#""jsonrpc":"2.0","method":"ping""#),
    ] {
        server.write(&format!("{{\"id\":{id},{rest}}}\n"));
        assert!(server.receive_where(|message| message["id"] == id)["error"].is_object(), "{rest}");
    }
    server.write("[{\"jsonrpc\":\"2.0\",\"id\":80,\"method\":\"ping\"}]\n");
    assert_has(&server.receive_where(|message| message[0]["id"] == 80).to_string(), "no batches");
    assert_eq!(server.text("list_all_lists", json!({})), "No lists yet.");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads Linux's /proc")]
fn what_is_past_a_limit_is_refused_in_little_memory() {
    let mut server = Sandbox::new().fake_claude("begin; answer done").server();
    assert_has(&refusal(&mut server, &format!("[{}\"\"]", "\"a\",".repeat(10_000_000))), "1,000,000 items");
    let list = server.list(["a"]);
    let shell = json!({"list_id": list, "command": "true"});
    let agent = json!({"list_id": list, "agent": "claude", "prompt": "{{item}}"});
    for (tool, call, name) in [
        ("run_shell_across_list", &shell, "command"),
        ("run_shell_across_list", &shell, "check"),
        ("run_agent_across_list", &agent, "prompt"),
        ("run_agent_across_list", &agent, "output_schema"),
        ("create_list", &json!({}), "items"),
    ] {
        let error = server.error(tool, merged(call.clone(), json!({name: "x".repeat(5_000_000)})));
        assert_has(&error, &format!("`{name}` has 5000000 bytes, and the limit is "));
    }
    assert!(server.peak_memory() < 150);

    let output = server.sandbox.cli(&["--config", "/dev/zero", "run", "true", "a"]);
    assert_has(&String::from_utf8_lossy(&output.stderr), "over the limit of 1 MiB");
    assert_has(&server.text("create_list", json!({"items": numbers(1_000_000)})), "1000000 items");
}

#[test]
fn a_clients_timeout_is_no_cancel() {
    let mut server = Server::start();
    let call =
        json!({"list_id": server.list(["a"]), "command": "echo >> started; until [ -e go ]; do sleep 0.02; done"});
    let (timed_out, cancelled) = ("MCP error -32001: Request timed out", "The user pressed Esc");
    for (count, reason) in [(1, timed_out), (2, "request timeout"), (3, cancelled)] {
        let id = server.send_call("run_shell_across_list", call.clone());
        server.sandbox.until_lines("started", count);
        server.notify("notifications/cancelled", json!({"requestId": id, "reason": reason}));
    }
    until("the last is cancelled", || server.json("list_runs", json!({}))["runs"][0]["stop_reason"] == "cancelled");
    server.sandbox.write("go", "");
    for run in &server.json("list_runs", json!({}))["runs"].as_array().unwrap()[1..] {
        server.finish(run["run_id"].as_str().unwrap()).assert_all_ok();
    }
}

#[test]
fn a_call_returns_before_the_timeout_that_the_clients_variable_sets() {
    let sandbox = Sandbox::new().env("MCP_TOOL_TIMEOUT", "1000");
    let start = |client| Server::spawn(&sandbox, sandbox.command(BINARY)).initialize(client);
    let mut server = start("claude-code");
    let call = json!({"list_id": server.list(["a"]), "command": "sleep 600"});
    assert_has(&server.text("run_shell_across_list", call), "wait_seconds=0.75)");
    assert_has(&server.error("create_list_from_shell", json!({"command": "sleep 40"})), "was stopped");

    let mut other = start("codex-mcp-client");
    let run = other.shell_with("sleep 600", ["a"], json!({"wait_seconds": 0}));
    assert_has(&other.summary(&run), "wait_seconds=280)");
}

#[test]
fn a_merges_progress_has_no_total() {
    let mut server = Server::start();
    server.sandbox.sh("git init -q; git -c user.name=t -c user.email=t@t commit -q --allow-empty -m start");
    let run = server.shell_with("touch $item", ["a"], json!({"worktree": true}));
    let go = server.sandbox.root.join("go");
    let arguments = json!({"run_id": run.id(), "check": format!("until [ -e {} ]; do sleep 0.02; done", go.display())});
    let id =
        server.send("tools/call", json!({"name": "merge_run", "arguments": arguments, "_meta": {"progressToken": 7}}));
    let update = server.receive_where(|message| message["params"]["progress"] == 1.5);
    assert_eq!(update["params"]["total"], Value::Null);
    std::fs::write(go, "").unwrap();
    assert_has(&server.receive(id).to_string(), "Merged");
}

#[test]
fn a_costly_pattern_is_refused_and_a_long_line_has_one_start_and_one_end() {
    let mut server = Server::start();
    let letters = |length| std::iter::repeat_with(fastrand::lowercase).take(length).collect::<String>();
    fastrand::seed(1);
    server.sandbox.write("line", format!("<{}>{}.", letters(200_000), letters(3_000_000)));
    let run = server.shell("cat $item", ["line"]);
    let search = |pattern| json!({"run_id": run.id(), "match": pattern});
    assert_has(&server.error("get_run", search("[a-m].{1000}[!~]")), "`match` is too slow");
    for (pattern, count) in [("^<[a-z]+>", 1), (r"\.$", 1), ("^[a-z]", 0), ("[a-z]$", 0)] {
        assert_eq!(server.json("get_run", search(pattern))["items"].as_array().unwrap().len(), count, "{pattern}");
    }
}

#[test]
fn runs_are_listed_a_page_at_a_time() {
    let mut server = Server::start();
    let ids: Vec<_> = (0..3).map(|_| server.shell("true", ["a"]).id().to_owned()).collect();
    let page = server.json("list_runs", json!({"offset": 1, "limit": 1}));
    assert_eq!(page["runs"].as_array().unwrap().len(), 1);
    assert_eq!(
        [&page["runs"][0]["run_id"], &page["total"], &page["next_offset"]],
        [&json!(ids[1]), &json!(3), &json!(2)]
    );
    assert!(server.text("list_runs", json!({"limit": 2})).ends_with("\n1 older: list_runs(offset=2)"));
    assert_has(&server.text("list_runs", json!({"offset": 2})), &ids[0][..8]);

    let original = server.sandbox.record(&ids[0]);
    for number in 0..120 {
        let id = format!("{number:08}{}", &ids[0][8..]);
        let copy = server.sandbox.record(&id);
        let (from, to) = (original.display(), copy.display());
        server.sandbox.sh(&format!("cp -R {from} {to}; sed s/{}/{id}/ {from}/run.json > {to}/run.json", ids[0]));
    }
    assert_eq!(server.json("list_runs", json!({"limit": 500}))["next_offset"], 100);
}

fn started_in(sandbox: &Sandbox, folder: &str) -> Server {
    let mut command = sandbox.command(BINARY);
    command.current_dir(sandbox.root.join(folder));
    Server::spawn(sandbox, command).initialize("test")
}

#[test]
fn a_server_started_in_no_project_works_in_the_one_that_the_client_names() {
    let sandbox = Sandbox::new();
    sandbox.write("a,b/file", "");
    let project = sandbox.path("a,b").display().to_string();
    for (name, value) in
        [("CLAUDE_PROJECT_DIR", project.clone()), ("WORKSPACE_FOLDER_PATHS", format!("{project},/tmp"))]
    {
        let sandbox = sandbox.clone().env(name, value);
        for (folder, meant) in [("home", &project), ("/", &project), ("work", &sandbox.work().display().to_string())] {
            assert_eq!(started_in(&sandbox, folder).shell("pwd", ["a"]).column("output"), [meant.as_str()]);
        }
    }
}

#[test]
fn with_no_project_an_agent_that_may_write_needs_a_cwd() {
    let sandbox = Sandbox::new().fake_claude("begin; answer done");
    let mut server = started_in(&sandbox, "home");
    let call = |list: String| json!({"list_id": list, "agent": "claude", "prompt": "{{item}}"});
    let shell = server.shell("true", ["a"]);
    for list in [
        server.list(["a"]),
        server.list_from("create_list_from_shell", json!({"command": "echo a"})),
        server.list_from("create_list_from_run", json!({"run_id": shell.id()})),
    ] {
        assert_has(&server.error("run_agent_across_list", call(list)), "/home, which is no project");
    }
    assert!(!sandbox.root.join("home/started").exists());

    for options in [json!({"cwd": "~"}), json!({"access": "read_only"})] {
        server.agent("claude", "{{item}}", ["a"], options).assert_all_ok();
    }
    let placed = server.list_from("create_list_from_shell", json!({"command": "echo a", "cwd": "."}));
    server.run("run_agent_across_list", call(placed)).assert_all_ok();
}
