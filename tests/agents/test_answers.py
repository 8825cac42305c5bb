"""What reaches the model, and what comes back: answers, usage, schemas and second attempts."""

import json
from pathlib import Path

import pytest
from machine import MODELS
from server import all_ok

ANSWER = {"type": "object", "properties": {"answer": {"type": "integer"}}, "required": ["answer"]}
CLOSED = ANSWER | {"additionalProperties": False, "$schema": "https://json-schema.org/draft/2020-12/schema"}


def assert_counts_every_request(run, machine):
    requests = len(machine.requests())
    tokens = [run["usage"][kind] for kind in ("input_tokens", "cached_tokens", "output_tokens")]
    assert requests and tokens == [100 * requests, 20 * requests, 10 * requests]


def test_the_answer_and_the_tokens_come_back(machine, agent):
    run = machine.serve().run_agent(agent, "Say {{item}}")

    [item] = all_ok(run)
    assert Path(item["stdout_path"]).read_text() == "pong\n"
    assert_counts_every_request(run, machine)
    cost = run["usage"]["cost_usd"]
    assert cost > 0 if agent in ("claude", "opencode", "pi") else cost is None


def test_an_answer_larger_than_an_ordinary_pipe_arrives_whole(machine, agent):
    text = " ".join(map(str, range(30_000)))

    [item] = all_ok(machine.serve().run_agent(agent, "MOCK_ECHO {{item}}", [text], model=MODELS[agent]))

    assert text in Path(item["stdout_path"]).read_text()


def test_a_prompt_is_never_an_option_or_a_slash_command(machine, agent):
    too_long_for_argv = " ".join(map(str, range(30_000)))
    items = ["--help me", "/clear this", "/init that", f'say "a b" $(c) {too_long_for_argv}']

    run = machine.serve().run_agent(agent, "{{item}}", items, model=MODELS[agent])

    assert [item["output"].strip() for item in all_ok(run)] == ["pong"] * 4
    sent = "".join(machine.requests())
    assert [item[:20] for item in items if json.dumps(item)[1:-1] not in sent] == []
    assert machine.files() == []
    if agent in ("opencode", "pi"):
        assert run["usage"]["cost_usd"] is None, "an unpriced model is not a free one"


@pytest.mark.parametrize(
    ("agent", "args"),
    [
        ("claude", "-p --dangerously-skip-permissions --verbose --output-format text --model other"),
        ("claude", "--output-format=json --permission-mode acceptEdits"),
        ("gemini", "-y --skip-trust -o text -m other"),
        ("gemini", "--approval-mode auto_edit --output-format json"),
        ("codex", "--dangerously-bypass-approvals-and-sandbox --json -m other"),
        ("codex", "-s workspace-write --skip-git-repo-check"),
        ("opencode", "--auto --format default --title mine -m mock/other"),
        ("pi", "--print --mode text --model mock/other"),
        ("copilot", "--yolo --output-format text --silent --model other"),
    ],
)
def test_a_users_arguments_may_repeat_or_replace_ours(machine, agent, args):
    machine.env[f"PAR5_{agent.upper()}_ARGS"] = args

    [item] = all_ok(machine.serve().run_agent(agent, "MOCK_WRITE={{item}}", model=MODELS[agent]))

    assert item["output"].strip() == "done"
    assert machine.files() == ["one"]
    assert MODELS[agent].removeprefix("mock/") in machine.log.read_text()
    assert '"model": "other"' not in machine.log.read_text()


def test_an_answer_follows_the_schema(machine, agent):
    run = machine.serve().run_agent(agent, "MOCK_JSON {{item}}", output_schema=json.dumps(CLOSED), access="read_only")

    assert all_ok(run)[0]["answer"] == {"answer": 42}
    native = {"claude": '"name": "StructuredOutput"', "codex": '"type": "json_schema"'}
    assert native.get(agent, "matches this JSON Schema") in machine.requests()[-1]


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_schema_that_the_cli_would_reject_goes_in_the_prompt(machine, agent):
    run = machine.serve().run_agent(agent, "MOCK_JSON {{item}}", output_schema=json.dumps(ANSWER | {"x-note": 1}))

    assert all_ok(run)[0]["answer"] == {"answer": 42}
    assert "matches this JSON Schema" in machine.requests()[-1]


def test_a_failed_check_is_retried_in_the_same_conversation(machine, agent):
    (machine.root / "check").write_text("test -e second || { echo MOCK_WRITE=second; exit 1; }")

    run = machine.serve().run_agent(agent, "MOCK_WRITE={{item}}", ["first"], check="sh ../check", retries=1)

    assert all_ok(run)[0]["attempts"] == 2
    assert machine.files() == ["first", "second"]
    assert '"done"' in machine.requests()[-1], "the model should see its own first answer"
    assert_counts_every_request(run, machine)
    if agent in ("opencode", "pi"):
        assert run["usage"]["cost_usd"] == pytest.approx(4 * 0.00039)
    if agent == "claude":
        assert run["usage"]["cost_usd"] == pytest.approx(4 * 0.000524)
