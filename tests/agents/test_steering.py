"""Follow-ups, fallbacks and judges, across the CLIs."""

import pytest
from server import all_ok


def make_repository(machine):
    machine.write("notes", "committed\n")
    machine.execute("sh", "-c", "git init -q && git add . && git -c user.name=t -c user.email=t@t.test commit -qm base")


def test_a_follow_up_in_a_worktree_has_its_earlier_turns_and_counts_each_token_once(machine, agent):
    make_repository(machine)
    server = machine.serve()
    run = server.run_agent(agent, "MOCK_WRITE={{item}}.first", "ab", worktree=True, concurrency=2)
    all_ok(run)

    run = server.complete("redo_items", run_id=run["run_id"], follow_up="MOCK_WRITE={{item}}.second")

    all_ok(run)
    for item, other in "ab", "ba":
        last = [request for request in machine.requests() if f"MOCK_WRITE={item}.second" in request][-1]
        assert f"MOCK_WRITE={item}.first" in last and '"done"' in last and "You were given this task" not in last
        assert f"MOCK_WRITE={other}." not in last
    assert run["usage"]["input_tokens"] == 100 * len(machine.requests())
    if agent in ("claude", "opencode"):
        first, second = (item["usage"] for item in run["items"])
        assert first["cost_usd"] == pytest.approx(second["cost_usd"])
        alone = server.run_agent(agent, "MOCK_WRITE={{item}}", worktree=True)["usage"]
        assert first["cost_usd"] == pytest.approx(2 * alone["cost_usd"])
    server.complete("merge_run", run_id=run["run_id"])
    assert machine.files() == ["a.first", "a.second", "b.first", "b.second", "notes"]


def test_a_run_on_claude_whose_key_is_refused_finishes_on_codex(machine):
    make_repository(machine)
    prompt = "MOCK_HTTP=401 MOCK_ONLY=Anthropic MOCK_WRITE={{item}}.txt"

    run = machine.serve().run_agent("claude", prompt, "abc", fallback=["codex"], concurrency=1)

    assert [item["agent"] for item in all_ok(run)] == ["codex"] * 3
    assert machine.files() == ["a.txt", "b.txt", "c.txt", "notes"]


@pytest.mark.parametrize(("worker", "judge"), [("claude", "codex"), ("codex", "claude")])
def test_a_judge_from_another_vendor_sends_work_back_once_and_then_passes_it(machine, worker, judge):
    make_repository(machine)
    options = {"worktree": True, "retries": 1, "judge": "MOCK_JUDGE={{item}}.fixed", "judge_agent": judge}

    server = machine.serve()
    run = server.run_agent(worker, "MOCK_WRITE={{item}}.txt", "a", **options)

    (item,) = all_ok(run)
    assert (item["attempts"], item["agent"], item["judge_reason"]) == (2, worker, "It is there.")
    assert [(share["agent"], share["judge"]) for share in run["agents"]] == [(worker, False), (judge, True)]
    assert run["usage"]["input_tokens"] == 100 * len(machine.requests())
    server.complete("merge_run", run_id=run["run_id"])
    assert machine.files() == ["a.fixed", "a.txt", "notes"]
