"""Recognises history that a client sends again. Identity is by id, never by content."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from respool.history.entries import AssistantMessage, Body, Message
from respool.history.parts import OutputPart, ToolCall


def item_ids(messages: Iterable[Body]) -> set[str]:
    ids: set[str | None] = set()
    for message in messages:
        if isinstance(message, AssistantMessage):
            ids.update(key for part in message.parts for key in _keys(part, ours=message.route is not None))
        elif isinstance(message, Message):
            ids.add(message.id)
    return {item_id for item_id in ids if item_id}


def without_overlap(incoming: Sequence[Message], known: set[str]) -> Sequence[Message]:
    """`incoming` from behind the last item that is already in the history.

    Clients send their own messages again without ids. Standing before a known item marks those as old too.
    """
    for index in reversed(range(len(incoming))):
        message, rest = incoming[index], incoming[index + 1 :]
        if not isinstance(message, AssistantMessage):
            if message.id in known:
                return rest
            continue
        seen = [n for n, part in enumerate(message.parts) if known.intersection(_keys(part, ours=True))]
        if seen:
            new_parts = message.parts[seen[-1] + 1 :]
            return [replace(message, parts=new_parts), *rest] if new_parts else rest
    return incoming


def _keys(part: OutputPart, *, ours: bool) -> tuple[str | None, ...]:
    # A call id that a client chose may repeat, so only our own identify a call.
    return (part.id, part.call_id) if ours and isinstance(part, ToolCall) else (part.id,)
