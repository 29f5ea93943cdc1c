"""Recognises history that a client sends again. Identity is by id, and content alone proves nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

from respool.history.entries import AssistantMessage, Body, Message, Outcome, ToolResult, UserMessage
from respool.history.parts import OutputPart, ToolCall


def may_overlap(incoming: Sequence[Message]) -> bool:
    """Whether `new_in` could leave anything out. Most input cannot, and then no history has to be read."""
    if any(isinstance(message, AssistantMessage) or message.id for message in incoming):
        return True
    return any(
        isinstance(one, UserMessage) and isinstance(two, ToolResult) for one, two in pairwise(incoming)
    )


def new_in(incoming: Sequence[Message], history: Sequence[Body]) -> Sequence[Message]:
    """`incoming` without what it repeats of `history`."""
    rest = _without_known_items(incoming, _item_ids(history))
    rest = _without_old_results(rest, history)
    return _without_repeated_prompt(rest, history)


def _item_ids(messages: Iterable[Body]) -> set[str]:
    ids: set[str | None] = set()
    for message in messages:
        if isinstance(message, AssistantMessage):
            ids.update(key for part in message.parts for key in _keys(part, ours=message.route is not None))
        elif isinstance(message, Message):
            ids.add(message.id)
    return {item_id for item_id in ids if item_id}


def _without_known_items(incoming: Sequence[Message], known: set[str]) -> Sequence[Message]:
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


def _without_old_results(incoming: Sequence[Message], history: Sequence[Body]) -> Sequence[Message]:
    """`incoming` from behind the last result that one of our calls has already.

    Some clients leave out the model's items, which we hold, and send all of their own again. An old result
    that nothing follows is a mistake instead, and stays to be refused.
    """
    steps = (each for each in history if isinstance(each, AssistantMessage) and each.route is not None)
    ours = {call.call_id for step in steps for call in step.calls}
    results = (each for each in history if isinstance(each, ToolResult))
    answered = ours & {result.call_id for result in results if result.outcome is not Outcome.UNANSWERED}
    for index in reversed(range(len(incoming))):
        message = incoming[index]
        if isinstance(message, ToolResult) and message.call_id in answered:
            return incoming[index + 1 :] or incoming
    return incoming


def _without_repeated_prompt(incoming: Sequence[Message], history: Sequence[Body]) -> Sequence[Message]:
    """`incoming` without the prompt that led to a call, if that stands again before the call's result.

    Its place shows it to be old. The same words behind the result, or without one, are said anew.
    """
    opening = list(takewhile(lambda message: isinstance(message, UserMessage), incoming))
    rest = incoming[len(opening) :]
    if not rest or not isinstance(rest[0], ToolResult):
        return incoming
    said = [message for message in history if isinstance(message, UserMessage)]
    while opening and said and opening[-1] == replace(said.pop(), id=None):
        opening.pop()
    return [*opening, *rest]


def _keys(part: OutputPart, *, ours: bool) -> tuple[str | None, ...]:
    # A call id that a client chose may repeat, so only our own identify a call.
    return (part.id, part.call_id) if ours and isinstance(part, ToolCall) else (part.id,)
