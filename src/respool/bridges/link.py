"""A bridge's link to its server, which outlasts that server's restarts."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from respool.bridges.starter import start_apart
from respool.client import ApiError, AsyncClient, Client
from respool.client.calls import LOOPBACK
from respool.client.local import LocalClient
from respool.client.results import Event
from respool.config import Settings
from respool.store.folder import Address, address_in

T = TypeVar("T")

_PAUSE_SECONDS = 0.25
_PATIENCE_SECONDS = 60
# A shared server would take the data folder from an operator's own, if that is only being restarted.
_RESTART_SECONDS = 15


class ServerLink:
    """The server at `url`, or else the one on the data folder, whose address changes with each start."""

    def __init__(self, settings: Settings, url: str | None, config: Path | None) -> None:
        self.is_on_this_machine = not url or urlsplit(url).hostname in LOOPBACK
        self._url, self._config, self._data = url, config, settings.data
        self._token = settings.token.get_secret_value() if settings.token else None
        self._lock = threading.Lock()
        self._client: Client | None = None
        self._address: Address | None = None
        self._lost_at: float | None = None
        self._has_answered = False
        self._roots: set[str] = set()

    def close(self) -> None:
        if self._client:
            self._client.close()

    async def call(self, action: Callable[[Client], T]) -> T:
        """Run `action` in a thread, starting a server if there is none.

        It is repeated if the server goes away meanwhile, so one that makes something needs an idempotency key.
        """
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                result = await asyncio.to_thread(lambda: action(self.connect()))
            except ApiError as error:
                if not (self._has_answered and self._is_outage(error)) or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(_PAUSE_SECONDS)
            else:
                self._has_answered = True
                return result

    async def events(
        self, session_id: str, cursor: int, is_awaited: Callable[[], bool]
    ) -> AsyncGenerator[Event]:
        """A session's events until it is deleted. A lost server is started again only while `is_awaited`."""
        while True:
            try:
                async with aclosing(self._stream(session_id, cursor, is_awaited())) as events:
                    async for event in events:
                        cursor = cursor if event.id is None else event.id
                        yield event
                return
            except ApiError as error:
                if not self._is_outage(error):
                    raise
                if is_awaited():
                    await self.call(lambda client: client.get_session(session_id))  # fails if it stays away
            await asyncio.sleep(_PAUSE_SECONDS)

    async def grant(self, folder: str) -> None:
        """Let sessions work in `folder`, now and after a restart. At a URL, the operator chooses the roots."""
        if not self._url:
            await self.call(lambda client: _grant(client, folder))
            self._roots = self._roots | {folder}

    @property
    def is_shared(self) -> bool:
        """Whether a command started the server, so that no operator has chosen its roots."""
        return bool(self._address and self._address.exits_when_idle)

    async def _stream(self, session_id: str, cursor: int, may_start: bool) -> AsyncGenerator[Event]:
        url = (await asyncio.to_thread(self.connect, may_start=may_start)).url
        token, reconnects = (self._address.secret, 1) if self._address else (self._token, 5)
        async with AsyncClient(url, token) as client:
            events = client.events(session_id, after=cursor, reconnects=reconnects, progress=True)
            async with aclosing(events):
                async for event in events:
                    yield event

    def connect(self, *, may_start: bool = True) -> Client:
        """The client for the server of the moment. It blocks."""
        with self._lock:
            if self._url:
                self._client = self._client or Client(self._url, self._token, retries=0)
                return self._client
            address = address_in(self._data) or self._start(may_start)
            self._lost_at = None
            if self._client is None or address != self._address:
                # The old one is not closed, since another thread may still be using it.
                self._address, self._client = address, LocalClient(address.url, address.secret, retries=0)
                for folder in self._roots:
                    with suppress(ApiError):  # the folder may be gone, and what needs it will say so
                        _grant(self._client, folder)
            return self._client

    def _start(self, may_start: bool) -> Address:
        self._lost_at = self._lost_at or time.monotonic()
        is_recent = time.monotonic() - self._lost_at < _RESTART_SECONDS
        may_return = self._address is not None and not self.is_shared and is_recent
        if may_start and not may_return:
            start_apart(self._data, self._config)
        if address := address_in(self._data):
            return address
        raise ApiError(f"No server is running on {self._data}.", code="connection_failed")

    def _is_outage(self, error: ApiError) -> bool:
        """A data folder's secret dies with its server, so there a 401 means that another has its port."""
        if error.code == "storage_unavailable":
            return False
        is_replaced = error.status == 401 and not self._url
        return is_replaced or error.code == "connection_failed" or error.status in (502, 503, 504)


def _grant(client: Client, folder: str) -> None:
    client.request("POST", "/api/roots", json={"path": folder})
