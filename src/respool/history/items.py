"""Entries as the Responses API counts them: each message, call, output and piece of reasoning is an item."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from respool.history.entries import AssistantMessage, Entry, Message, Outcome, ToolResult, UserMessage
from respool.history.parts import OutputPart, Reasoning, ToolCall

_FROM_ENTRY = re.compile(r"[a-z]+_e([0-9]{1,18})_[0-9]+")
_FROM_RUN = re.compile(r"[a-z]+_([0-9a-f]{12})[0-9]{1,9}")
_PREFIXES = {"call": "fc", "reasoning": "rs", "tool_result": "fco"}


@dataclass(frozen=True, slots=True)
class Item:
    """One item of the Responses API. `call` and `result` are the halves of a tool's use, as far as known."""

    id: str
    message: Message
    parts: tuple[OutputPart, ...] = ()  # its share of a step
    call: ToolCall | None = None
    result: ToolResult | None = None


def with_ids(entry: Entry) -> Entry:
    """The entry with an id on every item. A missing one is made from the entry's, so none has to be stored."""

    def named(kind: str, index: int) -> str:
        return f"{_PREFIXES.get(kind, 'msg')}_e{entry.id}_{index}"

    body = entry.body
    if isinstance(body, AssistantMessage):
        parts = (
            part if part.id else replace(part, id=named(part.type, n)) for n, part in enumerate(body.parts)
        )
        return replace(entry, body=replace(body, parts=tuple(parts)))
    if isinstance(body, Message) and not body.id:
        return replace(entry, body=replace(body, id=named(body.kind, 0)))
    return entry


def entry_of(item_id: str) -> int | None:
    found = _FROM_ENTRY.fullmatch(item_id)
    return int(found[1]) if found else None


def run_stem_of(item_id: str) -> str | None:
    """How the uid of the run that made an item begins."""
    found = _FROM_RUN.fullmatch(item_id)
    return found[1] if found else None


def ids_in(message: Message) -> list[str]:
    holders = message.parts if isinstance(message, AssistantMessage) else (message,)
    return list(dict.fromkeys(each.id for each in holders if each.id))


def items_of(messages: Sequence[Message], open_calls: Iterable[ToolCall] = ()) -> Iterator[Item]:
    """The items in `messages`. `open_calls` are those of the step before them."""
    calls = {call.call_id: call for call in open_calls}
    for index, message in enumerate(messages):
        if isinstance(message, UserMessage):
            yield Item(message.id or "", message)
        elif isinstance(message, AssistantMessage):
            calls = {call.call_id: call for call in message.calls}
            yield from _step_items(message, _results_from(messages, index + 1))
        elif (call := calls.get(message.call_id)) and _stands_alone(message, call):
            yield Item(message.id or "", message, call=call, result=message)


def _step_items(step: AssistantMessage, results: dict[str, ToolResult]) -> Iterator[Item]:
    for item_id, group in groupby(filter(_is_shown, step.parts), key=lambda part: part.id):
        parts = tuple(group)
        call = parts[0] if isinstance(parts[0], ToolCall) else None
        yield Item(item_id or "", step, parts, call, results.get(call.call_id) if call else None)


def _is_shown(part: OutputPart) -> bool:
    if isinstance(part, ToolCall):
        return part.kind != "withheld"
    return isinstance(part, Reasoning) or bool(part.text)


def _results_from(messages: Sequence[Message], start: int) -> dict[str, ToolResult]:
    results = {}
    for index in range(start, len(messages)):
        result = messages[index]
        if not isinstance(result, ToolResult):
            break
        results[result.call_id] = result
    return results


def _stands_alone(result: ToolResult, call: ToolCall) -> bool:
    """An MCP call's item holds its result, and a result that only closes a call is nobody's item."""
    only_closes = result.outcome in (Outcome.UNANSWERED, Outcome.NOT_STARTED)
    return call.kind not in ("mcp", "withheld") and not only_closes
