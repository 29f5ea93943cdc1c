"""An editor's prompt, as a run's input."""

import mimetypes
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema

from respool.bridges.parts import IMAGE_TYPES, Part, file_part, image_part, text_part
from respool.errors import InvalidRequest
from respool.text import decode, to_base64

# A larger file is only named, and the agent reads as much of it as it needs.
_MAX_LINKED_TEXT_BYTES = 256 * 2**10
_MAX_LINKED_IMAGE_BYTES = 20 * 2**20

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


def typed_text(prompt: Sequence[Block], folder: str) -> str:
    """What was typed, with the name of each file where it was mentioned."""
    text, was_text = "", False
    for block in prompt:
        if isinstance(block, schema.TextContentBlock):
            text += ("\n" if was_text else "") + block.text
        elif uri := _uri_of(block):
            text += (" " if text[-1:].strip() else "") + f"@{_name_of(uri, folder)}"
        was_text = isinstance(block, schema.TextContentBlock)
    return text.strip()


def input_of(prompt: Sequence[Block], folder: str) -> list[Part]:
    """The text, and then the attachments. It reads linked files, so it blocks."""
    text = typed_text(prompt, folder)
    attachments = [part for block in prompt if (part := _attachment(block, folder))]
    if not (text or attachments):
        raise InvalidRequest("The prompt is empty.")
    return [text_part(text), *attachments] if text else attachments


def _attachment(block: Block, folder: str) -> Part | None:
    match block:
        case schema.AudioContentBlock():
            raise InvalidRequest("A prompt cannot hold audio.")
        case schema.ImageContentBlock():
            return image_part(block.mime_type, block.data)
        case schema.ResourceContentBlock():
            return _linked(block.uri, folder)
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
            return _text_file(_name_of(resource.uri, folder), resource.text)
        case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as blob):
            if blob.mime_type in IMAGE_TYPES:
                return image_part(blob.mime_type, blob.blob)
            return file_part(
                _name_of(blob.uri, folder), blob.mime_type or "application/octet-stream", blob.blob
            )
    return None


def _linked(uri: str, folder: str) -> Part | None:
    """A local file of text, or an image. Anything else has its name in the message, and nothing is fetched."""
    path = _path_of(uri)
    if path is None:
        return None
    media_type = mimetypes.guess_type(path)[0]
    is_image = media_type in IMAGE_TYPES
    limit = _MAX_LINKED_IMAGE_BYTES if is_image else _MAX_LINKED_TEXT_BYTES
    try:
        if not path.is_file() or path.stat().st_size > limit:
            return None
        data = path.read_bytes()
        if media_type and is_image:
            return image_part(media_type, to_base64(data))
        text = decode(data)
    except (OSError, UnicodeDecodeError):
        return None
    return None if "\0" in text else _text_file(_name_of(uri, folder), text)


def _text_file(name: str, text: str) -> Part:
    """With a byte order mark, so that an empty file has data too."""
    return file_part(name, "text/plain", to_base64(text.encode("utf-8-sig", "replace")))


def _uri_of(block: Block) -> str | None:
    if isinstance(block, schema.EmbeddedResourceContentBlock):
        return block.resource.uri
    return block.uri if isinstance(block, schema.ResourceContentBlock) else None


def _path_of(uri: str) -> Path | None:
    is_local = uri.startswith(("file:///", "file://localhost/"))
    return Path(unquote(urlsplit(uri).path)) if is_local else None


def _name_of(uri: str, folder: str) -> str:
    """A file's path from `folder`, with the lines that were selected. Any other address stays as it is."""
    path = _path_of(uri)
    if path is None:
        return uri
    lines = urlsplit(uri).fragment
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path) + (lines and f"#{lines}")
