//! The list tools, and what scripts written for the predecessor parse from them.

use regex::Regex;

use crate::support::{Sandbox, Server, assert_has, json, numbers};

fn captured(pattern: &str, text: &str) -> String {
    Regex::new(pattern).unwrap().captures(text).expect(text)[1].to_owned()
}

#[test]
fn a_list_is_made_read_replaced_and_deleted() {
    let mut server = Server::start();
    assert_eq!(server.text("list_all_lists", json!({})), "No lists yet.");
    let made = server.text("create_list", json!({"items": ["b", "", "b", "x\ny"]}));
    let id = captured(r#"^[^"]*ID is "([a-z]+-[a-z]+-[a-z-]+)""#, &made);
    assert_eq!(captured(r"(\d+) items", &made), "4");
    let shown = server.text("get_list", json!({"list_id": id}));
    assert_eq!(shown, format!("List \"{id}\" has 4 items:\n\n1. b\n2. \n3. b\n4. x\\ny"));
    assert_has(&server.text("update_list", json!({"list_id": id, "items": ["z"]})), "from 4 items to 1 items");
    let other = server.list([""; 0]);
    assert_eq!(
        server.text("list_all_lists", json!({})),
        format!("2 lists:\n\n- \"{id}\": 1 items\n- \"{other}\": 0 items")
    );
    assert_has(&server.text("delete_list", json!({"list_id": id})), "had 1 items");
    assert_has(&server.error("delete_list", json!({"list_id": id})), &format!("\"{id}\""));
}

#[test]
fn get_list_pages_within_the_budget_and_misses_nothing() {
    let mut server = Sandbox::new().env("PAR5_MAX_REPLY_BYTES", "1000").server();
    let id = server.list(numbers(500));
    let (mut offset, mut seen) = (Some(0), Vec::new());
    while let Some(from) = offset {
        let page = server.text("get_list", json!({"list_id": id, "offset": from}));
        assert!(page.len() <= 1000);
        seen.extend(page.lines().filter_map(|line| Some(line.split_once(". ")?.1.to_owned())));
        offset = page.contains("offset=").then(|| captured(r"offset=(\d+)", &page).parse::<u64>().unwrap());
    }
    assert_eq!(seen, numbers(500));
    assert_has(&server.text("get_list", json!({"list_id": id, "offset": 7, "limit": 1})), "\n8. 8\n\n492 more");
}

#[test]
fn a_shell_list_has_trimmed_lines_or_exact_nul_ended_parts() {
    let mut server = Server::start();
    for (command, expected) in
        [(r"printf '  a \r\n\n\nb\na'", vec!["[a]", "[b]", "[a]"]), (r"printf ' a\nb \0c\0'", vec!["[ a\nb ]", "[c]"])]
    {
        let list = server.list_from("create_list_from_shell", json!({"command": command}));
        let run = server.run("run_shell_across_list", json!({"list_id": list, "command": "printf '[%s]' $item"}));
        assert_eq!(run.stdouts(), expected);
    }
}

#[test]
fn a_file_name_that_is_not_utf8_is_still_found_after_a_restart() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.server();
    let command = r#"mkdir sub; cd sub; echo one > a; echo two > "$(printf 'caf\351')"; echo sub"#;
    server.text("create_list_from_shell", json!({"command": command}));
    let list = server.list_from("create_list_from_shell", json!({"command": "ls", "cwd": "sub"}));
    assert_has(&server.text("get_list", json!({"list_id": list})), r"2. caf\xe9");
    let run = server.run("run_shell_across_list", json!({"list_id": list, "command": "cat $item", "max_items": 1}));
    assert_eq!(sandbox.server().resume(&run, json!({})).stdouts(), ["one\n", "two\n"]);
}

#[test]
fn a_shell_lists_failure_is_never_hidden() {
    let mut server = Server::start();
    let partial = server.text("create_list_from_shell", json!({"command": "echo a; echo oops >&2; exit 3"}));
    for part in ["1 items", "exit code 3", "stderr: oops", "1. a"] {
        assert_has(&partial, part);
    }
    assert!(server.text("create_list_from_shell", json!({"command": "false"})).starts_with("Warning:"));
    assert_has(&server.error("create_list_from_shell", json!({"command": "no-such-program"})), "not found");
    assert!(server.text("list_all_lists", json!({})).starts_with("1 list:"));
}

#[test]
fn lists_past_a_limit_are_refused_by_its_name() {
    let mut server = Server::start();
    assert_has(&server.error("create_list", json!({"items": ["x".repeat((1 << 20) + 1)]})), "1 MiB");
    assert_has(&server.error("create_list_from_shell", json!({"command": "yes | head -n 1000001"})), "1,000,000");
    assert_has(&server.error("create_list_from_shell", json!({"command": "cat /dev/zero"})), "256 MiB");
}

#[test]
fn a_run_gives_a_list_of_its_failures_or_of_what_it_printed() {
    let mut server = Server::start();
    let run = server.shell("echo $item.a; echo $item.b; [ $item != 2 ]", numbers(3));
    let failed = server.text("create_list_from_run", json!({"run_id": run.id(), "status": "failed"}));
    assert!(failed.ends_with("\n1. 2"), "{failed}");
    let next =
        server.list_from("create_list_from_run", json!({"run_id": run.id(), "status": "ok", "from_output": true}));
    assert!(server.text("get_list", json!({"list_id": next})).ends_with("1. 1.a\n2. 1.b\n3. 3.a\n4. 3.b"));
}
