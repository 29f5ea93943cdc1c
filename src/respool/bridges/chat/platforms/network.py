"""How the platforms connect. Slack and Discord push their events over a socket, and drop them while none is open."""

import asyncio
import logging
import re
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urlsplit

import aiohttp

from respool import outbound
from respool.bridges.chat.platform import (
    Message,
    PlatformError,
    RateLimited,
    Receiver,
    TokenRefused,
    Unreachable,
)
from respool.tasks import BackgroundTasks

NETWORK_ERRORS = (aiohttp.ClientError, OSError)  # a TimeoutError is an OSError

_FIRST_DELAY = 0.1
_LONGEST_DELAY = 120  # Discord resets a token that starts more than 1,000 sessions in a day
_URL = re.compile(r"(\w+://)(?:[^/\s]*@)?([^/?\s'\"]+)[^\s'\"]*")

log = logging.getLogger(__name__)


class Arrivals:
    """One connection's messages on their way to the receiver: in order, and behind those that were missed."""

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._turn = asyncio.Lock()
        self._is_caught_up = False

    async def catch_up(self) -> None:
        async with self._turn:
            self._is_caught_up = False
            await self._receiver.connected()
            self._is_caught_up = True

    async def pass_on(self, read: Callable[[], Awaitable[Message | None]]) -> None:
        """`read` may ask the platform for a name or a channel, and no later message overtakes it meanwhile."""
        async with self._turn:
            if not self._is_caught_up:
                raise Unreachable("A message is put off until those before it have been fetched.")
            message = await read()
        if message:
            await self._receiver.receive(message)


async def stay_connected(name: str, connect: Callable[[BackgroundTasks], Awaitable[None]]) -> None:
    """Call `connect` again whenever it ends, until the token is refused. Failures in a row wait ever longer.

    The tasks that it starts outlast its connection.
    """
    delay, tasks = _FIRST_DELAY, BackgroundTasks()
    try:
        while True:
            started = time.monotonic()
            try:
                await connect(tasks)
                delay = _FIRST_DELAY
            except TokenRefused:
                raise
            except PlatformError as error:
                log.warning("Connecting to %s again. %s", name, error)
                has_lasted = time.monotonic() - started > _LONGEST_DELAY
                delay = _FIRST_DELAY if has_lasted else min(2 * delay, _LONGEST_DELAY)
                if isinstance(error, RateLimited):
                    delay = max(delay, error.seconds)
            await asyncio.sleep(delay)
    finally:
        await tasks.close()


async def connector() -> aiohttp.TCPConnector:
    try:
        return aiohttp.TCPConnector(ssl=await asyncio.to_thread(outbound.tls_context))
    except OSError as error:
        raise Unreachable(f"SSL_CERT_FILE cannot be read: {error.strerror}.") from None


def proxy_for(url: str) -> str | None:
    """A socket takes the proxy of its handshake. No message names the proxy, which may hold a password."""
    proxy = outbound.proxy_for(re.sub("^ws", "http", url))
    if proxy is None:
        return None
    with suppress(ValueError):
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return proxy
    raise Unreachable("The proxy is no HTTP proxy: name one in HTTPS_PROXY, or set NO_PROXY.")


def unreachable(name: str, error: Exception) -> Unreachable:
    """Of a URL only the host is shown: a proxy's holds a password, and a socket's a ticket."""
    reason = _URL.sub(r"\1\2", str(error)) or type(error).__name__
    if isinstance(error, ssl.CertificateError):
        reason += f"; {outbound.UNTRUSTED_ADVICE}"
    return Unreachable(f"{name} cannot be reached: {reason}")
