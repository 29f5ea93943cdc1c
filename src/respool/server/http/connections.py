"""The deadlines and limits of a connection. uvicorn's own has only one, between two requests."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from respool.errors import Overloaded
from respool.server.http.capacity import CLAIM, Claim, RareWarning
from respool.server.http.dependencies import CALLERS_DB

# How long a client may take over its headers, or pause in a body.
PATIENCE_SECONDS = 30.0
MIN_BYTES_PER_SECOND = 2048
# How long a reply may wait for a client that takes none of it.
UNREAD_SECONDS = 60.0
CHECK_EVERY_SECONDS = 2.0

# A command's environment comes in a header.
MAX_HEAD_BYTES = 2**20
MAX_ALL_HEADS_BYTES = 2**25
MAX_HEADERS = 200
MAX_QUERY_FIELDS = 200
MAX_PIPELINED = 16

# More than a connection's pings add up to, so a WebSocket that has this much is in the middle of a message.
_MESSAGE_UNDER_WAY_BYTES = 2**16
_TRY_AGAIN_LATER = 1013


class Pace:
    """The deadline of something that arrives in pieces. Each buys time, but none can be saved up for a long pause."""

    def __init__(self) -> None:
        self.deadline = time.monotonic() + PATIENCE_SECONDS

    def advance(self, size: int) -> None:
        self.deadline = min(self.deadline + size / MIN_BYTES_PER_SECOND, time.monotonic() + PATIENCE_SECONDS)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()


class Connections:
    """A server's HTTP connections. Beyond `limit`, the oldest that serves no known caller makes way."""

    def __init__(self, limit: int) -> None:
        self.by_age: OrderedDict[HttpConnection, None] = OrderedDict()
        self.head_bytes = 0
        self._limit = limit
        self._warning = RareWarning(f"Over {limit} connections are open. Closing the oldest idle ones.")

    def make_room(self, open_count: int) -> None:
        for _ in range(len(self.by_age) if open_count > self._limit else 0):
            oldest = next(iter(self.by_age))
            if not oldest.serves_a_caller:
                self._warning.log()
                oldest.drop()
                return
            self.by_age.move_to_end(oldest)

    def limit_heads(self) -> None:
        """Large headers that never end must not add up."""
        if self.head_bytes > MAX_ALL_HEADS_BYTES:
            max(self.by_age, key=lambda each: each.head_bytes).drop()


class HttpConnection(HttpToolsProtocol):
    """An HTTP connection whose headers have a deadline and a size. The guard watches over bodies."""

    def __init__(self, *arguments: Any, others: Connections, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # What has come since the parser last passed something on.
        self.head_bytes = 0
        self._others = others
        self._pace: Pace | None = Pace()
        self._refusal: str | None = None

    @property
    def serves_a_caller(self) -> bool:
        return self._is_serving and CALLERS_DB in self.cycle.scope

    @property
    def is_overdue(self) -> bool:
        return self._pace is not None and self._pace.seconds_left < 0 and not self._is_serving

    @property
    def _is_serving(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def drop(self) -> None:
        self._forget()
        self.connections.discard(self)
        self.transport.abort()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._others.by_age[self] = None
        self._others.make_room(len(self.connections))

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)

    def handle_websocket_upgrade(self) -> None:
        self._forget()
        super().handle_websocket_upgrade()

    def data_received(self, data: bytes) -> None:
        self._pace = self._pace or Pace()
        self._count_head(self.head_bytes + len(data))
        super().data_received(data)
        if self.head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"A request's headers may have {MAX_HEAD_BYTES} bytes.")
        self._others.limit_heads()

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) >= MAX_HEADERS:
            self._refuse(f"A request may have {MAX_HEADERS} headers.")
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        if self.url.count(b"&") >= MAX_QUERY_FIELDS:
            self._refuse(f"A query may have {MAX_QUERY_FIELDS} fields.")
        if len(self.pipeline) >= MAX_PIPELINED:
            self._refuse(f"{MAX_PIPELINED} requests may wait on one connection.")
        if (
            self.head_bytes > MAX_HEAD_BYTES
            and sum(len(a) + len(b) for a, b in self.headers) > MAX_HEAD_BYTES
        ):
            self._refuse(f"A request's headers may have {MAX_HEAD_BYTES} bytes.")
        self._count_head(0)
        if self in self._others.by_age:
            self._others.by_age.move_to_end(self)
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._count_head(0)
        if self._pace:  # a client that was refused hears of it only once it has sent the rest
            self._pace.advance(len(body))
        super().on_body(body)

    def on_response_complete(self) -> None:
        self._pace = None  # uvicorn's timer takes over, until the next byte comes
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        super().send_400_response(self._refusal or msg)

    def _refuse(self, reason: str) -> None:
        """An exception is the only way to stop the parser. uvicorn then answers 400."""
        self._refusal = reason
        raise ValueError(reason)

    def _count_head(self, size: int) -> None:
        self._others.head_bytes += size - self.head_bytes
        self.head_bytes = size

    def _forget(self) -> None:
        self._count_head(0)
        self._others.by_age.pop(self, None)


class WebSocketConnection(WebSocketsSansIOProtocol):
    """A WebSocket whose unfinished message counts against its caller's room, and must keep coming."""

    _unfinished_bytes = 0
    _pace: Pace | None = None

    @property
    def is_overdue(self) -> bool:
        return self._pace is not None and self._pace.seconds_left < 0

    @property
    def _claim(self) -> Claim | None:
        scope: Any = getattr(self, "scope", {})
        claim: Claim | None = scope.get(CLAIM)
        return claim

    def data_received(self, data: bytes) -> None:
        if claim := self._claim:
            try:
                claim.grow(len(data))
            except Overloaded as refusal:
                claim.shrink(self._unfinished_bytes)
                self.conn.fail(_TRY_AGAIN_LATER, refusal.message)
                self.handle_parser_exception()
                return
        elif self.handshake_initiated:  # a client must wait to be let in
            self.transport.abort()
            return
        self._unfinished_bytes += len(data) if claim else 0
        if self._unfinished_bytes > _MESSAGE_UNDER_WAY_BYTES:
            self._pace = self._pace or Pace()
            self._pace.advance(len(data))
        super().data_received(data)

    def send_receive_event_to_app(self) -> None:
        """The route counts a message from here on. It wants bytes, and text can take four times their memory."""
        if claim := self._claim:
            claim.shrink(self._unfinished_bytes)
        self._unfinished_bytes, self._pace = 0, None
        self.curr_msg_data_type = "bytes"
        super().send_receive_event_to_app()

    def keepalive_timeout(self) -> None:
        """A client cannot answer a ping in the middle of a frame."""
        if self._pace:
            self.pong_timer = self.loop.call_later(PATIENCE_SECONDS, self.keepalive_timeout)
        else:
            super().keepalive_timeout()


async def close_stalled(connections: Iterable[Any]) -> None:
    """Keep closing those of `connections` whose client has stopped sending or reading."""
    # For each with output that waits: how much, and since when none of it was taken.
    unread: dict[object, tuple[int, float]] = {}
    while True:
        await asyncio.sleep(CHECK_EVERY_SECONDS)
        now, earlier, unread = time.monotonic(), unread, {}
        for connection in list(connections):
            size = connection.transport.get_write_buffer_size()
            size_before, since = earlier.get(connection, (0, now))
            if size:
                since = now if size < size_before else since
                unread[connection] = size, since
            if connection.is_overdue or (size and now - since > UNREAD_SECONDS):
                connection.transport.abort()
