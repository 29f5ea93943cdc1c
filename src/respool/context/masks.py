"""How a message looks once something in it is hidden. The stored message never changes."""

from collections.abc import Callable
from dataclasses import replace

from respool.history.entries import AssistantMessage, Mask, Message, ToolResult, files, images
from respool.history.erasure import NO_ROUTE
from respool.history.ids import entry_ref
from respool.history.parts import File, Image, Reasoning, Text

# The lowest limits among the hosted providers, since a session may move to any of them.
MAX_IMAGE_BYTES = 5_000_000
MAX_IMAGE_SIDE = 8000


def apply(mask: Mask, entry_id: int | None, message: Message) -> Message:
    if isinstance(message, AssistantMessage):
        return _unsigned(message) if mask.signatures and message.route else message
    if isinstance(message, ToolResult) and entry_id and entry_id in mask.result_ids:
        handle = entry_ref(entry_id)
        note = f"[This old output was removed to save room. It is kept under the handle {handle}.]"
        return replace(message, parts=(Text(note),))
    message = _without_files(message, mask.image_keys)
    return _hiding(message, lambda image: image.key in mask.image_keys, "the model could not take it")


def without_oversized_images(message: Message) -> Message:
    return _hiding(message, is_oversized, "it is too large for a model")


def is_oversized(image: Image) -> bool:
    size = image.blob.size if image.blob else 0
    return size > MAX_IMAGE_BYTES or max(image.pixels or (0,)) > MAX_IMAGE_SIDE


def _unsigned(message: AssistantMessage) -> AssistantMessage:
    parts = tuple(part for part in message.parts if not isinstance(part, Reasoning))
    return replace(message, parts=parts, route=NO_ROUTE, extra=None)


def _without_files(message: Message, keys: tuple[str, ...]) -> Message:
    if isinstance(message, AssistantMessage) or not any(file.key in keys for file in files(message)):
        return message
    parts = (
        Text(part.text) if isinstance(part, File) and part.key in keys else part for part in message.parts
    )
    return replace(message, parts=tuple(parts))


def _hiding(message: Message, is_hidden: Callable[[Image], bool], reason: str) -> Message:
    if isinstance(message, AssistantMessage) or not any(map(is_hidden, images(message))):
        return message
    parts = (
        Text(f"[An image is not shown here, because {reason}. It is kept under the handle {part.key}.]")
        if isinstance(part, Image) and is_hidden(part)
        else part
        for part in message.parts
    )
    return replace(message, parts=tuple(parts))
