"""What every reply that waits or streams needs: to notice a disconnect, to be woken, and to write SSE."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from starlette.types import Receive, Send

HEARTBEAT_SECONDS = 15.0

# No blank line follows: it would end an empty event, which some SDKs fail to parse.
HEARTBEAT = b": keep-alive\n"

_SSE_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}


class Bell:
    """Wakes one waiter. Rings that come while nobody waits add up to one."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self, seconds: float) -> bool:
        """Whether it rang within `seconds`."""
        try:
            if not self._rung.is_set():
                async with asyncio.timeout(seconds):
                    await self._rung.wait()
        except TimeoutError:
            return False
        self._rung.clear()
        return True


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


async def start_sse(send: Send, headers: Mapping[str, str]) -> None:
    encoded = [(name.encode(), value.encode()) for name, value in (_SSE_HEADERS | dict(headers)).items()]
    await send({"type": "http.response.start", "status": 200, "headers": encoded})


async def send_bytes(send: Send, data: bytes, *, last: bool = False) -> None:
    await send({"type": "http.response.body", "body": data, "more_body": not last})
