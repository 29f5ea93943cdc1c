"""Entries: the immutable nodes of the history tree. One type serves from storage to request."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from respool.history.parts import Blob, Image, InputPart, OutputPart, Refusal, Text, ToolCall
from respool.safe_json import JsonObject


class Stop(StrEnum):
    """Why a model's message ends where it does."""

    DONE = "done"
    LENGTH = "length"
    FILTERED = "filtered"
    STOPPED = "stopped"
    FAILED = "failed"


class Outcome(StrEnum):
    """What became of a tool call. Every call gets exactly one."""

    OK = "ok"
    ERROR = "error"
    DENIED = "denied"
    NOT_STARTED = "not_started"
    INTERRUPTED = "interrupted"
    UNANSWERED = "unanswered"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class UserMessage:
    parts: tuple[InputPart, ...]
    role: Literal["user", "developer", "system"] = "user"
    id: str | None = None
    kind: Literal["user"] = "user"


@dataclass(frozen=True, slots=True)
class AssistantMessage:
    """One step of a model. `route` says which model wrote it; it is None if a client supplied it."""

    parts: tuple[OutputPart, ...]
    route: str | None = None
    stop: Stop = Stop.DONE
    extra: JsonObject | None = None
    kind: Literal["assistant"] = "assistant"

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(part for part in self.parts if isinstance(part, ToolCall))


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    parts: tuple[InputPart, ...]
    outcome: Outcome = Outcome.OK
    id: str | None = None
    kind: Literal["tool_result"] = "tool_result"


Message = UserMessage | AssistantMessage | ToolResult
Body = Message


@dataclass(frozen=True, slots=True)
class Entry:
    """A body at its place in the tree. A child's id is always higher than its parent's."""

    id: int
    parent_id: int | None
    run_id: int | None
    created_at: int
    body: Body


_BODY: TypeAdapter[Body] = TypeAdapter(Annotated[Body, Field(discriminator="kind")])


def encode(body: Body) -> bytes:
    return _BODY.dump_json(body, exclude_none=True)


def decode(payload: bytes) -> Body:
    return _BODY.validate_json(payload)


def text_of(message: Message) -> str:
    """What a person would read: no reasoning, calls or images."""
    separator = "" if isinstance(message, AssistantMessage) else "\n"
    return separator.join(part.text for part in message.parts if isinstance(part, Text | Refusal))


def image_blobs(body: Body) -> Iterator[Blob]:
    for part in body.parts:
        if isinstance(part, Image) and part.blob:
            yield part.blob
