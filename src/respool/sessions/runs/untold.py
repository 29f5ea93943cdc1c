"""What an ACP agent could not be told when it happened, and gets with its next message.

The protocol has no place for the reason for a denial, and a note behind a command would become its argument.
"""

from collections.abc import Iterator
from typing import TypeGuard

from respool.agents.external.driver import SLASH_COMMAND
from respool.context.view import Context
from respool.history.entries import AssistantMessage, Message, Outcome, ToolResult, UserMessage, text_of
from respool.history.parts import InputPart, Text
from respool.sessions.runs import planning
from respool.text import one_line

_HEADING = "[These calls of your last turn were denied. You were not told why.]"
_CALL_LENGTH = 200


def untold(context: Context, through_id: int, *, is_planning: bool) -> list[InputPart]:
    """The agent's conversation holds the entries up to `through_id`. This blocks."""
    turn = _last_turn([item.message for item in context.items if (item.entry_id or 0) <= through_id])
    lines = [
        f"- {call}: {reason}"
        for call, reason in _denials(turn)
        if is_planning or not planning.is_refusal(reason)
    ]
    denials = [Text("\n".join([_HEADING, *lines, ""]))] if lines else []
    return [*denials, *(() if is_planning else _note_behind_command(turn))]


def _last_turn(messages: list[Message]) -> list[Message]:
    """The turns of commands count as part of the one before."""
    inputs = (index for index in reversed(range(len(messages))) if _is_from(messages[index], "user"))
    return messages[next((index for index in inputs if not _is_command(messages[index])), 0) :]


def _denials(turn: list[Message]) -> Iterator[tuple[str, str]]:
    """Each denied call that has a reason, and that. A result's first part says only that it was denied."""
    calls = {call.call_id: call for each in turn if isinstance(each, AssistantMessage) for call in each.calls}
    for result in turn:
        if isinstance(result, ToolResult) and result.outcome is Outcome.DENIED and result.call_id in calls:
            call = calls[result.call_id]
            shown = one_line(f"{call.name} {call.arguments}", _CALL_LENGTH)
            yield from ((shown, part.text) for part in result.parts[1:] if isinstance(part, Text))


def _note_behind_command(turn: list[Message]) -> tuple[InputPart, ...]:
    """The note that plan mode has ended, if it came with a command."""
    commands = (index for index, each in enumerate(turn) if _is_command(each))
    notes = [each for each in turn[next(commands, len(turn)) :] if _is_from(each, "developer")]
    return notes[-1].parts if notes and not planning.is_start(notes[-1]) else ()


def _is_from(message: Message, role: str) -> TypeGuard[UserMessage]:
    return isinstance(message, UserMessage) and message.role == role


def _is_command(message: Message) -> bool:
    return _is_from(message, "user") and bool(SLASH_COMMAND.match(text_of(message)))
