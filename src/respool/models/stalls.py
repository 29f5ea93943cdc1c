"""Tells a provider that is working on its answer from one that only keeps the connection alive."""

import re
import time
from http import HTTPStatus
from typing import Any

from respool.models.errors import Fault, ModelError
from respool.safe_json import JsonObject, as_object, as_objects, as_text

# In multiples of `stall_seconds`, which is five minutes by default.
# A reply that is not streamed, or that has only keep-alives. The official SDKs wait ten minutes for the former.
WITHOUT_CONTENT = 4
# Reasoning may be hidden, and Anthropic's SDK allows an hour for the longest answer.
WHILE_REASONING = 12

_KEEP_ALIVE = re.compile(r"ping|.*(keep.?alive|heartbeat|in_progress|queued)")
_REASONING = re.compile(r"thinking|reasoning")
# Fields of a delta that say where it belongs, and add nothing to the answer.
_LABELS = frozenset({"type", "role", "index", "id", "format"})
_MAX_DEPTH = 8


def stalled(message: str) -> ModelError:
    return ModelError(Fault.CUT_OFF, message, provider_status=HTTPStatus.GATEWAY_TIMEOUT)


class StallWatch:
    """Times how long one reply has had no content. It needs no timer: the socket's own catches silence."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self.saw_content()

    def saw_content(self, frame: JsonObject | None = None) -> None:
        self._since = time.monotonic()
        self._last_frame = frame or {}

    def saw_frames(self, frames: list[Any]) -> None:
        for frame in reversed(frames):
            if isinstance(frame, dict) and _has_content(frame):
                self.saw_content(frame)
                return

    def check(self) -> None:
        waited = time.monotonic() - self._since
        if waited > self._stall_seconds:
            multiple = WHILE_REASONING if _is_reasoning(self._last_frame) else WITHOUT_CONTENT
            limit = multiple * self._stall_seconds
            if waited > limit:
                raise stalled(f"it sent nothing but keep-alives for {limit:g} seconds")


def _has_content(frame: JsonObject) -> bool:
    if "choices" in frame:
        return _is_filled(frame["choices"])
    if "delta" in frame:
        return _is_filled(frame["delta"])
    event = as_text(frame.get("type"))
    return bool(event) and not _KEEP_ALIVE.fullmatch(event)


def _is_filled(value: Any, depth: int = 0) -> bool:
    if isinstance(value, dict):
        value = [field for name, field in value.items() if name not in _LABELS]
    if isinstance(value, list):
        return depth > _MAX_DEPTH or any(_is_filled(each, depth + 1) for each in value)
    return isinstance(value, str) and value != ""


def _is_reasoning(frame: JsonObject) -> bool:
    """Whether `frame` begins or continues reasoning, on any wire."""
    typed = (frame, frame.get("content_block"), frame.get("item"), frame.get("delta"))
    names = [as_text(as_object(each).get("type")) for each in typed]
    for choice in as_objects(frame.get("choices")):
        names += [name for name, value in as_object(choice.get("delta")).items() if value]
    return any(map(_REASONING.search, names))
