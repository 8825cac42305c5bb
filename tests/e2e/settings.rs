//! `par5.toml` and the environment variables.

use crate::support::{Sandbox, assert_has, json};

const SHOW_ARGS: &str = "cat >/dev/null; printf '[%s]' \"$@\"";

fn refusal(sandbox: &Sandbox) -> String {
    let mut server = sandbox.server();
    assert!(!server.tools().is_empty());
    let list = server.list(["a"]);
    server.error("run_agent_across_list", json!({"list_id": list, "agent": "claude", "prompt": "{{item}}"}))
}

#[test]
fn a_bad_file_is_an_error_with_its_line_and_key() {
    for (text, parts) in [
        ("\nconcurency = 3", ["line 2", "`concurency`"]),
        ("concurrency = 0", ["`concurrency`", "1 to 1,024"]),
        ("keep_days = -1", ["`keep_days`", "0 or more"]),
        ("wait_seconds = 'soon'", ["`wait_seconds`", "forever"]),
        ("[agents.claude]\n\naccess = 'all'", ["line 3, `access`", "read_only"]),
        ("[agents.claude]\nprices = { input = 1 }", ["line 2, `prices`", "output"]),
        ("[launchers.x]\nprefix = []", ["`prefix`", "a program"]),
        ("agent_args = [\n  '--key', 'secret', 3,\n]", ["line 2, `agent_args`", "expected a string"]),
        ("agent_args = '--key secret'", ["line 1, `agent_args`", "expected a sequence"]),
        ("[agents.x]\nenv = { PIN = 48151623 }", ["line 2, `env`", "expected a string"]),
        ("[agents.x]\nenv = { PIN = 4815.1623 }", ["line 2, `env`", "expected a string"]),
        ("[agents.x]\nenv = { PIN = 48151623481516234815162348 }", ["line 2", "`env`"]),
        ("[agents.x]\naccess = 'secret, expected `secret`'", ["line 2, `access`", "read_only"]),
        ("agent_args = [\n  '--key',\n  secret=,\n]", ["line 3", "`agent_args`"]),
        ("concurrency = 2\nsecret", ["line 2", "Correct it"]),
        ("concurrency = ", ["par5.toml, line 1", "`concurrency`"]),
    ] {
        let error = refusal(&Sandbox::new().config(text));
        assert!(!error.contains("secret") && !error.contains("4815"), "{error}");
        for part in parts {
            assert_has(&error, part);
        }
    }
}

#[test]
fn a_bad_variable_is_an_error_with_its_name() {
    let batch_sizes =
        ["0", "-1", "junk", "0x10", "2000", "2.9", "3x", "secret"].map(|value| ("PAR5_BATCH_SIZE", value));
    let others = [
        ("PAR5_WAIT_SECONDS", "-1"),
        ("PAR5_MAX_REPLY_BYTES", "big"),
        ("PAR5_CLAUDE_ARGS", "it's"),
        ("PAR5_CONFIG", "none.toml"),
    ];
    for (name, value) in batch_sizes.into_iter().chain(others) {
        let error = refusal(&Sandbox::new().script("claude", "").env(name, value));
        assert!(error.contains(name) && !error.contains("secret"), "{error}");
    }
}

#[test]
fn a_corrected_file_needs_no_restart() {
    let sandbox = Sandbox::new().config("oops = 1");
    let mut server = sandbox.server();
    let list = server.list(["a"]);
    server.error("run_shell_across_list", json!({"list_id": list, "command": "true"}));
    let sandbox = sandbox.config("results_dir = '~/kept'");
    assert_has(
        server.shell("true", ["a"])["output_dir"].as_str().unwrap(),
        &format!("{}/home/kept/", sandbox.root.display()),
    );
}

#[test]
fn a_file_saved_on_windows_works() {
    let text = "\u{feff}# Réglages\r\nresults_dir = \"out\"\r\n";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        assert_has(
            &Sandbox::new().config(bytes).server().shell("true", ["a"])["output_dir"].to_string(),
            "/.config/par5/out/",
        );
    }
}

#[test]
fn the_flag_names_the_file_before_the_variable_and_the_working_folders_is_never_read() {
    let sandbox = Sandbox::new();
    for name in ["par5", "flag", "variable"] {
        sandbox.write(format!("{name}.toml"), format!("results_dir = 'by-{name}'"));
    }
    let stderr = |sandbox: &Sandbox, args: &[&str]| String::from_utf8(sandbox.cli(args).stderr).unwrap();
    assert_has(&stderr(&sandbox, &["run", "true", "a"]), "/tmp/par5-mcp-results/");
    let sandbox = sandbox.env("PAR5_CONFIG", "variable.toml");
    assert_has(&stderr(&sandbox, &["run", "true", "a"]), "by-variable");
    assert_has(&stderr(&sandbox, &["--config", "flag.toml", "run", "true", "a"]), "by-flag");
}

#[test]
fn argument_variables_are_shell_text_and_win_over_the_file() {
    let sandbox = Sandbox::new()
        .script("claude", SHOW_ARGS)
        .config("agent_args = ['file all']\n[agents.claude]\nargs = ['file own']");
    let args = |sandbox: &Sandbox| sandbox.server().agent("claude", "{{item}}", ["a"], json!({})).stdouts().remove(0);
    assert_has(&args(&sandbox), "[file all][file own]");
    let sandbox =
        sandbox.env("PAR5_AGENT_ARGS", r#""b c" 'd e' f\ g """#).env("PAR5_CLAUDE_ARGS", "~/y $WORD $(echo z) # why");
    assert_has(
        &args(&sandbox.clone().env("WORD", "w")),
        &format!("[b c][d e][f g][][{}/home/y][w][z]", sandbox.root.display()),
    );
}

#[test]
fn a_profile_has_its_own_program_model_and_access() {
    let config = "[agents.re-viewer]\nadapter = 'claude'\nprogram = 'other'\nmodel = 'small'\naccess = 'read_only'";
    let mut server =
        Sandbox::new().script("other", SHOW_ARGS).config(config).env("PAR5_RE_VIEWER_ARGS", "--own").server();
    let args = server.agent("re-viewer", "{{item}}", ["a"], json!({})).stdouts().remove(0);
    assert!(args.contains("[--model][small]") && args.contains("[--own]") && !args.contains("dangerously"), "{args}");
    assert_has(&server.agent("re-viewer", "{{item}}", ["a"], json!({"model": "big"})).stdouts()[0], "[--model][big]");
}

#[test]
fn the_example_file_is_valid_with_every_setting_switched_on() {
    let example = include_str!("../../examples/par5.toml").replace("\n#~ ", "\n");
    let doctor = Sandbox::new().config(example).cli(&["doctor"]);
    assert!(doctor.status.success(), "{doctor:?}");
    assert_has(&String::from_utf8_lossy(&doctor.stdout), "reviewer");
}
