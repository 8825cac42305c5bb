"""Work in the background, limits that last, subagents under a cap, and the second major version of opencode."""

import json
import time
from datetime import datetime

import pytest
from server import all_ok


def call(tool, **arguments):
    return f"MOCK_CALL={tool} MOCK_ARGS=[{json.dumps(arguments)}]"


def test_claude_is_left_to_finish_its_work_in_the_background(machine):
    build = call("Bash", command="sleep 5; touch built", run_in_background=True)

    run = machine.serve().run_agent("claude", "{{item}}", [build])

    all_ok(run)
    assert machine.files() == ["built"]
    assert run["usage"]["input_tokens"] == 100 * len(machine.requests()) == 300


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "pi", "copilot"])
def test_a_usage_limit_stops_the_run_until_its_true_end(machine, agent):
    machine.env["TZ"] = "IST-5:30"
    model = {"model": "gemini-2.5-pro"} if agent == "gemini" else {}
    began = time.time()

    run = machine.serve().run_agent(agent, "MOCK_LIMIT=9000 {{item}}", **model)

    assert (run["stop_reason"], run["counts"]["pending"]) == ("rate_limit", 1)
    assert began - 61 < datetime.fromisoformat(run["retry_at"]).timestamp() - 9000 < time.time() + 5


def test_geminis_daily_quota_stops_the_run(machine):
    run = machine.serve().run_agent("gemini", "MOCK_LIMIT=9000 MOCK_DAILY {{item}}", model="gemini-2.5-pro")

    assert (run["stop_reason"], run["counts"]["pending"]) == ("rate_limit", 1)


def test_an_overloaded_provider_is_waited_for(machine):
    run = machine.serve().run_agent("claude", "MOCK_HTTP=529 MOCK_TIMES=3 {{item}}")

    assert all_ok(run)[0]["output"].strip() == "pong"


@pytest.mark.parametrize(
    ("agent", "delegation"),
    [
        ("codex", call("spawn_agent", task_name="part", message="hello")),
        ("opencode", call("task", subagent_type="general", description="part", prompt="hello")),
        ("opencode2", call("subagent", agent="general", description="part", prompt="hello")),
    ],
    ids=["codex", "opencode", "opencode2"],
)
def test_under_a_cap_no_subagent_spends_what_would_not_be_counted(machine, agent, delegation):
    run = machine.serve().run_agent(agent, "{{item}}", [delegation], max_total_tokens=100_000)

    all_ok(run)
    assert run["usage"]["input_tokens"] == 100 * len(machine.requests())


def test_items_of_opencode_2_outlive_each_other_and_continue_their_conversations(machine):
    (machine.root / "check").write_text('test -e "$1.fixed" || { echo "MOCK_WRITE=$1.fixed"; exit 1; }')
    items = ["0", "3"]
    server = machine.serve()

    run = server.run_agent(
        "opencode2", "MOCK_SLEEP={{item}} MOCK_WRITE={{item}}", items, check="sh ../check $item", retries=1
    )

    # Two that collide on a fresh home are started again, which counts as an attempt.
    assert [(item["output"].strip(), item["attempts"] >= 2) for item in all_ok(run)] == [("done", True)] * 2
    assert machine.files() == ["0", "0.fixed", "3", "3.fixed"]
    assert '"done"' in machine.requests()[-1], "the model should see its own first answer"
    assert run["usage"]["input_tokens"] == 100 * len(machine.requests())
