"""The pieces that messages are made of.

`extra` holds what a provider sent that means nothing to us, such as a signature. It is replayed only on
the route that the message came from. `id` is the id of the part's item in the Responses API.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from pydantic import Field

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


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    id: str | None = None
    extra: JsonObject | None = None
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
class Refusal:
    text: str
    id: str | None = None
    type: Literal["refusal"] = "refusal"


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str
    id: str | None = None
    extra: JsonObject | None = None
    type: Literal["reasoning"] = "reasoning"


@dataclass(frozen=True, slots=True)
class ToolCall:
    """`call_id` is what a result refers to. The provider's id is only data: it may be missing or repeated."""

    call_id: str
    name: str
    arguments: str
    provider_id: str | None = None
    cut_off: bool = False
    id: str | None = None
    extra: JsonObject | None = None
    type: Literal["call"] = "call"


InputPart = Annotated[Text | Image, Field(discriminator="type")]
OutputPart = Annotated[Text | Refusal | Reasoning | ToolCall, Field(discriminator="type")]
