"""Digests of conversations, by which a history that a client sends again finds its place in the tree.

They cover what was said, and nothing that clients change as they resend: ids, reasoning, white space, how text is
split into parts, and how a call's JSON is spelled. Agents also rewrite a call before they first send it back, so of
the calls that end a conversation, a digest covers only the number.
"""

import hashlib
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, Self

import orjson

from respool.history.entries import AssistantMessage, Message, ToolResult, UserMessage
from respool.history.parts import File, Image, Refusal, Text, ToolCall
from respool.safe_json import parse_object
from respool.text import slices

DIGEST_BYTES = 16

_LONG_TEXT = 2**18
_WHITE_SPACE = b" \t\r\n"


class Digest:
    """The running digest of a conversation. Those of different scopes have nothing in common."""

    def __init__(self, *scope: object) -> None:
        self._hash = hashlib.sha256(orjson.dumps(scope))
        self._call_ids: list[str] = []
        self._last_calls = b""

    def add(self, messages: Iterable[Message]) -> None:
        for message in messages:
            calls: tuple[ToolCall, ...] = ()
            if isinstance(message, AssistantMessage):
                calls = message.calls
                self._call_ids = [call.call_id for call in calls]
            words = _words_of(message)
            counts = len(self._last_calls), self._call_answered_by(message), len(words), len(calls)
            self._hash.update(b"%d %d %d %d " % counts)
            self._hash.update(self._last_calls)
            self._hash.update(words)
            self._last_calls = content_of_calls(calls) if calls else b""

    def value(self) -> bytes:
        return self._hash.digest()[:DIGEST_BYTES]

    def copy(self, calls: Iterable[ToolCall] | None = None) -> Self:
        """`calls` are those of its last step, where the results that follow name them by other ids."""
        twin = copy(self)
        twin._hash = self._hash.copy()
        if calls is not None:
            twin._call_ids = [call.call_id for call in calls]
        return twin

    def _call_answered_by(self, message: Message) -> int:
        """Its place among the last step's calls, or -1."""
        if isinstance(message, ToolResult) and message.call_id in self._call_ids:
            return self._call_ids.index(message.call_id)
        return -1


class DigestMemo:
    """The last digest made, for a longer history to go on from. It holds its messages, so it is never stale."""

    def __init__(self) -> None:
        self._last: tuple[bytes, Sequence[Message], Digest] | None = None

    def digest_of(self, empty: Digest, messages: Sequence[Message]) -> Digest:
        scope, known, digest = self._last or (b"", (), empty)
        if scope != empty.value() or messages[: len(known)] != known:
            known, digest = (), empty
        digest = digest.copy()
        digest.add(messages[len(known) :])
        self._last = empty.value(), messages, digest
        return digest.copy()


def content_of(message: Message) -> bytes:
    """What a message says, in one spelling. No text holds a NUL, so that can divide its pieces.

    Calls come last, since one protocol cannot say where they stood among the text.
    """
    calls = message.calls if isinstance(message, AssistantMessage) else ()
    return _words_of(message) + content_of_calls(calls)


def content_of_calls(calls: Iterable[ToolCall]) -> bytes:
    return b"".join(b"\0%s\0%s" % (call.name.encode(), _arguments(call)) for call in calls)


def _words_of(message: Message) -> bytes:
    is_instruction = isinstance(message, UserMessage) and message.role != "user"
    speaker = "system" if is_instruction else message.kind
    pieces = [speaker.encode(), b"\0"]
    for part in message.parts:
        if isinstance(part, (Text, Refusal)):
            text = part.text
            if len(text) > _LONG_TEXT:
                pieces += (piece.encode().translate(None, _WHITE_SPACE) for piece in slices(text))
            else:
                pieces.append(text.encode().translate(None, _WHITE_SPACE))
        elif isinstance(part, Image | File):
            pieces.append(b"\0%s\0" % (part.blob.hash if part.blob else part.url or "").encode())
    return b"".join(pieces)


def _arguments(call: ToolCall) -> bytes:
    """Broken arguments count as none, which is what clients make of them."""
    return orjson.dumps(_with_plain_numbers(parse_object(call.arguments) or {}), option=orjson.OPT_SORT_KEYS)


def _with_plain_numbers(value: Any) -> Any:
    """JavaScript knows only one kind of number, and writes 1.0 as 1."""
    if isinstance(value, dict):
        return {name: _with_plain_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_plain_numbers(item) for item in value]
    return float(value) if type(value) is int else value
