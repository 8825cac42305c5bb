//! `$item`: whatever bytes an item holds, every form delivers them and runs none.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Run, Sandbox, Server, assert_has, json};

/// Each command with what it prints, where `@` is the item. `A` prints each argument in brackets.
const FORMS: &[(&str, &str)] = &[
    ("A $item", "[@]"),
    (r#"A "$item" '$item' ${item} "a $item" 'a $item' $item$item"#, "[@][@][@][a @][a @][@@]"),
    ("A $item.bak $item_x out/$item --f=$item $item#x", "[@.bak][@_x][out/@][--f=@][@#x]"),
    (r#"V=$item; W="$item" sh -c 'A "$W" "$1"' sh "$V""#, "[@][@]"),
    (r#"A "$(A $item)" "`A $item`" "`A "\`A '$item'\`"`""#, "[[@]][[@]][[[@]]]"),
    (r#"A ${X:-$item} "${X:-$item}" ${X:-'$item'} ${item+'a b'$item}"#, "[@][@][@][a b@]"),
    (r#"item=$item; f=x$item; A ${item%.zzz}.o '${item%.z[z]z}' "${f#x}""#, "[@.o][@][@]"),
    (r#"items=Z; A $items $item_set \$item "\$item" '\$item'"#, "[Z][set][$item][$item][$item]"),
    ("A $item; for item in 1 2; do A $item; done", "[@][1][2]"),
    ("A x # it's $item\nf() { A $item; }; ( f )", "[x][@]"),
    (r#"A "$(case $item in ($item) A y;; esac)" "$(case a in a) A '$item';; esac)""#, "[[y]][[@]]"),
    ("cat <<E\na $item \"$item\" '$item' \\$item\nE", "a @ \"@\" '@' $item\n"),
    ("cat <<-'E'; A x\n\ta $item $HOME `x` \\n\n\tE\nA y", "a @ $HOME `x` \\n\n[x][y]"),
    ("sh <<E\nA $item\nE\ncat <<'E' | sh\nA \"$item\"\ncat <<F\n$item\nF\nE", "[@][@]@\n"),
    (r#"sh -c 'A $item "$item"'"#, "[@][@]"),
    (r#"sh -ec "A $item '$item' \"$item\" \$item ${item%.z[z]z}""#, "[@][@][@][@][@]"),
    (r#"env -i PATH="$PATH" nice sh -c "sh -c 'A $item'""#, "[@]"),
    (r#"echo 1 | xargs -I{} sh -c 'A {} $item'; find . -prune -exec sh -c "A $item" \;"#, "[1][@][@]"),
    (r#"ssh -p 22 host "A $item"; ssh host A $item "'$item'" '"$item"' '"$(A $item)"'"#, "[@][@][@][@][[@]]"),
    ("ssh host \"sh -c 'A $item'\"; ssh host <<E\nA $item\nE", "[@][@]"),
    (r#"trap 'A $item' EXIT; eval "A $item"; eval A $item"#, "[@][@][@]"),
];

const BASH_FORMS: &[(&str, &str)] = &[
    (r#"[[ $item == "$item" && ( a < b ) ]] && A $item &>/dev/stdout"#, "[@]"),
    (r"cat <<< $item; cat <(A $item); A $'a\t$item'", "@\n[@][a\t@]"),
    (r#"a=(x $item); A "${a[@]}" {x,$item}"#, "[x][@][x][@]"),
    (r#"v=aXb; A "${v/X/$item}""#, "[a@b]"),
    (r#"f() { A $item "$(A $item)"; }; export -f f; bash -c f"#, "[@][[@]]"),
];

/// `ssh` stands in for the real one: it joins its arguments for a shell that has none of our variables.
fn sandbox() -> Sandbox {
    Sandbox::new()
        .env("item_set", "set")
        .script("A", r#"for argument; do printf '[%s]' "$argument"; done"#)
        .script("ssh", r#"[ "$1" = -p ] && shift 2; shift; exec env -i PATH="$PATH" sh -c "${*:-sh}""#)
}

/// With bash, which is the default, and with `sh`.
fn sandboxes() -> [Sandbox; 2] {
    [sandbox(), sandbox().config("shell = 'sh'")]
}

fn hostile_items(seed: u64, count: usize) -> Vec<Vec<u8>> {
    const PIECES: &[&str] = &[
        "'",
        "\"",
        "\\",
        "`",
        "$",
        " ",
        "\n",
        "\t",
        ";",
        "&",
        "|",
        "*",
        "~",
        "#",
        "!",
        "{}",
        "}",
        ")",
        "-n",
        "a",
        "é",
        "$&",
        "$item",
        "${item}",
        "\nE\n",
        "$(touch X)",
        "`touch X`",
        ";touch X;",
        "\ntouch X\n",
        "';touch X;'",
        "\";touch X;\"",
    ];
    let mut random = fastrand::Rng::with_seed(seed);
    let mut piece = move || match random.choice(PIECES).filter(|_| random.u8(..5) > 0) {
        Some(piece) => piece.as_bytes().to_vec(),
        None => vec![random.u8(1..)],
    };
    let mut items: Vec<Vec<u8>> = (0..count).map(|at| (0..=at % 8).flat_map(|_| piece()).collect()).collect();
    items.push((1..=255).collect());
    items
}

/// JSON cannot carry every byte, so the list comes from a file.
fn list_of(server: &mut Server, items: &[Vec<u8>]) -> String {
    server.sandbox.write("items", [items.join(&0), vec![0]].concat());
    server.list_from("create_list_from_file", json!({"path": "items"}))
}

fn stdout(run: &Run, index: usize) -> Vec<u8> {
    std::fs::read(run.item(index)["stdout_path"].as_str().unwrap()).unwrap()
}

fn filled(expected: &str, item: &[u8]) -> Vec<u8> {
    expected.split('@').map(str::as_bytes).collect::<Vec<_>>().join(item)
}

#[test]
fn every_form_delivers_any_bytes_and_runs_none() {
    for (sandbox, more) in sandboxes().into_iter().zip([BASH_FORMS, &[]]) {
        let mut server = sandbox.server();
        for (seed, (command, expected)) in (1..).zip(FORMS.iter().chain(more)) {
            let items = hostile_items(seed, 24);
            let list = list_of(&mut server, &items);
            let run = server.run("run_shell_across_list", json!({"list_id": list, "command": command}));
            for (index, item) in (1..).zip(&items) {
                let shown = |bytes: Vec<u8>| bytes.escape_ascii().to_string();
                assert_eq!(shown(stdout(&run, index)), shown(filled(expected, item)), "{command}");
            }
            run.assert_all_ok();
            assert!(!sandbox.path("X").exists(), "{command} ran an item");
        }
    }
}

#[test]
fn program_text_delivers_an_item_or_refuses_it() {
    let sandbox = sandbox().env("LC_ALL", "C");
    let mut server = sandbox.server();
    let commands = [
        r#"awk 'BEGIN { print "$item" }'"#,
        r#"echo X | sed "s/X/$item/""#,
        r#"sh -c "echo X | sed -e 's|X|$item|'""#,
        r#"V=$item; sh -c "echo $V""#,
    ];
    for (seed, command) in (100..).zip(commands) {
        let items = hostile_items(seed, 60);
        let list = list_of(&mut server, &items);
        let run = server.run("run_shell_across_list", json!({"list_id": list, "command": command}));
        for (index, item) in (1..).zip(&items) {
            match run.item(index)["error"].as_str() {
                Some(error) => assert_has(error, "Pass it as an argument"),
                None if item == b"-n" => {}
                None => assert_eq!(stdout(&run, index), filled("@\n", item), "{command}"),
            }
        }
        assert!(run.count("ok") > 0 && run.count("failed") > 0 && !sandbox.path("X").exists(), "{command}");
    }
}

#[test]
fn quotes_around_the_placeholder_change_nothing() {
    let items = ["a b", "it's", "\"q\"", "$(touch X)", "*", "a\\", "a\nb", ""];
    let mut server = Server::start();
    for command in ["printf %s $item", "printf %s \"$item\"", "printf %s '$item'"] {
        assert_eq!(server.shell(command, items).stdouts(), items);
    }
    assert!(!server.sandbox.path("X").exists());
}

#[test]
fn an_item_runs_when_that_is_asked_for() {
    let mut server = sandbox().server();
    for command in ["eval $item", "sh -c $item", "sh -c \"$item\"", "ssh host $item", "echo $item | sh"] {
        assert_eq!(server.shell(command, ["A 1 2; A 3"]).stdouts(), ["[1][2][3]"], "{command}");
    }
}

#[test]
fn numbers_work_in_arithmetic_and_nothing_else_gets_there() {
    for sandbox in sandboxes() {
        let run = sandbox.server().shell("[ \"$item\" -gt 2 ] && echo $(($item * item))", ["3", "a[$(touch X)]"]);
        assert_eq!(stdout(&run, 1), b"9\n");
        assert_has(&run.column("error")[1], "more than a number");
    }
}

#[test]
fn fields_are_the_parts_of_a_path() {
    let command = "A ${item.dir} ${item.name} ${item.stem} ${item.EXT} ${item.index} ${item.name%%.*} ${item##*/}";
    let mut server = sandbox().server();
    let run = server.shell(command, ["s r/a.b.ts", ".env", "/x//", "/"]);
    let expected = [
        "[s r][a.b.ts][a.b][ts][1][a][a.b.ts]",
        "[.][.env][.env][][2][][.env]",
        "[/][x][x][][3][x][]",
        "[/][/][/][][4][/][]",
    ];
    assert_eq!(run.stdouts(), expected);
}

#[test]
fn what_a_dry_run_shows_does_the_same_when_pasted() {
    let sandbox = sandbox();
    let mut server = sandbox.server();
    let item = "it's \"a\" $(touch X) `b` \\ !c";
    let list = server.list([item]);
    for (command, expected) in FORMS {
        let preview =
            server.json("run_shell_across_list", json!({"list_id": list, "command": command, "dry_run": true}));
        let shown = preview["items"][0]["command"].as_str().unwrap_or_else(|| panic!("{preview}"));
        let pasted = sandbox.command("sh").args(["-c", shown]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&pasted.stdout), expected.replace('@', item), "{shown}");
    }
}

#[test]
fn a_costly_slip_starts_nothing() {
    let mut server = Server::start();
    let list = server.list(["a"]);
    for (options, cause) in [
        (json!({"command": "touch X {{item}}"}), "Write $item"),
        (json!({"command": "touch X ${item.nmae}"}), "Use one of: name, stem, ext, dir, index"),
        (json!({"command": "touch X '$item"}), "never closed"),
        (json!({"command": "touch X", "check": "test -f {{item}}"}), "Write $item"),
    ] {
        let arguments = crate::support::merged(json!({"list_id": list}), options);
        assert_has(&server.error("run_shell_across_list", arguments), cause);
    }
    assert!(!server.sandbox.path("X").exists());
}

/// A trailing `;` changes nothing for a shell, but keeps the command from being spawned directly.
#[test]
fn a_direct_spawn_does_what_the_shell_does() {
    let commands = [
        r#"A $item "" 'a b' \* ${item%.*} ${item##*.} ${item#a} ${item%%b*} {}"#,
        "echo -e $item",
        "printf %q $item",
        "pwd",
        "cd /",
        "exit 3",
        "type A",
        "missing-program $item",
        "./no-interpreter $item",
        "no-interpreter-on-path $item",
        "./not-executable",
        "./missing-interpreter",
        "/",
        "ls no-such-file",
        "cat",
        "environment",
    ];
    for sandbox in sandboxes() {
        // What shells set for themselves differs among them too.
        let sandbox =
            sandbox.script("environment", "env | grep -v -e ^_= -e ^SHLVL= -e ^PAR5_RUN_ID= -e ^PAR5_SLOT= | sort");
        for (name, text, mode) in [
            ("no-interpreter", "A \"$1\"; exit 4", 0o755),
            ("../bin/no-interpreter-on-path", "A \"$1\"", 0o755),
            ("not-executable", "#!/bin/sh", 0o644),
            ("missing-interpreter", "#!/no/such", 0o755),
        ] {
            sandbox.write(name, text);
            std::fs::set_permissions(sandbox.path(name), PermissionsExt::from_mode(mode)).unwrap();
        }
        let mut server = sandbox.server();
        for command in commands {
            let [direct, shell] = ["", ";"].map(|end| {
                let run = server.shell(&format!("{command}{end}"), ["a b.c.b", "*", ""]);
                (run.column("exit_code"), run.stdouts(), run.stderrs())
            });
            assert_eq!(direct, shell, "{command}");
        }
    }
}

#[test]
fn a_plain_command_has_no_shell_above_it_and_its_signal_is_named() {
    let sandbox = Sandbox::new().script("die", "kill -USR1 $$");
    let mut server = sandbox.server();
    let (direct, shell) = (server.shell("die $item", ["a"]), server.shell("die $item; exit", ["a"]));
    assert_eq!([direct.statuses(), shell.statuses()], [["failed"]; 2]);
    assert_eq!(direct.item(1)["signal"].as_i64().map(|signal| signal + 128), shell.item(1)["exit_code"].as_i64());
}

#[test]
fn an_empty_part_of_a_path_fails_its_item() {
    let sandbox = sandbox();
    sandbox.write("rows.csv", "id,folder\n1,\n2,old\n");
    sandbox.write("out/kept", "");
    let mut server = sandbox.server();
    let list = server.list_from("create_list_from_file", json!({"path": "rows.csv"}));
    let mut run = |command| server.run("run_shell_across_list", json!({"list_id": list, "command": command}));
    for command in [
        "rm -rf out/${item.folder}",
        "rm -rf \"out/${item.folder}/\"*",
        "rm -rf out/${item.folder}*",
        "A ${item.folder}/cache",
        "A --to=${item.folder}${item.ext}/x",
        "d=${item.folder}; rm -rf out/$d",
        "sh -c 'rm -rf out/${item.folder}'",
        "sh -c 'rm -rf \"out/$1\"' sh ${item.folder}",
        "cd ${item.folder} || true",
        "awk 'BEGIN { system(\"rm -rf out/${item.folder}\") }'",
    ] {
        let run = run(command);
        assert_eq!(run.statuses(), ["failed", "ok"], "{command}");
        assert_has(&run.column("error")[0], "is empty");
    }
    for command in [
        "A ${item.folder} out/${item.folder}.txt out/${item.folder}$item",
        "rm -rf out/${item.folder:-none}",
        "echo X | sed \"s/X/${item.folder}/\"",
        "d=x${item.folder}; A out/$d",
    ] {
        run(command).assert_all_ok();
    }
    assert!(sandbox.path("out/kept").exists());
}

#[test]
fn a_file_whose_name_starts_with_a_dash_is_no_option() {
    let mut server = sandbox().server();
    server.sandbox.write("-n", "text");
    assert_eq!(server.shell("cat $item", ["-n"]).stdouts(), ["text"]);
    assert_eq!(server.shell("sh -c 'A $item' && A ${item.name}", ["-n", "-v"]).stdouts(), ["[./-n][-n]", "[-v][-v]"]);
}

#[test]
fn a_command_without_the_item_gets_a_note() {
    let mut server = Server::start();
    let list = server.list(["a"]);
    for (command, is_noted) in
        [("echo {}", true), ("wc -l", true), ("echo ${item.name}", false), ("echo $PAR5_INDEX", false)]
    {
        let reply = server.text("run_shell_across_list", json!({"list_id": list, "command": command}));
        assert_eq!(reply.contains("has no $item"), is_noted, "{reply}");
    }
}

#[test]
fn a_prompt_is_filled_in_one_pass_and_a_slip_in_it_is_refused() {
    let config = "agents.echo = { adapter = 'command', program = 'cat' }";
    let mut server = Sandbox::new().config(config).server();
    let prompt = "{{{item}}} {{item.STEM}} {{item.dir}} {{item.title}} {{ item }} $item";
    let run = server.agent("echo", prompt, ["d/{{item}}$&.tar.gz"], json!({}));
    assert_eq!(run.stdouts(), ["{d/{{item}}$&.tar.gz} {{item}}$&.tar d {{item.title}} {{ item }} $item"]);
    let list = list_of(&mut server, &[b"\xff".to_vec()]);
    let run = server.run("run_agent_across_list", json!({"list_id": list, "agent": "echo", "prompt": "{{item}}"}));
    assert_has(&run.column("error")[0], "not UTF-8");
    server.sandbox.write("rows.csv", "Url,id\na,1\n");
    let list = server.list_from("create_list_from_file", json!({"path": "rows.csv"}));
    for (prompt, fix) in [("Fix $item.", "Write {{item}}"), ("Fix {{item.uri}}", "Use one of: Url, id, name")] {
        assert_has(
            &server.error("run_agent_across_list", json!({"list_id": list, "agent": "echo", "prompt": prompt})),
            fix,
        );
    }
}
