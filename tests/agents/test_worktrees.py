"""Agents in worktrees: edited apart, checked, repaired, and merged into the user's tree."""

from server import all_ok


def test_three_agents_edits_are_checked_and_merged(machine, agent):
    (machine.work / "notes").write_text("committed\n")
    (machine.work / "check").write_text('test "$1" != b || test -e b.fixed || { echo MOCK_WRITE=b.fixed; exit 1; }\n')
    machine.execute("sh", "-c", "git init -q && git add . && git -c user.name=t -c user.email=t@t.test commit -qm base")
    (machine.work / "notes").write_text("uncommitted\n")
    server = machine.serve()
    options = {"worktree": True, "access": "edit", "concurrency": 2, "check": "sh check $item", "retries": 1}

    run = server.run_agent(agent, "MOCK_WRITE={{item}}.txt", "abc", **options)

    all_ok(run)
    assert machine.files() == ["check", "notes"]

    merged = server.complete("merge_run", run_id=run["run_id"], check="grep -q uncommitted notes")

    assert [item["merge"] for item in merged["items"]] == ["merged"] * 3
    assert machine.files() == ["a.txt", "b.fixed", "b.txt", "c.txt", "check", "notes"]
    assert (machine.work / "notes").read_text() == "uncommitted\n"
    assert len(machine.execute("git", "worktree", "list").splitlines()) == 1
