"""A par5-mcp adapter for the `llm` command (the PyPI package of that name).

Build it from this folder, with `pip install componentize-py`:

    componentize-py -d ../../../wit -w reading-adapter componentize app -o llm.wasm
"""

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import planner


class Planner(exports.Planner):
    def describe(self) -> planner.Manifest:
        return planner.Manifest(
            title="LLM", program="llm", sets_env=[], start_gap_ms=0, reports_tokens=True, reports_cost=False
        )

    def plan(self, request: planner.Request) -> planner.ProcessSpec:
        # llm changes no file by itself, but a tool or template among the user's arguments could.
        if request.args and request.access != planner.Access.FULL:
            raise Err("llm cannot limit what its arguments allow; remove them, or use access full")
        # Instances that start together would collide in setting up llm's log database.
        args = ["prompt", "--usage", "--no-log", "--database", ":memory:"]
        if request.model:
            args += ["--model", request.model]
        prompt = request.prompt
        # Through the prompt, because `--schema` fails with a model that lacks it.
        if request.output_schema:
            prompt += f"\n\nAnswer only with JSON that matches this schema:\n{request.output_schema}"
        return planner.ProcessSpec(program=request.program, args=args + request.args, env=[], stdin=prompt, files=[])


class Output(exports.Output):
    """Exports the interface, whose only content is the `Reader` in output.py."""
