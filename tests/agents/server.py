"""par5-mcp behind the official Python MCP client, with blocking calls."""

import contextlib
import json
import re

import mcp
from anyio.from_thread import start_blocking_portal


class Server(contextlib.ExitStack):
    def __init__(self, command, cwd, mode):
        super().__init__()
        self.client = mcp.Client(mcp.StdioServerParameters(command=command[0], args=command[1:], cwd=cwd), mode=mode)

    def __enter__(self):
        self.portal = self.enter_context(start_blocking_portal())
        self.enter_context(self.portal.wrap_async_context_manager(self.client))
        return self

    def call(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert not result.is_error, result.content[0].text
        return result.content[0].text

    def make_list(self, tool="create_list", **arguments):
        return re.search(r'ID is "([^"]+)"', self.call(tool, **arguments))[1]

    def start(self, tool, **arguments):
        return json.loads(self.call(tool, format="json", **arguments))

    def finish(self, run):
        while run["state"] in ("running", "merging"):
            run = self.start("get_run", run_id=run["run_id"], wait_seconds=30)
        return run

    def complete(self, tool, **arguments):
        return self.finish(self.start(tool, **arguments))

    def start_agent(self, agent, prompt, items, **options):
        list_id = self.make_list(items=items)
        return self.start("run_agent_across_list", list_id=list_id, agent=agent, prompt=prompt, **options)

    def run_agent(self, agent, prompt, items=("one",), **options):
        return self.finish(self.start_agent(agent, prompt, list(items), **options))


def all_ok(run):
    """The run's items, which must all be ok."""
    problems = [(item["item"], item["status"], item["error"]) for item in run["items"] if item["status"] != "ok"]
    assert not problems and run["items"], (run["stop_reason"], problems)
    return run["items"]
