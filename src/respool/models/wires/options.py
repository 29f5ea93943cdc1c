"""The tools and options of a request, cut down to what a dialect takes. Each wire then spells them."""

from dataclasses import dataclass
from typing import Literal, Self

from respool.models.dialects import Dialect
from respool.models.request import Options, Setup, ToolSpec
from respool.models.wires.base import given
from respool.safe_json import JsonObject


@dataclass(frozen=True, slots=True)
class ToolOffer:
    tools: tuple[ToolSpec, ...]
    choice: Literal["auto", "none", "required"] | None
    forced: str | None
    parallel: bool | None

    @classmethod
    def of(cls, setup: Setup, dialect: Dialect) -> Self:
        """A server that ignores the choice of tool is offered only what the model may call."""
        choice, forced = setup.options.tool_choice, setup.options.forced_tool
        parallel = setup.options.parallel_tool_calls if dialect.calls_in_parallel else False
        allowed = setup.options.allowed_tools
        tools = (
            setup.tools if allowed is None else tuple(tool for tool in setup.tools if tool.name in allowed)
        )
        if dialect.obeys_tool_choice:
            return cls(tools, choice, forced, parallel)
        if forced:
            return cls(tuple(tool for tool in tools if tool.name == forced), "required", None, parallel)
        return cls(() if choice == "none" else tools, choice, None, parallel)


def parameters_of(tool: ToolSpec) -> JsonObject:
    return tool.parameters or {"type": "object", "properties": {}}


def sampling(options: Options, dialect: Dialect) -> JsonObject:
    return given(temperature=options.temperature, top_p=options.top_p) if dialect.takes_sampling else {}
