"""Splits a provider's stream into JSON frames, taking what real servers send."""

from typing import Any

from pydantic_core import from_json

from respool import safe_json
from respool.models.draft import AnswerTooLong
from respool.models.errors import Fault, ModelError

DONE = object()

# A frame, like a reply that is not streamed, is parsed in one call, which nothing else can run beside.
MAX_FRAME_BYTES = 32 * 2**20
MAX_FRAME_CONTAINERS = 500_000
# How much of a frame that is too large is read.
_START_BYTES = 2**19


def containers_in(data: bytes) -> int:
    """The most objects and lists that `data` can open. They cost far more time and memory than text."""
    return data.count(b"{") + data.count(b"[")


class FrameSize:
    """Measures one frame as its bytes arrive."""

    def __init__(self) -> None:
        self._bytes = self._containers = 0

    def add(self, data: bytes) -> str | None:
        """The limit that the frame is now over, if any."""
        self._bytes += len(data)
        self._containers += containers_in(data)
        if self._bytes > MAX_FRAME_BYTES:
            return f"{MAX_FRAME_BYTES >> 20} MiB in one frame"
        return (
            f"{MAX_FRAME_CONTAINERS:,} objects and lists in one frame"
            if self._containers > MAX_FRAME_CONTAINERS
            else None
        )


def too_large(limit: str, pieces: list[bytes]) -> AnswerTooLong:
    """The error for a frame that starts with `pieces`."""
    start = b"".join(pieces)[:_START_BYTES].decode(errors="ignore").lstrip().removeprefix("data:")
    try:
        frame = from_json(start, allow_partial="trailing-strings", allow_inf_nan=False)
    except ValueError:
        frame = None
    return AnswerTooLong(limit, safe_json.as_object(frame))


class FrameReader:
    """Parses server-sent events. It works on bytes, so no split character or U+2028 can break a line."""

    def __init__(self) -> None:
        self._unfinished_line: list[bytes] = []
        self._data: list[bytes] = []
        self._size = FrameSize()

    def feed(self, chunk: bytes) -> list[Any]:
        if limit := self._size.add(chunk):
            raise too_large(limit, [*self._data, *self._unfinished_line, chunk])
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._unfinished_line, lines[0]])
            self._unfinished_line.clear()
        self._unfinished_line.append(rest)
        frames = [self._read_line(line.strip()) for line in lines if line or self._data]
        if lines and not self._data:
            self._size = FrameSize()
        return [frame for frame in frames if frame is not None]

    def end(self) -> list[Any]:
        """The last frame, if the stream ended without a line end. Half a frame is dropped."""
        frame = self._read_line(b"".join(self._unfinished_line).strip())
        return [] if frame is None else [frame]

    def _read_line(self, line: bytes) -> Any:
        line = line.removeprefix(b"\xef\xbb\xbf")
        if line.startswith(b"data:"):
            return self._read_data(line[5:].lstrip())
        if line.startswith(b"error:"):
            return {"error": self._parse(line[6:]) or line[6:].decode(errors="replace")}
        if line.startswith(b"{"):
            return self._read_data(line)
        return None if line else self._end_event()

    def _read_data(self, data: bytes) -> Any:
        """Some servers leave out the blank line between events, so a whole object counts at once."""
        if data == b"[DONE]":
            return DONE
        if not self._data and (frame := self._parse(data)) is not None:
            return frame
        if data:
            self._data.append(data)
        return None

    def _end_event(self) -> Any:
        data, self._data = b"\n".join(self._data), []
        frame = self._parse(data)
        if frame is None and data.startswith(b"{"):
            raise ModelError(Fault.CUT_OFF, "it sent a frame that is not JSON")
        return frame

    @staticmethod
    def _parse(data: bytes) -> Any:
        try:
            return safe_json.loads_fragment(data) if data else None
        except safe_json.BadJson:
            return None
