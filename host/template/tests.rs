//! What needs no process, and the forms whose programs a test machine may lack. `tests/e2e/items.rs` runs the rest.

use super::{Command, Prompt, Role, quote};
use crate::lists::List;

fn command(text: &str) -> Command {
    Command::parse(text, Role::Work, &[], &|name| name == "item_env").unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn show(text: &str, item: &str) -> Result<String, String> {
    command(text).show(&List::from_items([item]).unwrap().row(1), ".".as_ref()).map_err(|error| error.to_string())
}

fn direct(text: &str, item: &str) -> Option<Vec<String>> {
    let script = command(text).render(&List::from_items([item]).unwrap().row(1), ".".as_ref()).unwrap();
    Some(script.direct?.into_iter().map(|argument| argument.into_string().unwrap()).collect())
}

#[test]
fn a_dry_run_reads_as_a_person_would_write_it() {
    for (text, expected) in [
        ("wc -l $item", "wc -l 'd/a b.c'"),
        ("cc \"$item\" -o ${item%.c}.o", "cc \"d/a b.c\" -o 'd/a b'.o"),
        ("cp '$item' out/${item.index}.${item.ext} # $item", "cp 'd/a b.c' out/1.c # $item"),
        ("echo ${item:-none}", "item='d/a b.c'; echo \"${item:-none}\""),
        ("echo $item_x $item_env \\$item '\\$item'", "echo 'd/a b.c'_x $item_env \\$item '$item'"),
        ("ssh -p 22 host cat $item", r"ssh -p 22 host cat ''\''d/a b.c'\'''"),
        ("jq --arg item $item '.a == $item'", "jq --arg item 'd/a b.c' '.a == $item'"),
        ("grep ssh a b $item", "grep ssh a b 'd/a b.c'"),
    ] {
        assert_eq!(show(text, "d/a b.c").unwrap(), expected);
    }
    assert_eq!([quote(b"--a=b"), quote(b"it's"), quote(b""), quote(b"a=b")], ["--a=b", r"'it'\''s'", "''", "'a=b'"]);
}

#[test]
fn a_shell_is_found_behind_any_wrapper() {
    for wrapper in [
        "sudo -u www sh -c",
        "docker exec -w /src/node test bash -euo pipefail -c",
        "docker run --entrypoint=/bin/sh image -c",
        "kubectl exec pod -- zsh -lc",
        "./my-wrapper sh -c",
        "su - www -c",
        "sshpass -e ssh -o BatchMode=yes -p22 host -t",
    ] {
        let arguments = direct(&format!("{wrapper} \"cat $item\""), "a;b").unwrap();
        assert!(["item='a;b'; cat \"${item}\"", "cat 'a;b'"].contains(&&**arguments.last().unwrap()), "{arguments:?}");
    }
}

#[test]
fn program_text_gets_the_raw_value() {
    for (text, item, expected) in [
        (r#"python3 -c 'print("$item")'"#, "it's $(x)", r#"print("it's $(x)")"#),
        (r#"python3 -c "print('$item')""#, "a \"b\"", r#"print('a "b"')"#),
        (r#"python3 -c "print($item)""#, "a b", r#"print("a b")"#),
        (r#"python3 -c "print($item)""#, "3", "print(3)"),
        (r#"python3 -c "import $item""#, "os.path", "import os.path"),
        (r#"uv run python -u -c "print(f'{1} $item')""#, "a b", "print(f'{1} a b')"),
        (r#"node -pe '/"/.test("$item")'"#, "it's", r#"/"/.test("it's")"#),
        (r"perl -pi.bak -e 's/X/$item/g'", "a b", "s/X/a b/g"),
        (r#"ruby -e 'puts "$item"'"#, "a@b", r#"puts "a@b""#),
        (r#"awk -F : '/a"/ {print "$item", 4 / 2}'"#, "a/b", r#"/a"/ {print "a/b", 4 / 2}"#),
        (r#"sed -i "s|[|]|$item|""#, "a/b", "s|[|]|a/b|"),
        (r#"sed --expression="s/X/${item##*/}/""#, "a/b", "--expression=s/X/b/"),
        ("sed -n ${item}p", "2,3", "2,3p"),
    ] {
        assert_eq!(direct(text, item).unwrap().last().unwrap(), expected, "{text}");
    }
}

#[test]
fn an_item_that_could_become_code_is_refused() {
    for (text, item) in [
        (r#"python3 -c 'print("$item")'"#, "\"+x+\""),
        (r#"python3 -c 'print("$item")'"#, "a\\"),
        (r#"python3 -c 'print(f"$item")'"#, "{x}"),
        (r#"python3 -c 'print(f"{$item}")'"#, "x()"),
        (r"python3 -c 'print($item*2)'", "x()"),
        (r#"python3 -c 'import os; os.system("cat $item")'"#, "a;b"),
        ("python3 - <<'E'\n# it's\nprint('$item')\nE", "'"),
        ("cat <<E | node\nconsole.log(\\`$item\\`)\nE", "${x}"),
        ("ssh host python3 <<E\nprint('$item')\nE", "'"),
        (r#"docker run python:3 python -c "print('$item')""#, "'"),
        (r#"perl -e 'print "$item"'"#, "@{[x]}"),
        (r"perl -pe 's/X/$item/e'", "x()"),
        (r#"ruby -e 'puts "$item"'"#, "#{x}"),
        (r"ruby -e 'puts `cat $item`'", "a;b"),
        (r"find . -exec awk '/$item/' {} +", "a/b"),
        (r#"sh -c 'sed "s/X/$item/"'"#, "a/b"),
        (r#"sed "s/X/$item/""#, "a&b"),
        (r#"f=$item; sed "s/X/$f/""#, "a/b"),
        ("sed ${item}p", "1e x"),
        ("echo $(($item + 1))", "a[$(x)]"),
        ("echo $((item + 1))", "a[$(x)]"),
        ("[[ $item -gt 1 ]]", "a[$(x)]"),
        ("echo ${PATH:$item}", "a[$(x)]"),
        (r#"sh -c "cat $(basename $item)""#, "a;b"),
        (r#"c="cat $item"; eval $c"#, "a;b"),
        (r#"echo "cat $item" | sh"#, "a;b"),
        ("watch cat $item", "a;b"),
        (r#"proxychains ssh host "cat $item""#, "a;b"),
        (r#"fish -c "cat $item""#, "a;b"),
        (r#"ssh -o "ProxyCommand nc $item" host"#, "a;b"),
    ] {
        assert!(show(text, "1").is_ok(), "{text}");
        assert!(show(text, item).is_err_and(|error| error.starts_with("the item has")), "{text}");
    }
}

#[test]
fn only_a_plain_command_is_spawned_directly() {
    assert_eq!(direct("wc -l \"$item\" x${item%.c}'y'\n", "a b.c").unwrap(), ["wc", "-l", "a b.c", "xa by"]);
    let needs_shell =
        ["echo $item", "wc *", "wc ~", "wc $HOME", "wc <$item", "A=1 wc", "wc; wc", "wc\nwc", "wc &", "$item"];
    for text in needs_shell.into_iter().chain(["wc {a,b}", "wc `a`", "! wc", "wc ${item:-a}", "wc <(a)", ""]) {
        assert_eq!(direct(text, "a"), None, "{text}");
    }
}

#[test]
fn costly_slips_are_refused() {
    let columns = ["Url".to_owned()];
    let refusal = |text| Command::parse(text, Role::Work, &columns, &|_| false).unwrap_err().to_string();
    assert!(refusal("curl ${item.uri}").contains("Use one of: Url, name, stem, ext, dir, index."));
    assert!(refusal("curl {{item}}").contains("Write $item"));
    assert!(refusal("echo '$item").contains("never closed"));
    for opening in ["$(", "${a:-", "$((", "\"$(", "eval "] {
        assert!(Command::parse(&(opening.repeat(5000) + "x $item"), Role::Work, &[], &|_| false).is_err());
    }
    assert!(Prompt::parse("Fix $item.", &[]).is_err());
    assert!(Prompt::parse("Fix {{item.uri}}", &columns).is_err());
}

#[test]
fn a_prompt_is_filled_in_one_pass() {
    let list = List::from_items(["d/{{item}}$&.tar.gz"]).unwrap();
    let prompt = Prompt::parse("{{{item}}} {{item.STEM}} {{item.dir}} {{item.title}} {{ item }} $item", &[]).unwrap();
    let expected = "{d/{{item}}$&.tar.gz} {{item}}$&.tar d {{item.title}} {{ item }} $item";
    assert_eq!(prompt.render(&list.row(1)).unwrap().0, expected);
    assert!(prompt.render(&List::from_items([b"\xff"]).unwrap().row(1)).is_err());
}

#[test]
fn any_text_is_taken_or_refused_and_one_without_the_item_is_left_alone() {
    const PIECES: &str = "'·\"·\\·`·$·$(·$((·${·${x·}·(·)·))·<<·<<-·<<<·E·\nE\n·\n· ·;·|·&·#·>·é·=·/·[[·]]·-gt·case·esac·\
        sh -c ·eval ·ssh h ·sed ·sed s·perl -e·awk ·python -c ·node -e·find -exec ·su --command=·cat·echo·$'·-·\
        $item·${item·${item.name}·'$item'·\"$item\"·${item%.é}";
    let pieces: Vec<&str> = PIECES.split('·').collect();
    let (list, mut random) = (List::from_items(["a"]).unwrap(), fastrand::Rng::with_seed(1));
    for _ in 0..5_000 {
        let text: String = (0..random.usize(1..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let Ok(command) = Command::parse(&text, Role::Work, &[], &|_| false) else { continue };
        if !text.contains("item") {
            assert_eq!(command.render(&list.row(1), ".".as_ref()).unwrap().text, *text);
        }
    }
}

#[test]
fn a_javascript_variable_named_item_is_the_programs_own_between_backticks() {
    for program in [
        "for (const item of rows) log(`${item} ${items}`)",
        "rows.map(item => `<li>${item.name} ${item.id}</li>`)",
        "rows.map((item, at) => `${at}: ${item[0]} ${item.tags.join(\",\")}`)",
        "function show(item) { return `${item}` }",
    ] {
        assert_eq!(show(&format!("node -e '{program}'"), "a").unwrap(), format!("node -e '{program}'"));
    }
    let shown = |command| show(command, "a.txt").unwrap().replace(['\'', '\\'], "");
    assert_eq!(
        shown("node -e 'const item = \"$item\"; log(`${item}`)'"),
        "node -e const item = \"a.txt\"; log(`${item}`)"
    );
    assert_eq!(shown("node -e 'log(`${item}`)'"), "node -e log(`a.txt`)");
    assert!(shown("node - $item <<'E'\nrows.map(item => `${item.id}`)\nE").contains("item => `${item.id}`"));
}

#[test]
fn a_call_that_only_looks_as_if_it_ran_strings_limits_no_item() {
    assert!(show(r#"python3 -c 'ast.literal_eval("1"); print("$item")'"#, "a b").is_ok());
    assert!(show(r#"python3 -c 'eval("1"); print("$item")'"#, "a b").is_err());
}
