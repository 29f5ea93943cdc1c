"""Replaces each `file_id` in a request's JSON by the file's content, before any door translates it.

A provider does not know our ids, and a request may reach it as its client wrote it. Shapes that are wrong are
left alone, for the door's own validation.
"""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import orjson
from fastapi import Depends, Request
from starlette.requests import HTTPConnection

from respool.errors import InvalidRequest
from respool.history.attachments import text_file
from respool.long_json import LONG_BYTES
from respool.safe_json import JsonObject, as_object, as_text
from respool.server.http.content import data_url, text_of_file
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.json_io import body_size, is_large, note_growth, raw_body
from respool.sessions.manage.files import LoadedFile, load_files
from respool.tasks import in_thread_if
from respool.text import to_base64

Protocol = Literal["chat", "anthropic", "responses"]

# The images that providers take. Others, such as SVG, go as text or as files.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# Searching this much takes about a millisecond, as does a walk of the parts in a thread.
_MAX_SEARCHED_BYTES = 2**20


@dataclass(frozen=True, slots=True)
class _Reference:
    """A part that names a file. `param` is the path of its `file_id`."""

    part: JsonObject
    file_id: str
    param: str


@dataclass(frozen=True, slots=True)
class _Syntax:
    """How a protocol names files. In parts of these `types`, the id is in the field `holder`, or else at the top."""

    types: tuple[str, ...]
    holder: str | None
    inline: Callable[[_Reference, LoadedFile], None]


async def inline_files(
    request: HTTPConnection, messages: list[Any], protocol: Protocol, param: str, start: int = 0
) -> bool:
    """Rewrite `messages`, the request's field `param`, in place. Afterwards `is_large` knows of the files.

    Those before `start` are known to name none. Returns whether any was named.
    """
    is_slow = True
    if start:
        if not may_name_files(orjson.dumps(messages[start:])):
            return False
    elif isinstance(request, Request):
        is_slow = is_large(request)
        if body_size(request) <= LONG_BYTES and not may_name_files(raw_body(request)):
            return False
    syntax = _SYNTAXES[protocol]
    references = await in_thread_if(is_slow, lambda: list(_references(messages, syntax, param)))
    if not references:
        return False
    wanted = {each.param: each.file_id for each in references}
    files = await load_files(db_of(request), wanted, node_of(request).settings.max_body_bytes)

    def rewrite() -> None:
        note_growth(request, sum(len(files[each.file_id].data) for each in references))
        for each in references:
            syntax.inline(each, files[each.file_id])

    await asyncio.to_thread(rewrite)
    return True


def may_name_files(raw: bytes) -> bool:
    """False for most bodies, unless they are too large to be searched on the event loop."""
    # JSON may spell any letter of a name as an escape.
    return len(raw) > _MAX_SEARCHED_BYTES or b"file_id" in raw or b"\\u00" in raw


def files_inlined(field: str, protocol: Protocol = "responses") -> list[Any]:
    """The dependencies of a route whose body may name files in `field`. They run before validation."""

    async def inline(request: Request) -> None:
        await inline_files(request, as_object(await request.json()).get(field, []), protocol, field)

    return [Depends(inline)]


def _references(parts: object, syntax: _Syntax, param: str) -> Iterator[_Reference]:
    """Only where content can be: a tool's arguments may have a `file_id` of their own."""
    for index, part in enumerate(parts if isinstance(parts, list) else ()):
        if not isinstance(part, dict):
            continue
        path = f"{param}[{index}]"
        if part.get("type") in syntax.types and (reference := _reference_in(part, syntax.holder, path)):
            yield reference
        for field in ("content", "output"):
            if isinstance(part.get(field), list):
                yield from _references(part[field], syntax, f"{path}.{field}")
        if isinstance(part.get("source"), dict):
            yield from _references(part["source"].get("content"), syntax, f"{path}.source.content")


def _reference_in(part: JsonObject, holder: str | None, path: str) -> _Reference | None:
    file_id = (as_object(part.get(holder)) if holder else part).get("file_id")
    has_content = not holder and any(map(part.get, ("file_data", "file_url", "image_url")))
    if not isinstance(file_id, str) or has_content:
        return None
    return _Reference(part, file_id, f"{path}.{holder}.file_id" if holder else f"{path}.file_id")


def _inline_chat(reference: _Reference, file: LoadedFile) -> None:
    part = reference.part
    name = as_text(part.pop("file").get("filename")) or file.name
    if file.media_type in _IMAGE_TYPES:
        part.update(type="image_url", image_url={"url": data_url(file.media_type, file.data)})
    elif (text := text_of_file(file.data)) is not None:
        part.update(type="text", text=text_file(name, text).text)
    else:
        part["file"] = {"filename": name, "file_data": data_url(file.media_type, file.data)}


def _inline_anthropic(reference: _Reference, file: LoadedFile) -> None:
    part = reference.part
    if part["type"] == "image":
        _require_image(reference, file)
    elif file.media_type in _IMAGE_TYPES:
        raise _wrong_kind(reference, "an image. Send it in a block of the type `image`")
    elif (text := text_of_file(file.data)) is not None:
        part["source"] = {"type": "text", "media_type": "text/plain", "data": text}
        return
    part["source"] = {"type": "base64", "media_type": file.media_type, "data": to_base64(file.data)}


def _inline_responses(reference: _Reference, file: LoadedFile) -> None:
    part = reference.part
    if part["type"] == "input_image":
        _require_image(reference, file)
    del part["file_id"]
    url = data_url(file.media_type, file.data)
    if part["type"] == "input_image" or file.media_type in _IMAGE_TYPES:
        part.pop("filename", None)
        part.update(type="input_image", image_url=url)
    else:
        part.update(filename=part.get("filename") or file.name, file_data=url)


def _require_image(reference: _Reference, file: LoadedFile) -> None:
    if not file.media_type.startswith("image/"):
        raise _wrong_kind(reference, f"a file of the type {file.media_type}, and an image is needed")


def _wrong_kind(reference: _Reference, what: str) -> InvalidRequest:
    return InvalidRequest(f"`{reference.param}` names {what}.", param=reference.param, code="invalid_file")


_SYNTAXES: dict[Protocol, _Syntax] = {
    "chat": _Syntax(("file",), "file", _inline_chat),
    "anthropic": _Syntax(("image", "document"), "source", _inline_anthropic),
    "responses": _Syntax(("input_file", "input_image"), None, _inline_responses),
}
