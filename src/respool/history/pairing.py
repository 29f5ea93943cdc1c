"""Keeps every tool call paired with exactly one result, directly behind the step that made it."""

from collections import deque
from collections.abc import Iterable, Sequence

from respool.errors import InvalidRequest
from respool.history.entries import AssistantMessage, Message, Outcome, ToolResult
from respool.history.parts import InputPart, Text, ToolCall

_EXPLANATIONS = {
    Outcome.DENIED: "The user did not allow this call. It did not run.",
    Outcome.NOT_STARTED: "This call did not run.",
    Outcome.INTERRUPTED: "This call was stopped while it ran. It may have had part of its effect.",
    Outcome.UNANSWERED: "No result was given for this call.",
    Outcome.UNKNOWN: "The server stopped while this call ran. Whether it had its effect is unknown.",
}


def open_calls(messages: Sequence[Message]) -> tuple[ToolCall, ...]:
    """The calls of the last step that have no result yet."""
    answered = set()
    for message in reversed(messages):
        if isinstance(message, AssistantMessage):
            return tuple(call for call in message.calls if call.call_id not in answered)
        if not isinstance(message, ToolResult):
            break
        answered.add(message.call_id)
    return ()


def close(call: ToolCall, outcome: Outcome, *said: InputPart) -> ToolResult:
    """The result of a call that produced none of its own. `said` is what it printed, or why it was denied."""
    outcome = Outcome.NOT_STARTED if call.cut_off else outcome
    return ToolResult(call.call_id, (Text(_EXPLANATIONS[outcome]), *said), outcome)


def pair(pending: Sequence[ToolCall], incoming: Iterable[Message], *, goes_on: bool = False) -> list[Message]:
    """Put a client's messages in an order in which every call, `pending` ones included, has its result.

    A result that comes after a user's message moves ahead of it. A call that the conversation has moved on
    from is closed as unanswered. Anything else that does not pair up is refused. If the input `goes_on`
    in a later request, its last calls may stay open.
    """
    queue = deque(incoming)
    paired = _close_step(pending, queue, goes_on)
    while queue:
        message = queue.popleft()
        paired.append(message)
        calls = message.calls if isinstance(message, AssistantMessage) else ()
        if calls or (queue and isinstance(queue[0], ToolResult)):
            paired += _close_step(calls, queue, goes_on)
    return paired


def _close_step(calls: Sequence[ToolCall], queue: deque[Message], goes_on: bool) -> list[Message]:
    """Take everything up to the next model step from `queue`, and return it with the results first."""
    waiting = _by_id(calls)
    results: list[Message] = []
    others: list[Message] = []
    while queue and not isinstance(queue[0], AssistantMessage):
        message = queue.popleft()
        if not isinstance(message, ToolResult):
            others.append(message)
        elif waiting.pop(message.call_id, None):
            results.append(message)
        else:
            raise _bad_input(f"No open tool call has the call_id {message.call_id!r} that an output names.")
    if not waiting:
        return results + others
    if goes_on and not others and not queue:
        return results
    missing = [call.call_id for call in waiting.values() if not call.cut_off]
    if missing and not others and not queue:
        raise _bad_input(f"No output was given for the tool call {', '.join(map(repr, missing))}.")
    return [*results, *(close(call, Outcome.UNANSWERED) for call in waiting.values()), *others]


def _by_id(calls: Sequence[ToolCall]) -> dict[str, ToolCall]:
    by_id: dict[str, ToolCall] = {}
    for call in calls:
        if call.call_id in by_id:
            raise _bad_input(f"Two tool calls of one step share the call_id {call.call_id!r}.")
        by_id[call.call_id] = call
    return by_id


def _bad_input(message: str) -> InvalidRequest:
    return InvalidRequest(message, param="input")
