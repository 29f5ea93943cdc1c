"""The pieces that messages are made of.

`extra` holds what a provider sent that means nothing to us, such as a signature. It is replayed only on
the route that the message came from. `id` is the id of the part's item in the Responses API.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from pydantic import Field

from respool.history.immutable import immutable
from respool.safe_json import JsonObject


@dataclass(slots=True)
class Blob:
    """Bytes that are named by their hash. An entry stores the name; the store fills in `data` on request."""

    hash: str
    size: int
    data: Annotated[bytes | None, Field(exclude=True)] = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls(hashlib.sha256(data).hexdigest(), len(data), data)

    @property
    def handle(self) -> str:
        """Enough of the hash for a model to copy."""
        return self.hash[:12]

    def read(self) -> bytes:
        if self.data is None:
            raise LookupError(f"blob {self.hash} was not loaded")
        return self.data


@immutable
class Text:
    text: str
    id: str | None = None
    extra: JsonObject | None = None
    phase: str | None = None
    annotations: tuple[JsonObject, ...] | None = None
    filename: str | None = None  # it is an attached file of text
    type: Literal["text"] = "text"


@dataclass(frozen=True, slots=True)
class Image:
    """An image that we hold, or a URL that is passed on to the provider and never fetched.

    `pixels` is its width and height, or None if we could not read it.
    """

    blob: Blob | None = None
    media_type: str | None = None
    url: str | None = None
    detail: str | None = None
    pixels: tuple[int, int] | None = None
    type: Literal["image"] = "image"

    @property
    def key(self) -> str:
        """A short name for its content."""
        return (self.blob or Blob.of((self.url or "").encode())).handle


@dataclass(frozen=True, slots=True)
class File:
    """A document that is not plain text: bytes that we hold, or a URL that is passed on and never fetched."""

    name: str
    blob: Blob | None = None
    media_type: str | None = None
    url: str | None = None
    type: Literal["file"] = "file"

    @property
    def key(self) -> str:
        return (self.blob or Blob.of((self.url or "").encode())).handle

    @property
    def text(self) -> str:
        """What stands for it wherever only text can go."""
        return f"[The file {self.url or self.name} was attached here, and cannot be shown.]"


@dataclass(frozen=True, slots=True)
class Refusal:
    text: str
    id: str | None = None
    type: Literal["refusal"] = "refusal"


@dataclass(frozen=True, slots=True)
class Reasoning:
    """A model's reasoning, or what a provider's own tool did. `hosted` is such an item as a client sent it back."""

    text: str
    id: str | None = None
    extra: JsonObject | None = None
    hosted: JsonObject | None = None
    type: Literal["reasoning"] = "reasoning"


@dataclass(frozen=True, slots=True)
class Alias:
    """What a client knows a tool as. To a model, every tool is a function with a flat name.

    `group` is a namespace or a server. An `mcp` tool runs here, and an `approval` one does once the client
    has agreed. A `withheld` one may not be called.
    """

    kind: Literal["function", "custom", "mcp", "approval", "withheld"]
    name: str
    group: str | None = None


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's call of a tool."""

    call_id: str  # what a result refers to
    name: str
    arguments: str
    provider_id: str | None = None  # only data: it may be missing or repeated
    cut_off: bool = False
    id: str | None = None
    extra: JsonObject | None = None
    alias: Alias | None = None
    type: Literal["call"] = "call"

    @property
    def kind(self) -> str:
        return self.alias.kind if self.alias else "function"


InputPart = Annotated[Text | Image | File, Field(discriminator="type")]
OutputPart = Annotated[Text | Refusal | Reasoning | ToolCall, Field(discriminator="type")]
