"""Server-sent events, tagged with what playback needs to know about them."""

import json
from dataclasses import dataclass

from .usage import Usage


@dataclass(frozen=True)
class Frame:
    data: bytes
    is_delta: bool = False
    usage: Usage | None = None  # all that the client has been told once it has this frame


def encode(value):
    """JSON as raw UTF-8. A lone surrogate has no such form, and comes out as its JSON escape."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def data_frame(payload, **tags):
    data = payload.encode() if isinstance(payload, str) else encode(payload)
    return Frame(b"data: %s\n\n" % data, **tags)


def event_frame(event, **tags):
    return Frame(b"event: %s\ndata: %s\n\n" % (event["type"].encode(), encode(event)), **tags)
