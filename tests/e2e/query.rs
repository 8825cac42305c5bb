//! `query`: its tables, types, errors and limits.

use crate::support::{Sandbox, Server, Value, assert_has, json, numbers, until};

fn rows(server: &mut Server, sql: &str) -> Value {
    server.json("query", json!({"sql": sql}))["rows"].take()
}

fn refusal(server: &mut Server, sql: &str) -> String {
    server.error("query", json!({"sql": sql}))
}

fn with_table() -> Server {
    let server = Server::start();
    server.sandbox.write("t.csv", "path,lines,zip,price,note\nsrc/a.py,99,007,1.10,x\nb.rs,1000,12,9.5,\nc,,5,10,y\n");
    server
}

#[test]
fn numbers_compare_as_numbers_and_other_cells_stay_as_typed() {
    let mut server = with_table();
    assert_eq!(
        rows(&mut server, r#"SELECT path, lines, zip FROM "t.csv" WHERE lines > 100"#),
        json!([["b.rs", 1000, "12"]])
    );
    let first = rows(&mut server, r#"SELECT * FROM "t.csv" WHERE lines = '99'"#);
    assert_eq!(first, json!([["src/a.py", 1, "a.py", "src", "py", "src/a.py", 99, "007", "1.10", "x"]]));
    assert_eq!(rows(&mut server, r#"SELECT idx FROM "t.csv" WHERE lines IS NULL OR note = ''"#), json!([[2], [3]]));
    assert_eq!(rows(&mut server, r#"SELECT idx FROM "t.csv" WHERE item REGEXP '\.(py|c)$'"#), json!([[1]]));
    let reply = server.text("query", json!({"sql": r#"SELECT path FROM "t.csv" WHERE price > 5"#}));
    assert_has(&reply, "use CAST(price AS REAL)");
    server.sandbox.write("gaps.csv", "path,size\na,n/a\nb,9\nc,10\n");
    assert_has(&server.text("query", json!({"sql": r#"SELECT max(size) FROM "gaps.csv""#})), r#"it holds "n/a""#);
}

#[test]
fn lists_runs_and_files_join_and_the_result_runs() {
    let mut server = with_table();
    server.sandbox.write("sub/x.jsonl", "{\"path\":\"c\",\"tags\":[\"p\",\"q\"]}\n{\"path\":\"b.rs\",\"tags\":null}\n");
    let (list, run) = (server.list(["c", "b.rs"]), server.shell("echo ${#item}; [ $item = c ]", ["b.rs", "c"]));
    let sql = format!(
        r#"SELECT value, r.status, r.output + 1 AS next, note FROM "{list}" l JOIN "{}" r USING (item)
           JOIN "t.csv" t ON t.item = l.item JOIN "sub/x.jsonl" x USING (path), json_each(x.tags)"#,
        &run.id()[..8]
    );
    let found = server.json("query", json!({"sql": sql}));
    assert_eq!(found["rows"], json!([["p", "ok", 2, "y"], ["q", "ok", 2, "y"]]));
    let call = json!({"list_id": found["list_id"], "command": "echo $item ${item.next}"});
    assert_eq!(server.run("run_shell_across_list", call).stdouts(), ["p 2\n", "q 2\n"]);
}

#[test]
fn our_columns_keep_their_names_and_answers_their_digits() {
    let mut server = Sandbox::new()
        .config("[agents.parrot]\nadapter = 'command'\nprogram = 'sh'\nargs = ['-c', 'head -1', '{{model}}']")
        .server();
    server.sandbox.write("in.csv", "name,status\nx,new\n");
    let list = server.list_from("create_list_from_file", json!({"path": "in.csv"}));
    let prompt = "{\"status\": \"{{item.status}}er\", \"safe\": false, \"id\": 12345678901234567890123}\n";
    let call = json!({"list_id": list, "agent": "parrot", "prompt": prompt, "output_schema": {"type": "object"}, "model": "m"});
    let run = server.run("run_agent_across_list", call);
    let sql = format!(
        r#"SELECT name, status, list_status, answer_status, id, agent, model FROM "{}" WHERE NOT safe"#,
        run.id()
    );
    assert_eq!(rows(&mut server, &sql), json!([["x", "ok", "new", "newer", "12345678901234567890123", "parrot", "m"]]));
}

#[test]
fn patches_and_output_are_read_only_when_asked_for() {
    let mut server = Sandbox::new().repository("seq 20 > a; touch b").server();
    let run = server.shell_with("echo said; : > $item", ["a", "b"], json!({"worktree": true}));
    let from = format!("FROM \"{}\"", run.id());
    let found = rows(&mut server, &format!("SELECT item, paths, patch {from} WHERE added = 0 AND removed > 10"));
    assert_eq!([&found[0][0], &found[0][1], &found[1]], [&json!("a"), &json!("[\"a\"]"), &Value::Null]);
    assert_has(found[0][2].as_str().unwrap(), "\n-20\n");
    std::fs::remove_dir_all(run["output_dir"].as_str().unwrap()).unwrap();
    assert_eq!(rows(&mut server, &format!("SELECT files {from}")), json!([[1], [0]]));
    assert_has(&refusal(&mut server, &format!("SELECT item {from} WHERE output = ''")), "has been deleted");
}

#[test]
fn an_unknown_name_is_answered_with_those_there_are() {
    let mut server = with_table();
    let (list, run) = (server.list(["a"]), server.shell("true $item", ["a"]));
    let unknown = refusal(&mut server, "SELECT * FROM results");
    assert!(unknown.contains(&list) && unknown.contains(&run.id()[..8]), "{unknown}");
    for sql in [r#"SELECT size FROM "t.csv""#, r#"SELECT path FROM "t.csv" WHERE note = "x""#] {
        assert_has(&refusal(&mut server, sql), r#""t.csv" has: item, idx, name, dir, ext, path, lines"#);
    }
    assert_has(&refusal(&mut server, "SELECT * FROM t.csv"), "double quotes");
    assert_has(&refusal(&mut server, r#"SELECT index FROM "t.csv""#), "idx");
}

#[test]
fn a_query_can_only_read() {
    let mut server = with_table();
    for sql in [
        r#"DELETE FROM "t.csv""#,
        r#"UPDATE "t.csv" SET note = 1 RETURNING path"#,
        "CREATE TABLE x (y)",
        "ATTACH 'made.db' AS other",
        "VACUUM INTO 'made.db'",
        "PRAGMA hard_heap_limit = 1",
        "SELECT * FROM pragma_database_list",
        "SELECT 1; SELECT 2",
        "",
    ] {
        assert_has(&refusal(&mut server, sql), "can only read");
    }
    assert_has(&refusal(&mut server, "SELECT load_extension('x')"), "not authorized");
    assert!(!server.sandbox.path("made.db").exists());
}

const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads Linux's /proc")]
fn a_huge_query_is_stopped_in_bounded_memory() {
    let mut server = Server::start();
    for (select, limit) in [
        ("SELECT i FROM n", "1,000,000 items"),
        ("SELECT zeroblob(1000000) FROM n", "256 MiB"),
        ("SELECT zeroblob(1000000) FROM n ORDER BY -i", "512 MiB"),
    ] {
        assert_has(&refusal(&mut server, &format!("{ENDLESS} {select}")), limit);
    }
    assert_has(&refusal(&mut server, "SELECT zeroblob(900000000) || 'x'"), "64 MiB");
    assert!(server.peak_memory() < 800);
    assert_eq!(rows(&mut server, "SELECT 1"), json!([[1]]));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads Linux's /proc")]
fn a_cancel_stops_a_query() {
    let mut server = Server::start();
    let id = server.send_call("query", json!({"sql": format!("{ENDLESS} SELECT count(*) FROM n")}));
    until("it is at work", || server.is_in_a_call());
    let began = std::time::Instant::now();
    server.notify("notifications/cancelled", json!({"requestId": id}));
    until("it has ended", || !server.is_in_a_call());
    assert!(began.elapsed().as_secs() < 25, "only the time limit stopped it");
}

#[test]
#[ignore = "takes 30 s"]
fn an_endless_query_is_stopped() {
    assert_has(&refusal(&mut Server::start(), &format!("{ENDLESS} SELECT count(*) FROM n")), "after 30 s");
}

#[test]
fn rows_that_do_not_fit_are_a_call_away() {
    let mut server = Sandbox::new().env("PAR5_MAX_REPLY_BYTES", "1000").server();
    let sql = format!("SELECT item, idx * 2 AS twice FROM \"{}\"", server.list(numbers(500)));
    let reply = server.text("query", json!({"sql": sql}));
    assert!(reply.contains("item | twice\n1. 1 | 2\n") && reply.contains(" more: get_list("), "{reply}");
    let found = server.json("query", json!({"sql": sql}));
    assert_eq!((found["total"].as_u64(), found["rows"].as_array().unwrap().len()), (Some(500), 100));
}

#[test]
fn the_terminal_prints_rows_and_runs_them() {
    let sandbox = with_table().sandbox.clone();
    let sql = r#"SELECT path, lines, '=' || note AS note FROM "t.csv" WHERE idx <> 2"#;
    let printed = |args: &[&str]| String::from_utf8(sandbox.cli(args).stdout).unwrap();
    assert_eq!(printed(&["query", sql]), "path      lines  note\nsrc/a.py  99     =x\nc                =y\n");
    assert_eq!(printed(&["query", sql, "--format", "csv"]), "\u{feff}path,lines,note\r\nsrc/a.py,99,'=x\r\nc,,'=y\r\n");
    assert_has(&printed(&["query", sql, "--format", "jsonl"]), r#"{"path":"c","lines":null,"note":"=y"}"#);
    assert_eq!(printed(&["run", "--from-query", sql, "echo $item ${item.note}"]), "src/a.py =x\nc =y\n");
    assert_eq!(sandbox.cli(&["query", "SELECT nothing"]).status.code(), Some(2));
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_that_is_not_utf8_keeps_its_bytes() {
    let mut server = Server::start();
    let list =
        server.list_from("create_list_from_shell", json!({"command": r#"echo one > "$(printf 'caf\351')"; ls"#}));
    let list = server.list_from("query", json!({"sql": format!("SELECT item FROM \"{list}\"")}));
    assert_eq!(
        server.run("run_shell_across_list", json!({"list_id": list, "command": "cat $item"})).stdouts(),
        ["one\n"]
    );
}
