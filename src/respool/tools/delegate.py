"""The `delegate` tool, which hands a task to a child session."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from respool.safe_json import JsonObject
from respool.text import is_blank
from respool.tools.base import Effect, Output, ToolError, object_schema


@dataclass(frozen=True)
class Delegate:
    """`run_child` carries a task out, and writes the answer."""

    run_child: Callable[[str, Output], Awaitable[None]]

    name = "delegate"
    description = "Hand a large, separate task to another agent and get its answer. It sees only `task`."
    parameters = object_schema({"task": {"type": "string", "minLength": 1}})
    effect: Effect = "read"  # each call that the child makes is approved by itself

    async def run(self, arguments: JsonObject, output: Output) -> None:
        if is_blank(arguments["task"]):
            raise ToolError("`task` is blank. Say what to do, with all that the other agent must know.")
        await self.run_child(arguments["task"], output)
