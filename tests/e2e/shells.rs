//! Which shell runs a command.

use crate::support::*;

const WHICH: &str = "echo ${BASH_VERSION:+bash}$NAMED $item";

#[test]
fn commands_are_bash() {
    let sandbox = Sandbox::new().config("launchers.wrapped.prefix = ['env']");
    for options in [json!({}), json!({"launcher": "wrapped"})] {
        let run = sandbox.server().shell_with("if [[ $item == a* ]]; then echo yes; fi", ["ab", "b"], options);
        assert_eq!(run.stdouts(), ["yes\n", ""]);
    }
}

#[test]
fn the_setting_names_another_shell_and_so_may_a_launcher() {
    let config = "shell = 'mine'\nlaunchers.wrapped = { prefix = ['env'], shell = 'theirs' }";
    let named = |name| format!("NAMED=-{name} exec sh \"$@\"");
    let sandbox = Sandbox::new().config(config).script("mine", &named("mine")).script("theirs", &named("theirs"));
    let mut server = sandbox.server();
    let options = json!({"check": "[ $NAMED = -mine ]"});
    let run = server.shell_with(WHICH, ["a"], options);
    run.assert_all_ok();
    assert_has(&run.stdouts()[0], "-mine a\n");
    assert_has(&server.shell_with(WHICH, ["a"], json!({"launcher": "wrapped"})).stdouts()[0], "-theirs a\n");
}

#[test]
fn a_launcher_that_leads_to_no_bash_gets_sh() {
    let sandbox = Sandbox::new().script("sh", "NAMED=-sh exec /bin/sh \"$@\"");
    std::fs::create_dir(sandbox.path("far")).unwrap();
    std::fs::rename(sandbox.root.join("bin/sh"), sandbox.path("far/sh")).unwrap();
    let config = format!("launchers.far.prefix = ['env', 'PATH={}']", sandbox.path("far").display());
    let run = sandbox.clone().config(config).server().shell_with(WHICH, ["a b"], json!({"launcher": "far"}));
    assert_has(&run.stdouts()[0], "-sh a b\n");
}

#[test]
#[ignore = "needs root, to hide bash in a mount namespace"]
fn as_root_a_machine_with_no_bash_gets_sh() {
    let hide = r#"for bash in /bin/bash /usr/bin/bash; do mount --bind /dev/null $bash; done; exec "$@""#;
    let words = ["-m", "sh", "-ec", hide, "sh", BINARY, "run", WHICH, "a b"];
    let output = Sandbox::new().command("unshare").args(words).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "a b\n", "{output:?}");
}

#[test]
fn a_function_that_bash_would_find_is_not_passed_over() {
    let exported = Sandbox::new().env("BASH_FUNC_wc%%", "() { echo mine; }");
    let sourced = Sandbox::new().env("BASH_ENV", "functions");
    sourced.write("functions", "wc() { echo mine; }");
    for sandbox in [exported, sourced] {
        assert_eq!(sandbox.server().shell("wc $item", ["a"]).stdouts(), ["mine\n"]);
    }
}
