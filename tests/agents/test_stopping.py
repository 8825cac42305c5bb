"""Runs that must stop, pause or be stopped."""

import re
import socket
from pathlib import Path

import pytest
from machine import wait_for
from server import all_ok


def items_seen(machine):
    return {name for request in machine.requests() for name in re.findall(r"item-\d+", request)}


def names(count):
    return [f"item-{number}" for number in range(count)]


def test_a_401_stops_the_run_within_the_first_wave(machine, agent):
    run = machine.serve().run_agent(agent, "MOCK_HTTP=401 {{item}}", names(40), concurrency=2)

    assert (run["stop_reason"], run["counts"]["pending"]) == ("auth", 40)
    assert 1 <= len(items_seen(machine)) <= 2


def test_a_passing_429_ends_with_every_item_ok(machine, agent):
    run = machine.serve().run_agent(agent, "MOCK_HTTP=429 MOCK_TIMES=1 {{item}}", names(3), concurrency=2)

    assert [item["output"].strip() for item in all_ok(run)] == ["pong"] * 3
    assert len(machine.requests()) >= 6


def test_a_cap_stops_the_run_and_a_higher_one_finishes_it(machine, agent):
    """An item costs between $0.00039 and $0.00078, by the CLI's own report or by these prices."""
    if agent in ("gemini", "codex", "copilot"):
        machine.configure(f"[agents.{agent}]\nprices = {{ input = 3.0, cached = 0.0, output = 15.0 }}\n")
    server = machine.serve()

    run = server.run_agent(agent, "{{item}}", names(4), concurrency=1, max_cost_usd=0.001)
    assert run["stop_reason"] == "budget"
    assert run["counts"]["ok"] >= 1 and run["counts"]["pending"] >= 1 and run["counts"]["failed"] == 0
    assert run["usage"]["cost_usd"] < 0.001 + 0.00078

    all_ok(server.complete("resume_run", run_id=run["run_id"], max_cost_usd=1))


def test_codex_gives_up_on_an_api_that_it_cannot_reach(machine):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        machine.env["PAR5_CODEX_ARGS"] = f"-c model_providers.mock.base_url={url}"

        [item] = machine.serve().run_agent("codex", "{{item}}")["items"]

    assert item["status"] == "failed" and "Connection failed" in item["error"]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("status", ["timed_out", "interrupted"])
def test_stopping_an_agent_stops_its_shell_command(machine, agent, status):
    (machine.work / "hold").write_text("trap '' TERM HUP; echo $$ > pid.new; mv pid.new pid; exec sleep 600")
    server = machine.serve()
    timeout = {"timeout_seconds": 45 if agent in ("gemini", "opencode") else 20} if status == "timed_out" else {}
    run = server.start_agent(agent, "MOCK_STALL MOCK_SHELL=[sh {{item}}]", ["hold"], wait_seconds=0, **timeout)
    wait_for((machine.work / "pid").exists)
    pid = int((machine.work / "pid").read_text())
    assert is_alive(pid)

    if status == "interrupted":
        server.call("cancel_run", run_id=run["run_id"])

    assert server.finish(run)["items"][0]["status"] == status
    assert not is_alive(pid)
