"""Reads a session's event stream across lost connections. No I/O."""

import json
from collections.abc import Iterator

from respool.client.calls import ApiCall, Retries, api
from respool.client.errors import ApiError
from respool.client.results import Event

# The server sends a heartbeat every 15 seconds, so a longer silence is a dead connection.
STREAM_TIMEOUT = (10, 45, 45, 45)  # seconds to connect, to read, to write, and to wait for the pool


class EventReader:
    """Parses the stream's bytes into events, and keeps the cursor from which to reconnect."""

    def __init__(self, session_id: str, cursor: int, reconnects: int, progress: bool = False) -> None:
        self.is_over = False
        self._session_id = session_id
        self._cursor = cursor
        self._options = {"progress": True} if progress else {}
        self._reconnects = reconnects
        self._retries = Retries(reconnects)
        self._unfinished = bytearray()
        self._text = _LiveText()

    def connect(self) -> ApiCall[bytes]:
        self._unfinished.clear()
        self._text.expect_repeat()
        return ApiCall(
            "GET", api("sessions", self._session_id, "events"), bytes, {"after": self._cursor} | self._options
        )

    def feed(self, chunk: bytes) -> Iterator[Event]:
        """The events that `chunk` completes. Only LF ends a line: a U+2028 in a model's text does not."""
        searched = max(len(self._unfinished) - 1, 0)
        self._unfinished += chunk
        while (end := self._unfinished.find(b"\n\n", searched)) >= 0:
            frame = bytes(self._unfinished[:end])
            searched = 0
            del self._unfinished[: end + 2]
            self._retries = Retries(self._reconnects)
            if event := _parse(frame):
                yield from self._take(event)

    def pause_after(self, error: ApiError | None) -> float:
        """How long to wait before the next connection. Raises once there is no hope of one."""
        return self._retries.pause_after(
            error or ApiError("The event stream ended.", code="connection_failed")
        )

    def _take(self, event: Event) -> Iterator[Event]:
        if event.id is None:
            yield from self._text.news_in(event) if event.type.endswith(".delta") else [event]
            return
        self._cursor = event.id
        self.is_over = event.type == "session.deleted"
        if event.type in ("run.finished", "reset") or (event.entry and event.entry.kind == "assistant"):
            self._text = _LiveText()
        yield event


class _LiveText:
    """Drops repeated deltas: a new connection gets the message that is being written from its start."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}
        self._heard: dict[str, str] = {}
        self._may_repeat = False

    def expect_repeat(self) -> None:
        self._may_repeat = True

    def news_in(self, delta: Event) -> Iterator[Event]:
        if delta.first:
            self._heard = {}
            self._given = self._given if self._may_repeat else {}
            self._may_repeat = False
        heard = self._heard[delta.type] = self._heard.get(delta.type, "") + delta.text
        given = self._given.get(delta.type, "")
        if given.startswith(heard):
            return
        if not heard.startswith(given):  # the model was asked again meanwhile, and answers otherwise
            self._given, given = {}, ""
        is_first = not self._given
        self._given[delta.type] = heard
        yield delta.model_copy(update={"text": heard[len(given) :], "first": is_first})


def _parse(frame: bytes) -> Event | None:
    fields = dict(line.partition(b":")[::2] for line in frame.split(b"\n"))
    if b"data" not in fields:
        return None
    stored = {"id": int(fields[b"id"])} if b"id" in fields else {}
    return Event.model_validate(json.loads(fields[b"data"]) | stored)
