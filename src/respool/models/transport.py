"""HTTP to providers: one attempt at one call."""

import asyncio
import contextlib
import functools
import ipaddress
import urllib.request
from collections.abc import AsyncIterator, Iterator
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from respool import __version__, safe_json
from respool.models.errors import Fault, ModelError, classify
from respool.models.sse import DONE, FrameReader
from respool.models.wires.base import StreamReader

MAX_REPLY_BYTES = 128 * 2**20
MAX_CALL_SECONDS = 2 * 60 * 60
_MAX_ERROR_BYTES = 64 * 1024
_LOOKUP_TIMEOUT = aiohttp.ClientTimeout(total=3)
_UNSTREAMED_TIMEOUT = aiohttp.ClientTimeout(total=MAX_CALL_SECONDS, sock_connect=15)


class NotAccepted(ModelError):
    """The provider did not take the request, so it cannot have billed for it."""

    def __init__(self, cause: ModelError) -> None:
        super().__init__(
            cause.fault,
            cause.message,
            retry_after=cause.retry_after,
            window=cause.window,
            provider_status=cause.provider_status,
        )


class Transport:
    """The HTTP client that all providers share."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"respool/{__version__}", "Content-Type": "application/json"},
            timeout=aiohttp.ClientTimeout(total=MAX_CALL_SECONDS, sock_connect=15, sock_read=stall_seconds),
        )

    async def close(self) -> None:
        await self._http.close()

    async def post(
        self, url: str, headers: dict[str, str], body: bytes, *, may_stall: bool = False
    ) -> aiohttp.ClientResponse:
        """Send a request, and return once the provider has accepted it. A reply that is not streamed `may_stall`."""
        timeout = _UNSTREAMED_TIMEOUT if may_stall else self._http.timeout
        try:
            response = await self._http.post(
                url, data=body, headers=headers, allow_redirects=False, proxy=_proxy(url), timeout=timeout
            )
        except aiohttp.SocketTimeoutError:
            raise self._stalled() from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise NotAccepted(ModelError(Fault.UNAVAILABLE, f"it cannot be reached ({error})")) from None
        if response.status == 200:
            return response
        async with response:
            raise NotAccepted(classify(response.status, await _error_body(response), response.headers))

    async def read(self, response: aiohttp.ClientResponse, reader: StreamReader) -> None:
        """Feed the reply to `reader`, frame by frame."""
        read_body = _read_whole if response.content_type == "application/json" else _read_stream
        with self._reading():
            async with response:
                saw_done = await read_body(response, reader)
        reader.end(saw_done=saw_done)

    async def read_bytes(self, response: aiohttp.ClientResponse) -> bytes:
        """The whole reply, as it is."""
        with self._reading():
            async with response:
                return b"".join([chunk async for chunk in _chunks(response)])

    async def look_up(self, url: str, headers: dict[str, str]) -> Any:
        """The JSON at `url`, or None. For facts that we can do without."""
        with contextlib.suppress(aiohttp.ClientError, TimeoutError, safe_json.BadJson, ModelError):
            async with self._http.get(
                url, headers=headers, timeout=_LOOKUP_TIMEOUT, allow_redirects=False, proxy=_proxy(url)
            ) as response:
                if response.ok:
                    return safe_json.loads(b"".join([chunk async for chunk in _chunks(response)]))
        return None

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise self._stalled() from None
        except aiohttp.ClientError:
            raise ModelError(Fault.CUT_OFF, "the connection broke before the answer was finished") from None

    def _stalled(self) -> ModelError:
        message = f"it sent nothing for {self._stall_seconds:g} seconds"
        return ModelError(Fault.CUT_OFF, message, provider_status=HTTPStatus.GATEWAY_TIMEOUT)


async def _read_stream(response: aiohttp.ClientResponse, reader: StreamReader) -> bool:
    frames = FrameReader()
    async for chunk in _chunks(response):
        if _deliver(frames.feed(chunk), reader):
            await _let_finish(response)
            return True
    return _deliver(frames.end(), reader)


async def _read_whole(response: aiohttp.ClientResponse, reader: StreamReader) -> bool:
    """Read a reply that claims to be JSON. Some servers ignore `stream`, and some stream under this type."""
    body = b"".join([chunk async for chunk in _chunks(response)])
    try:
        _deliver([safe_json.loads(body)], reader)
    except safe_json.BadJson:
        return _deliver(FrameReader().feed(body + b"\n"), reader)
    return True


def _deliver(frames: list[Any], reader: StreamReader) -> bool:
    for frame in frames:
        if frame is DONE:
            return True
        if isinstance(frame, dict):
            reader.read(frame)
    return False


async def _chunks(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    received = 0
    while chunk := await response.content.readany():
        received += len(chunk)
        if received > MAX_REPLY_BYTES:
            raise ModelError(Fault.CUT_OFF, f"its answer is longer than {MAX_REPLY_BYTES >> 20} MiB")
        yield chunk


async def _let_finish(response: aiohttp.ClientResponse) -> None:
    """A connection is reused only if its reply was read to the end, which is worth a short wait."""
    if not response.content.is_eof():
        with contextlib.suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(0.05):
                await response.content.wait_eof()


async def _error_body(response: aiohttp.ClientResponse) -> Any:
    body = b""
    with contextlib.suppress(aiohttp.ClientError, TimeoutError):
        while len(body) < _MAX_ERROR_BYTES and (chunk := await response.content.readany()):
            body += chunk
    try:
        return safe_json.loads(body)
    except safe_json.BadJson:
        return body.decode(errors="replace")


@functools.lru_cache(maxsize=64)
def _proxy(url: str) -> str | None:
    """The proxy that the environment names. aiohttp would look it up again, in a thread, for every request."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    with contextlib.suppress(ValueError):
        if host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return None
    return None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(parts.scheme)
