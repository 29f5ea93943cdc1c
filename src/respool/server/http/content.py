"""The content of a message in a request: text, or a list of text, images and files."""

import base64
import codecs
import io
import re
from contextlib import suppress
from typing import Annotated, Literal

import orjson
from pydantic import Field, Tag

from respool.errors import InvalidRequest
from respool.history.attachments import content_of, text_file
from respool.history.images import image_of
from respool.history.parts import Blob, File, Image, InputPart, Text
from respool.safe_json import JsonObject
from respool.server.http.bodies import LIST, TEXT_OR_LIST, StrictModel, TextMember, by_type
from respool.server.http.json_io import check_text
from respool.text import decode, slices, to_base64

MAX_PARTS = 10_000
_MAX_OTHER_TEXT_BYTES = 32_000
PDF, PDF_MARK = "application/pdf", b"%PDF-"
UNKNOWN_TYPE = "application/octet-stream"

_DATA_URL = re.compile(r"data:(image/[\w.+-]{1,60})(?:;[^;,]{1,100}){0,5};base64,", re.IGNORECASE | re.ASCII)
_URL_ALPHABET = bytes.maketrans(b"-_", b"+/")
_UTF32_MARKS = (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)
_UNICODE_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Control characters that text has no use for. Logs have bells, backspaces and escapes.
_BINARY = re.compile(rb"[\x00-\x06\x0e-\x19\x1c-\x1f]")


class TextPart(StrictModel):
    type: Literal["input_text", "output_text", "text"]
    text: str


class ImagePart(StrictModel):
    """An image. In a request, the `file_id` of an upload may take the place of `image_url`."""

    type: Literal["input_image"]
    image_url: str
    detail: Literal["auto", "low", "high", "original"] | None = None


class RefusalPart(StrictModel):
    type: Literal["refusal"]
    refusal: str


class FilePart(StrictModel):
    """A file. In a request, the `file_id` of an upload may take the place of `file_data`."""

    type: Literal["input_file"]
    filename: Annotated[str, Field(max_length=1000)] | None = None
    file_data: str | None = None
    file_url: str | None = None


Part = Annotated[
    Annotated[TextPart, Tag("@input_text")]
    | Annotated[TextPart, Tag("@output_text")]
    | Annotated[TextPart, Tag("@text")]
    | Annotated[ImagePart, Tag("@input_image")]
    | Annotated[FilePart, Tag("@input_file")]
    | Annotated[RefusalPart, Tag("@refusal")],
    by_type("input_text", "input_image", "input_file", "output_text", "refusal"),
]
Content = Annotated[
    TextMember | Annotated[list[Part], Field(max_length=MAX_PARTS, fail_fast=True), LIST], TEXT_OR_LIST
]


def input_parts(content: str | list[Part], param: str) -> tuple[InputPart, ...]:
    parts: tuple[InputPart, ...]
    if isinstance(content, str):
        parts = (Text(content),)
    else:
        parts = tuple(_input_part(part, f"{param}[{index}]") for index, part in enumerate(content))
    check_text(parts)
    return parts


def sent_part(part: InputPart) -> TextPart | ImagePart | FilePart:
    """A stored part, in the form in which it can be sent again."""
    if isinstance(part, Text):
        if part.filename is None:
            return TextPart(type="input_text", text=part.text)
        data = data_url("text/plain", content_of(part).encode("utf-8-sig"))
        return FilePart(type="input_file", filename=part.filename, file_data=data)
    held = data_url(part.media_type, part.blob.read()) if part.blob else None
    if isinstance(part, File):
        return FilePart(type="input_file", filename=part.name, file_data=held, file_url=part.url)
    return ImagePart.model_validate(
        {"type": "input_image", "image_url": held or part.url, "detail": part.detail}
    )


def _input_part(part: Part, param: str) -> InputPart:
    if isinstance(part, ImagePart):
        return image_at(part.image_url, part.detail, f"{param}.image_url")
    if isinstance(part, FilePart):
        return file_at(part.filename, part.file_data or part.file_url or "", param)
    return Text(part.refusal if isinstance(part, RefusalPart) else part.text)


def image_at(url: str, detail: str | None, param: str) -> Image:
    url = url.strip()
    if _is_on_the_web(url):
        return Image(url=url, detail=detail)
    header = _DATA_URL.match(url)
    data = header and _from_base64(url, header.end())
    if not (header and data):
        message = f"`{param}` must be an http(s) URL, or a data URL such as `data:image/png;base64,…`."
        raise InvalidRequest(message, param=param, code="invalid_image_url")
    return image_of(data, header[1].lower(), detail)


def file_at(name: str | None, source: str, param: str) -> File | Text:
    """`source` is a URL or base64. A file of text becomes text, which every model can read."""
    name, source = name or "file", source.strip()
    if _is_on_the_web(source):
        return File(name, url=source)
    start = source.rfind(",") + 1
    data = _from_base64(source, start)
    if not data:
        message = (
            f"`{param}` needs `file_data` in base64, an http(s) `file_url`, or the `file_id` of an upload."
        )
        raise InvalidRequest(message, param=param, code="invalid_file")
    if data.startswith(PDF_MARK):
        return File(name, Blob.of(data), PDF)
    text = text_of_file(data)
    if text is not None:
        return text_file(name, text)
    media_type = re.match(r"data:([\w.+-]{1,60}/[\w.+-]{1,100})", source[:start], re.ASCII)
    return File(name, Blob.of(data), media_type[1].lower() if media_type else UNKNOWN_TYPE)


def text_of_file(data: bytes) -> str | None:
    """None for a file that is not text. A PDF is none, even if all its bytes are letters."""
    text = None if data.startswith(PDF_MARK) else _text_in(data)
    return None if text is None or "\0" in text else text


def other_part(fields: JsonObject) -> Text | File:
    """A part of a type that only its own protocol has, kept as JSON. A large one, such as audio, is a file."""
    data = orjson.dumps(
        {name: value for name, value in fields.items() if name != "cache_control"},
        option=orjson.OPT_SORT_KEYS,
    )
    if len(data) <= _MAX_OTHER_TEXT_BYTES:
        return Text(data.decode())
    return File(f"{fields['type']}.json", Blob.of(data), "application/json")


def _is_on_the_web(url: str) -> bool:
    return url[:8].lower().startswith(("http://", "https://"))


def _text_in(data: bytes) -> str | None:
    with suppress(UnicodeDecodeError):
        return data.decode("utf-32") if data.startswith(_UTF32_MARKS) else decode(data)
    if any(map(_BINARY.search, slices(data))):
        return None
    # Windows-1252 is what Excel and older editors save in the West.
    return decode(data, "replace") if data.startswith(_UNICODE_MARKS) else data.decode("cp1252", "replace")


def data_url(media_type: str | None, data: bytes) -> str:
    return to_base64(data, f"data:{media_type};base64,")


def _from_base64(text: str, start: int) -> bytes | None:
    """Takes base64 as tools really write it: wrapped in lines, without padding, or in the URL alphabet."""
    data, left = io.BytesIO(), b""
    try:
        for piece in slices(text, start):
            compact = left + piece.encode("ascii").translate(_URL_ALPHABET, b" \t\r\n=")
            whole = len(compact) - len(compact) % 4
            data.write(base64.b64decode(compact[:whole], validate=True))
            left = compact[whole:]
        data.write(base64.b64decode(left + b"=" * (-len(left) % 4), validate=True))
    except ValueError:
        return None
    return data.getvalue()
