"""The bridge's way to its server. It waits out an outage of any length, so that no message is given up."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import TypeVar

from respool.client import ApiError, AsyncClient, Client
from respool.client.results import Event

T = TypeVar("T")

# Gives the server's URL and the bridge's key as they are now. It is asked before every call, so it must be quick.
# While there is no server it raises an `ApiError` with the code `connection_failed`.
Connection = Callable[[], Awaitable[tuple[str, str]]]

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 2.0


class Server:
    """Every action may be repeated from its start, so one that makes something needs an idempotency key."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._is_away = False
        # A client for each address so far. An old one may still be in use.
        self._clients: dict[tuple[str, str], AsyncClient] = {}

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    async def call(self, action: Callable[[AsyncClient], Awaitable[T]], *, is_long: bool = False) -> T:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                result = await (self.call_apart if is_long else self._call_shared)(action)
            except ApiError as error:
                if not is_outage(error):
                    raise
                if not self._is_away:
                    log.warning("%s The bridge waits for the server.", error.message)
                self._is_away = True
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
            else:
                self._is_away = False
                return result

    async def call_apart(self, action: Callable[[AsyncClient], Awaitable[T]]) -> T:
        """Try once, on a connection of its own: calls that wait long would use up the shared pool."""
        async with AsyncClient(*await self._connection(), retries=0) as client:
            return await action(client)

    async def call_in_thread(self, action: Callable[[Client], T]) -> T:
        """For what the terminal shares with us, which blocks."""

        def blocking(url: str, token: str) -> T:
            with Client(url, token, retries=0) as client:
                return action(client)

        async def in_thread(_: AsyncClient) -> T:
            return await asyncio.to_thread(blocking, *await self._connection())

        return await self.call(in_thread)

    async def follow(self, session_id: str, cursor: int, take: Callable[[Event], None]) -> None:
        """Pass on a session's events until it is deleted."""

        async def read(client: AsyncClient) -> None:
            nonlocal cursor
            events = client.events(session_id, after=cursor, reconnects=0, progress=True)
            async with aclosing(events):
                async for event in events:
                    cursor = cursor if event.id is None else event.id
                    take(event)

        await self.call(read, is_long=True)

    async def _call_shared(self, action: Callable[[AsyncClient], Awaitable[T]]) -> T:
        address = await self._connection()
        if address not in self._clients:
            self._clients[address] = AsyncClient(*address, retries=0)
        return await action(self._clients[address])


def is_key_refused(error: ApiError) -> bool:
    """It ends the bridge, and is no reason to give up a message or an answer."""
    return error.status == 401 or error.code == "invalid_api_key"


def is_outage(error: ApiError) -> bool:
    """Whether the server is away, or too busy for now. A 502 of its own is a model's or an agent's fault."""
    is_from_a_proxy = error.code == "unexpected_reply" and error.status in (502, 504)
    is_busy = error.code in ("overloaded", "too_many_runs", "rate_limit_exceeded")
    return error.code == "connection_failed" or error.status == 503 or is_from_a_proxy or is_busy
