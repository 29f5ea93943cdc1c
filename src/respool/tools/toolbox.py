"""The tools of one run, and the check that a call must pass before it may run."""

import difflib
from collections.abc import Iterable

from respool import safe_json
from respool.safe_json import JsonObject
from respool.text import clean, is_blank, one_line
from respool.tools.base import Tool, ToolError

_NAMES_SHOWN = 50


class Toolbox:
    """A run's tools, by name."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self.tools = tuple(tools)
        self._by_name = {tool.name: tool for tool in self.tools}
        if len(self._by_name) < len(self.tools):
            raise ValueError("two tools have the same name")

    def check(self, name: str, arguments: str) -> tuple[Tool, JsonObject]:
        """The tool and its parsed arguments, or a ToolError that says what to correct. Nothing is repaired."""
        from respool.tools.schemas import faults

        tool = self._by_name.get(name)
        if tool is None:
            raise ToolError(f"There is no tool called `{one_line(name, 80)}`. {self._choices(name)}")
        parsed = _parse(tool, arguments)
        if found := faults(tool.parameters, parsed):
            raise ToolError(f"`{name}` did not run, because of its arguments: {'; '.join(found)}.")
        return tool, parsed

    def _choices(self, name: str) -> str:
        names = list(self._by_name)
        if len(names) > _NAMES_SHOWN:
            nearest = difflib.get_close_matches(name[:100], names, _NAMES_SHOWN, cutoff=0)
            return f"The nearest names are: {', '.join(nearest)}."
        return f"The tools are: {', '.join(names)}." if names else "This session has no tools."


def _parse(tool: Tool, arguments: str) -> JsonObject:
    # Some providers send nothing at all for a tool that has no parameters.
    if is_blank(arguments) and not tool.parameters.get("properties"):
        return {}
    try:
        parsed = safe_json.loads(clean(arguments).encode())
    except safe_json.BadJson as error:
        raise ToolError(f"`{tool.name}` did not run. Its arguments are not valid JSON: {error}.") from None
    if not isinstance(parsed, dict):
        raise ToolError(f"`{tool.name}` did not run. Its arguments must be a JSON object.")
    return parsed
