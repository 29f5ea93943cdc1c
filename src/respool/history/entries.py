"""Entries: the immutable nodes of the history tree. One type serves from storage to request."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import takewhile
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from respool import long_json
from respool.history.immutable import immutable
from respool.history.parts import Blob, File, Image, InputPart, OutputPart, Reasoning, Refusal, Text, ToolCall
from respool.safe_json import JsonObject
from respool.text import is_blank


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
class Sample:
    """A request's size as we estimated it, and as its provider counted it."""

    estimate: int
    tokens: int


@immutable
class Original:
    """A message as its client wrote it, in that client's protocol. It is never stored.

    One that `continues` was written as a part of the message before it.
    """

    item: JsonObject
    continues: bool = False


_Original = Annotated[Original | None, Field(exclude=True)]


class _Memos:
    """Slots for what is slow to derive from a large message. They are no fields, so a copy starts without them."""

    __slots__ = ("packed", "weight")


@immutable
class UserMessage(_Memos):
    parts: tuple[InputPart, ...]
    role: Literal["user", "developer", "system"] = "user"
    id: str | None = None
    kind: Literal["user"] = "user"
    original: _Original = field(default=None, compare=False, repr=False)


@immutable
class AssistantMessage(_Memos):
    """One step of a model. `route` says which model wrote it; it is None if a client supplied it."""

    parts: tuple[OutputPart, ...]
    route: str | None = None
    stop: Stop = Stop.DONE
    extra: JsonObject | None = None
    sample: Sample | None = None
    kind: Literal["assistant"] = "assistant"
    original: _Original = field(default=None, compare=False, repr=False)

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple([part for part in self.parts if isinstance(part, ToolCall)])


@immutable
class ToolResult(_Memos):
    """A call's outcome and output. If that was too large, `parts` hold its head and tail, and `whole` all of it."""

    call_id: str
    parts: tuple[InputPart, ...]
    outcome: Outcome = Outcome.OK
    id: str | None = None
    whole: Blob | None = None
    kind: Literal["tool_result"] = "tool_result"
    original: _Original = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Carried:
    """An entry whose words outlive a compaction. At most `limit` characters of it are shown."""

    entry_id: int
    limit: int | None = None
    is_pinned: bool = False


Trigger = Literal["manual", "threshold", "overflow"]


@dataclass(frozen=True, slots=True)
class Compaction:
    """An entry that stands in for the path up to and including `through_id`. Later entries are still shown.

    The summary reaches to `summarised_id`. A cut is made without a model, so there it falls short of
    `through_id`, and the next summary makes up the difference. One that `is_erased` stands in for nothing.
    """

    trigger: Trigger
    method: Literal["summary", "cut"]
    through_id: int
    summarised_id: int | None = None
    summary: str = ""
    instruction_ids: tuple[int, ...] = ()
    carried: tuple[Carried, ...] = ()
    changed_files: tuple[str, ...] = ()
    sample: Sample | None = None
    tokens_before: int = 0
    tokens_after: int = 0
    is_erased: bool | None = None
    kind: Literal["compaction"] = "compaction"


@dataclass(frozen=True, slots=True)
class Mask:
    """An entry that hides things before it: tool results by entry id, images and files by key, or all signatures."""

    result_ids: tuple[int, ...] = ()
    image_keys: tuple[str, ...] = ()
    signatures: bool = False
    kind: Literal["mask"] = "mask"


@dataclass(frozen=True, slots=True)
class RemovedItem:
    """An item that a tombstone takes out of an entry."""

    entry_id: int
    item_id: str


@dataclass(frozen=True, slots=True)
class Tombstone:
    """An entry that removes items before it, and with them every summary that covered one."""

    items: tuple[RemovedItem, ...]
    kind: Literal["tombstone"] = "tombstone"


Message = UserMessage | AssistantMessage | ToolResult
Edit = Compaction | Mask | Tombstone
Body = Message | Edit


@immutable
class Entry:
    """A body at its place in the tree. A child's id is always higher than its parent's."""

    id: int
    parent_id: int | None
    run_id: int | None
    created_at: int
    body: Body


_LARGE_BYTES = 2**19
# Handling a part takes about as long as this much text does.
_BYTES_PER_PART = 1000

_BODY: TypeAdapter[Body] = TypeAdapter(
    Annotated[Body, Field(discriminator="kind")], config={"defer_build": True}
)


def encode(body: Body) -> bytes:
    if isinstance(body, Message) and are_large([body], long_json.LONG_BYTES):
        return long_json.dumps(_BODY.dump_python(body, exclude_none=True))
    return _BODY.dump_json(body, exclude_none=True)


def decode(payload: bytes) -> Body:
    if len(payload) > long_json.LONG_BYTES:
        return _BODY.validate_python(long_json.loads_own(payload))
    return _BODY.validate_json(payload)


def are_large(messages: Iterable[Message], limit: int = _LARGE_BYTES) -> bool:
    """Whether work on these belongs in a thread. It looks no further than it must."""
    size = 0
    for message in messages:
        for part in message.parts:
            if isinstance(part, (Text, Reasoning, Refusal)):
                size += _BYTES_PER_PART + len(part.text)
            elif isinstance(part, ToolCall):
                size += _BYTES_PER_PART + len(part.arguments)
            else:
                size += _BYTES_PER_PART + (part.blob.size if part.blob else len(part.url or ""))
            if size > limit:
                return True
    return False


def text_of(message: Message) -> str:
    """What a person would read: no reasoning, calls or images."""
    separator = "" if isinstance(message, AssistantMessage) else "\n"
    return separator.join([part.text for part in message.parts if isinstance(part, (Text, Refusal))])


def images(body: Body) -> list[Image]:
    return [part for part in body.parts if isinstance(part, Image)] if isinstance(body, Message) else []


def files(body: Body) -> list[File]:
    return [part for part in body.parts if isinstance(part, File)] if isinstance(body, Message) else []


def shown_blobs(body: Body) -> list[Blob]:
    """The blobs that go to a model with the message."""
    parts = body.parts if isinstance(body, Message) else ()
    return [part.blob for part in parts if isinstance(part, Image | File) and part.blob]


def all_blobs(body: Body) -> list[Blob]:
    return shown_blobs(body) + ([body.whole] if isinstance(body, ToolResult) and body.whole else [])


def opening_of(messages: Sequence[Message]) -> list[Message]:
    """The system and developer messages of plain text that open a conversation."""
    return list(takewhile(_is_plain_instruction, messages))


def opening_text(messages: Sequence[Message]) -> str:
    texts = map(text_of, opening_of(messages))
    return "\n\n".join(text for text in texts if not is_blank(text))


def _is_plain_instruction(message: Message) -> bool:
    is_instruction = isinstance(message, UserMessage) and message.role != "user"
    return is_instruction and all(isinstance(part, Text) for part in message.parts)
