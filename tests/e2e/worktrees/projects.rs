//! Small projects on the real tools, with no setting. `.ci/steps/25-projects` runs these with no network.

use crate::support::{Sandbox, assert_has, json};

/// The tester's own, since the tools are wherever they were installed.
fn with_tools() -> Sandbox {
    let home = std::env::var("HOME").unwrap();
    let sandbox = Sandbox::new().env("PATH", std::env::var_os("PATH").unwrap());
    sandbox.env("RUSTUP_HOME", std::env::var("RUSTUP_HOME").unwrap_or(format!("{home}/.rustup")))
}

/// `good` passes, and `broken` fails with `fault`. The `halves` pass alone, and only the merge's check finds their sum.
fn assert_true_verdicts(sandbox: &Sandbox, check: &str, [good, broken]: [&str; 2], fault: &str, halves: [&str; 2]) {
    sandbox.sh(check);
    let mut server = sandbox.server();
    let run = server.isolated(
        "sh -ec $item",
        [good, broken, halves[0], halves[1]],
        json!({"check": check, "concurrency": 2}),
    );
    assert_eq!(run.statuses(), ["ok", "failed", "ok", "ok"], "{}", server.summary(&run));
    assert_has(&run.column("error")[1], fault);
    assert_eq!(sandbox.status(), "");
    let outcomes = server.merge(&run, json!({"check": check, "indexes": [1, 3, 4]}));
    assert_eq!(outcomes, ["merged", "", "merged", "merge_check_failed"]);
    sandbox.sh(check);
}

#[test]
#[ignore = "needs Python, and a setuptools wheel in PIP_FIND_LINKS"]
fn python_with_an_editable_install_inside_the_checkout() {
    assert_editable_installs(".venv");
}

#[test]
#[ignore = "needs Python, and a setuptools wheel in PIP_FIND_LINKS"]
fn python_with_an_editable_install_outside_the_checkout() {
    assert_editable_installs("../venv");
}

fn assert_editable_installs(environment: &str) {
    // A package under `src` is installed as a line in a `.pth` file, and one that is renamed as a finder.
    let layouts = [("src/shop", ""), ("lib", "[tool.setuptools]\npackages = ['shop']\npackage-dir = {shop = 'lib'}\n")];
    for (package, layout) in layouts {
        let sandbox = with_tools().env("PIP_FIND_LINKS", std::env::var_os("PIP_FIND_LINKS").expect("PIP_FIND_LINKS"));
        let project = "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n\
[project]\nname = 'shop'\nversion = '1'\nscripts = {shop = 'shop:main'}\n";
        sandbox.write("pyproject.toml", format!("{project}{layout}"));
        sandbox
            .write(format!("{package}/__init__.py"), "from shop import a, b\ndef main():\n    assert a.N + b.N < 4\n");
        let sandbox = sandbox.repository(&format!(
            "printf '%s\\n' .venv __pycache__ '*.egg-info' >.gitignore; echo 'N = 1' | tee {package}/a.py >{package}/b.py
             /usr/bin/python3 -m venv {environment}; {environment}/bin/pip install -q --no-index -e ."
        ));
        let active = sandbox.path(environment).canonicalize().unwrap();
        let sandbox = sandbox.env("PATH", format!("{}/bin:{}", active.display(), std::env::var("PATH").unwrap()));
        let [good, broken, one, other] = [("N = 0", "new"), ("TOTAL = (", "a"), ("N = 2", "a"), ("N = 2", "b")]
            .map(|(text, module)| format!("echo '{text}' >{package}/{module}.py"));
        let check = "PYTHONPATH=tests python3 -c 'import shop' && export PYTHONPATH=tools && shop";
        assert_true_verdicts(
            &sandbox.env("VIRTUAL_ENV", active),
            check,
            [&good, &broken],
            "SyntaxError",
            [&one, &other],
        );
    }
}

#[test]
#[ignore = "needs npm"]
fn npm_workspaces() {
    let sandbox = with_tools();
    sandbox.write("package.json", json!({"private": true, "workspaces": ["packages/*"]}).to_string());
    sandbox.write("packages/util/package.json", json!({"name": "shop-util", "version": "1.0.0"}).to_string());
    sandbox.write("packages/util/index.js", "module.exports = require('./a') + require('./b');\n");
    let app = json!({"name": "app", "dependencies": {"shop-util": "1.0.0"}, "scripts": {"test": "node test.js"}});
    sandbox.write("packages/app/package.json", app.to_string());
    sandbox.write("packages/app/test.js", "require('assert')(require('shop-util') < 4);\n");
    let write = |text: &str, module: &str| format!("echo 'module.exports = {text};' >packages/util/{module}.js");
    let start =
        format!("echo node_modules >.gitignore; {}; {}; npm install --offline", write("1", "a"), write("1", "b"));
    let [good, broken, one, other] = [write("0", "new"), write("(", "a"), write("2", "a"), write("2", "b")];
    assert_true_verdicts(
        &sandbox.repository(&start),
        "npm test -w app",
        [&good, &broken],
        "SyntaxError",
        [&one, &other],
    );
}

#[test]
#[ignore = "runs cargo"]
fn a_cargo_workspace_rebuilds_no_dependency() {
    for is_shared in [false, true] {
        let mut sandbox = with_tools();
        if is_shared {
            sandbox = sandbox.clone().env("CARGO_TARGET_DIR", sandbox.root.join("target"));
        }
        let package =
            |name: &str| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n[dependencies]\n");
        sandbox.write("../dep/Cargo.toml", package("dep"));
        sandbox.write("../dep/src/lib.rs", "pub const MOST: u8 = 3;\n");
        sandbox.sh(&format!("cd ../dep; git init -q; git add .; {} -m dep", super::COMMIT));
        sandbox.write("Cargo.toml", "[workspace]\nmembers = ['util', 'app']\nresolver = '2'\n");
        sandbox.write("util/Cargo.toml", package("util"));
        sandbox.write("util/src/lib.rs", "pub mod a;\npub mod b;\n");
        let dependencies = format!("util.path = '../util'\ndep.git = 'file://{}/dep'\n", sandbox.root.display());
        sandbox.write("app/Cargo.toml", package("app") + &dependencies);
        sandbox.write("app/src/lib.rs", "const _: () = assert!(util::a::N + util::b::N <= dep::MOST);\n");
        let write = |text: &str, module: &str| format!("echo 'pub const N: u8 = {text};' >util/src/{module}.rs");
        let sandbox = sandbox.repository(&format!(
            "echo target >.gitignore; {}; {}; cargo check",
            write("1", "a"),
            write("1", "b")
        ));
        let [good, broken, one, other] = [write("0", "new"), write("junk", "a"), write("2", "a"), write("2", "b")];
        let check = "cargo check --offline 2>&1 | tee -a ~/builds";
        assert_true_verdicts(&sandbox, check, [&good, &broken], "junk", [&one, &other]);
        let builds = sandbox.read("../home/builds");
        assert!(builds.contains("Checking util") && !builds.contains("Checking dep"), "{builds}");
    }
}
