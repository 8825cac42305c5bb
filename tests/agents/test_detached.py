"""A detached run, started by a real client that then exits."""

import json

from machine import wait_for
from server import all_ok


def test_a_detached_run_outlives_its_client_and_sleeps_through_a_usage_limit(machine):
    # Codex ends its server's whole process group when it exits.
    machine.register("codex")
    machine.append(".codex/config.toml", 'env_vars = ["MOCK_KEY"]\n')
    settings = machine.home / ".config/par5/par5.toml"
    notify = "cat > ~/notice.draft; mv ~/notice.draft ~/notice"
    settings.write_text(f"detach = true\nwait_seconds = 0\nnotify = '{notify}'\n{settings.read_text()}")
    # The item's words for the mock come from the agent's settings, so that the client's own prompt meets no limit.
    wrapper = machine.home / "limited"
    wrapper.write_text(
        '#!/bin/sh\nuntil [ -e ~/client-gone ]; do sleep 0.1; done\n{ cat; echo " MOCK_LIMIT=20"; } | codex "$@"\n'
    )
    wrapper.chmod(0o755)
    machine.configure(f"[agents.codex]\nprogram = '{wrapper}'\n")

    reply = machine.execute("codex", "exec", "--dangerously-bypass-approvals-and-sandbox", stdin="MOCK_FAN_OUT=codex")
    assert "It is detached" in reply
    (machine.home / "client-gone").touch()

    def asleep():
        (run,) = json.loads(machine.execute(machine.binary, "runs", "--json"))["runs"]
        return run if run["retry_at"] else None

    run = wait_for(asleep)
    assert (run["state"], run["detached"]) == ("running", True)
    wait_for((machine.home / "notice").exists, seconds=240)
    assert "1 ok" in (machine.home / "notice").read_text()
    (item,) = all_ok(machine.serve().complete("get_run", run_id=run["run_id"]))
    assert item["attempts"] > 1 and item["output"] == "pong"
