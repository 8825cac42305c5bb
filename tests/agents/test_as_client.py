"""Each CLI as the client of our tools."""

import pytest
from server import all_ok

HEADLESS = {
    "claude": ["-p", "--dangerously-skip-permissions"],
    "gemini": ["--skip-trust", "--yolo"],
    "codex": ["exec", "--dangerously-bypass-approvals-and-sandbox"],
    "opencode": ["run", "--auto", "--title", "test"],
    "pi": ["-p"],
    "copilot": ["--allow-all"],
}


def test_a_cli_calls_a_tool_and_gets_the_reply(machine, agent):
    machine.register(agent)
    prompt = 'MOCK_CALL=create_list_from_shell MOCK_ARGS=[{"command": "seq 7"}]'

    assert "7 items" in machine.execute(agent, *HEADLESS[agent], stdin=prompt)


def test_an_agent_cannot_fan_out_again_through_a_client_that_strips_the_environment(machine):
    machine.register("codex")
    machine.append(".codex/config.toml", 'env_vars = ["MOCK_KEY"]\n')
    prompt = "MOCK_FAN_OUT=codex"
    assert "1 ok" in machine.execute("codex", *HEADLESS["codex"], stdin=prompt), "a person's own Codex may fan out"

    run = machine.serve().run_agent("codex", "{{item}}", [prompt])

    assert "max_depth" in all_ok(run)[0]["output"]


@pytest.mark.parametrize("client", ["codex", "gemini"])
def test_a_key_reaches_the_server_only_when_forwarded_as_the_docs_say(machine, client):
    machine.register(client)
    prompt = 'MOCK_CALL=create_list_from_shell MOCK_ARGS=[{"command": "echo key-${ANTHROPIC_API_KEY:-missing}"}]'
    assert "key-missing" in machine.execute(client, *HEADLESS[client], stdin=prompt)

    machine.append(".codex/config.toml", 'env_vars = ["ANTHROPIC_API_KEY"]\n')
    server = {"command": machine.binary, "env": {"ANTHROPIC_API_KEY": "$ANTHROPIC_API_KEY"}}
    machine.add_settings(".gemini/settings.json", mcpServers={"par5": server})

    assert "key-dummy" in machine.execute(client, *HEADLESS[client], stdin=prompt)
