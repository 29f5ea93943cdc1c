"""Shortens an entry that is too long for a list of entries."""

from dataclasses import replace

from respool.context.excerpts import fair_cap
from respool.history.entries import Body, Compaction, Message
from respool.history.parts import File, Image, InputPart, OutputPart, ToolCall
from respool.text import abridge

# No less than the longest answer that we take from a model, so that those are listed whole.
MAX_LISTED_CHARACTERS = 4_000_000
ABRIDGED_CHARACTERS = 100_000


def characters_in(body: Body) -> int:
    return sum(map(len, _texts_in(body)))


def abridged(body: Body) -> Body:
    """`body` itself or, if it is too long, a copy with the head and the tail of its longest texts."""
    if characters_in(body) <= MAX_LISTED_CHARACTERS:
        return body
    cap = fair_cap([*map(len, _texts_in(body))], ABRIDGED_CHARACTERS)
    if isinstance(body, Compaction):
        return replace(body, summary=abridge(body.summary, cap))
    assert isinstance(body, Message)
    return replace(body, parts=tuple(_abridged_part(part, cap) for part in body.parts))  # type: ignore[arg-type]


def _texts_in(body: Body) -> list[str]:
    if isinstance(body, Compaction):
        return [body.summary]
    parts = body.parts if isinstance(body, Message) else ()
    return [_text_in(part) for part in parts]


def _text_in(part: InputPart | OutputPart) -> str:
    if isinstance(part, Image | File):
        return ""
    return part.arguments if isinstance(part, ToolCall) else part.text


def _abridged_part(part: InputPart | OutputPart, cap: int) -> InputPart | OutputPart:
    if isinstance(part, Image | File):
        return part
    text = abridge(_text_in(part), cap)
    return replace(part, arguments=text) if isinstance(part, ToolCall) else replace(part, text=text)
