//! Input that is easy to misread: it is read right, or the error names the argument that settles it.

use std::io::Write;

use crate::support::{BINARY, Sandbox, Server, Value, assert_has, json, merged, until};

/// The cells of the list that a file gives, with its header, as `a|b`.
fn cells(server: &mut Server, name: &str, bytes: impl AsRef<[u8]>, options: Value) -> Vec<String> {
    server.sandbox.write(name, bytes);
    let list = server.list_from("create_list_from_file", merged(json!({"path": name}), options));
    let page = server.text("get_list", json!({"list_id": list}));
    let header = page.lines().next().unwrap().split_once(" (").map(|(_, names)| names.trim_end_matches("):"));
    let rows = page.lines().skip(2).map(|line| line.split_once(". ").unwrap().1);
    header.into_iter().chain(rows).map(|row| row.replace(" | ", "|")).collect()
}

fn refusal(server: &mut Server, name: &str, bytes: impl AsRef<[u8]>) -> String {
    server.sandbox.write(name, bytes);
    server.error("create_list_from_file", json!({"path": name}))
}

fn workbook(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/workbooks/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn a_header_in_doubt_is_settled_by_its_line() {
    let mut server = Server::start();
    let survey = "Have you read https://a.example/terms.html,What is your role? See a.example\nYes,dev\nNo,ops\n";
    assert_eq!(cells(&mut server, "a.csv", survey, json!({}))[1..], ["Yes|dev", "No|ops"]);
    for text in [
        "sample,mass,length\n,kg,m\na,1,2\nb,3,4\n",
        "Q1,Q2,Q3\nWho are you?,How old?,How tall?\na,1,2\nb,3,4\n",
        "sample,size,\n,mass,length\na,1,2\nb,3,4\n",
    ] {
        assert_has(
            &refusal(&mut server, "a.csv", text),
            "either line 1 or line 2 could be the header. Give its number as header",
        );
        assert_eq!(cells(&mut server, "a.csv", text, json!({"header": 2}))[1..], ["a|1|2", "b|3|4"]);
    }
    assert_eq!(
        cells(&mut server, "a.csv", "red;apple\ngreen;pear;x\n", json!({"header": 0})),
        ["column1|column2|column3", "red|apple|", "green|pear|x"]
    );
    assert_eq!(cells(&mut server, "a.csv", "# file\nalpha\nbeta\n", json!({})), ["# file", "alpha", "beta"]);
    assert_has(&refusal(&mut server, "a.csv", "# fruit\nalpha\nbeta\n"), "header");
}

#[test]
fn cells_are_as_typed_and_no_row_vanishes() {
    let mut server = Server::start();
    assert_eq!(cells(&mut server, "a.csv", "a, b\n\"x\ry\",  z\nu,v\n", json!({})), ["a|b", "x\\ry|  z", "u|v"]);
    for rows in [["a|x", "b|\"", "c|\"", "d|y"], ["a|x", "\"|y", "\"|z", "d|y"], ["a|\"x", "b|y", "c|\"z", "d|y"]] {
        let text = format!("name|note\n{}\n", rows.join("\n"));
        assert_eq!(cells(&mut server, "a.tsv", text.replace('|', "\t"), json!({}))[1..], rows);
        assert_has(&refusal(&mut server, "a.csv", text.replace('|', ",")), "not closed");
    }
    let markdown = "Pages\n\n| page | owner |\n|:-----|---|\n| a.md | al    |\n| b.md | bo |\n";
    assert_eq!(cells(&mut server, "a.md", markdown, json!({"column": "page"})), ["page|owner", "a.md|al", "b.md|bo"]);
}

#[test]
fn an_encoding_is_never_guessed() {
    let mut server = Server::start();
    for (label, word) in [("shift_jis", "東京"), ("windows-1251", "Москва"), ("latin1", "Köln")] {
        let text = format!("city,n\n{word},1\n");
        let bytes = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap().encode(&text).0;
        for name in ["a.csv", "a"] {
            assert_has(&refusal(&mut server, name, &bytes), "line 2 is not UTF-8. Give its encoding");
            assert_eq!(cells(&mut server, name, &bytes, json!({"encoding": label}))[1], format!("{word}|1"));
        }
    }
    let unmarked: Vec<u8> = "ab\nc\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_has(&refusal(&mut server, "a.txt", &unmarked), "encoding");
    assert_eq!(cells(&mut server, "a.txt", unmarked, json!({"encoding": "utf-16le"})), ["ab", "c"]);
}

#[test]
fn a_record_is_not_taken_for_a_wrapper_nor_the_reverse() {
    let mut server = Server::start();
    for name in ["a.json", "a"] {
        let record = cells(&mut server, name, "{\n \"repo\": \"web\",\n \"tags\": [\"x\"]\n}\n", json!({}));
        assert_eq!(record, ["repo|tags", "web|[\"x\"]"]);
        for wrapper in ["{\n\"data\": {\"repos\": [{\"n\": 1}, {\"n\": 2}]}}", "{\"count\": 2,\n\"all\": [1, 2]}"] {
            assert!(cells(&mut server, name, wrapper, json!({})).ends_with(&["1".into(), "2".into()]));
        }
    }
    assert_eq!(cells(&mut server, "a", r#"{"data":{"repos":["a","b"]}}"#, json!({})), ["a", "b"]);
    assert_has(
        &refusal(&mut server, "a", "{\n\"repo\": \"web\",\n\"labels\": [{\"id\": 1}]}"),
        "one record, or a wrapper",
    );
}

#[test]
fn a_workbook_gives_its_stored_values() {
    let mut server = Server::start();
    for name in ["staff.xlsx", "staff.xls", "staff.ods"] {
        let expected = ["id|name|joined|score", "007|Zoë|2024-02-29|1.5", "12|Al|2023-01-02T03:04:05|3"];
        assert_eq!(cells(&mut server, name, workbook(name), json!({})), expected, "{name}");
        assert_eq!(cells(&mut server, name, workbook(name), json!({"sheet": "teams"})), ["team", "web"]);
        assert_has(&server.error("create_list_from_file", json!({"path": name, "sheet": "x"})), "\"Staff\", \"Teams\"");
    }
}

#[test]
fn stdin_and_a_commands_output_are_read_as_a_file_is() {
    let mut server = Server::start();
    server.sandbox.write("wide", "\u{feff}007\r\n12\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    server.sandbox.write("book", workbook("staff.xlsx"));
    server.sandbox.write("table", "n;id\n1;007\n2;12\n");
    for (name, column) in [("wide", ""), ("book", ""), ("table", "id")] {
        assert_eq!(
            server.sandbox.sh(&format!("'{BINARY}' run --column '{column}' 'echo $item' < {name}")),
            "007\n12\n"
        );
        let list =
            server.list_from("create_list_from_shell", json!({"command": format!("cat {name}"), "column": column}));
        let run = server.run("run_shell_across_list", json!({"list_id": list, "command": "echo $item"}));
        assert_eq!(run.column("output"), ["007", "12"]);
    }
    assert_has(&server.error("create_list_from_shell", json!({"command": "cat /bin/sh"})), "not text");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads Linux's /proc")]
fn a_pipe_is_waited_for_until_the_call_is_cancelled() {
    let mut server = Server::start();
    server.sandbox.sh("mkfifo pipe");
    let open = |sandbox: &Sandbox| std::fs::File::options().write(true).open(sandbox.path("pipe")).unwrap();
    let id = server.send_call("create_list_from_file", json!({"path": "pipe"}));
    until("it waits", || server.is_in_a_call());
    // The writer has to be late.
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert!(server.is_in_a_call());
    open(&server.sandbox).write_all(b"a\nb\n").unwrap();
    assert_has(&server.receive(id).to_string(), "2 items");

    let id = server.send_call("create_list_from_file", json!({"path": "pipe"}));
    let (mut writer, began) = (open(&server.sandbox), std::time::Instant::now());
    server.notify("notifications/cancelled", json!({"requestId": id}));
    until("it stops reading", || writer.write_all(b"a\n").is_err());
    assert!(began.elapsed().as_secs() < 40, "only the longest wait stopped it");
}

#[test]
fn a_line_that_names_a_file_is_not_trimmed() {
    let mut server = Server::start();
    server.sandbox.sh("touch a 'a ' ' b' b");
    let list =
        server.list_from("create_list_from_shell", json!({"command": "find . -name '* '; echo ' b'; echo ' c '"}));
    let run = server.run("run_shell_across_list", json!({"list_id": list, "command": "rm -f $item; echo \"[$item]\""}));
    assert_eq!(run.column("output"), ["[./a ]", "[ b]", "[c]"]);
    assert_eq!(server.sandbox.sh("ls"), "a\nb\n");
}
