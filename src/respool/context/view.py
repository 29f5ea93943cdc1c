"""The context: a path of entries, as the messages that a model is shown."""

from collections.abc import Sequence
from dataclasses import dataclass

from respool.history.entries import Entry, Message, image_blobs
from respool.history.parts import Image, ToolCall


@dataclass(frozen=True, slots=True)
class Context:
    """Immutable, so branches share it, and extending it costs what the new entries cost."""

    tip_id: int | None = None
    messages: tuple[Message, ...] = ()
    size: int = 0

    def extended(self, entries: Sequence[Entry]) -> "Context":
        if not entries:
            return self
        added = tuple(entry.body for entry in entries)
        return Context(entries[-1].id, self.messages + added, self.size + sum(map(_size, added)))


def _size(message: Message) -> int:
    texts = (
        p.arguments if isinstance(p, ToolCall) else p.text for p in message.parts if not isinstance(p, Image)
    )
    return 300 + sum(map(len, texts)) + sum(blob.size for blob in image_blobs(message))
