"""The two clients. Only the waiting differs: what to send, read and retry is decided elsewhere."""

from __future__ import annotations

import time
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    aclosing,
    asynccontextmanager,
    closing,
    contextmanager,
)
from typing import TYPE_CHECKING, Any, Self, TypeVar

from respool.client.calls import ApiCall, Retries, build, given, http_options
from respool.client.errors import ApiError
from respool.client.event_stream import STREAM_TIMEOUT, EventReader
from respool.client.results import Event, Page
from respool.client.routes import Routes

if TYPE_CHECKING:
    import httpx2


T = TypeVar("T")


class Client(Routes):
    """A blocking client for a Respool server.

    `url` and `token` default to RESPOOL_URL and RESPOOL_TOKEN. By default a reply may take any time.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float | None = None,
        retries: int = 3,
    ) -> None:
        import httpx2

        self._http = httpx2.Client(**http_options(url, token, timeout))
        self._retries = retries
        self.url = str(self._http.base_url)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def every(self, page: Page[T]) -> Iterator[T]:
        """The items of this page, and of all that follow it."""
        yield from page.data
        while page._next:
            page = self._perform(page._next)
            yield from page.data

    def events(
        self, session_id: str, *, after: int | None = None, reconnects: int = 15, progress: bool = False
    ) -> Generator[Event]:
        """Each event after a cursor, once, across lost connections. By default, from the first `next`.

        With `progress`, also running commands' output and retries.
        """
        cursor = self.list_entries(session_id, limit=1).cursor if after is None else after
        follower = EventReader(session_id, cursor, reconnects, progress)
        while True:
            failure = None
            try:
                with self._open(build(self._http, follower.connect(), timeout=STREAM_TIMEOUT)) as reply:
                    for chunk in reply.iter_bytes():
                        yield from follower.feed(chunk)
            except ApiError as error:
                failure = error
            if follower.is_over:
                return
            time.sleep(follower.pause_after(failure))

    def stream(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: Mapping[str, Any] | None = None,
    ) -> AbstractContextManager[httpx2.Response]:
        """A successful reply from any route, whose body is yet to be read. It is tried once."""
        return self._open(
            build(self._http, ApiCall(method.upper(), path, bytes, given(**params or {}), json))
        )

    def _perform(self, call: ApiCall[T]) -> T:
        request = build(self._http, call)
        retries = Retries(self._retries)
        while True:
            try:
                with self._open(request) as reply:
                    reply.read()
                return call.read(reply)
            except ApiError as error:
                time.sleep(retries.pause_after(error, call.method))

    @contextmanager
    def _open(self, request: httpx2.Request) -> Iterator[httpx2.Response]:
        import httpx2

        try:
            with closing(self._http.send(request, stream=True)) as reply:
                if not reply.is_success:
                    reply.read()
                    raise ApiError.from_reply(reply)
                yield reply
        except httpx2.RequestError as error:
            raise ApiError.unreachable(request.url, error) from error


class AsyncClient(Routes):
    """`Client` for asyncio: the same calls, to be awaited."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float | None = None,
        retries: int = 3,
    ) -> None:
        import httpx2

        self._http = httpx2.AsyncClient(**http_options(url, token, timeout))
        self._retries = retries
        self.url = str(self._http.base_url)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def every(self, page: Page[T]) -> AsyncIterator[T]:
        while True:
            for item in page.data:
                yield item
            if not page._next:
                return
            page = await self._perform(page._next)

    async def events(
        self, session_id: str, *, after: int | None = None, reconnects: int = 15, progress: bool = False
    ) -> AsyncGenerator[Event]:
        import asyncio

        cursor = (await self.list_entries(session_id, limit=1)).cursor if after is None else after
        follower = EventReader(session_id, cursor, reconnects, progress)
        while True:
            failure = None
            try:
                async with self._open(build(self._http, follower.connect(), timeout=STREAM_TIMEOUT)) as reply:
                    async for chunk in reply.aiter_bytes():
                        for event in follower.feed(chunk):
                            yield event
            except ApiError as error:
                failure = error
            if follower.is_over:
                return
            await asyncio.sleep(follower.pause_after(failure))

    def stream(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: Mapping[str, Any] | None = None,
    ) -> AbstractAsyncContextManager[httpx2.Response]:
        return self._open(
            build(self._http, ApiCall(method.upper(), path, bytes, given(**params or {}), json))
        )

    async def _perform(self, call: ApiCall[T]) -> T:
        import asyncio

        request = build(self._http, call)
        retries = Retries(self._retries)
        while True:
            try:
                async with self._open(request) as reply:
                    await reply.aread()
                return call.read(reply)
            except ApiError as error:
                await asyncio.sleep(retries.pause_after(error, call.method))

    @asynccontextmanager
    async def _open(self, request: httpx2.Request) -> AsyncIterator[httpx2.Response]:
        import httpx2

        try:
            async with aclosing(await self._http.send(request, stream=True)) as reply:
                if not reply.is_success:
                    await reply.aread()
                    raise ApiError.from_reply(reply)
                yield reply
        except httpx2.RequestError as error:
            raise ApiError.unreachable(request.url, error) from error
