"""What `access: "none"` and `batch` save. With `-s -n0`, these print the figures of docs/spending.md."""

import json
import time

import pytest
from machine import MODELS
from server import all_ok

PROMPT = "Is this ticket a bug or a question? {{item.contents}}"
SCHEMA = json.dumps({"type": "object", "properties": {"answer": {"type": "integer"}}, "required": ["answer"]})
# Codex has tools for the models that it knows, which no setting of its own takes away.
REAL_MODELS = MODELS | {"codex": "gpt-5.5", "opencode2": MODELS["opencode"]}


def tickets(machine, count):
    names = [f"ticket-{number}.txt" for number in range(1, count + 1)]
    for name in names:
        machine.write(name, f"The export button does nothing when the report is empty ({name}).\n")
    return names


def bytes_of(machine, agent, items, prompt=PROMPT, **options):
    """The bytes that a run sends, and the run."""
    machine.log.write_text("")
    run = machine.serve().run_agent(agent, prompt, items, **options)
    assert run["counts"]["ok"] == len(items), run
    return machine.bytes_sent(), run


@pytest.mark.parametrize("agent", REAL_MODELS)
def test_a_request_with_no_tools_is_a_fraction_of_the_usual_one(machine, agent):
    items, model = tickets(machine, 1), {} if agent == "claude" else {"model": REAL_MODELS[agent]}

    usual, _ = bytes_of(machine, agent, items, **model)
    assert machine.tools_offered()
    least, run = bytes_of(machine, agent, items, access="none", **model)

    print(f"\n{agent}: {usual} bytes, and {least} with no tools")
    assert machine.tools_offered() == []
    assert "export button" in machine.requests()[-1] and run["usage"]["input_tokens"] == 100
    assert least < (3000 if agent == "claude" else usual / 4)


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_schema_that_the_cli_could_enforce_brings_no_tool(machine, agent):
    schema = json.dumps(json.loads(SCHEMA) | {"additionalProperties": False})

    run = machine.serve().run_agent(
        agent, "MOCK_JSON {{item}}", access="none", model=MODELS[agent], output_schema=schema
    )

    assert all_ok(run)[0]["answer"] == {"answer": 42}
    assert machine.tools_offered() == []


def test_claude_with_no_tools_needs_no_api_key_beside_a_stored_login(machine):
    del machine.env["ANTHROPIC_API_KEY"]
    server = machine.serve()
    assert server.run_agent("claude", "{{item}}", access="none")["stop_reason"] == "auth"
    login = {"accessToken": "dummy", "expiresAt": int(time.time() + 86400) * 1000, "scopes": ["user:inference"]}
    machine.add_settings(".claude/.credentials.json", claudeAiOauth=login)

    all_ok(server.run_agent("claude", "{{item}}", access="none"))


def test_batches_with_no_tools_send_claude_under_a_hundredth_of_the_bytes(machine):
    items = tickets(machine, 200)

    one, _ = bytes_of(machine, "claude", items[:1])
    batched, run = bytes_of(machine, "claude", items, f"MOCK_EACH {PROMPT}", access="none", batch=20)

    print(f"\n200 x {one} bytes, and {batched} in batches with no tools: {200 * one / batched:.0f} times fewer")
    assert len(machine.requests()) == 10 and run["usage"]["input_tokens"] == 1000
    assert all(item["output"].strip() == item["item"] for item in all_ok(run))
    assert 100 * batched <= 200 * one
