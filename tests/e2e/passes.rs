//! Jobs of several passes: one run's results as the next one's items, and replies that say nothing twice.

use crate::support::{Sandbox, Server, assert_has, json, numbers, until};

pub const SCHEMA: &str = r#"{"type": "object", "required": ["severity"], "properties": {
    "severity": {"enum": ["none", "low", "high"]}, "tested": {"type": "boolean"},
    "line": {"type": "integer"}, "finding": {"type": "string"}}}"#;

const AGENTS: &str = "[agents.auditor]\nadapter = 'command'\nprogram = 'auditor'
    [agents.fixer]\nadapter = 'command'\nprogram = 'fixer'\n[agents.parrot]\nadapter = 'command'\nprogram = 'cat'";

/// Every tenth file is severe. The last waits while there is a file named `hold`.
pub fn auditor() -> Sandbox {
    let body = r#"case $PAR5_INDEX in
        *0) severity=high finding='The query is built from user input.';;
        *[12]) severity=low finding='An import is never used.';; *) severity=none finding='Nothing found.';; esac
        while [ $PAR5_INDEX = 500 ] && [ -e hold ]; do sleep 0.05; done
        case $PAR5_INDEX in *7) tested=false;; *) tested=true;; esac
        echo "{\"severity\": \"$severity\", \"tested\": $tested, \"line\": $PAR5_INDEX, \"finding\": \"$finding\"}""#;
    let fixer = r#"read -r _ file task; echo "$task" > "$file"; echo Fixed."#;
    Sandbox::new().script("auditor", body).script("fixer", fixer).config(AGENTS).env("PAR5_WAIT_SECONDS", "forever")
}

fn after<'a>(text: &'a str, start: &str, end: char) -> &'a str {
    text.split_once(start).expect(text).1.split(end).next().unwrap()
}

fn prompts(server: &mut Server, list: &str, prompt: &str) -> Vec<String> {
    server.run("run_agent_across_list", json!({"list_id": list, "agent": "parrot", "prompt": prompt})).column("output")
}

#[test]
fn an_audit_of_500_files_is_fixed_and_merged_in_five_short_replies() {
    let mut server = auditor().repository("mkdir src; for n in $(seq -w 500); do echo old > src/f$n.py; done").server();
    let files = server.text("create_list_from_shell", json!({"command": "git ls-files -z"}));
    let call = json!({"list_id": after(&files, "ID is \"", '"'), "agent": "auditor", "prompt": "Audit {{item}}", "output_schema": SCHEMA});
    let audit = server.text("run_agent_across_list", call);
    assert_has(&audit, "severity: 350 none, 100 low, 50 high");
    let suggested: String = serde_json::from_str(after(&audit, "query(sql=", ')')).unwrap();
    let severe = server.text("query", json!({"sql": suggested}));
    let prompt = "Fix {{item}} line {{item.line}}: {{item.finding}}";
    let call =
        json!({"list_id": after(&severe, "ID is \"", '"'), "agent": "fixer", "prompt": prompt, "worktree": true});
    let fixes = server.text("run_agent_across_list", call);
    let merge = server.text("merge_run", json!({"run_id": after(&fixes, "Run ", ',')}));

    assert_eq!(server.sandbox.sh("git diff --name-only").lines().count(), 50, "{merge}");
    assert_eq!(server.sandbox.read("src/f120.py"), "line 120: The query is built from user input.\n");
    let replies = [files, audit, severe, fixes, merge].join("\n");
    assert!(replies.len() < 8000, "{} bytes:\n{replies}", replies.len());
    println!("{} bytes", replies.len());
}

#[test]
fn polls_are_short_and_a_match_chooses_the_next_list() {
    let mut server = auditor().server();
    server.sandbox.write("hold", "");
    let run = server.agent("auditor", "{{item}}", numbers(500), json!({"output_schema": SCHEMA, "wait_seconds": 0}));
    until("one is left", || server.get(run.id()).count("ok") == 499);
    let poll = server.summary(&run);
    assert!(poll.len() < 500 && !poll.contains("finding") && poll.contains("wait_seconds"), "{poll}");
    std::fs::remove_file(server.sandbox.path("hold")).unwrap();
    server.finish(run.id());
    let list = server.list_from("create_list_from_run", json!({"run_id": run.id(), "match": "user input"}));
    let asked = prompts(&mut server, &list, "{{item}} {{item.severity}} {{item.answer.line}} {{item.status}}");
    assert_eq!((asked.len(), &*asked[1]), (50, "20 high 20 ok"));
}

#[test]
fn a_poll_stays_short_however_items_fail() {
    let mut server = Server::start();
    let command = "[ $item != 200 ] || sleep 600; printf 'error %0200d' $item >&2; exit $item";
    let run = server.shell_with(command, numbers(200), json!({"wait_seconds": 0}));
    until("one is left", || server.get(run.id()).count("failed") == 199);
    let poll = server.summary(&run);
    assert!(poll.len() <= 1500 && poll.contains("more failed, not named here"), "{poll}");
}

#[test]
fn a_tally_reaches_into_arrays_and_references() {
    let mut server = auditor().server();
    let schema = json!({"type": "object", "$defs": {"level": {"enum": ["a", "b"]}}, "properties": {"found":
        {"type": "array", "items": {"type": "object", "properties": {"level": {"$ref": "#/$defs/level"}}}}}});
    server.sandbox.clone().script("auditor", r#"echo '{"found": [{"level": "b"}, {"level": "a"}, {"level": "a"}]}'"#);
    let run = server.agent("auditor", "{{item}}", numbers(30), json!({"output_schema": schema}));
    assert_has(&server.summary(&run), "found[].level: 60 a, 30 b\n");
}

#[test]
fn the_next_run_has_the_output_and_keeps_only_the_results_that_it_names() {
    let mut server = auditor().server();
    let run = server.shell("echo said $item; [ $item = a ]", ["a", "b"]);
    let list = server.list_from("create_list_from_run", json!({"run_id": run.id()}));
    assert_eq!(prompts(&mut server, &list, "Check: {{item.output}}"), ["Check: said a", "Check: said b"]);
    let again = server.run("run_shell_across_list", json!({"list_id": list, "command": "echo $item"}));
    let export = server.sandbox.cli(&["export", again.id(), "--format", "csv"]).stdout;
    assert!(export.starts_with("\u{feff}item,index,status,".as_bytes()));
    let terminal = server.sandbox.cli(&["run", "--from-run", run.id(), "--match", "b$", "echo ${item.exit_code}"]);
    assert_eq!(terminal.stdout, b"1\n");
    let lines = server.text("create_list_from_run", json!({"run_id": run.id(), "from_output": true}));
    assert_has(&lines, "1 line came from failed");

    std::fs::remove_dir_all(run["output_dir"].as_str().unwrap()).unwrap();
    let reply = server.text("create_list_from_run", json!({"run_id": run.id()}));
    assert_has(&reply, "has been deleted");
    let call = json!({"list_id": after(&reply, "ID is \"", '"'), "agent": "parrot", "prompt": "{{item.output}}"});
    assert_has(&server.error("run_agent_across_list", call), "names no field");
}

#[test]
fn lines_of_json_have_fields_that_reach_inside() {
    let mut server = auditor().server();
    let lines =
        [r#"{"file":"a b","at":{"row":1.10,"tags":["$(x)"]}}"#, r#"{"file":"c","at":null}"#, r#"{"at":{"col":2}}"#];
    server.sandbox.write("found", lines.join("\n"));
    let list = server.list_from("create_list_from_shell", json!({"command": "cat found"}));
    assert_eq!(prompts(&mut server, &list, "{{item}}"), lines);
    assert_eq!(prompts(&mut server, &list, "Fix {{item.file}}:{{item.at.row}}")[..2], ["Fix a b:1.10", "Fix c:"]);
    let command = "printf '[%s]' ${item.at.ROW%0} '${item.at.tags.0}'";
    let run = server.run("run_shell_across_list", json!({"list_id": list, "command": command}));
    assert_eq!(run.column("output")[..2], ["[1.1][$(x)]", "[][]"]);
    assert_has(&run.column("error")[2], r#"there is no "ROW" among ["col"]"#);

    let call = json!({"list_id": server.list(["a"]), "agent": "parrot", "prompt": "Fix {{item.file}}"});
    assert_has(&server.error("run_agent_across_list", call), "names no field");
}

#[test]
fn contents_are_the_text_of_the_file_where_the_item_works() {
    let script = "mkdir sub; cd sub; echo '{{item}} $(x)' > a; printf 'a\\0' > binary; mkdir folder
        head -c 1048577 /dev/zero | tr '\\0' x > large; cd ..";
    let mut server = auditor().repository(script).server();
    let items = ["a", "binary", "folder", "large", "missing"];
    let run = server.agent("parrot", "<{{item.contents}}>", items, json!({"cwd": "sub"}));
    assert_eq!(run.column("output")[0], "<{{item}} $(x)\n>");
    for (error, why) in run.column("error")[1..].iter().zip(["not UTF-8 text", "not a file", "larger", "No such file"])
    {
        assert_has(error, why);
    }
    let options = json!({"cwd": "sub", "worktree": true, "check": "printf %s ${item.contents} | grep -q new"});
    server.shell_with("echo new > $item", ["a"], options).assert_all_ok();
    let list = server.list([server.sandbox.path("sub/a").to_str().unwrap()]);
    let call = json!({"list_id": list, "command": "echo ${item.contents}", "worktree": true, "dry_run": true});
    assert_has(&server.text("run_shell_across_list", call), "{{item}} $(x)");
}

#[test]
fn an_at_sign_in_a_field_attaches_no_file() {
    let mut server = Sandbox::new().fake_claude(r#"printf %s "$item" > prompt; begin; answer done"#).server();
    server.sandbox.write("a", "see @secret");
    server.agent("claude", "Read @b and {{item.contents}}", ["a"], json!({})).assert_all_ok();
    assert_eq!(server.sandbox.read("prompt"), r"Read @b and see \@secret");
}

#[test]
fn repeated_items_are_pointed_out_with_the_query_that_groups_them() {
    let mut server = auditor().server();
    server.sandbox.write("found.csv", "file,line,group\na,1,too long\nb,2,not used\na,3,not closed\n");
    let reply = server.text("create_list_from_file", json!({"path": "found.csv"}));
    assert_has(&reply, "only 2 differ");
    let sql: String = serde_json::from_str(after(&reply, "query(sql=", '\n').strip_suffix(')').unwrap()).unwrap();
    assert_eq!(
        server.json("query", json!({"sql": sql}))["rows"],
        json!([["a", "too long\nnot closed"], ["b", "not used"]])
    );

    assert_has(&server.text("create_list", json!({"items": ["acme/web", "acme/web"]})), "only 1 differ");
    let run = server.agent("parrot", "{{item}}", ["acme/web", "b", "acme/web"], json!({}));
    assert_has(&server.summary(&run), "Only 2 of the 3 items differ");
}

#[test]
#[ignore = "needs ruff, named by RUFF"]
fn a_linters_findings_go_to_one_agent_for_each_file() {
    let ruff = std::env::var_os("RUFF").expect("RUFF names the program");
    let mut server = auditor().env("RUFF", ruff).server();
    server.sandbox.write("a.py", "import os\nimport sys\n\nprint(missing)\n");
    server.sandbox.write("b c.py", "import json\n");
    server.sandbox.write("clean.py", "print(1)\n");
    server.sandbox.sh(r#""$RUFF" check --isolated --select F --exit-zero --output-format json > lint.json"#);
    let sql = r#"SELECT filename, group_concat((location ->> 'row') || ': ' || code || ' ' || message, char(10)) AS errors
        FROM "lint.json" GROUP BY 1"#;
    let list = server.list_from("query", json!({"sql": sql}));
    assert_eq!(
        prompts(&mut server, &list, "Fix {{item.name}}:\n{{item.errors}}"),
        [
            "Fix a.py:\n1: F401 `os` imported but unused\n2: F401 `sys` imported but unused\n4: F821 Undefined name `missing`",
            "Fix b c.py:\n1: F401 `json` imported but unused"
        ]
    );
}
