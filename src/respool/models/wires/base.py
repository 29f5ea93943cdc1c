"""What a wire is, and the helpers that every wire needs."""

import base64
from typing import Any, Protocol

from respool.history.parts import Blob, File, Image, InputPart, Text
from respool.models.draft import Draft
from respool.models.request import Request
from respool.models.wires.turns import WireTarget
from respool.safe_json import JsonObject


class StreamReader(Protocol):
    def read(self, frame: JsonObject) -> None:
        """Write one frame, or a whole unstreamed reply, into the draft. Raises `ModelError` for an error."""

    def end(self, *, saw_done: bool) -> None:
        """The stream is over. The draft's `stop` stays None unless the model finished."""


class Wire(Protocol):
    path: str

    def headers(self, key: str | None) -> dict[str, str]: ...

    def encode(self, request: Request, target: WireTarget) -> bytes: ...

    def reader(self, draft: Draft, request: Request) -> StreamReader: ...


def bearer(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def given(**fields: Any) -> JsonObject:
    """`fields` without those that are None."""
    return {name: value for name, value in fields.items() if value is not None}


def other_fields(value: JsonObject, *known: str) -> JsonObject:
    """What `value` says beside the fields that we store in our own way."""
    return {name: field for name, field in value.items() if name not in known and field not in (None, [], {})}


def plain_text(parts: tuple[InputPart, ...]) -> str:
    return "\n".join(part.text for part in parts if isinstance(part, Text))


def has_attachments(parts: tuple[InputPart, ...]) -> bool:
    return not all(isinstance(part, Text) for part in parts)


def in_base64(blob: Blob) -> str:
    return base64.b64encode(blob.read()).decode()


def url_of(part: Image | File) -> str:
    return f"data:{part.media_type};base64,{in_base64(part.blob)}" if part.blob else part.url or ""


# Frames are read through these, so that a field of an unexpected type counts as absent.
