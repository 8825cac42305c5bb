//! A `.wasm` file in `adapters/` is an agent, with no restart.

use std::fs;

use crate::support::*;

/// A component of one module, which has one function type and one exception tag.
const WITH_EXCEPTIONS: &[u8] = b"\0asm\x0d\0\x01\0\x01\x13\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x0d\x03\x01\0\0";

fn agents(server: &mut Server) -> Value {
    let tool = server.tools().into_iter().find(|tool| tool["name"] == "run_agent_across_list").unwrap();
    tool["inputSchema"]["properties"]["agent"]["enum"].clone()
}

fn says(server: &mut Server, agent: &str) -> String {
    let run = server.agent(agent, "{{item}}", ["hello"], json!({}));
    run.assert_all_ok();
    run.stdouts().concat()
}

fn refusal(server: &mut Server, agent: &str) -> String {
    let list = server.list(["a"]);
    server.error("run_agent_across_list", json!({"list_id": list, "agent": agent, "prompt": "{{item}}"}))
}

#[test]
fn a_file_is_added_replaced_and_removed_while_the_server_runs() {
    let mut server = Server::start();
    let sandbox = server.sandbox.clone();
    assert_eq!(agents(&mut server), json!(["claude", "gemini", "codex", "opencode"]));

    sandbox.drop_in("mine", UNRULY);
    // Before the client has listed the tools again.
    assert_eq!(says(&mut server, "mine"), "version one: hello\n");
    server.receive_where(|message| message["method"] == "notifications/tools/list_changed");
    assert_eq!(agents(&mut server), json!(["claude", "gemini", "codex", "opencode", "mine"]));

    // In place, at the same size and with the same modification time, as `cp -p` can leave it.
    let modified = fs::metadata(sandbox.adapter_path("mine")).unwrap().modified().unwrap();
    sandbox.drop_in("mine", &unruly_with("version one", "version two"));
    fs::File::open(sandbox.adapter_path("mine")).unwrap().set_modified(modified).unwrap();
    assert_eq!(says(&mut server, "mine"), "version two: hello\n");

    fs::remove_file(sandbox.adapter_path("mine")).unwrap();
    assert_has(&refusal(&mut server, "mine"), "no agent is named \"mine\"");
    assert_eq!(agents(&mut server), json!(["claude", "gemini", "codex", "opencode"]));
}

#[test]
fn a_file_stands_in_for_a_built_in_until_it_is_removed() {
    let mut server = Sandbox::new().script("claude", "echo built in").server();
    server.sandbox.drop_in("claude", UNRULY);
    assert_eq!(says(&mut server, "claude"), "version one: hello\n");
    assert_eq!(agents(&mut server), json!(["claude", "gemini", "codex", "opencode"]));
    fs::remove_file(server.sandbox.adapter_path("claude")).unwrap();
    assert_eq!(says(&mut server, "claude"), "built in\n");
}

#[test]
fn pi_and_copilot_are_offered_once_their_programs_are_there() {
    let mut server = Server::start();
    assert_has(&refusal(&mut server, "pi"), "agents.pi.program");
    assert_eq!(agents(&mut server), json!(["claude", "gemini", "codex", "opencode"]));

    let sandbox = server.sandbox.clone().script("pi", "echo here");
    assert_eq!(says(&mut server, "pi"), "here\n");
    server.receive_where(|message| message["method"] == "notifications/tools/list_changed");
    assert_eq!(agents(&mut server), json!(["claude", "gemini", "codex", "opencode", "pi"]));

    sandbox.script("elsewhere", "").config("[agents.copilot]\nprogram = 'elsewhere'");
    assert_eq!(agents(&mut server), json!(["claude", "gemini", "codex", "opencode", "pi", "copilot"]));
}

/// The fixture is the built-in adapter for Gemini CLI as it was before there were declarations. Never rebuild it.
#[test]
fn an_adapter_built_on_the_first_interface_still_plans_and_reads() {
    let sandbox = Sandbox::new().script("gemini", "echo \"$* $(cat)\" >sent; cat success");
    sandbox.write("success", include_str!("../transcripts/gemini/success.stdout"));
    sandbox.drop_in("old", include_bytes!("../old_adapters/gemini-wit-1.0.0.wasm"));
    let mut server = sandbox.server();

    let run = server.agent("old", "Say {{item}}", ["a"], json!({"model": "m", "max_total_tokens": 1000}));
    run.assert_all_ok();
    assert_eq!(server.sandbox.read("sent"), "--skip-trust --yolo --output-format stream-json --model m Say a\n");
    assert_eq!((run.stdouts().concat(), &run["usage"]["input_tokens"]), ("pong\n".into(), &json!(200)));

    let call = json!({"list_id": server.list(["a"]), "agent": "old", "prompt": "{{item}}", "access": "none"});
    assert_has(&server.error("run_agent_across_list", call), "old cannot run without tools");
}

#[test]
fn a_run_keeps_the_adapter_that_it_began_with() {
    let sandbox = Sandbox::new().script("gated", "echo >>started; until [ -e go ]; do sleep 0.05; done; echo \"$@\"");
    let mut server = sandbox.config("[agents.mine]\nprogram = 'gated'").server();
    server.sandbox.drop_in("mine", UNRULY);
    let run = server.agent("mine", "{{item}}", ["a", "b"], json!({"concurrency": 1, "wait_seconds": 0}));
    server.sandbox.until_lines("started", 1);
    server.sandbox.drop_in("mine", b"half a copy");
    assert_has(&refusal(&mut server, "mine"), "is not a WebAssembly component");
    server.sandbox.write("go", "");
    assert_eq!(server.finish(run.id()).stdouts(), ["version one: a\n", "version one: b\n"]);
}

#[test]
fn a_profile_names_a_file_anywhere() {
    let sandbox = Sandbox::new();
    sandbox.write("elsewhere.wasm", UNRULY);
    let config = format!("[agents.far]\nadapter = '{}'", sandbox.path("elsewhere.wasm").display());
    assert_eq!(says(&mut sandbox.config(config).server(), "far"), "version one: hello\n");
}

#[test]
fn other_files_in_the_folder_are_not_agents() {
    let mut server = Server::start();
    for name in ["._mine.wasm", "notes.txt", "mine.wasm.part", ".wasm"] {
        fs::write(server.sandbox.adapter_path("x").with_file_name(name), UNRULY).unwrap();
    }
    assert_eq!(agents(&mut server), json!(["claude", "gemini", "codex", "opencode"]));
}

#[test]
fn a_broken_file_is_a_plain_error_for_that_agent_alone() {
    let mut server = Server::start();
    let sandbox = server.sandbox.clone();
    sandbox.drop_in("sound", UNRULY);
    let files: [(&[u8], &str); 12] = [
        (b"", "is not a WebAssembly component"),
        (b"<html>404</html>", "is not a WebAssembly component"),
        (b"\0asm\x01\0\0\0", "is a core wasm module, not a component; build it for wasm32-wasip2"),
        (b"\0asm\x0d\0\x01\0", "does not export par5:adapter/planner@1.0.0"),
        (WITH_EXCEPTIONS, "uses a WebAssembly feature that the sandbox lacks (exceptions"),
        (&UNRULY[..UNRULY.len() / 2], "is not a valid component"),
        (&unruly_with("@1.0.0", "@2.0.0"), "interface version 2.0.0, and this par5-mcp has par5:adapter@1.0.0"),
        (&unruly_with("output@1.0.0", "output@0.9.0"), "interface version 0.9.0"),
        (&unruly_with("reports-cost", "reports-cash"), "does not match par5:adapter@1.0.0"),
        (&unruly_with("wasi:random/random", "acme:random/random"), "imports acme:random/random"),
        (&unruly_with("describe well", "describe trap"), "trapped while describing itself: on purpose"),
        (&unruly_with("UNRULY_ENV", "LD_PRELOAD"), "asked to set LD_PRELOAD"),
    ];
    for (bytes, expected) in files {
        sandbox.drop_in("broken", bytes);
        let error = refusal(&mut server, "broken");
        assert_has(&error, expected);
        assert_has(&error, "adapters/broken.wasm");
        assert!(error.len() < 500 && !error.contains('\n'), "{error}");
        assert_eq!(says(&mut server, "sound"), "version one: hello\n");
    }
    sandbox.drop_in("broken", UNRULY);
    assert_eq!(says(&mut server, "broken"), "version one: hello\n");
}

#[test]
fn what_is_not_a_readable_file_is_refused_without_a_wait() {
    let mut server = Server::start();
    let sandbox = server.sandbox.clone();
    assert!(sandbox.command("mkfifo").arg(sandbox.adapter_path("pipe")).status().unwrap().success());
    fs::create_dir(sandbox.adapter_path("folder")).unwrap();
    fs::File::create(sandbox.adapter_path("huge")).unwrap().set_len(1 << 30).unwrap();
    std::os::unix::fs::symlink("nowhere", sandbox.adapter_path("claude")).unwrap();
    assert_has(&refusal(&mut server, "pipe"), "is not a regular file");
    assert_has(&refusal(&mut server, "folder"), "is not a regular file");
    assert_has(&refusal(&mut server, "huge"), "larger than the limit of 128 MiB");
    assert_has(&refusal(&mut server, "claude"), "cannot read the adapter");
}

#[test]
#[cfg(target_os = "linux")]
fn an_adapter_runs_in_less_address_space_than_one_wasm_memory_spans() {
    // Each of glibc's arenas reserves 64 MiB, and it makes more on more cores.
    let sandbox = Sandbox::new().env("MALLOC_ARENA_MAX", "2").env("RAYON_NUM_THREADS", "2");
    sandbox.drop_in("mine", UNRULY);
    sandbox.server_after("ulimit -v 3000000").agent("mine", "{{item}}", numbers(20), json!({})).assert_all_ok();
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(not(target_os = "linux"), ignore = "reads Linux's /proc")]
fn the_adapters_clock_rests_after_a_dry_run() {
    let mut server = Server::start();
    server.sandbox.drop_in("mine", UNRULY);
    let list = server.list(["a"]);
    server.json(
        "run_agent_across_list",
        json!({"list_id": list, "agent": "mine", "prompt": "{{item}}", "dry_run": true}),
    );
    let status = server.thread("adapter-clock").unwrap().join("status");
    let wakes =
        || fs::read_to_string(&status).unwrap().lines().find(|line| line.starts_with("voluntary")).unwrap().to_owned();
    let (mut last, mut still) = (wakes(), 0);
    until("the clock sleeps through five of its ticks", || {
        still = if std::mem::replace(&mut last, wakes()) == last { still + 1 } else { 0 };
        still > 50
    });
}
