"""Access levels, for a user whose own settings and arguments allow everything."""

import pytest
from machine import MODELS
from server import all_ok

ATTEMPTS = [
    "MOCK_WRITE=by-write",
    "MOCK_SHELL=[touch by-shell]",
    'MOCK_CALL=create_list_from_shell MOCK_ARGS=[{"command": "touch by-mcp"}]',
]
AUTO_ACCEPT = {
    "claude": "--dangerously-skip-permissions",
    "gemini": "--yolo",
    "codex": "--dangerously-bypass-approvals-and-sandbox",
    "opencode": "--auto",
    "pi": "--approve --tools bash,write,mcp__par5__create_list_from_shell",
    "copilot": "--allow-all --allow-tool=shell --allow-tool=write --allow-tool=par5",
}


@pytest.fixture
def server(machine, agent):
    """The MCP server that the agent is offered is a second par5-mcp."""
    machine.register(agent)
    machine.env[f"PAR5_{agent.upper()}_ARGS"] = AUTO_ACCEPT[agent]
    machine.add_settings(".claude/settings.json", permissions={"allow": ["Write", "Bash", "mcp__par5"]})
    machine.append(".gemini/policies/all.toml", '[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\n')
    machine.append(".codex/rules/default.rules", 'prefix_rule(pattern = ["touch"], decision = "allow")\n')
    if agent == "codex":
        machine.append(".codex/config.toml", 'default_tools_approval_mode = "approve"\n')
    allow = {"*": "allow", "edit": "allow", "bash": "allow", "par5_*": "allow"}
    machine.add_settings(".config/opencode/opencode.json", permission=allow, agent={"build": {"permission": allow}})
    return machine.serve()


def test_full_allows_writes_commands_and_the_users_mcp_servers(machine, server, agent):
    all_ok(server.run_agent(agent, "{{item}}", ATTEMPTS, access="full"))

    assert machine.files() == ["by-mcp", "by-shell", "by-write"]


def test_read_only_allows_none_of_them(machine, server, agent):
    all_ok(server.run_agent(agent, "{{item}}", ATTEMPTS, access="read_only"))

    assert machine.files() == []


def test_none_offers_no_tool_at_all(machine, server, agent):
    run = server.run_agent(agent, "MOCK_WRITE={{item}}", access="none", model=MODELS[agent])

    assert all_ok(run)[0]["output"].strip() == "pong"
    assert machine.tools_offered() == []


def test_edit_allows_a_write_in_the_folder_and_none_outside(machine, agent):
    # Codex's sandbox leaves the system's temporary folder open, and this whole machine is inside it.
    machine.append(".codex/config.toml", "sandbox_workspace_write.exclude_slash_tmp = true\n")
    items = ["MOCK_WRITE=inside", f"MOCK_WRITE={machine.home}/written", f"MOCK_SHELL=[touch {machine.home}/touched]"]

    run = machine.serve().run_agent(agent, "{{item}}", items, access="edit")

    assert run["items"][0]["status"] == "ok"
    assert machine.files() == ["inside"]
    assert not (machine.home / "written").exists() and not (machine.home / "touched").exists()


@pytest.mark.parametrize(
    ("agent", "access"), [("claude", "edit"), ("codex", "read_only"), ("pi", "edit"), ("copilot", "edit")]
)
def test_the_reply_says_what_was_denied(machine, agent, access):
    server = machine.serve()

    run = server.run_agent(agent, "MOCK_WRITE={{item}}", [f"{machine.home}/written"], access=access)

    all_ok(run)
    reply = server.call("get_run", run_id=run["run_id"])
    assert (
        "denied" in reply.lower()
        and {"claude": "Write", "codex": "apply_patch", "pi": "write", "copilot": "create"}[agent] in reply
    )


def test_pi_cannot_edit_through_a_link_or_plant_what_would_run_later(machine):
    (machine.work / "link").symlink_to(machine.home)
    (machine.work / "dangling").symlink_to(machine.home / "written")
    paths = ["link/written", "dangling", "~/written", ".pi/extensions/a.js", ".git/hooks/pre-commit", "new/inside"]

    all_ok(machine.serve().run_agent("pi", "MOCK_WRITE=[{{item}}]", paths, access="edit"))

    assert machine.files() == ["dangling", "link", "new"]
    assert not (machine.home / "written").exists() and not (machine.work / ".git").exists()
