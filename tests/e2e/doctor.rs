//! What `doctor` says of the agents' versions, and the lines that it gives for clients.

use crate::support::{Sandbox, Value, assert_has};

fn line_of(sandbox: &Sandbox, start: &str) -> String {
    let report = String::from_utf8(sandbox.cli(&["doctor"]).stdout).unwrap();
    report.lines().find_map(|line| line.trim().strip_prefix(start)).unwrap().trim().into()
}

#[test]
fn it_names_the_oldest_version_that_works_and_says_when_the_installed_one_is_older() {
    let sandbox = Sandbox::new().script("gemini", "echo 0.38.2").script("opencode", "echo opencode v1.100.0");
    assert_has(&line_of(&sandbox, "gemini"), "version 0.38.2; TOO OLD, update it to 0.39.1 or newer");
    assert_has(&line_of(&sandbox, "opencode"), "v1.100.0; the oldest that works is 1.17.12");
}

#[test]
fn the_clients_lines_carry_what_a_client_would_not_pass_on() {
    let sandbox = Sandbox::new();
    sandbox.write("settings/par5/par5.toml", "");
    let folder = sandbox.path("settings").display().to_string();
    let sandbox = sandbox.env("XDG_CONFIG_HOME", &folder).env("XDG_STATE_HOME", "/dev/null/state");

    let codex = line_of(&sandbox, "Codex");
    assert!(codex.ends_with(&format!("--config {folder}/par5/par5.toml")), "{codex}");
    assert_has(&codex, "XDG_STATE_HOME=/dev/null/state");
    let others: Value = serde_json::from_str(&line_of(&sandbox, "Others")).unwrap();
    assert_eq!(others["mcpServers"]["par5"]["env"]["PATH"], sandbox.sh("printf %s \"$PATH\""));
}
