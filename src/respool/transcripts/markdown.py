"""A conversation as Markdown, for people to read."""

import re
from datetime import UTC, datetime

from respool.history.entries import (
    AssistantMessage,
    Compaction,
    Entry,
    Stop,
    ToolResult,
    UserMessage,
    images,
    text_of,
)
from respool.history.parts import Reasoning
from respool.text import one_line


def heading(title: str | None) -> str:
    return f"# {_plain(title or 'Untitled')}\n\n"


def section(entry: Entry) -> str:
    """One entry as Markdown. A model's text stays as it is, a user's is quoted, and a tool's is fenced."""
    match body := entry.body:
        case UserMessage():
            when = datetime.fromtimestamp(entry.created_at // 1000, UTC).strftime("%Y-%m-%d %H:%M UTC")
            blocks = [f"## {body.role.title()}, {when}", _quoted(text_of(body))]
        case AssistantMessage():
            thought = "".join(part.text for part in body.parts if isinstance(part, Reasoning))
            calls = (f"**Call: {_plain(call.name)}**\n\n{_fenced(call.arguments)}" for call in body.calls)
            blocks = ["## Assistant", thought and _quoted(f"*Reasoning:* {thought}"), text_of(body), *calls]
            blocks += [] if body.stop is Stop.DONE else [f"*Cut short: {body.stop}.*"]
        case ToolResult():
            blocks = [f"**Result: {body.outcome}**", _fenced(text_of(body))]
        case Compaction():
            blocks = ["## Compaction", _quoted(body.summary or "Older turns were cut without a summary.")]
        case _:
            blocks = []
    return "".join(f"{block}\n\n" for block in [*blocks, *("*An image.*" for _ in images(body))] if block)


def _plain(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>#&])", r"\\\1", one_line(text, 200))


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.replace("<", "\\<").splitlines())


def _fenced(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("``+", text)), default=2) + 1)
    return f"{fence}\n{text.rstrip()}\n{fence}"
