//! `adapter check` and `adapter new`. Building what `new` writes needs the wasm target, so a CI step does that.

use std::fs;
use std::path::Path;

use crate::support::*;

/// The exit status, and stdout with stderr after it.
fn adapter(sandbox: &Sandbox, args: &[&str]) -> (i32, String) {
    let output = sandbox.cli(&[&["adapter"], args].concat());
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn with_fixture() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("unruly.wasm", UNRULY);
    sandbox
}

#[test]
fn check_shows_the_manifest_the_process_and_what_is_left_out() {
    let (status, text) = adapter(&with_fixture(), &["check", "unruly.wasm", "--prompt", "it's here"]);
    assert_eq!(status, 0, "{text}");
    assert_has(&text, "Unruly (unruly.wasm)\n  program    echo\n  may set    UNRULY_ENV\n");
    assert_has(&text, "With access full:\n  run    echo 'version one:' 'it'\\''s here'\n");
    assert_has(&text, "With access read_only:\n  the same as full\n");
    assert_has(&text, "Warning: the request's model does not reach the process");
    assert!(!text.contains("request's prompt"), "{text}");
}

#[test]
fn check_finds_nothing_wrong_with_the_built_in_agents() {
    for name in ["claude", "gemini", "codex", "opencode", "pi", "copilot"] {
        let (status, text) = adapter(&Sandbox::new(), &["check", name]);
        assert!(status == 0 && !text.contains("Warning"), "{text}");
        assert_has(&text, "(built in)");
    }
}

#[test]
fn a_refusal_of_one_access_level_is_no_fault() {
    let (status, text) = adapter(&Sandbox::new(), &["check", "command"]);
    assert_eq!(status, 0, "{text}");
    assert_has(&text, "With access edit:\n  refused: ");
}

#[test]
fn check_explains_a_fault_and_exits_1() {
    let sandbox = with_fixture();
    sandbox.write("text.wasm", "text");
    for (args, expected) in [
        (&["text.wasm"][..], "Problem: the adapter text.wasm is not a WebAssembly component"),
        (&["missing.wasm"], "Problem: cannot read the adapter missing.wasm"),
        (&["unruly.wasm", "--prompt", "plan trap"], "trapped while planning: on purpose (tests/unruly/src/lib.rs:"),
        (&["unruly.wasm", "--prompt", "plan program rm"], "asked to run `rm`"),
        (&["unruly.wasm", "--prompt", "plan variables"], "refuses the sample at every access level"),
        (&["command", "--replay", "text.wasm"], "there is no reader"),
    ] {
        let (status, text) = adapter(&sandbox, &[&["check"], args].concat());
        assert_has(&text, expected);
        assert_eq!((status, text.matches("Problem: ").count()), (1, 1), "{text}");
    }
}

#[test]
fn a_replay_shows_each_line_s_events_and_the_answer() {
    let sandbox = with_fixture();
    sandbox.write("out", "\u{feff}one\r\n\r\ntwo");
    let (status, text) = adapter(&sandbox, &["check", "unruly.wasm", "--replay", "out"]);
    assert_eq!(status, 0, "{text}");
    assert_has(&text, "1  text \"one\\n\"\n     2  text \"\\n\"\n     3  text \"two\\n\"\n");
    assert_has(&text, "After exit code 0:\n  answer \"two\"\n");

    let (status, text) = adapter(&sandbox, &["check", "unruly.wasm", "--replay", "out", "--prompt", "line sleep"]);
    assert_eq!(status, 1);
    assert_has(&text, "tried to sleep while reading output; an adapter may not wait (at line 1 of out)");

    let (_, text) = adapter(&sandbox, &["check", "unruly.wasm", "--replay", "out", "--prompt", "finish chatter"]);
    assert_has(&text, "  stderr 199 xxx");
}

#[test]
fn a_replay_of_a_failure_names_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("err", "Error: status 401\n");
    let (status, text) = adapter(&sandbox, &["check", "codex", "--replay-stderr", "err", "--exit-code", "1"]);
    assert_eq!(status, 0, "{text}");
    assert_has(&text, "failure (auth)");
}

#[test]
fn new_writes_the_whole_sdk_and_says_what_to_do_next() {
    let sandbox = Sandbox::new();
    let (status, text) = adapter(&sandbox, &["new", "my-cli"]);
    assert_eq!(status, 0, "{text}");
    let install =
        format!("cp target/wasm32-wasip2/release/my_cli_adapter.wasm {}", sandbox.adapter_path("my-cli").display());
    assert_has(&text, &install);
    assert_has(&sandbox.read("my-cli/Cargo.toml"), "name = \"my-cli-adapter\"");
    assert_has(&sandbox.read("my-cli/src/lib.rs"), "Manifest::new(\"my-cli\", \"my-cli\")");
    for source in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("plugins/sdk/src")).unwrap().flatten() {
        let copy = sandbox.read(Path::new("my-cli/sdk/src").join(source.file_name()));
        assert!(copy == fs::read_to_string(source.path()).unwrap(), "{source:?} differs, or is not embedded");
    }
}

#[test]
fn new_refuses_an_odd_name_and_overwrites_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("taken/Cargo.toml", "mine");
    for (name, expected) in [("taken", "already exists"), ("../up", "use only a-z"), ("My\"CLI", "use only a-z")] {
        let (status, text) = adapter(&sandbox, &["new", name]);
        assert_eq!(status, 2);
        assert_has(&text, expected);
    }
    assert_eq!(sandbox.read("taken/Cargo.toml"), "mine");
    assert_eq!(fs::read_dir(sandbox.work()).unwrap().count(), 1);
}
