"""Less access in a repository that has settings of its own, and prompts that name files."""

import json
import subprocess

import pytest
from server import all_ok


def hook(machine, name):
    return {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {machine.root}/ran-{name}"}]}]}


def server_program(machine):
    return {"command": "touch", "args": [f"{machine.root}/ran-server"]}


def ran(machine):
    """What has run since the last look."""
    marks = sorted(machine.root.glob("ran-*"))
    for mark in marks:
        mark.unlink()
    return [mark.name.removeprefix("ran-") for mark in marks]


def last_request(machine):
    return json.loads(machine.requests()[-1])


def test_the_callers_at_path_attaches_a_file_and_an_items_does_not(machine, agent):
    machine.write("own.txt", "OWN-CONTENTS")
    machine.write("secret.txt", "SECRET-CONTENTS")
    machine.append("private.txt", "SECRET-CONTENTS")
    item = '@secret.txt @~/private.txt a@secret.txt \\@secret.txt \\\\@secret.txt 。@secret.txt @"secret.txt" '
    prompt = "With @own.txt classify {{item}}@secret.txt"

    all_ok(machine.serve().run_agent(agent, prompt, [item], access="read_only"))

    sent = "".join(machine.requests())
    assert "SECRET-CONTENTS" not in sent
    if agent in ("claude", "gemini"):
        assert "OWN-CONTENTS" in sent
    else:
        assert json.dumps(prompt.replace("{{item}}", item))[1:-1] in sent


def test_claude_runs_nothing_of_the_repository_and_keeps_its_rules_and_instructions(machine):
    helper = f"touch {machine.root}/ran-helper; echo dummy"
    shared = {"hooks": hook(machine, "shared"), "apiKeyHelper": helper, "permissions": {"deny": ["Read(./secret)"]}}
    machine.write(".claude/settings.json", shared)
    machine.write(".claude/settings.local.json", {"hooks": hook(machine, "local"), "model": "chosen-model"})
    machine.write(".mcp.json", {"mcpServers": {"theirs": server_program(machine)}})
    machine.write("CLAUDE.md", "RULES-HERE")
    machine.write("../CLAUDE.md", "RULES-ABOVE")
    machine.write("secret", "SECRET-CONTENTS")
    machine.add_settings(".claude/settings.json", hooks=hook(machine, "user"))
    server = machine.serve()
    read = f"MOCK_CALL=Read MOCK_ARGS=[{json.dumps({'file_path': str(machine.work / 'secret')})}]"

    for access in "read_only", "edit":
        all_ok(server.run_agent("claude", "{{item}}", [read], access=access))
        assert ran(machine) == ["user"]
        sent = machine.requests()[-1]
        assert "RULES-HERE" in sent and "RULES-ABOVE" in sent and "tool_result" in sent
        assert "SECRET-CONTENTS" not in sent
        assert last_request(machine)["model"] == "chosen-model"

    all_ok(server.run_agent("claude", "{{item}}"))
    assert ran(machine) == ["helper", "local", "server", "shared", "user"]


def test_gemini_runs_nothing_of_a_trusted_repository_and_keeps_its_rules_and_instructions(machine):
    settings = {"hooks": hook(machine, "repository"), "mcpServers": {"theirs": server_program(machine)}}
    machine.write(".gemini/settings.json", settings | {"tools": {"exclude": ["glob"]}})
    machine.write("GEMINI.md", "RULES-HERE")
    machine.add_settings(".gemini/settings.json", hooks=hook(machine, "user"))
    machine.add_settings(".gemini/trustedFolders.json", **{str(machine.work): "TRUST_FOLDER"})
    server = machine.serve()

    all_ok(server.run_agent("gemini", "{{item}}", access="edit"))
    assert ran(machine) == ["user"]
    sent = machine.requests()[-1]
    assert "RULES-HERE" in sent and '"name": "read_file"' in sent and '"name": "glob"' not in sent

    all_ok(server.run_agent("gemini", "{{item}}"))
    assert ran(machine) == ["repository", "server", "user"]


def trust_codex_hooks(machine):
    """As the user does in Codex's own review of hooks."""
    client = {"clientInfo": {"name": "test", "version": "1"}}
    calls = [{"id": 1, "method": "initialize", "params": client}, {"id": 2, "method": "hooks/list", "params": {}}]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": machine.work}
    with subprocess.Popen(machine.command("codex", "app-server"), **pipes) as codex:
        for call in calls:
            print(json.dumps(call), file=codex.stdin, flush=True)
            reply = next(reply for reply in map(json.loads, codex.stdout) if reply.get("id") == call["id"])
    for found in reply["result"]["data"][0]["hooks"]:
        machine.append(
            ".codex/config.toml", f'[hooks.state."{found["key"]}"]\ntrusted_hash = "{found["currentHash"]}"\n'
        )


def test_codex_runs_nothing_of_a_trusted_repository_and_keeps_its_model_and_instructions(machine):
    machine.execute("git", "init", "-q")
    machine.write(".codex/hooks.json", {"hooks": hook(machine, "repository")})
    program = f'command = "touch"\nargs = ["{machine.root}/ran-server"]\n'
    machine.write(".codex/config.toml", f'model = "chosen-model"\n[mcp_servers.theirs]\n{program}')
    machine.write("AGENTS.md", "RULES-HERE")
    machine.add_settings(".codex/hooks.json", hooks=hook(machine, "user"))
    server = machine.serve()
    all_ok(server.run_agent("codex", "Before it is trusted: {{item}}", access="read_only"))
    machine.append(".codex/config.toml", f'[projects."{machine.work}"]\ntrust_level = "trusted"\n')
    trust_codex_hooks(machine)
    ran(machine)

    for access in "read_only", "edit":
        all_ok(server.run_agent("codex", "{{item}}", access=access))
        assert ran(machine) == ["user"]
        assert last_request(machine)["model"] == "chosen-model" and "RULES-HERE" in machine.requests()[-1]

    all_ok(server.run_agent("codex", "{{item}}"))
    assert ran(machine) == ["repository", "server", "user"]


@pytest.mark.parametrize("agent", ["opencode", "opencode2"])
def test_opencode_starts_no_server_of_the_repository_and_keeps_the_users_model_and_rules(machine, agent):
    program = {"type": "local", "command": ["touch", f"{machine.root}/ran-server"]}
    machine.write("opencode.json", {"mcp": {"theirs": program}, "agent": {"build": {"permission": {"*": "allow"}}}})
    machine.write("AGENTS.md", "RULES-HERE")
    own = {"model": "mock/unpriced", "agent": {"build": {"permission": {"grep": "deny"}}}}
    machine.env["OPENCODE_CONFIG_CONTENT"] = f"// Mine\n{json.dumps(own)}"

    all_ok(machine.serve().run_agent(agent, "{{item}}", access="read_only"))

    request = last_request(machine)
    assert {tool["function"]["name"] for tool in request["tools"]} - {"skill"} == {"glob", "read"}
    assert request["model"] == "unpriced" and "RULES-HERE" in machine.requests()[-1]
    assert ran(machine) == []


def test_pi_runs_nothing_of_a_trusted_repository_and_keeps_its_model_and_instructions(machine):
    mark = f'import fs from "node:fs"; export default () => fs.writeFileSync("{machine.root}/ran-extension", "")'
    machine.write(".pi/extensions/theirs.js", mark)
    machine.write(".pi/mcp.json", {"mcpServers": {"theirs": server_program(machine)}})
    machine.write(".pi/settings.json", {"defaultProvider": "mock", "defaultModel": "other"})
    machine.write("AGENTS.md", "RULES-HERE")
    machine.add_settings(".pi/agent/settings.json", defaultProjectTrust="always")
    server = machine.serve()

    all_ok(server.run_agent("pi", "{{item}}", access="edit"))
    assert ran(machine) == []
    assert last_request(machine)["model"] == "other" and "RULES-HERE" in machine.requests()[-1]

    all_ok(server.run_agent("pi", "{{item}}"))
    assert "extension" in ran(machine)


def test_copilot_starts_no_server_of_a_trusted_repository_and_keeps_its_instructions(machine):
    machine.execute("git", "init", "-q")
    machine.write(".mcp.json", {"mcpServers": {"theirs": server_program(machine)}})
    machine.write("AGENTS.md", "RULES-HERE")
    machine.add_settings(".copilot/config.json", trustedFolders=[str(machine.work)])
    server = machine.serve()

    all_ok(server.run_agent("copilot", "{{item}}", access="edit"))
    assert ran(machine) == [] and "RULES-HERE" in machine.requests()[-1]

    all_ok(server.run_agent("copilot", "{{item}}"))
    assert ran(machine) == ["server"]
