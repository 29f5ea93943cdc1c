"""What every tool is, and where its output goes."""

import codecs
from collections.abc import Callable
from typing import Literal, Protocol, runtime_checkable

from respool.history.parts import Image, InputPart, Text
from respool.safe_json import JsonObject
from respool.text import clean

Effect = Literal["read", "write", "execute"]

MAX_OUTPUT_BYTES = 8 * 2**20
MAX_IMAGES = 20
MAX_IMAGE_BYTES = 32 * 2**20

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class ToolError(Exception):
    """A call failed. The message is for the model."""


class OutcomeUnknown(ToolError):
    """A call was sent and no answer came. It may have taken effect."""


class Output:
    """What a tool has printed. The caller keeps it, so it survives a failure or a cancellation."""

    def __init__(self, on_write: Callable[["Output"], None] | None = None) -> None:
        self._on_write = on_write
        self._head = bytearray()
        self._tail = bytearray()
        self._missing = 0
        self._images: list[Image] = []
        self._missing_images = 0

    @property
    def is_empty(self) -> bool:
        return not (self._head or self._images or self._missing_images)

    def write(self, data: str | bytes) -> None:
        if isinstance(data, str):
            data = clean(data).encode()
        half = MAX_OUTPUT_BYTES // 2
        room = half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - half) > 0:
            del self._tail[:excess]
            self._missing += excess
        if self._on_write:
            self._on_write(self)

    def tail(self, size: int) -> str:
        """The text of the last `size` bytes, without a character that is cut at either end."""
        data = (self._head[-size:] + self._tail[-size:])[-size:]
        return codecs.getincrementaldecoder("utf-8")("replace").decode(data.lstrip(_CONTINUATION_BYTES))

    def attach(self, image: Image) -> None:
        images = [*self._images, image]
        if len(images) > MAX_IMAGES or sum(each.blob.size for each in images if each.blob) > MAX_IMAGE_BYTES:
            self._missing_images += 1
        else:
            self._images = images

    def parts(self) -> tuple[InputPart, ...]:
        gap = f"\n[… {self._missing} bytes of output were not kept …]\n" if self._missing else ""
        text = clean((self._head + gap.encode() + self._tail).decode(errors="replace"))
        if self._missing_images:
            text += f"\n[Images that were not kept, for their number or size: {self._missing_images}]"
        return (Text(text), *self._images) if text else tuple(self._images)


class Tool(Protocol):
    """Something that a model can call."""

    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def parameters(self) -> JsonObject:
        """A JSON schema."""

    @property
    def effect(self) -> Effect: ...

    async def run(self, arguments: JsonObject, output: Output) -> None:
        """`arguments` fit the schema. Raises ToolError on failure, and may be cancelled."""


@runtime_checkable
class Proposing(Protocol):
    """A tool with calls that only a person can allow, whatever the rules and the session's mode."""

    async def propose(self, arguments: JsonObject) -> str | None:
        """What the call would do, in words, or None if it only reads. Raises ToolError if it cannot be done."""


def object_schema(required: JsonObject, optional: JsonObject | None = None) -> JsonObject:
    return {
        "type": "object",
        "properties": required | (optional or {}),
        "required": list(required),
        "additionalProperties": False,
    }
