"""The main job, from the official clients' side."""

import json
import shutil
import subprocess

import pytest
from machine import HERE
from server import all_ok

REPOSITORY = HERE.parents[1]


def copy_repository(machine):
    """The checkout itself may be closed to the unprivileged user."""
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=REPOSITORY, text=True).split("\0")[:-1]
    names = [name for name in names if (REPOSITORY / name).is_file()]
    for name in names:
        (machine.work / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, machine.work / name)
    machine.execute("sh", "-c", "git init -q && git add -f .")
    return names


@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_a_command_runs_across_this_repository(machine, mode, version):
    names = copy_repository(machine)
    server = machine.serve(mode)
    assert server.client.protocol_version == version

    list_id = server.make_list("create_list_from_shell", command="git ls-files")
    run = server.complete("run_shell_across_list", list_id=list_id, command="wc -c < $item")
    items = all_ok(run)
    while run["next_offset"] is not None:
        run = server.start("get_run", run_id=run["run_id"], offset=run["next_offset"])
        items += all_ok(run)

    sizes = {item["item"]: int(item["output"]) for item in items}
    assert sizes == {name: (REPOSITORY / name).stat().st_size for name in names}


def test_an_agent_writes_a_file_for_each_of_three_items(machine, agent):
    """On a fresh home, where instances of opencode race to create their database."""
    copy_repository(machine)
    server = machine.serve()
    list_id = server.make_list("create_list_from_shell", command="git ls-files 'host/*.rs' | head -n 3")

    run = server.complete("run_agent_across_list", list_id=list_id, agent=agent, prompt="MOCK_WRITE={{item}}.txt")

    items = all_ok(run)
    assert [(machine.work / f"{item['item']}.txt").read_text() for item in items] == ["hello\n"] * 3
    assert [item["output"].strip() for item in items] == ["done"] * 3


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_official_client_gets_the_prompts(machine, mode):
    server = machine.serve(mode)

    assert [prompt.name for prompt in server.portal.call(server.client.list_prompts).prompts] == ["audit", "migrate"]
    (message,) = server.portal.call(server.client.get_prompt, "migrate", {"goal": "Use pathlib"}).messages
    assert message.role == "user" and "Use pathlib" in message.content.text


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_inspector_finds_nothing_wrong_with_the_tools(machine, era):
    inspect = ["mcp-inspector", "--cli", machine.binary, "--protocol-era", era, "--method", "tools/list"]
    report = json.loads(machine.execute(*inspect, "--strict", "--format", "json"))

    assert "run_agent_across_list" in [tool["name"] for tool in report["result"]["tools"]]
    assert {key: value for key, value in report.items() if key != "result" and value} == {}
