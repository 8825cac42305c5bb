//! The subcommands, in a pipe and in a terminal.

use std::io::{BufRead, BufReader, Write};
use std::process::{Output, Stdio};

use crate::support::terminal::Terminal;
use crate::support::{BINARY, Run, Sandbox, assert_has, json, numbers, until};

fn parts(output: Output) -> (Option<i32>, String, String) {
    (output.status.code(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

fn newest(sandbox: &Sandbox) -> Run {
    Run(serde_json::from_slice::<serde_json::Value>(&sandbox.cli(&["runs", "--json"]).stdout).unwrap()["runs"][0]
        .take())
}

#[test]
fn run_prints_whole_outputs_in_list_order_and_a_plain_summary_on_stderr() {
    let command =
        "echo $item begins; [ $item = b ] || until [ -e b ]; do sleep 0.02; done; touch $item; echo $item ends";
    let (status, stdout, stderr) = parts(Sandbox::new().cli(&["run", command, "a", "b"]));
    assert_eq!((status, &*stdout), (Some(0), "a begins\na ends\nb begins\nb ends\n"));
    assert!(
        stderr.starts_with("Completed 2 commands") && stderr.lines().count() == 1 && !stderr.contains('\x1b'),
        "{stderr}"
    );
}

#[test]
fn items_come_from_stdin_when_there_are_no_arguments() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(BINARY);
    let mut child = command
        .args(["run", "-j2", "echo [$item]"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"a,b\r\n\r\nc,d\r\n").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"[a,b]\n[c,d]\n");
}

#[test]
fn the_exit_status_says_how_it_went() {
    let sandbox = Sandbox::new();
    for (args, status) in [
        (&["run", "exit $item", "0", "3"][..], 1),
        (&["run", "--timeout", ".1", "sleep 600", "a"], 1),
        (&["run", "--max-items", "1", "true", "a", "b"], 0),
        (&["run", "--dry-run", "false", "a"], 0),
        (&["run", "--agent", "nobody", "{{item}}", "a"], 2),
        (&["run", "-j", "0", "true", "a"], 2),
        (&["run", "--model", "m", "true", "a"], 2),
        (&["show", "nothing"], 2),
        (&["--version"], 0),
        (&["run", "--help"], 0),
    ] {
        assert_eq!(sandbox.cli(args).status.code(), Some(status), "{args:?}");
    }
}

#[test]
fn an_agent_run_prints_the_answers() {
    let sandbox = Sandbox::new().fake_claude("begin; answer \"did $item\"");
    let (status, stdout, stderr) = parts(sandbox.cli(&["run", "--agent", "claude", "{{item}}", "a", "b"]));
    assert_eq!((status, &*stdout), (Some(0), "did a\ndid b\n"));
    assert_has(&stderr, "$0.50");
}

#[test]
fn a_run_is_listed_shown_and_resumed() {
    let sandbox = Sandbox::new();
    let (_, stdout, stderr) = parts(sandbox.cli(&["run", "--json", "--max-items=1", "echo out $item", "a", "b"]));
    let run = Run(serde_json::from_str(&stdout).unwrap());
    let id = &run.id()[..8];
    assert_has(&stderr, &format!("To run the rest: par5-mcp resume {id}"));
    assert_has(&parts(sandbox.cli(&["runs"])).1, &format!("{id} stopped (max_items)"));
    assert_eq!(parts(sandbox.cli(&["resume", id])).1, "out b\n");
    assert_has(&parts(sandbox.cli(&["show", id])).1, "ok: out a");
    assert_has(&parts(sandbox.cli(&["show", id, "--match", "t b"])).1, "1-1 of 1 matching");
    assert_eq!(parts(sandbox.cli(&["show", id, "--index", "2"])).1, "out b\n");
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&sandbox.cli(&["show", id, "--json"]).stdout).unwrap(),
        sandbox.server().get(id).0
    );
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let sandbox = Sandbox::new();
    let command = "case $item in 2) until [ -e closed ]; do sleep 0.02; done;; 3) sleep 600;; esac; echo $item";
    let mut child = sandbox
        .command(BINARY)
        .args(["run", command, "1", "2", "3"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "1");
    sandbox.write("closed", "");
    assert_eq!(parts(child.wait_with_output().unwrap()), (Some(141), String::new(), String::new()));
    until("nothing is left", || sandbox.processes().is_empty());
}

#[test]
fn a_terminal_gets_a_progress_bar_and_ctrl_c_says_how_to_resume() {
    let sandbox = Sandbox::new().fake_claude("case $item in 1) answer one;; 2) refuse 400;; *) sleep 600;; esac");
    let mut terminal = Terminal::new();
    let mut child =
        terminal.spawn(sandbox.command(BINARY).args(["run", "--agent", "claude", "{{item}}", "1", "2", "3"]));
    terminal.until_shown("1 failed; $0.25; 1 running");
    assert_has(&terminal.shown(), "2/3 ETA");
    terminal.press_ctrl_c();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    terminal.until_shown(&format!("par5-mcp resume {}", &newest(&sandbox).id()[..8]));
    assert_has(&terminal.shown(), "\x1b[31m");
    assert_eq!(sandbox.processes(), [0; 0]);
}

#[test]
fn a_second_ctrl_c_kills_before_the_grace_is_over_and_no_color_is_honoured() {
    let sandbox = Sandbox::new().env("NO_COLOR", "1");
    let mut terminal = Terminal::new();
    let command = "trap 'echo >> termed; sleep 1.8; touch survived' TERM; echo >> ready; sleep 600 & wait";
    let mut child = terminal.spawn(sandbox.command(BINARY).args(["run", command, "a"]));
    sandbox.until_lines("ready", 1);
    terminal.press_ctrl_c();
    sandbox.until_lines("termed", 1);
    // One that comes at once is taken for a launcher's copy of the first.
    until("it exits", || {
        terminal.press_ctrl_c();
        child.try_wait().unwrap().is_some()
    });
    assert_eq!(child.wait().unwrap().code(), Some(130));
    terminal.until_shown("Stopped (interrupted)");
    assert!(!sandbox.path("survived").exists() && !terminal.shown().contains("\x1b[31m"));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /dev/full")]
fn output_that_cannot_be_printed_is_not_a_success() {
    let sandbox = Sandbox::new();
    let full = std::fs::File::create("/dev/full").expect("this test needs /dev/full");
    let (status, _, stderr) =
        parts(sandbox.command(BINARY).args(["run", "echo $item", "a"]).stdout(full).output().unwrap());
    assert!(status != Some(0) && stderr.contains("cannot print the output"), "{status:?} {stderr}");
}

#[test]
fn an_item_that_asks_on_the_terminal_fails_at_once() {
    let (sandbox, terminal) = (Sandbox::new(), Terminal::new());
    let mut child = terminal.spawn(sandbox.command(BINARY).args(["run", "read answer </dev/tty", "a"]));
    terminal.until_shown("0 ok, 1 failed");
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn watch_shows_a_servers_run_live_until_it_is_cancelled() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server();
    let run = server.shell_with(
        "echo old; echo working on $item; sleep 600",
        numbers(3),
        json!({"concurrency": 2, "wait_seconds": 0}),
    );
    let terminal = Terminal::new();
    let mut watching = terminal.spawn(sandbox.command(BINARY).arg("watch"));
    let mut piped = sandbox.command(BINARY).args(["watch", run.id()]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(piped.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("slot 2")));
    for text in ["0 ok, 2 running, 1 pending", "1 1: working on 1", "2 2: working on 2"] {
        terminal.until_shown(text);
    }
    assert!(parts(sandbox.cli(&["cancel", run.id()])).1.starts_with("Stopped (cancelled)"));
    terminal.until_shown("Stopped (cancelled)");
    assert!(lines.all(|line| !line.contains('\x1b')));
    assert_eq!([watching.wait().unwrap().code(), piped.wait().unwrap().code()], [Some(130); 2]);
}

#[test]
fn doctor_says_what_is_there_and_what_is_missing() {
    let sandbox = Sandbox::new().script("claude", "echo '9.9.9 (Fake)'").env("PAR5_DISABLE_CODEX", "1");
    let sandbox = sandbox.clone().env("PATH", sandbox.root.join("bin"));
    sandbox.write("par5.toml", "");
    let (status, report, _) = parts(sandbox.cli(&["doctor"]));
    assert_eq!(status, Some(0));
    for part in [
        "par5.toml (not there)",
        "is not read unless",
        "version 9.9.9",
        "`gemini` is not on PATH",
        "PAR5_DISABLE_CODEX",
        "claude mcp add -s user par5 -- /",
    ] {
        assert_has(&report, part);
    }
    let (status, report, _) = parts(sandbox.config("nonsense = 1").cli(&["doctor"]));
    assert!(status == Some(1) && report.contains("line 1, `nonsense`"), "{report}");
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert_has(&parts(Sandbox::new().cli(&["completions", shell])).1, "max-cost-usd");
    }
}

#[test]
fn bash_completes_a_subcommands_flag() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(par5-mcp merge --uni); COMP_CWORD=2
        _par5__mcp par5-mcp --uni merge; echo "${COMPREPLY[@]}""#;
    let output = Sandbox::new().command("bash").args(["-c", script, BINARY]).output().unwrap();
    assert_eq!(parts(output).1, "--union\n");
}
