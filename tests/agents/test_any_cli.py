"""The recipe for Qwen Code in docs/agents.md, as it is written there."""

import re

import pytest
from machine import HERE
from server import all_ok


@pytest.fixture
def server(machine):
    page = (HERE.parents[1] / "docs/agents.md").read_text()
    machine.configure(re.search(r"```toml\n(\[agents\.qwen\].*?)```", page, re.DOTALL)[1])
    machine.env |= {"OPENAI_BASE_URL": f"{machine.url}/v1", "OPENAI_API_KEY": "dummy", "OPENAI_MODEL": "usual"}
    machine.add_settings(
        ".qwen/settings.json",
        security={"auth": {"selectedType": "openai"}},
        privacy={"usageStatisticsEnabled": False},
        general={"enableAutoUpdate": False},
        memory={"enableManagedAutoMemory": False},
        model={"generationConfig": {"maxRetries": 0}},
    )
    return machine.serve()


def test_qwen_works_and_answers_or_fails_in_its_own_words(machine, server):
    worked, refused = server.run_agent("qwen", "{{item}}", [f"MOCK_WRITE={machine.work}/a", "MOCK_HTTP=400"])["items"]

    assert (worked["status"], worked["output"].strip(), machine.files()) == ("ok", "done", ["a"])
    assert refused["status"] == "failed" and "mock error 400" in refused["error"]


def test_a_429_that_outlasts_qwens_own_retries_is_waited_out(server):
    [item] = all_ok(server.run_agent("qwen", "MOCK_HTTP=429 MOCK_TIMES=7 {{item}}"))

    assert (item["output"].strip(), item["attempts"]) == ("pong", 2)
