//! Where text becomes code: which items are refused, and which commands limit none. A dry run tells, so no program
//! that is named here needs to be installed.

use crate::support::*;

/// What a dry run shows for the item, or why it would fail.
fn shown(server: &mut Server, command: &str, item: &str) -> String {
    let list = server.list([item]);
    let preview = server.json("run_shell_across_list", json!({"list_id": list, "command": command, "dry_run": true}));
    let item = &preview["items"][0];
    item["command"].as_str().or(item["error"].as_str()).unwrap_or_else(|| panic!("{preview}")).to_owned()
}

#[track_caller]
fn assert_refused<'a>(cases: impl IntoIterator<Item = (&'a str, &'a str)>) {
    let mut server = Server::start();
    let mut is_refused = |command, item| shown(&mut server, command, item).contains("the item has");
    let wrong: Vec<_> = cases.into_iter().filter(|(it, item)| is_refused(*it, "1") || !is_refused(*it, item)).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_dry_run_reads_as_a_person_would_write_it() {
    let mut server = Sandbox::new().env("item_env", "x").server();
    for (command, expected) in [
        ("wc -l $item", "wc -l 'd/a b.c'"),
        ("cc \"$item\" -o ${item%.c}.o", "cc \"d/a b.c\" -o 'd/a b'.o"),
        ("cp '$item' out/${item.index}.${item.ext} # $item", "cp 'd/a b.c' out/1.c # $item"),
        ("echo ${item:-none}", "item='d/a b.c'; echo \"${item:-none}\""),
        ("echo $item_x $item_env \\$item '\\$item'", "echo 'd/a b.c'_x $item_env \\$item '$item'"),
        ("ssh -p 22 host cat $item", r"ssh -p 22 host cat ''\''d/a b.c'\'''"),
        ("jq --arg item $item '.a == $item'", "jq --arg item 'd/a b.c' '.a == $item'"),
        ("grep ssh a b $item", "grep ssh a b 'd/a b.c'"),
        ("timeout 5 ./tool eval --file $item", "timeout 5 ./tool eval --file 'd/a b.c'"),
    ] {
        assert_eq!(shown(&mut server, command, "d/a b.c"), expected);
    }
}

#[test]
fn a_shell_is_found_behind_any_wrapper() {
    let mut server = Server::start();
    for wrapper in [
        "sudo -u www sh -c",
        "docker exec -w /src/node test bash -euo pipefail -c",
        "docker run --entrypoint=/bin/sh image -c",
        "kubectl exec pod -- zsh -lc",
        "./my-wrapper sh -c",
        "su - www -c",
        "sshpass -e ssh -o BatchMode=yes -p22 host -t",
    ] {
        let command = shown(&mut server, &format!("{wrapper} \"cat $item\""), "a;b");
        assert_eq!(command, format!(r"{wrapper} 'cat '\''a;b'\'''"));
    }
}

#[test]
fn program_text_gets_the_raw_value() {
    let mut server = Server::start();
    for (command, item, expected) in [
        (r#"python3 -c 'print("$item")'"#, "é/a b.c", r#"print("é/a b.c")"#),
        (r#"python3 -c "print($item)""#, "a b", r#"print("a b")"#),
        (r#"python3 -c "print($item)""#, "3", "print(3)"),
        (r#"python3 -c "import $item""#, "os.path", "import os.path"),
        (r#"uv run python -u -c "print(f\"{1} $item\")""#, "a b", r#"print(f"{1} a b")"#),
        (r#"python3 -c 'os.system("cat $item")'"#, "a b", r#""cat a b""#),
        (r#"node -pe '/"/.test("$item")'"#, "a/b", r#"/"/.test("a/b")"#),
        (r"perl -pi.bak -e 's/X/$item/g'", "a b", "s/X/a b/g"),
        (r#"ruby -e 'puts "$item"'"#, "a@b", r#"puts "a@b""#),
        (r#"awk -F : '/a"/ {print "$item", 4 / 2}'"#, "a/b", r#"/a"/ {print "a/b", 4 / 2}"#),
        (r#"sed -i "s|[|]|$item|""#, "a/[b] (1)", "s|[|]|a/[b] (1)|"),
        (r#"sed --expression="s/X/${item##*/}/""#, "a/b", "--expression=s/X/b/"),
        ("sed -n ${item}p", "2,3", "2,3p"),
    ] {
        assert_has(&shown(&mut server, command, item), expected);
    }
}

#[test]
fn a_program_takes_no_item_that_could_leave_its_string_or_command_a_shell() {
    assert_refused([
        (r#"python3 -c 'subprocess.run("echo $item", shell = True)'"#, "x; touch RAN"),
        (r#"python3 -c 'subprocess.run(["sh", "-c", "echo $item"])'"#, "x; touch RAN"),
        (r#"awk '{ print | "cat > $item.out" }'"#, "x; touch RAN"),
        (r#"perl -e 'exec "echo $item"'"#, "x; touch RAN"),
        (r#"python3 -c 'print("$item")'"#, "it's"),
        (r#"python3 -c 'print("$item")'"#, "a\\"),
        (r#"python3 -c 'print(f"{1 + $item}")'"#, "a b"),
        (r"python3 -c 'print($item*2)'", "a b"),
        ("python3 - <<'E'\n# it's\nprint('$item')\nE", "'"),
        ("cat <<E | node\nconsole.log(\\`$item\\`)\nE", "${x}"),
        ("ssh host python3 <<E\nprint('$item')\nE", "'"),
        (r#"docker run python:3 python -c "print('$item')""#, "'"),
        (r#"node --loader x -e "log('$item')""#, "'"),
        (r#"py=python3; $py -c "print('$item')""#, "'"),
        (r#"perl -e 'print "$item"'"#, "a@b"),
        (r"perl -pe 's/X/$item/e'", "unlink glob"),
        (r"perl -pe 's{X}{$item}e'", "unlink glob"),
        (r"perl -pe 's/X/$item/'", "a/b"),
        (r##"ruby -e 'puts "#{1 + $item}"'"##, "a b"),
        (r"ruby -e 'puts `cat $item`'", "a;b"),
        (r"find . -exec awk '/$item/' {} +", "a/b"),
        (r#"prlimit awk 'BEGIN { print "$item" }'"#, "\""),
        (r#"sh -c 'sed "s/X/$item/"'"#, "a/b"),
        (r#"sed "s/X/$item/""#, "a&b"),
        (r#"f=$item; sed "s/X/$f/""#, "a/b"),
        ("sed ${item}p", "1e x"),
    ]);
}

#[test]
fn text_that_becomes_code_unseen_takes_only_a_plain_item() {
    let commands = [
        "prlimit sh <<EOF\ncat $item\nEOF",
        "sudo su - me <<EOF\ncat $item\nEOF",
        "sudo -i <<EOF\ncat $item\nEOF",
        "(sh) <<EOF\ncat $item\nEOF",
        "sh -c sh <<EOF\ncat $item\nEOF",
        r#"echo "cat $item" | tee job.sh | sh"#,
        r#"(echo "cat $item") | (cd /; sh)"#,
        r#"echo "cat $item" >job; sh <job"#,
        r#"source <(echo "cat $item")"#,
        r#"echo "cat $item" > >(sh)"#,
        r#"sh -c "cat $(basename $item)""#,
        r#"c="cat $item"; eval $c"#,
        r#"run() { eval "$1"; }; run "cat $item""#,
        r#"say() { echo "cat $item"; }; eval "$(say)""#,
        r#"echo "cat $item" | while read -r line; do sh -c "$line"; done"#,
        r"echo $item | xargs -I{} sh -c 'cat {}'",
        r#"echo "cat $item" | xargs -0 sh -c"#,
        r"find $item -exec sh -c 'cat {}' \;",
        r#"V=$item sh -c 'eval "cat $V"'"#,
        r#"run="ssh -p 22 host"; $run cat $item"#,
        r#"for item in "cat $item"; do eval $item; done"#,
        "watch cat $item",
        r#"proxychains ssh host "cat $item""#,
        r#"fish -c "cat $item""#,
        r#"ssh -o "ProxyCommand nc $item" host"#,
        "echo >&$item.log",
    ];
    assert_refused(commands.map(|command| (command, "x; touch RAN")));
}

#[test]
fn what_bash_evaluates_takes_no_item_with_a_substitution() {
    let commands = [
        "bash -c 'n=$item; echo $((n+1))'",
        "echo $(($item + 1))",
        "echo $((item + 1))",
        "n=${item%%,*}; (( n > 1 ))",
        "[[ a && $item -gt 1 ]]",
        "echo ${PATH:$item}",
        "a[$item]=1",
        "a=([$item]=1)",
        "let n=$item",
        "declare -i n; n=$item",
        "declare -a a=$item",
        "declare -n n=$item",
        "printf -v $item x",
        "test -v $item",
        "read $item",
        "n=$item; echo ${!n}",
        "n=$item; echo ${n@P}",
        "BASH_ENV=$item bash -c :",
    ];
    assert_refused(commands.map(|command| (command, "a[$(touch RAN)]")));
}

#[test]
fn ordinary_commands_take_ordinary_items() {
    let mut server = Sandbox::new().env("OUT", "out").server();
    let commands = [
        r#"eval "$(pyenv init -)"; grep x $item | while read l; do echo "$l"; done"#,
        "curl -fsS example.com/install | sh; cat $item | wc",
        "source .venv/bin/activate && python3 tool.py $item | tee log",
        "cat $item | python3 -c 'import sys; print(sys.stdin.read())'",
        "cat $item | grep bash",
        "echo $item | python3 tool.py",
        "cat $item | sh",
        r#"sh -c "cd $OUT && cat $item""#,
        r#"for i in 1 2; do ssh host "run $i $item"; done"#,
        "ssh host 'bash -s' <<E\ncat $item\nE",
        r#"t=$(mktemp); trap "rm $t" EXIT; cp $item $t"#,
        r#"n=$(wc -l < $item); sed -n "$((n / 2))p;${n}p" $item"#,
        r#"d=$(date +%F); b=$(basename $item); sed -i "s/X/$d $b/" $item"#,
        r#"v=$(jq -r .version $item); sed -i "s/X/$v/" $item"#,
        r#"find $item -name '*.c' -exec sh -c 'wc "$1"' sh {} \;"#,
        r#"echo $item | xargs -I{} sh -c 'wc "$1"' sh {}"#,
        "declare -A seen; seen[$item]=1; files=($item); wc \"${files[@]}\"",
        r#"sh -c 'head -$(($2 + 1)) "$1"' sh $item 3"#,
        "node --version; cat $item | wc",
    ];
    let refused = commands.map(|it| (it, shown(&mut server, it, "my dir/résumé (1).txt")));
    let refused: Vec<_> = refused.iter().filter(|(_, shown)| shown.contains("the item has")).collect();
    assert!(refused.is_empty(), "{refused:#?}");
    assert_has(&shown(&mut server, "echo $((PAR5_INDEX % 2)) ${item:0:2}", "$id.tsx"), "item='$id.tsx'");
}

#[test]
fn a_programs_own_variable_is_left_alone() {
    let mut server = Server::start();
    for program in [
        "node -e 'for (const item of rows) log(`${item} ${items}`)'",
        "node -e 'rows.map(item => `<li>${item.name} ${item.id}</li>`)'",
        "node -e 'function show(item) { return `${item}` }'",
        "perl -e 'my ($item) = @ARGV; print $item'",
        "perl -e 'my @items = @ARGV; for my $item (@items) { print $item, $items[0] }'",
        "perl -e '$item = shift; print $item'",
        "jq '.[] as [$key, $item] | $item'",
    ] {
        assert_eq!(shown(&mut server, &format!("{program} $item"), "a"), format!("{program} a"));
    }
    assert_has(&shown(&mut server, "node -e 'const item = \"$item\"; log(`${item}`)'", "a"), "\"a\"; log(`${item}`)");
    for command in
        ["for item in x y; do export item; sh -c 'echo $item'; done", "for item in x y; do eval 'echo $item'; done"]
    {
        assert_eq!(server.shell(command, ["a"]).stdouts(), ["x\ny\n"], "{command}");
    }
}

/// A reading that takes quadratic time would outlast the client's patience here.
#[test]
fn a_long_command_is_read_in_one_go() {
    let mut server = Server::start();
    for filler in [" ", "$", "a ", "(1)"] {
        let command = format!("python3 -c 'x = 1{}; print(\"$item\")'", filler.repeat(100_000 / filler.len()));
        assert!(shown(&mut server, &command, "a").starts_with("python3"));
    }
    let list = server.list(["a"]);
    for opening in ["$(", "${a:-", "$((", "\"$(", "eval "] {
        server.error("run_shell_across_list", json!({"list_id": list, "command": opening.repeat(5000) + "x $item"}));
    }
}
