"""HTTP to providers: one attempt at one call."""

import asyncio
import contextlib
import functools
import re
import ssl
import time
from collections.abc import AsyncIterator, Iterator
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import orjson

from respool import __version__, outbound, safe_json
from respool.long_json import LONG_BYTES
from respool.models.draft import AnswerTooLong
from respool.models.errors import Fault, ModelError, classify
from respool.models.sse import DONE, FrameReader, FrameSize, containers_in, too_large
from respool.models.stalls import WITHOUT_CONTENT, StallWatch, stalled
from respool.models.wires.base import StreamReader
from respool.tasks import BackgroundTasks
from respool.text import slices

MAX_REPLY_BYTES = 128 * 2**20
# An answer's frames may be kept for its client. One frame has about four.
MAX_REPLY_CONTAINERS = 1_500_000
# The processor time for reading one answer's frames.
MAX_READING_SECONDS = 20
MAX_CALL_SECONDS = 2 * 60 * 60
LOOKUP_SECONDS = 3
_CONNECT_SECONDS = 15
# A provider may send faster than we read. Other tasks get a turn after this many bytes, or this long.
_CHUNK_BYTES = 8192
_SLICE_SECONDS = 0.001
_MAX_ERROR_BYTES = 64 * 1024
_CREDENTIALS = re.compile(r"//[^/\s]*@")
# A look-up that gets one of these will get it again: the provider does not offer that.
_NOT_OFFERED = (*range(300, 400), 400, 404, 405, 501)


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
    """The HTTP client that all providers share. Tasks in its `background` end when it closes."""

    def __init__(self, stall_seconds: float) -> None:
        self.background = BackgroundTasks()
        self._stall_seconds = stall_seconds
        self._tls: ssl.SSLContext | None = None
        # aiohttp would look the proxy up again, in a thread, for every request.
        self._proxy_for = functools.lru_cache(maxsize=64)(_usable_proxy)
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"respool/{__version__}", "Content-Type": "application/json"},
        )

    async def close(self) -> None:
        await self.background.close()
        await self._http.close()

    async def post(
        self, url: str, headers: dict[str, str], body: bytes, *, may_stall: bool = False
    ) -> aiohttp.ClientResponse:
        """Send a request, and return once the provider has accepted it. A reply that is not streamed `may_stall`."""
        silence = self._stall_seconds * (WITHOUT_CONTENT if may_stall else 1)
        timeout = aiohttp.ClientTimeout(
            total=MAX_CALL_SECONDS, sock_connect=_CONNECT_SECONDS, sock_read=silence
        )
        try:
            # `sock_read` begins once the body is sent, and a provider may never take it.
            async with asyncio.timeout(_CONNECT_SECONDS + silence):
                response = await self.send(url, headers, body, timeout)
        except aiohttp.SocketTimeoutError:
            raise _silent(silence) from None
        except aiohttp.ClientError as error:
            raise _unreachable(reason_of(error)) from None
        except TimeoutError:
            raise _silent(silence) from None
        if response.status == 200:
            return response
        async with response:
            said = await _error_body(response, self._stall_seconds)
            raise NotAccepted(classify(response.status, said, response.headers))

    async def read(self, response: aiohttp.ClientResponse, reader: StreamReader) -> None:
        """Feed the reply to `reader`, frame by frame. Raises `AnswerTooLong` at a limit."""
        read_body = _read_whole if response.content_type == "application/json" else _read_stream
        with self._reading():
            async with response:
                saw_done = await read_body(_Answer(response, self._stall_seconds), reader)
        reader.end(saw_done=saw_done)

    async def read_bytes(self, response: aiohttp.ClientResponse) -> bytes:
        """The whole reply, as it is."""
        with self._reading():
            async with response:
                return await _Body(response, self._stall_seconds).rest()

    async def look_up(
        self, url: str, headers: dict[str, str], body: safe_json.JsonObject | None = None
    ) -> Any:
        """The JSON at `url`, or None if there is none. Raises `ModelError` if asking later might help.

        A `body` is posted. It gives the provider work, which may take `stall_seconds`.
        """
        timeout = aiohttp.ClientTimeout(total=self._stall_seconds if body else LOOKUP_SECONDS)
        try:
            async with await self.send(
                url, headers, orjson.dumps(body) if body else None, timeout
            ) as response:
                if response.status in _NOT_OFFERED:
                    return None
                if not response.ok:
                    raise classify(response.status, None)
                return safe_json.loads(await _Body(response, self._stall_seconds).rest())
        except safe_json.BadJson:
            return None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _unreachable(reason_of(error)) from None

    async def send(
        self, url: str, headers: dict[str, str], body: bytes | None, limits: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        """One request, by the rules on proxies and certificates, whatever its status. No redirect is followed."""
        proxy = self._proxy_for(url)
        needs_tls = any(each.lower().startswith("https:") for each in (url, proxy or ""))
        data: bytes | AsyncIterator[bytes] | None = body
        if body and len(body) > LONG_BYTES:  # aiohttp would copy it whole, on the event loop
            data, headers = _in_slices(body), headers | {"Content-Length": str(len(body))}
        return await self._http.request(
            "GET" if body is None else "POST",
            url,
            data=data,
            headers=headers,
            allow_redirects=False,
            proxy=proxy,
            ssl=await self._tls_context() if needs_tls else True,
            timeout=limits,
        )

    async def _tls_context(self) -> ssl.SSLContext:
        if self._tls is None:
            try:
                self._tls = await asyncio.to_thread(outbound.tls_context)
            except OSError as error:
                raise _unreachable(
                    f"the certificates in SSL_CERT_FILE cannot be read: {error.strerror}"
                ) from None
        return self._tls

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.SocketTimeoutError:
            raise _silent(self._stall_seconds) from None
        except TimeoutError:
            raise stalled(f"its answer took more than {MAX_CALL_SECONDS} seconds") from None
        except aiohttp.ClientError:
            raise ModelError(Fault.CUT_OFF, "the connection broke before the answer was finished") from None


class _Body:
    """The chunks of a reply, within the limits on its size and on keep-alives."""

    def __init__(self, response: aiohttp.ClientResponse, stall_seconds: float) -> None:
        self.watch = StallWatch(stall_seconds)
        self._content = response.content
        self._received = 0

    async def next(self) -> bytes:
        """Empty at the end."""
        self.watch.check()
        chunk = await self._content.readany()
        self._received += len(chunk)
        if self._received > MAX_REPLY_BYTES:
            raise ModelError(Fault.CUT_OFF, f"its answer is longer than {MAX_REPLY_BYTES >> 20} MiB")
        return chunk

    async def rest(self) -> bytes:
        chunks = []
        while chunk := await self.next():
            chunks.append(chunk)
            if not chunk.isspace():
                self.watch.saw_content()
        return b"".join(chunks)


class _Answer:
    """A model's reply, read in short steps and within the limits on an answer."""

    def __init__(self, response: aiohttp.ClientResponse, stall_seconds: float) -> None:
        self.watch = StallWatch(stall_seconds)
        self._content = response.content
        self._bytes = self._containers = 0
        self._seconds = self._seconds_at_pause = 0.0

    async def next(self) -> bytes:
        """Empty at the end."""
        self.watch.check()
        chunk = await self._content.read(_CHUNK_BYTES)
        self._bytes += len(chunk)
        self._containers += containers_in(chunk)
        if self._bytes > MAX_REPLY_BYTES:
            raise AnswerTooLong(f"{MAX_REPLY_BYTES >> 20} MiB of frames")
        if self._containers > MAX_REPLY_CONTAINERS:
            raise AnswerTooLong(f"{MAX_REPLY_CONTAINERS:,} objects and lists")
        if len(chunk) == _CHUNK_BYTES:
            await asyncio.sleep(0)
        return chunk

    async def deliver(self, frames: list[Any], reader: StreamReader) -> bool:
        """Returns whether the stream said that it is done."""
        for frame in frames:
            if frame is DONE:
                return True
            if self._seconds > MAX_READING_SECONDS:
                raise AnswerTooLong(f"{MAX_READING_SECONDS} seconds of processor time")
            if self._seconds > self._seconds_at_pause + _SLICE_SECONDS:
                self._seconds_at_pause = self._seconds
                await asyncio.sleep(_SLICE_SECONDS)  # a real pause, since threads cannot run beside us either
            if isinstance(frame, dict):
                began = time.thread_time()
                reader.read(frame)
                self._seconds += time.thread_time() - began
        return False

    async def let_finish(self) -> None:
        """A connection is reused only if its reply was read to the end, which is worth a short wait."""
        if not self._content.is_eof():
            with contextlib.suppress(TimeoutError, aiohttp.ClientError):
                async with asyncio.timeout(0.05):
                    await self._content.wait_eof()


async def _in_slices(body: bytes) -> AsyncIterator[bytes]:
    for piece in slices(body):
        yield piece
        await asyncio.sleep(0)


async def _read_stream(body: _Answer, reader: StreamReader, first: bytes = b"") -> bool:
    splitter = FrameReader()
    chunk = first or await body.next()
    while chunk:
        frames = splitter.feed(chunk)
        body.watch.saw_frames(frames)
        if await body.deliver(frames, reader):
            await body.let_finish()
            return True
        chunk = await body.next()
    return await body.deliver(splitter.end(), reader)


async def _read_whole(body: _Answer, reader: StreamReader) -> bool:
    """Read a reply that claims to be JSON. Some servers ignore `stream`, and some stream under this type."""
    chunk = await body.next()
    while chunk.isspace():
        chunk = await body.next()
    if chunk.lstrip().startswith((b":", b"data:", b"event:")):
        return await _read_stream(body, reader, chunk)
    chunks, size = [], FrameSize()
    while chunk:
        chunks.append(chunk)
        if limit := size.add(chunk):
            raise too_large(limit, chunks)
        if not chunk.isspace():
            body.watch.saw_content()
        chunk = await body.next()
    try:
        whole = safe_json.loads(b"".join(chunks))
    except safe_json.BadJson:
        splitter = FrameReader()
        for chunk in [*chunks, b"\n"]:
            if await body.deliver(splitter.feed(chunk), reader):
                return True
            await asyncio.sleep(0)
        return False
    await body.deliver([whole], reader)
    return True


async def _error_body(response: aiohttp.ClientResponse, seconds: float) -> Any:
    body = b""
    with contextlib.suppress(aiohttp.ClientError, TimeoutError):
        async with asyncio.timeout(seconds):
            while len(body) < _MAX_ERROR_BYTES and (chunk := await response.content.readany()):
                body += chunk
    try:
        return safe_json.loads(body)
    except safe_json.BadJson:
        return body.decode(errors="replace")


def _usable_proxy(url: str) -> str | None:
    """No message names the proxy's URL, which may hold a password."""
    proxy = outbound.proxy_for(url)
    if proxy is None:
        return None
    with contextlib.suppress(ValueError):
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return proxy
    raise _unreachable("its proxy is no HTTP proxy: name one in HTTPS_PROXY or HTTP_PROXY, or set NO_PROXY")


def reason_of(error: Exception) -> str:
    match error:
        case aiohttp.ClientHttpProxyError():
            return f"its proxy answered HTTP {error.status}"
        case aiohttp.ClientConnectorCertificateError(
            certificate_error=ssl.SSLCertVerificationError() as cause
        ):
            return f"the certificate of {error.host} is not trusted: {cause}; {outbound.UNTRUSTED_ADVICE}"
        case _:
            return _CREDENTIALS.sub("//", str(error))


def _unreachable(reason: str) -> NotAccepted:
    return NotAccepted(ModelError(Fault.UNAVAILABLE, f"it cannot be reached ({reason})"))


def _silent(seconds: float) -> ModelError:
    return stalled(f"it sent nothing for {seconds:g} seconds")
