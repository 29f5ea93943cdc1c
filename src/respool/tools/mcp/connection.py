"""One life of a connection to a server. The SDK must be entered and left by one task, which is here."""

import asyncio
import logging
import time
from contextlib import suppress

from mcp import Client, types

from respool import __version__
from respool.config import Settings
from respool.errors import SetupError
from respool.processes.environment import child_environment
from respool.tasks import uninterrupted
from respool.text import abridge
from respool.tools.mcp.credentials import Headers, redacted
from respool.tools.mcp.transports import over_http, over_stdio

logger = logging.getLogger(__name__)

_MAX_PAGES = 100
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 60.0
_STEADY_SECONDS = 60  # A connection that lasted this long starts the back-off afresh.
_CLOSING_SECONDS = 7


class McpConnection:
    """One connection to an MCP server. It takes over the `previous` one's tools, problem and back-off."""

    def __init__(
        self, name: str, settings: Settings, given: Headers | None, previous: "McpConnection | None"
    ) -> None:
        self._name = name
        self._settings = settings
        self._given = given
        self.client: Client | None = None
        self.tools: list[types.Tool] = previous.tools if previous else []
        self.instructions: str = previous.instructions if previous else ""
        self.problem: str | None = previous.problem if previous else None
        self.starts_at: float = previous._retry_at if previous else 0
        self._pause: float = min(previous._pause * 2, _LONGEST_PAUSE) if previous else _FIRST_PAUSE
        self._connected_at: float = 0
        self._retry_at: float = 0
        self._settled = asyncio.Event()
        self._lost = asyncio.Event()
        self._owner: asyncio.Task[None] = asyncio.create_task(
            self._own(previous._owner if previous else None)
        )

    @property
    def is_lost(self) -> bool:
        return self._lost.is_set()

    async def settled(self, seconds: float | None = None) -> None:
        """Wait until it is connected or has failed, or for `seconds`."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._settled.wait(), seconds)

    def lose(self, problem: str | None) -> None:
        """Mark it as lost. The first reason is kept: later ones follow from it."""
        if self.is_lost:
            return
        self.problem = problem and abridge(
            redacted(problem, self._settings.mcp[self._name], self._given), 600
        )
        if self.problem and self._given is None:  # one request's trouble is told to that request
            logger.warning("The MCP server %s is not available: %s", self._name, self.problem)
        if self.client and time.monotonic() - self._connected_at > _STEADY_SECONDS:
            self._pause = _FIRST_PAUSE
        self.client = None
        self._retry_at = time.monotonic() + self._pause
        self._lost.set()
        self._settled.set()

    async def close(self) -> None:
        is_starting = not self._settled.is_set()
        self.lose(None)
        if not is_starting:
            await asyncio.wait([self._owner], timeout=_CLOSING_SECONDS)
        self._owner.cancel()
        await asyncio.wait([self._owner], timeout=_CLOSING_SECONDS)

    async def _own(self, previous: asyncio.Task[None] | None) -> None:
        if previous:
            await uninterrupted(asyncio.wait([previous], timeout=_CLOSING_SECONDS))
        await asyncio.sleep(self.starts_at - time.monotonic())
        seconds = self._settings.mcp[self._name].start_seconds
        try:
            async with asyncio.timeout(seconds) as deadline, self._client() as client:
                tools = await _list_tools(client)
                deadline.reschedule(None)
                self._connected(client, tools)
                await self._lost.wait()
        except TimeoutError:
            self.lose(f"it did not answer within {seconds:g} s")
        except Exception as error:  # noqa: BLE001 - whatever another's server causes is reported as its problem
            self.lose(reason(error))

    def _client(self) -> Client:
        own = self._settings.mcp[self._name]
        if own.url:
            transport = over_http(own.url, own, self._given, self.lose)
        else:
            transport = over_stdio(own, child_environment(self._settings), self.lose)
        return Client(
            transport,
            client_info=types.Implementation(name="respool", version=__version__),
            # A result that breaks its own schema is still the true outcome of the call.
            validate_tool_results=False,
            cache=None,
        )

    def _connected(self, client: Client, tools: list[types.Tool]) -> None:
        if not self.is_lost:
            self.client, self.tools, self.problem = client, tools, None
            self.instructions = client.instructions or ""
            self._connected_at = time.monotonic()
            self._settled.set()


def reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


async def _list_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise SetupError(f"its list of tools has more than {_MAX_PAGES} pages")
