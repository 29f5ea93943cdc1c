"""What every reply that waits or streams needs: to notice a disconnect and to write SSE."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from starlette.types import Receive, Send

T = TypeVar("T")

HEARTBEAT_SECONDS = 15.0

# No blank line follows: it would end an empty event, which some SDKs fail to parse.
HEARTBEAT = b": keep-alive\n"

_SSE_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


@contextmanager
def on_disconnect(receive: Receive, react: Callable[[], None]) -> Iterator[None]:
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

    def give_up() -> None:
        task.cancel()

    try:
        with on_disconnect(receive, give_up):
            await asyncio.wait([task])
    finally:
        give_up()
    return None if task.cancelled() else task.result()


async def start_sse(send: Send, headers: Mapping[str, str]) -> None:
    encoded = [(name.encode(), value.encode()) for name, value in (_SSE_HEADERS | dict(headers)).items()]
    await send({"type": "http.response.start", "status": 200, "headers": encoded})


async def send_bytes(send: Send, data: bytes, *, last: bool = False) -> None:
    await send({"type": "http.response.body", "body": data, "more_body": not last})
