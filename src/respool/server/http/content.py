"""The content of a message in a request: text, or a list of text, images and files."""

import base64
import re
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field, Tag

from respool.errors import InvalidRequest
from respool.history.images import image_of
from respool.history.parts import Blob, File, Image, InputPart, Text
from respool.server.http.bodies import LIST, TEXT_OR_LIST, StrictModel, TextMember, by_type
from respool.text import decode

MAX_PARTS = 10_000

_DATA_URL = re.compile(r"data:(image/[\w.+-]{1,60})(?:;[^;,]{1,100}){0,5};base64,", re.IGNORECASE | re.ASCII)


class TextPart(StrictModel):
    type: Literal["input_text", "output_text", "text"]
    text: str


class ImagePart(StrictModel):
    type: Literal["input_image"]
    image_url: str
    detail: Literal["auto", "low", "high", "original"] | None = None


class RefusalPart(StrictModel):
    type: Literal["refusal"]
    refusal: str


class FilePart(StrictModel):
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
Content = Annotated[TextMember | Annotated[list[Part], Field(max_length=MAX_PARTS), LIST], TEXT_OR_LIST]


def input_parts(content: str | list[Part], param: str) -> tuple[InputPart, ...]:
    if isinstance(content, str):
        return (Text(content),)
    return tuple(_input_part(part, f"{param}[{index}]") for index, part in enumerate(content))


def _input_part(part: Part, param: str) -> InputPart:
    if isinstance(part, ImagePart):
        return _image(part, f"{param}.image_url")
    if isinstance(part, FilePart):
        return _file(part, param)
    return Text(part.refusal if isinstance(part, RefusalPart) else part.text)


def _image(part: ImagePart, param: str) -> Image:
    url = part.image_url.strip()
    if url[:8].lower().startswith(("http://", "https://")):
        return Image(url=url, detail=part.detail)
    header = _DATA_URL.match(url)
    data = header and _from_base64(url[header.end() :])
    if not (header and data):
        message = f"`{param}` must be an http(s) URL, or a data URL such as `data:image/png;base64,…`."
        raise InvalidRequest(message, param=param, code="invalid_image_url")
    return image_of(data, header[1].lower(), part.detail)


def _file(part: FilePart, param: str) -> File | Text:
    """A file of text becomes text, which every model can read."""
    name, url = part.filename or "file", (part.file_url or "").strip()
    if part.file_data is None and url[:8].lower().startswith(("http://", "https://")):
        return File(name, url=url)
    header, _, encoded = (part.file_data or "").rpartition(",")
    data = _from_base64(encoded)
    if not data:
        message = (
            f"`{param}` needs `file_data` in base64, or an http(s) `file_url`. There are no file ids here."
        )
        raise InvalidRequest(message, param=param, code="invalid_file")
    if data.startswith(b"%PDF-"):
        return File(name, Blob.of(data), "application/pdf")
    with suppress(UnicodeDecodeError):
        text = decode(data)
        if "\0" not in text:
            return Text(f"The file {name}:\n{text}")
    media_type = re.match(r"data:([\w.+-]{1,60}/[\w.+-]{1,100})", header, re.ASCII)
    return File(name, Blob.of(data), media_type[1].lower() if media_type else "application/octet-stream")


def _from_base64(text: str) -> bytes | None:
    """Takes base64 as tools really write it: wrapped in lines, without padding, or in the URL alphabet."""
    try:
        compact = text.encode("ascii").translate(None, b" \t\r\n=")
        return base64.b64decode(compact + b"=" * (-len(compact) % 4), altchars=b"-_", validate=True)
    except ValueError:
        return None
