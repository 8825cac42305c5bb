//! The `launcher` option, and `prefix` launchers.

use crate::support::*;

const WRAPPED: &str = "
    [launchers.wrapped]
    prefix = ['env', 'WRAPPED=yes']
    [agents.reader]
    adapter = 'command'
    program = 'sh'
    args = ['-c', 'echo $WRAPPED $(cat)']";

fn refusal(sandbox: &Sandbox, launcher: &str) -> String {
    let mut server = sandbox.server();
    let list = server.list(["a"]);
    server.error("run_shell_across_list", json!({"list_id": list, "command": "echo $item", "launcher": launcher}))
}

#[test]
fn the_option_is_offered_only_when_there_is_a_launcher() {
    let offered = |sandbox: Sandbox| {
        let tool = sandbox.server().tools().into_iter().find(|tool| tool["name"] == "run_shell_across_list");
        tool.unwrap()["inputSchema"]["properties"]["launcher"]["enum"].clone()
    };
    assert_eq!(offered(Sandbox::new()), Value::Null);
    assert_eq!(offered(Sandbox::new().config(WRAPPED)), json!(["wrapped"]));
}

#[test]
fn a_prefix_wraps_commands_checks_and_agents_and_stays_for_a_resume() {
    let mut server = Sandbox::new().config(WRAPPED).server();
    let options = json!({"launcher": "wrapped", "check": "[ \"$WRAPPED\" = yes ]", "max_items": 1});
    let pilot = server.shell_with("printenv WRAPPED", ["a", "b"], options);
    let run = server.resume(&pilot, json!({}));
    run.assert_all_ok();
    assert_eq!(run.stdouts(), ["yes\n", "yes\n"]);
    assert_eq!(server.agent("reader", "{{item}}", ["a"], json!({"launcher": "wrapped"})).stdouts(), ["yes a\n"]);
    assert_eq!(server.agent("reader", "{{item}}", ["a"], json!({})).stdouts(), ["a\n"]);
}

#[test]
fn a_launcher_that_cannot_work_is_one_error_before_any_item() {
    let config = "launchers.gone.prefix = ['no-such-wrapper']\nlaunchers.cluster.slurm = []";
    let sandbox = Sandbox::new().config(config);
    assert_has(&refusal(&sandbox, "other"), "no launcher is named \"other\"");
    assert_has(&refusal(&sandbox, "gone"), "no-such-wrapper");
    assert_has(&refusal(&sandbox.clone().env("PATH", sandbox.root.join("bin")), "cluster"), "salloc is not on PATH");
    let sandbox = sandbox.config("launchers.cluster.slurm = ['--no-shell']");
    assert_has(&refusal(&sandbox, "cluster"), "--no-shell would leave the job running");
}

/// The jail of docs/launchers.md, as the page has it.
fn jail() -> Server {
    let page = include_str!("../../docs/launchers.md");
    let config = page.split("```toml\n").find(|block| block.starts_with("[launchers.jail]")).unwrap();
    let agent =
        "[agents.writer]\nadapter = 'command'\nprogram = 'sh'\nargs = ['-c', 'tee written && touch ../outside']";
    Sandbox::new().config(format!("{}\n{agent}", config.split_once("```").unwrap().0)).server()
}

#[test]
#[ignore = "needs bubblewrap: .ci/steps/50-launchers"]
fn bubblewrap_confines_a_command_and_an_agent_to_their_folder() {
    let mut server = jail();
    let run =
        server.shell_with("printf %s $item && touch $item", ["it's $(in)", "../outside"], json!({"launcher": "jail"}));
    assert_eq!(run.statuses(), ["ok", "failed"], "{:#}", run.0);
    assert_eq!(run.stdouts(), ["it's $(in)", "../outside"]);
    assert_has(&run.stderrs()[1], "Read-only file system");

    let run = server.agent("writer", "{{item}}", ["the prompt"], json!({"launcher": "jail"}));
    assert_has(&run.column("error")[0], "Read-only file system");
    assert_eq!(server.sandbox.read("written"), "the prompt");
    assert!(server.sandbox.path("it's $(in)").exists() && !server.sandbox.path("../outside").exists());
}

#[test]
#[ignore = "needs bubblewrap: .ci/steps/50-launchers"]
fn a_cancel_leaves_nothing_inside_bubblewrap() {
    let mut server = jail();
    let command = "setsid sleep 600 & echo $item >>started; trap '' TERM; sleep 600";
    let run = server.shell_with(command, ["a", "b"], json!({"launcher": "jail", "wait_seconds": 0}));
    server.sandbox.until_lines("started", 2);
    server.text("cancel_run", json!({"run_id": run.id()}));
    assert_eq!(server.finish(run.id()).count("interrupted"), 2);
    until("only the server is left", || server.sandbox.processes() == [server.pid()]);
}
