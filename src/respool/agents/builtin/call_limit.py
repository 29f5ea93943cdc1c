"""A limit on how many calls a turn's tools run between them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from respool.safe_json import JsonObject
from respool.tools.base import Effect, Output, Tool, ToolError


@dataclass(frozen=True, slots=True)
class _LimitedTool:
    """A tool that runs only while `calls`, which it shares with the others, has not passed `most`."""

    name: str
    description: str
    parameters: JsonObject
    effect: Effect
    inner: Tool
    calls: Iterator[int]
    most: int

    async def run(self, arguments: JsonObject, output: Output) -> None:
        if next(self.calls) > self.most:
            raise ToolError(
                f"This call did not run: `max_tool_calls` is {self.most}, and that many have been made. "
                "Answer with what you have."
            )
        await self.inner.run(arguments, output)


def limited(tools: list[Tool], most: int | None, made: int = 0) -> list[Tool]:
    """`tools`, which answer every call after the first `most` with an error. `made` have been made already."""
    if most is None:
        return tools
    calls = count(made + 1)
    return [
        _LimitedTool(tool.name, tool.description, tool.parameters, tool.effect, tool, calls, most)
        for tool in tools
    ]
