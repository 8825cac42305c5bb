//! Lists from files, and their columns in commands and prompts. `host/lists/tests.rs` has the many messy forms.

use crate::support::{Sandbox, Server, assert_has, json};

const TABLE: &str = "Staff\r\n\r\nId;First name;Owner's note\r\n007;Zoë;$(touch X)\r\n;;\r\n1.10;\"A;l\";it's\r\n";

fn with_table(sandbox: &Sandbox) -> Server {
    let utf16: Vec<u8> = format!("\u{feff}{TABLE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    sandbox.write("staff.csv", utf16);
    sandbox.server()
}

#[test]
fn the_reply_shows_what_was_understood() {
    let reply = with_table(&Sandbox::new()).text("create_list_from_file", json!({"path": "staff.csv"}));
    for part in ["2 items", "CSV with semicolons, UTF-16LE, header on line 3", "Id | First name", "007 | Zoë"] {
        assert_has(&reply, part);
    }
}

#[test]
fn columns_are_as_safe_as_the_item() {
    let mut server = with_table(&Sandbox::new());
    let list = server.list_from("create_list_from_file", json!({"path": "staff.csv", "column": "FIRST NAME"}));
    let command = r#"printf '[%s]' $item '${item.id}' ${item.Id%0}; sh -c "printf '[%s]' ${item.owner's note}""#;
    let run = server.run("run_shell_across_list", json!({"list_id": list, "command": command}));
    assert_eq!(run.stdouts(), ["[Zoë][007][007][$(touch X)]", "[A;l][1.10][1.1][it's]"]);
    assert!(!server.sandbox.path("X").exists());
}

#[test]
fn a_prompt_gets_columns_and_a_mistyped_one_is_refused() {
    let mut server = with_table(&Sandbox::new().config("[agents.parrot]\nadapter = 'command'\nprogram = 'cat'"));
    let list = server.list_from("create_list_from_file", json!({"path": "staff.csv"}));
    let call = |prompt| json!({"list_id": list, "agent": "parrot", "prompt": prompt});
    let run = server.run("run_agent_across_list", call("{{item.index}}: {{item}} is {{item.first name}}"));
    assert_eq!(run.column("output"), ["1: 007 is Zoë", "2: 1.10 is A;l"]);
    assert_has(&server.error("run_agent_across_list", call("{{item.surname}}")), "Use one of: Id, First name");
    assert_has(&server.error("run_agent_across_list", call("Greet $item")), "Write {{item}}");
}

#[test]
fn the_terminal_reads_every_format() {
    let sandbox = Sandbox::new();
    for (name, text) in [
        ("a.txt", "\u{feff}a b\r\n\r\nc\r\n"),
        ("a.tsv", "x\ty\na b\t1\nc\t2\n"),
        ("a.json", r#"["a b", "c"]"#),
        ("a.jsonl", "{\"x\": \"a b\"}\n{\"x\": \"c\"}\n"),
    ] {
        sandbox.write(name, text);
        assert_eq!(sandbox.cli(&["run", "--from", name, "echo $item"]).stdout, b"a b\nc\n", "{name}");
        let mut piped = sandbox.command("sh");
        piped.args(["-c", "cat $1 | \"$0\" run --from - 'echo $item'", crate::support::BINARY, name]);
        assert_eq!(piped.output().unwrap().stdout, b"a b\nc\n", "{name} on stdin");
    }
}

#[test]
fn a_file_that_cannot_be_a_list_gets_the_reason_and_the_server_goes_on() {
    let mut server = Server::start();
    server.sandbox.write("ragged.csv", "a,b\n1,2\n3,4,5\n6,7\n");
    for (path, reason) in [
        ("ragged.csv", "line 3 has 3 cells"),
        ("missing.csv", "no such file"),
        (".", "folder"),
        ("/dev/stdin", "own input"),
    ] {
        assert_has(&server.error("create_list_from_file", json!({"path": path})), reason);
    }
    assert_eq!(server.shell("echo $item", ["a"]).stdouts(), ["a\n"]);
}
