"""The release files, outside the checkout, with no Rust and no registry."""

import hashlib
import json
import os
import platform
import pty
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests/agents"))
from server import Server, all_ok

DIST = ROOT / "target/dist"
SERVER = json.loads((ROOT / "server.json").read_text())
LAUNCHER = DIST / f"par5-mcp-{SERVER['version']}.tgz"
NPX = ["npx", "--yes", "--offline", "--package", str(LAUNCHER)]


def only(pattern):
    (path,) = DIST.glob(pattern)
    return str(path)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


class User:
    """Someone with Node, Python, uv and a `claude` that replays a real transcript."""

    def __init__(self, home):
        self.home, self.work, tools = home, home / "work", home / "bin"
        self.work.mkdir()
        tools.mkdir()
        for name in "node", "npx", "uv", "uvx":
            (tools / name).symlink_to(shutil.which(name, path=f"{Path(sys.executable).parent}:{os.environ['PATH']}"))
        (tools / "python3").symlink_to(Path(sys.executable).resolve())
        shutil.copy(ROOT / "tests/transcripts/claude/success.stdout", home)
        (tools / "claude").write_text("#!/bin/sh\ncat ~/success.stdout\n")
        (tools / "claude").chmod(0o755)
        path = f"{tools}:/usr/bin:/bin"
        assert not shutil.which("cargo", path=path) and not shutil.which("rustc", path=path)
        self.env = ["env", "-i", f"HOME={home}", f"TMPDIR={home}", f"PATH={path}"]

    def run(self, *argv):
        return subprocess.run([*self.env, *argv], cwd=self.work, capture_output=True, text=True, check=False)

    def processes(self):
        everyone = psutil.process_iter(["environ"])
        return [it for it in everyone if (it.info["environ"] or {}).get("HOME") == str(self.home)]


@pytest.fixture
def user(tmp_path):
    assert (sys.platform, platform.machine()) == ("linux", "x86_64"), "these tests run the x86-64 Linux files"
    user = User(tmp_path)
    yield user
    for process in user.processes():
        process.kill()


@pytest.fixture(params=["npx", "uvx"])
def command(request):
    if request.param == "npx":
        return [*NPX, "--package", only("*-linux-x64-*.tgz"), "par5-mcp"]
    return ["uvx", "--offline", "--from", only("*linux*x86_64.whl"), "par5-mcp"]


def test_a_client_gets_both_kinds_of_job_and_only_a_detached_run_outlives_it(user, command):
    with Server([*user.env, *command], user.work, "auto") as server:
        list_id = server.make_list(items=["a b", "c"])
        run = server.complete("run_shell_across_list", list_id=list_id, command='echo "<$item>"')
        assert [item["output"].strip() for item in all_ok(run)] == ["<a b>", "<c>"]
        assert [item["output"] for item in all_ok(server.run_agent("claude", "ping {{item}}", "ab"))] == ["pong"] * 2

        waiting = {"list_id": list_id, "wait_seconds": 0}
        waiting["command"] = "touch $PAR5_RUN_ID.$PAR5_INDEX; until [ -e go ]; do sleep 0.1; done"
        attached = server.start("run_shell_across_list", **waiting)
        detached = server.start("run_shell_across_list", detach=True, **waiting)
        wait_for(lambda: len(list(user.work.iterdir())) == 4)

    def state(run):
        return json.loads(user.run(*command, "show", run["run_id"], "--json").stdout)

    wait_for(lambda: state(attached)["stop_reason"] == "interrupted")
    assert state(detached)["state"] == "running"
    (user.work / "go").touch()
    wait_for(lambda: not user.processes())
    all_ok(state(detached))
    assert state(attached)["counts"]["interrupted"] == 2


def test_one_ctrl_c_leaves_an_item_its_time_to_clean_up(user, command):
    """A launcher passes on the signal that the terminal has already sent to all."""
    job = "trap 'sleep 0.7; touch cleaned; exit' TERM; touch ready; sleep 600 & wait"
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(user.work)
        os.execvp("env", [*user.env, *command, "run", job, "a"])
    wait_for((user.work / "ready").exists)

    os.write(terminal, b"\x03")

    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) in (130, -signal.SIGINT)
    wait_for(lambda: not user.processes())
    assert (user.work / "cleaned").exists()


def test_the_exit_status_comes_through(user, command):
    assert [user.run(*command, "run", job, "a").returncode for job in ("true", "false", "if")] == [0, 1, 1]
    assert user.run(*command, "no-such-command").returncode == 2


@pytest.mark.parametrize(
    ("system", "message"),
    [
        (
            "win32",
            "no build for win32-x64, only for linux-x64, linux-arm64, darwin-x64, darwin-arm64. Run it inside WSL",
        ),
        ("freebsd", "no build for freebsd-x64, .* `cargo install"),
        ("linux", "par5-mcp-linux-x64 is missing. .*--include=optional"),
    ],
)
def test_a_platform_with_no_binary_gets_the_cause_and_the_fix(user, system, message):
    with tarfile.open(LAUNCHER) as archive:
        archive.extractall(user.work, filter="data")
    script = f"Object.defineProperty(process, 'platform', {{value: '{system}'}}); require('./package/launcher.js')"

    done = user.run("node", "-e", script)

    assert done.returncode == 2 and re.search(message, done.stderr) and len(done.stderr.splitlines()) == 1, done


def test_no_npm_package_has_a_script():
    for path in LAUNCHER, only("*-linux-x64-*.tgz"):
        with tarfile.open(path) as archive:
            assert "scripts" not in json.load(archive.extractfile("package/package.json"))


def test_the_archive_runs_and_every_file_has_its_checksum(user):
    sums = dict(reversed(line.split()) for line in (DIST / "SHA256SUMS").read_text().splitlines())
    files = [path for path in DIST.iterdir() if path.name != "SHA256SUMS"]
    assert sums == {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}

    user.run("tar", "--strip-components=1", "-xzf", only("*-x86_64-unknown-linux-musl.tar.gz"))

    assert user.run("./par5-mcp", "--version").stdout == f"par5-mcp {SERVER['version']}\n"
    assert "wasmtime" in (user.work / "THIRD-PARTY.txt").read_text()


def test_server_json_lists_the_packages_of_this_version():
    listed = [(package["registryType"], package["identifier"], package["version"]) for package in SERVER["packages"]]
    assert listed == [(kind, "par5-mcp", SERVER["version"]) for kind in ("npm", "pypi", "cargo")]
    assert f"mcp-name: {SERVER['name']}" in (ROOT / "README.md").read_text()
