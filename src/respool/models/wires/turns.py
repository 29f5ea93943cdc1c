"""Walks a conversation for a wire: makes it valid everywhere, and encodes each message only once."""

import hashlib
import re
import string
from abc import ABC, abstractmethod
from dataclasses import field
from itertools import chain, groupby

import orjson

from respool import long_json
from respool.history.entries import (
    AssistantMessage,
    Message,
    Outcome,
    ToolResult,
    UserMessage,
    opening_of,
    opening_text,
    text_of,
)
from respool.history.immutable import immutable
from respool.history.parts import InputPart, Text, ToolCall
from respool.long_json import dumps_at_once
from respool.models.dialects import Dialect
from respool.models.request import Prefix, Request
from respool.safe_json import JsonObject, parse_object
from respool.text import is_blank, slices

# Providers refuse blank text, and some refuse two turns in a row from one side.
NO_REPLY = "(no reply)"
NOTED = AssistantMessage((Text("(noted)"),))
_NO_OUTPUT = "(no output)"
_EMPTY_MESSAGE = "(empty message)"
_GO_ON = UserMessage((Text("(continue)"),))

_ALPHANUMERICS = string.ascii_letters + string.digits


@immutable
class WireTarget:
    """Where a request is going. One that `is_long` has megabytes, and is written in short steps."""

    route_id: str
    model: str
    dialect: Dialect
    is_long: bool = field(default=False, compare=False)

    def dumps(self, body: JsonObject) -> bytes:
        return long_json.dumps(body) if self.is_long else dumps_at_once(body)


@immutable
class WireResult:
    """A tool's result, under the id that its call has on the wire."""

    wire_id: str
    parts: tuple[InputPart, ...]
    is_error: bool


class TurnEncoder(ABC):
    """Encodes a conversation. A subclass writes one turn, given no blank text and unique, legal call ids."""

    # What the wire allows in a call's id. A dialect may allow less.
    call_id_pattern = ".+"

    def __init__(self, target: WireTarget) -> None:
        self.target = target
        # All that the encoding of a message depends on, other than the messages before it.
        self.variant: object = target
        self._used_ids: set[str] = set()
        self._wire_ids: dict[str, str] = {}

    @abstractmethod
    def user(self, parts: tuple[InputPart, ...]) -> list[JsonObject]: ...

    @abstractmethod
    def assistant(self, message: AssistantMessage) -> list[JsonObject]: ...

    @abstractmethod
    def results(self, results: list[WireResult]) -> list[JsonObject]: ...

    def is_own(self, message: AssistantMessage) -> bool:
        return message.route == self.target.route_id and self.target.dialect.takes_extras_back

    def wire_id(self, call: ToolCall) -> str:
        return self._wire_ids[call.call_id]

    def wire_name(self, call: ToolCall) -> str:
        """The call's name, made legal: a model can write one that its provider then refuses to read."""
        name = call.name or "unnamed"
        is_strict = self.target.dialect.needs_plain_call_names
        return re.sub(r"[^A-Za-z0-9_-]", "_", name[:64]) if is_strict else name

    def claim(self, wire_id: str) -> bool:
        """Take an id for this request, unless something earlier in it has."""
        is_free = wire_id not in self._used_ids
        self._used_ids.add(wire_id)
        return is_free

    def encode(self, request: Request) -> tuple[bytes, list[JsonObject]]:
        """The conversation: its older items as bytes that end in a comma, and its newest still as objects.

        The bytes reach to the last model step. Nothing that comes later can change them, so they are kept.
        """
        messages, prefix = request.messages, request.prefix
        if prefix.variant != self.variant or not _leads_to_a_step(prefix.messages, messages):
            prefix = Prefix(self.variant)
        self._used_ids = set(prefix.call_ids)
        start = max(len(prefix.messages), len(opening_of(messages)))
        steps = (n for n in reversed(range(start, len(messages))) if messages[n].kind == "assistant")
        split = next(steps, start)
        if split > start:
            encoded = self._extended(prefix.encoded, self._items(messages, start, split))
            used_ids = frozenset(self._used_ids)
            prefix = Prefix(self.variant, messages[:split], encoded, used_ids)
        request.prefix = prefix
        newest = self._items(messages, split, len(messages))
        if len(messages) == len(opening_of(messages)) or messages[-1].kind == "assistant":
            newest += self.user(_GO_ON.parts)
        return prefix.encoded, newest

    def unsent(self, message: UserMessage | ToolResult) -> list[JsonObject]:
        """A message that we put among a client's own, or changed. A result keeps the client's id."""
        if isinstance(message, UserMessage):
            return self._turn(message)
        self._wire_ids = {message.call_id: message.call_id}
        return self.results([self._wire_result(message)])

    def _extended(self, older: bytes, items: list[JsonObject]) -> bytes:
        if not self.target.is_long:
            return b"".join([older, dumps_at_once(items)[1:-1], b","])
        added = (piece for item in items for piece in chain(long_json.pieces(item), [b","]))
        return long_json.gathered(chain(slices(older), added))

    def _items(self, messages: tuple[Message, ...], start: int, end: int) -> list[JsonObject]:
        items: list[JsonObject] = []
        previous = messages[start - 1].kind if start > len(opening_of(messages)) else None
        for kind, group in groupby(messages[start:end], key=lambda message: message.kind):
            if kind == "tool_result":
                results = [self._wire_result(each) for each in group if isinstance(each, ToolResult)]
                items += self.results(results)
            else:
                for message in group:
                    items += self._filler(previous, kind) + self._turn(message)
                    previous = kind
            previous = kind
        return items

    def _filler(self, previous: str | None, kind: str) -> list[JsonObject]:
        if kind == "assistant" and previous in (None, "assistant"):
            return self.user(_GO_ON.parts)
        if kind == "user" and previous in ("user", "tool_result") and self.target.dialect.alternates:
            return self.assistant(NOTED)
        return []

    def _turn(self, message: Message) -> list[JsonObject]:
        if isinstance(message, AssistantMessage):
            self._wire_ids = {call.call_id: self._choose_id(message, call) for call in message.calls}
            return self.assistant(message)
        parts = _visible(message.parts, _EMPTY_MESSAGE)
        if isinstance(message, UserMessage) and message.role != "user":
            # Many templates take one system message, first, and changing that one would spoil the cache.
            parts = (Text(f"<{message.role}>\n{text_of(message)}\n</{message.role}>"), *_attachments(parts))
        return self.user(parts)

    def _wire_result(self, result: ToolResult) -> WireResult:
        parts = _visible(result.parts, _NO_OUTPUT)
        return WireResult(self._wire_ids[result.call_id], parts, result.outcome is not Outcome.OK)

    def _choose_id(self, message: AssistantMessage, call: ToolCall) -> str:
        """The id that this provider or the client gave the call if it will do, else one that is legal anywhere."""
        wire_id = {None: call.call_id, self.target.route_id: call.provider_id}.get(message.route) or ""
        patterns = (self.call_id_pattern, self.target.dialect.call_id_pattern)
        if wire_id in self._used_ids or not all(re.fullmatch(each, wire_id, re.ASCII) for each in patterns):
            wire_id = _nine_alphanumerics(f"{call.call_id} {len(self._used_ids)}")
        while not self.claim(wire_id):
            wire_id = _nine_alphanumerics(wire_id)
        return wire_id


def system_text(request: Request) -> str | None:
    """The instructions, with the system and developer messages that open the conversation."""
    setup = request.setup
    texts = [
        setup.instructions or "",
        opening_text(request.messages) if setup.opening is None else setup.opening,
    ]
    return "\n\n".join(text for text in texts if not is_blank(text)) or None


def valid_arguments(call: ToolCall) -> str:
    """The call's arguments as a JSON object. Providers refuse broken ones, so those are wrapped in one."""
    if parse_object(call.arguments) is not None:
        return call.arguments
    return "{}" if is_blank(call.arguments) else orjson.dumps({"invalid_arguments": call.arguments}).decode()


def splice(
    target: WireTarget,
    head: JsonObject,
    key: str,
    first: list[JsonObject],
    older: bytes,
    newest: list[JsonObject],
) -> bytes:
    """A request body whose last field is the conversation, so that each body extends the one before."""
    if target.is_long:
        between = [memoryview(older)[:-1]] if older else []
        return long_json.dumps(head | {key: [*first, *between, *newest]})
    opening = orjson.dumps(head | {key: first})[:-2] + (b"," if first else b"")
    return b"".join([opening, older, dumps_at_once(newest)[1:], b"}"])


def _leads_to_a_step(start: tuple[Message, ...], messages: tuple[Message, ...]) -> bool:
    count = len(start)
    return count < len(messages) and messages[count].kind == "assistant" and messages[:count] == start


def _attachments(parts: tuple[InputPart, ...]) -> list[InputPart]:
    return [part for part in parts if not isinstance(part, Text)]


def _visible(parts: tuple[InputPart, ...], filler: str) -> tuple[InputPart, ...]:
    visible = tuple(part for part in parts if not isinstance(part, Text) or not is_blank(part.text))
    return visible or (Text(filler),)


def _nine_alphanumerics(seed: str) -> str:
    return "".join(_ALPHANUMERICS[byte % 62] for byte in hashlib.sha256(seed.encode()).digest()[:9])
