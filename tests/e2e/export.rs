//! `par5-mcp export`. `tests/report/` tries the page in a browser.

use crate::support::{Run, Sandbox, Server, Value, json};

fn export(server: &Server, run: &Run, format: &str) -> String {
    let output = server.sandbox.cli(&["export", &run.id()[..8], "--format", format]);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn csv(server: &Server, run: &Run) -> Vec<Vec<String>> {
    let text = export(server, run, "csv");
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    reader.records().map(|record| record.unwrap().iter().map(str::to_owned).collect()).collect()
}

fn page_data(page: &str) -> Value {
    let (_, data) = page.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap()
}

/// An agent that answers with its prompt, across a table.
fn survey() -> (Server, Run) {
    let mut server =
        Sandbox::new().config("[agents.parrot]\nadapter = 'command'\nprogram = 'head'\nargs = ['-1']").server();
    server.sandbox.write("in.csv", "city,status,=rank\nKöln,new,-1\n=1+1,old,oops\n");
    let list = server.list_from("create_list_from_file", json!({"path": "in.csv"}));
    let prompt = "{\"a/b\": \"@{{item}}\", \"rank\": {{item.=rank}}, \"tags\": [1]}\n";
    let call = json!({"list_id": list, "agent": "parrot", "prompt": prompt, "output_schema": r#"{"type": "object"}"#});
    let run = server.run("run_agent_across_list", call);
    (server, run)
}

#[test]
fn csv_has_the_columns_of_the_input_and_the_fields_of_the_answer() {
    let (server, run) = survey();
    let rows = csv(&server, &run);
    let column = |name: &str| {
        let at = rows[0].iter().position(|column| column == name).unwrap_or_else(|| panic!("{name}: {rows:?}"));
        [&rows[1][at], &rows[2][at]]
    };
    assert_eq!(column("city"), ["Köln", "'=1+1"]);
    assert_eq!(column("'=rank"), ["-1", "oops"]);
    assert_eq!([column("status"), column("run.status")], [["new", "old"], ["ok", "failed"]]);
    assert_eq!(
        [column("answer.a/b"), column("answer.rank"), column("answer.tags")],
        [["'@Köln", ""], ["-1", ""], ["[1]", ""]]
    );
}

#[test]
fn no_cell_can_become_a_formula() {
    let mut server = Server::start();
    let items = ["=A1", "+A1", "-A1", "@A1", " =A1", "\t=A1", "\r=A1", "-1+A1", "＝A1"];
    let run = server.shell("printf %s $item", items.into_iter().chain(["a\",=A1\n"]));
    let rows = csv(&server, &run);
    for (row, item) in rows[1..].iter().zip(items) {
        assert_eq!(row[0], format!("'{item}"));
        assert!(row.last().unwrap().starts_with('\''), "{row:?}");
    }
    assert_eq!(rows.last().unwrap()[0], "a\",=A1\n");
}

#[test]
fn json_lines_are_the_items_of_the_json_format_with_their_columns() {
    let (server, run) = survey();
    let mut lines: Vec<Value> = export(&server, &run, "jsonl").lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(lines[1]["columns"], json!({"city": "=1+1", "status": "old", "=rank": "oops"}));
    for line in &mut lines {
        line.as_object_mut().unwrap().remove("columns");
    }
    assert_eq!(Value::from(lines), run["items"]);
}

#[test]
fn an_export_has_output_that_a_reply_would_cut() {
    let mut server = Server::start();
    let run = server.shell("seq $item", ["5000"]);
    let whole = run.stdouts()[0].trim_end().to_owned();
    assert_eq!(export(&server, &run, "jsonl").parse::<Value>().unwrap()["output"], whole);
    assert_eq!(csv(&server, &run)[1].last(), Some(&whole));
    assert_eq!(page_data(&export(&server, &run, "html"))["items"][0]["attempts"][0]["outputs"][0]["text"], whole);
}

#[test]
fn the_page_has_every_attempt_and_marks_output_that_is_gone() {
    let mut server = Server::start();
    let command = "echo '</script><!--'; [ -e $item ] || ! touch $item";
    let run = server.shell_with(command, ["a", "b"], json!({"retries": 1, "max_items": 1}));
    let data = page_data(&export(&server, &run, "html"));
    let attempts = &data["items"][0]["attempts"];
    assert_eq!([&attempts[0]["status"], &attempts[1]["status"]], ["failed", "ok"]);
    assert_eq!(attempts[0]["outputs"], json!([{"name": "stdout", "text": "</script><!--"}]));
    assert_eq!([&data["run"]["options"]["command"], &data["items"][1]["status"]], [command, "pending"]);

    std::fs::remove_file(format!("{}/a~attempt1.stdout.txt", run["output_dir"].as_str().unwrap())).unwrap();
    let data = page_data(&export(&server, &run, "html"));
    assert_eq!(data["items"][0]["attempts"][0]["outputs"], json!([{"name": "stdout", "text": "", "gone": true}]));
}

#[test]
fn json_lines_are_whole_and_csv_reads_back_the_same() {
    let mut server = Server::start();
    let run = server.shell("seq $item", ["200000"]);
    assert_eq!(export(&server, &run, "jsonl").parse::<Value>().unwrap()["output"], run.stdouts()[0].trim_end());

    reads_back(&mut server, &["@types/node", "'@quoted", "'plain", "-n", " =1", "a,\"b\"\r\nc", "007"]);
    reads_back(&mut server, &["", "1"]);
    reads_back(&mut server, &["first", "1", "2"]);
}

fn reads_back(server: &mut Server, items: &[&str]) {
    let run = server.shell("echo x$item | tr -d x; [ $item != first ] || echo word", items);
    server.sandbox.write("out.csv", export(server, &run, "csv"));
    let list = server.list_from("create_list_from_file", json!({"path": "out.csv"}));
    assert_eq!(
        server.run("run_shell_across_list", json!({"list_id": list, "command": ": $item"})).column("item"),
        items
    );
}

#[test]
fn csv_fits_a_spreadsheet_whatever_the_answers() {
    let body = r#"printf '{"long": "%s"' "$(yes 😀 | head -n 20000 | tr -d '\n')"
        for n in $(seq 150); do printf ', "key%s-%s": 1' $PAR5_INDEX $n; done; echo }"#;
    let mut server =
        Sandbox::new().script("wide", body).config("[agents.wide]\nadapter = 'command'\nprogram = 'wide'").server();
    let run = server.agent("wide", "{{item}}", ["a", "b", "c"], json!({"output_schema": {"type": "object"}}));
    let rows = csv(&server, &run);
    assert_eq!(rows[0].iter().filter(|name| name.starts_with("answer.")).count(), 200);
    assert!(rows[0].contains(&"answer".to_owned()));
    assert!(rows.iter().flatten().all(|cell| cell.encode_utf16().count() <= 32_767));
    assert!(rows[1][rows[0].iter().position(|name| name == "answer.long").unwrap()].ends_with("bytes cut]"));
}
