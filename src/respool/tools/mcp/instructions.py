"""What MCP servers say of how to use their tools. This needs no import of the SDK."""

from collections.abc import Iterable
from dataclasses import dataclass

from respool.text import abridge, clean
from respool.tools.base import Tool

MAX_LENGTH = 10_000


@dataclass(frozen=True, slots=True, kw_only=True)
class ServedTool:
    """A tool of a server, which may have given instructions."""

    server_instructions: str | None


def introduced(server: str, said: str) -> str | None:
    """A server's instructions, marked as its own and not ours."""
    text = abridge(clean(said).strip(), MAX_LENGTH)
    return f"The MCP server {server} says this of its tools:\n\n{text}" if text else None


def with_instructions(instructions: str | None, tools: Iterable[Tool]) -> str | None:
    """`instructions`, and then those of the servers that `tools` belong to."""
    said = dict.fromkeys(tool.server_instructions for tool in tools if isinstance(tool, ServedTool))
    return "\n\n".join(filter(None, [instructions, *said])) or None
