"""A person's message, as a run's input."""

import asyncio
import mimetypes

from respool.bridges.chat.platform import Attachment, Message, PlatformError
from respool.bridges.chat.poster import patiently
from respool.bridges.parts import IMAGE_TYPES, Part, file_part, image_part, text_part
from respool.errors import InvalidRequest
from respool.text import one_line, readable_size, to_base64

# Telegram gives a bot no larger file.
MAX_FILE_BYTES = 20 * 10**6
# In base64 this fits the server's default `max_body_bytes`.
MAX_TOTAL_BYTES = 40 * 10**6
_DOWNLOAD_SECONDS = 120
_DOWNLOAD_RETRIES = 2


async def input_of(message: Message) -> list[Part]:
    """Its text, and then its attachments. If one of those cannot go in, nothing does."""
    for attachment in message.attachments:
        _require_usable(attachment, attachment.size or 0)
    _require_room(sum(attachment.size or 0 for attachment in message.attachments))
    parts, total = [], 0
    for attachment in message.attachments:
        data = await _download(attachment)
        total += len(data)
        _require_usable(attachment, len(data))
        _require_room(total)
        parts.append(await asyncio.to_thread(_part_of, attachment, data))
    text = spoken_text(message)
    return [text_part(text), *parts] if text else parts


def spoken_text(message: Message) -> str:
    """In a group, a message starts with its sender's name."""
    if message.chat.kind == "direct":
        return message.text
    name = one_line(message.sender.name.replace("[", "(").replace("]", ")"), 80)
    return f"[{name}] {message.text}".rstrip()


def _media_type(attachment: Attachment) -> str:
    named = attachment.media_type or mimetypes.guess_type(attachment.name)[0] or "application/octet-stream"
    return named.partition(";")[0].strip().lower()


def _require_usable(attachment: Attachment, size: int) -> None:
    media_type = _media_type(attachment)
    # TypeScript has the extension of a kind of video.
    is_source = attachment.name.lower().endswith((".ts", ".mts"))
    if media_type.startswith(("audio/", "video/")) and not is_source:
        raise InvalidRequest(f"{attachment.name} is audio or video. I can take text, images and documents.")
    if size > MAX_FILE_BYTES:
        raise InvalidRequest(
            f"{attachment.name} is larger than a file may be: {readable_size(MAX_FILE_BYTES)}."
        )


def _require_room(total: int) -> None:
    if total > MAX_TOTAL_BYTES:
        raise InvalidRequest(f"The files of one message may have {readable_size(MAX_TOTAL_BYTES)} in all.")


async def _download(attachment: Attachment) -> bytes:
    try:
        async with asyncio.timeout(_DOWNLOAD_SECONDS):
            data = await patiently(attachment.download, _DOWNLOAD_RETRIES)
    except (PlatformError, TimeoutError) as error:
        reason = str(error) or "It took too long."
        raise InvalidRequest(f"{attachment.name} could not be fetched. {reason}") from error
    if not data:
        raise InvalidRequest(f"{attachment.name} is empty.")
    return data


def _part_of(attachment: Attachment, data: bytes) -> Part:
    media_type = _media_type(attachment)
    if media_type in IMAGE_TYPES:
        return image_part(media_type, to_base64(data))
    return file_part(attachment.name, media_type, to_base64(data))
