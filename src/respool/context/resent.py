"""What a model is shown of a history that its client sent again: the client's own version of each message.

The tree adds only two things: what an edit made of a message, and what a provider signed and the client dropped.
"""

from collections.abc import Sequence
from dataclasses import replace

from respool.context.view import Context
from respool.history.digests import content_of
from respool.history.entries import AssistantMessage, Message, ToolResult, text_of
from respool.history.parts import OutputPart, Reasoning, Refusal, Text, ToolCall


def as_sent(context: Context, sent: Sequence[Message], later: int) -> tuple[Message, ...]:
    """The context's messages. Those that no compaction covers end with `sent`, and then `later` ones of the run."""
    stored = context.messages
    end = max(len(stored) - later, context.recent_from)
    start = max(end - len(sent), context.recent_from)
    shown = map(_shown, stored[start:end], sent[len(sent) - (end - start) :])
    return *stored[:start], *shown, *stored[end:]


def _shown(stored: Message, sent: Message) -> Message:
    if isinstance(stored, AssistantMessage):
        assert isinstance(sent, AssistantMessage)
        may_lack_something = stored.route and stored.route != sent.route and not _is_plain_text(stored)
        return _signed(sent, stored) if may_lack_something else sent
    if stored.parts == sent.parts or content_of(stored) == content_of(sent):
        return sent
    if isinstance(stored, ToolResult) and isinstance(sent, ToolResult):
        return replace(stored, call_id=sent.call_id)
    return stored


def _is_plain_text(step: AssistantMessage) -> bool:
    for part in step.parts:
        if not isinstance(part, Text) or part.extra or part.phase:
            return False
    return not step.extra


def _signed(sent: AssistantMessage, stored: AssistantMessage) -> AssistantMessage:
    """The client's words and calls, with the reasoning and the signatures that they were stored with."""
    parts = stored.parts if text_of(sent) == text_of(stored) else _reworded(stored, sent)
    if calls := list(sent.calls):
        parts = tuple(
            _respelled(part, calls.pop(0)) if isinstance(part, ToolCall) else part for part in parts
        )
    return AssistantMessage(parts, stored.route, stored.stop, stored.extra, original=sent.original)


def _reworded(stored: AssistantMessage, sent: AssistantMessage) -> tuple[OutputPart, ...]:
    reasoning = (part for part in stored.parts if isinstance(part, Reasoning))
    words = (part for part in sent.parts if isinstance(part, Text | Refusal))
    return *reasoning, *words, *stored.calls


def _respelled(stored: ToolCall, sent: ToolCall) -> ToolCall:
    return replace(stored, call_id=sent.call_id, name=sent.name, arguments=sent.arguments)
