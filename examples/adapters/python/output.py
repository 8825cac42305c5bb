"""Reads what `llm` prints. componentize-py looks for a resource in the module named after its interface."""

import re

from componentize_py_types import Err
from wit_world.exports import output, planner

USAGE = re.compile(r"Token usage: ([\d,]+) input, ([\d,]+) output")


class Reader(output.Reader):
    def __init__(self, request: planner.Request) -> None:
        self.answer: list[str] = []
        self.error = "llm failed and gave no reason"

    def line(self, source: output.Source, text: str) -> list[output.Event]:
        if source == output.Source.STDOUT:
            self.answer.append(text)
            return [output.Event_Text(text + "\n")]
        if counts := USAGE.match(text):
            read, written = (int(count.replace(",", "")) for count in counts.groups())
            usage = output.Usage(input_tokens=read, cached_tokens=0, output_tokens=written, cost_usd=None)
            return [output.Event_Usage(usage)]
        if text.startswith("Error: "):
            self.error = text.removeprefix("Error: ")
        return []

    def finish(self, exit_code: int | None) -> str:
        if exit_code == 0:
            return "\n".join(self.answer)
        raise Err(output.Failure(cause_of(self.error), self.error))


def cause_of(error: str) -> output.Cause:
    if error.startswith(("No key found", "Error code: 401")):
        return output.Cause_Auth()
    if error.startswith("Error code: 429"):
        return output.Cause_RateLimit(None)
    return output.Cause_Other()
