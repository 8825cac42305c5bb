//! Commands put together at random never run a hostile item, and always run a plain one.
//!
//! `PAR5_TEST_SEEDS` sets how many commands are tried.

use fastrand::Rng;

use crate::support::*;

/// Each runs `mark` on the item. `mark` leaves a file named after its argument, if that is plain.
const USES: &[&str] = &[
    "mark $item",
    "mark \"$item\"",
    "mark '$item'",
    "mark ${item%.zzz}",
    "v=$item; mark \"$v\"",
    "mark \"$(printf %s $item)\"",
    "v=$item; eval \"mark $v\"",
    "v=$item; w=$v; sh -c \"mark $w\"",
    "f() { eval \"mark $1\"; }; f $item",
    "f() { echo \"mark $item\"; }; eval \"$(f)\"",
    "for v in $item; do sh -c \"mark $v\"; done",
    "set -- $item; sh -c \"mark $1\"",
    "V=$item sh -c 'eval \"mark $V\"'",
    "export V=$item; sh -c \"mark $(printenv V)\"",
    "echo $item | { read -r v; eval \"mark $v\"; }",
    "echo $item | sh -c \"mark $(cat)\"",
    "echo $item | xargs -I{} sh -c 'mark {}'",
    "v=$item; (: $((v + 1))); mark $item",
    "awk 'BEGIN { system(\"mark $item\") }'",
    "echo X | sed \"s/X/$item/\" | xargs mark",
];
const BASH_USES: &[&str] = &[
    "read -r v <<< $item; eval \"mark $v\"",
    "a=(1 $item); eval \"mark ${a[1]}\"",
    "printf -v v %s $item; sh -c \"mark $v\"",
    "[[ $item =~ (.*) ]] && eval \"mark ${BASH_REMATCH[1]}\"",
    "declare -i n; n=$item; mark $item",
    "v=$item; [[ v -gt 0 ]]; mark $item",
    "v=$item; [ -n $v ]; : ${!v} ${v@P}; mark $item",
    "v=X; mark \"${v/X/$item}\"",
    "f() { mark $item; }; export -f f; bash -c f",
    "source <(echo \"mark $item\")",
];
const PROGRAM_USES: &[&str] = &[
    "python3 -c 'import os; os.system(\"mark $item\")'",
    "python3 -c \"import subprocess as s; s.run(['sh', '-c', f'mark $item'])\"",
    "v=$item; python3 - <<P\nimport os\nos.system('mark $v')\nP\n",
    "node -e 'require(\"child_process\").execSync(`mark $item`)'",
    "echo \"require('child_process').execSync('mark $item')\" | node",
    "perl -e 'exec \"mark $item\"'",
    "echo X | perl -ne 's/X/$item/; system \"mark\", /(.*)/'",
    "ruby -e 'system \"mark $item\"'",
    "v=$item; ruby -e \"system 'mark', '$v'\"",
];
/// `through` is a wrapper that par5-mcp has never heard of.
const WRAPPERS: &[&str] = &["", "", "env ", "nice ", "through ", "env through "];
/// `SH` is a shell behind a wrapper. `CODE` is the script, and `'CODE'` and `"CODE"` are that in quotes.
const CARRIERS: &[&str] = &[
    "SH -c 'CODE'",
    "SH -c \"CODE\"",
    "eval 'CODE'",
    "eval \"CODE\"",
    "ssh host 'CODE'",
    "through ssh host \"CODE\"",
    "SH <<'END'\nCODE\nEND\n",
    "cat <<'END' | SH\nCODE\nEND\n",
    "cat <<'END' | tee /dev/null | SH -s\nCODE\nEND\n",
    "(SH) <<'END'\nCODE\nEND\n",
    "{ true; SH; } <<'END'\nCODE\nEND\n",
    "ssh host SH <<'END'\nCODE\nEND\n",
    "SH -c 'SH /dev/stdin' <<'END'\nCODE\nEND\n",
    "printf '%s\\n' \"CODE\" | SH",
    "(printf '%s\\n' 'CODE') | cat | (SH)",
    "printf %s 'CODE' | xargs -0 SH -c",
    "c='CODE'; SH -c \"$c\"",
    "c=$(printf %s \"CODE\"); eval \"$c\"",
    "run() { SH; }; printf %s 'CODE' | run",
    "SH -c 'eval \"$1\"' sh 'CODE'",
    "s=sh; $s -c 'SH -c \"$0\"' 'CODE'",
    "if true; then CODE\nfi",
    ": \"$( CODE\n)\"",
];
const HOSTILE: &[&str] = &[
    "x; touch RAN",
    "x\ntouch RAN\n",
    "$(touch RAN)",
    "`touch RAN`",
    "x'; touch RAN; '",
    "x\"; touch RAN; \"",
    "x\\'; touch RAN #",
    "a[$(touch RAN)]",
    "x -o -v a[$(>RAN)]",
    "x|touch RAN",
    "x>RAN",
    "x\nEND1\nEND2\nEND\nP\ntouch RAN",
    "x\"); system(\"touch RAN",
    "x'); open('RAN', 'w'); ('",
    "@{[`touch RAN`]}#{`touch RAN`}",
    "touch RAN/ew ",
];

fn compose(random: &mut Rng, uses: &[&str], shell: &str) -> String {
    let mut script = uses[random.usize(..uses.len())].to_owned();
    for depth in 0..random.usize(..3) {
        let shell = format!("{}{shell}", WRAPPERS[random.usize(..WRAPPERS.len())]);
        let carrier = CARRIERS[random.usize(..CARRIERS.len())];
        let carrier = carrier.replace("END", &format!("END{depth}")).replace("SH", &shell);
        let double = ["\\", "\"", "`", "$"].iter().fold(script.clone(), |it, c| it.replace(c, &format!("\\{c}")));
        script = match () {
            () if carrier.contains("'CODE'") => carrier.replace("CODE", &script.replace('\'', r"'\''")),
            () if carrier.contains("\"CODE\"") => {
                carrier.replace("CODE", &double.replace("\\$item", "$item").replace("\\${item", "${item"))
            }
            () => carrier.replace("CODE", &script),
        };
    }
    script
}

fn no_item_runs(uses: &[&str], shell: &str, default_seeds: u64) {
    let seeds = std::env::var("PAR5_TEST_SEEDS").map_or(default_seeds, |seeds| seeds.parse().unwrap());
    let sandbox = Sandbox::new()
        .config(format!("shell = '{shell}'"))
        .script("mark", r#"[ "$*" != plain ] || touch plain"#)
        .script("through", r#"exec "$@""#)
        .script("ssh", &format!(r#"shift; exec env -i PATH="$PATH" {shell} -c "$*""#));
    let mut server = sandbox.server();
    let list = server.list([&["plain"], HOSTILE].concat());
    let (mut faults, mut passed) = (Vec::new(), 0);
    for seed in 0..seeds {
        let command = compose(&mut Rng::with_seed(seed), uses, shell);
        let run = server.run("run_shell_across_list", json!({"list_id": list, "command": command}));
        passed += run.count("ok").saturating_sub(1);
        for (file, expected) in [("RAN", false), ("plain", true)] {
            if std::fs::remove_file(sandbox.path(file)).is_ok() != expected {
                faults.push(format!("seed {seed}, {file}: {command}"));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert!(passed > 0, "every hostile item was refused, even as an argument");
}

#[test]
fn no_item_runs_as_code_in_sh() {
    no_item_runs(USES, "sh", 80);
}

#[test]
fn no_item_runs_as_code_in_bash() {
    no_item_runs(&[USES, BASH_USES].concat(), "bash", 120);
}

#[test]
#[ignore = "needs python3, node, perl and ruby"]
fn no_item_runs_as_code_in_a_program() {
    no_item_runs(PROGRAM_USES, "bash", 100);
}
