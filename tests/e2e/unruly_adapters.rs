//! A real component that breaks the sandbox's rules fails its own item in plain words, and nothing else.

use std::io::ErrorKind;
use std::net::TcpListener;

use crate::support::*;

const STAGES: [(&str, &str); 4] = [
    ("plan", "while planning"),
    ("new", "while making its reader"),
    ("line", "while reading output"),
    ("finish", "while finishing"),
];

fn server() -> Server {
    let config = "[agents.other]\nadapter = 'command'\nprogram = 'cat'";
    let sandbox = Sandbox::new().config(config);
    sandbox.drop_in("unruly", UNRULY);
    sandbox.server()
}

/// The errors of these prompts, having checked that a sound item beside them and another agent after them both work.
#[track_caller]
fn errors(server: &mut Server, prompts: &[String]) -> Vec<String> {
    let run = server.agent("unruly", "{{item}}", [prompts, &["hello".into()]].concat(), json!({}));
    assert_eq!((run.count("failed"), run.count("ok")), (prompts.len() as u64, 1), "{:#}", run.0);
    assert_eq!(run.item(prompts.len() + 1)["output"].as_str().unwrap().trim_end(), "version one: hello");
    assert_eq!(server.agent("other", "{{item}}", ["fine"], json!({})).stdouts(), ["fine"]);
    run.column("error")[..prompts.len()].to_vec()
}

/// `expected` has `{}` where the stage is named.
#[track_caller]
fn fails_in(stages: &[(&str, &str)], deed: &str, expected: &str) {
    let prompts: Vec<String> = stages.iter().map(|(stage, _)| format!("{stage} {deed}")).collect();
    for (error, (_, during)) in errors(&mut server(), &prompts).iter().zip(stages) {
        assert_has(error, &expected.replace("{}", during));
    }
}

#[test]
fn an_endless_loop_is_stopped() {
    fails_in(&[STAGES[0], STAGES[2]], "loop", "unruly.wasm ran too long {}");
}

#[test]
fn an_endless_loop_of_calls_into_the_host_is_stopped() {
    fails_in(&STAGES[3..], "dice", "ran too long {}");
}

#[test]
fn sleeping_and_polling_a_timer_are_refused() {
    fails_in(&STAGES, "sleep", "tried to sleep {}");
    fails_in(&STAGES, "poll", "tried to sleep {}");
}

#[test]
fn memory_and_stack_are_capped() {
    fails_in(&STAGES, "eat", "ran out of memory {}; the limit is 256 MiB");
    fails_in(&STAGES, "recurse", "trapped {}: call stack exhausted");
}

#[test]
fn a_panic_is_quoted_and_an_exit_ends_only_the_instance() {
    fails_in(&STAGES, "trap", "trapped {}: on purpose");
    fails_in(&STAGES, "exit", "exited {}");
}

#[test]
fn stdout_never_reaches_the_protocol() {
    fails_in(&STAGES, "print", "printed to stdout {}");
    let mut server = server();
    errors(&mut server, &["plan print".into()]);
    assert!(!server.unread.iter().any(|message| message["result"] == "forged"));
}

#[test]
fn any_amount_of_stderr_is_harmless() {
    let prompts = STAGES.map(|(stage, _)| format!("{stage} chatter"));
    server().agent("unruly", "{{item}}", prompts, json!({})).assert_all_ok();
}

#[test]
fn stdin_and_the_environment_are_empty() {
    fails_in(&STAGES, "stdin", "stdin gave Some(\"\")");
    fails_in(&STAGES, "variables", ": 0 variables");
}

#[test]
fn no_file_can_be_read_or_written() {
    let sandbox = Sandbox::new();
    sandbox.write("secret", "the secret");
    fails_in(&STAGES, &format!("read {}", sandbox.path("secret").display()), "cannot read");
    fails_in(&STAGES, &format!("write {}", sandbox.path("new").display()), "cannot write");
    assert!(!sandbox.path("new").exists());
}

#[test]
fn no_connection_can_be_made() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    fails_in(&STAGES, &format!("connect {}", listener.local_addr().unwrap().port()), "cannot connect: access-denied");
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_plan_that_goes_beyond_the_manifest_starts_nothing() {
    let mut server = server();
    let sandbox = server.sandbox.clone().script("intruder", "touch intruded");
    let cases = [
        ("program intruder", "asked to run `intruder`, and may run only"),
        ("set LD_PRELOAD", "asked to set LD_PRELOAD, which only the agent's `env` in par5.toml may set"),
        ("set PATH", "asked to set PATH"),
        ("set NODE_OPTIONS", "asked to set NODE_OPTIONS"),
        ("set PAR5_DEPTH", "asked to set PAR5_DEPTH"),
        ("set UNRULY_ENV=1 PATH", "not a variable's name"),
        ("set COLOUR", "asked to set COLOUR, which its manifest does not declare"),
        ("file ../escaped", "not a plain file name"),
        ("file ..", "not a plain file name"),
        ("nul", "an argument with a NUL byte"),
    ];
    let prompts = cases.map(|(deed, _)| format!("plan {deed}"));
    for (error, (_, expected)) in errors(&mut server, &prompts).iter().zip(cases) {
        assert_has(error, expected);
    }
    assert!(!sandbox.path("intruded").exists());
    server.agent("unruly", "{{item}}", ["plan set UNRULY_ENV", "plan file notes.txt"], json!({})).assert_all_ok();
}

#[test]
fn a_broken_reader_keeps_the_raw_output_and_is_not_paid_for_twice() {
    let mut server = server();
    let run = server.agent("unruly", "{{item}}", ["line trap"], json!({"retries": 2}));
    assert_eq!((&run.item(1)["status"], &run.item(1)["attempts"]), (&json!("failed"), &json!(1)));
    let raw = server.json("read_output", json!({"run_id": run.id(), "index": 1, "stream": "events"}));
    assert_eq!(raw["text"], "version one: line trap\n");
}
