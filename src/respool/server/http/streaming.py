"""Server-sent events, and noticing that a client has disconnected."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

T = TypeVar("T")

HEARTBEAT_SECONDS = 15.0

# No blank line follows: it would end an empty event, which some SDKs fail to parse.
HEARTBEAT = b": keep-alive\n"

# For the OpenAPI document.
MAY_STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}

_SSE_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


@contextmanager
def on_disconnect(receive: Receive, react: Callable[[], object]) -> Iterator[None]:
    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        react()

    watcher = asyncio.create_task(watch())
    try:
        yield
    finally:
        watcher.cancel()


async def while_connected(receive: Receive, work: Awaitable[T]) -> T | None:
    """Give up on `work`, which must only wait or read, if the client leaves."""
    task = asyncio.ensure_future(work)
    try:
        with on_disconnect(receive, task.cancel):
            await asyncio.wait([task])
    finally:
        task.cancel()
    return None if task.cancelled() else task.result()


class EventStream(Response):
    """A response of server-sent events, which `write` sends until it returns or the client leaves."""

    def __init__(
        self,
        write: Callable[[Send], Awaitable[None]],
        headers: dict[str, str],
        on_close: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__()
        self.raw_headers = [(name.encode(), text.encode()) for name, text in (_SSE_HEADERS | headers).items()]
        self._write = write
        self._on_close = on_close

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await while_connected(receive, self._write(send))
        finally:
            self._on_close()


async def send_bytes(send: Send, data: bytes, *, last: bool = False) -> None:
    await send({"type": "http.response.body", "body": data, "more_body": not last})
