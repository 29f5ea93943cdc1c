"""MCP over a child's pipes or over streamable HTTP."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter
from pydantic import ValidationError

from respool import outbound, safe_json
from respool.config.tools import McpServerSettings
from respool.errors import SetupError
from respool.processes.tree import ProcessTree
from respool.text import clean
from respool.tools.mcp.credentials import REQUEST_REFUSED, Headers, configured_headers, secret

MAX_MESSAGE_BYTES = 64 * 2**20
_STDERR_BYTES = 4096

Streams = tuple[MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]]


@asynccontextmanager
async def over_stdio(
    settings: McpServerSettings, environment: Mapping[str, str], on_lost: Callable[[str], None]
) -> AsyncIterator[Streams]:
    """Start a server and talk over its pipes. The SDK's transport would leave it running if we were killed."""
    child = _ServerProcess(await _start(settings, environment))
    to_client, from_child = anyio.create_memory_object_stream[SessionMessage | Exception]()
    to_child, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def receive() -> None:
        with to_client, suppress(anyio.BrokenResourceError):
            on_lost(await child.receive(to_client))

    pumps = [asyncio.create_task(work) for work in (receive(), child.send(from_client), child.watch())]
    with to_client, from_child, to_child, from_client:
        try:
            yield from_child, to_child
        finally:
            for pump in pumps:
                pump.cancel()
            await child.end()


async def _start(settings: McpServerSettings, environment: Mapping[str, str]) -> ProcessTree:
    secrets = {name: secret(variable) for name, variable in settings.secret_env.items()}
    try:
        return await ProcessTree.spawn(
            [*(settings.command or ()), *settings.args],
            cwd=settings.cwd,
            env={**environment, **settings.env, **secrets},
            stdin=True,
            merge_stderr=False,
            line_limit=MAX_MESSAGE_BYTES,
        )
    except OSError as error:
        raise SetupError(f"it cannot be started: {error.filename}: {error.strerror}") from None


class _ServerProcess:
    """The process of a server that speaks over pipes."""

    def __init__(self, tree: ProcessTree) -> None:
        self._tree = tree
        self._stderr = b""

    async def receive(self, client: MemoryObjectSendStream[SessionMessage | Exception]) -> str:
        """Pass on its messages until there can be no more, and say why."""
        try:
            while line := await self._tree.stdout.readline():
                # Many servers print a banner or a log where only messages belong.
                with suppress(safe_json.BadJson, ValidationError):
                    message = jsonrpc_message_adapter.validate_python(safe_json.loads(line), by_name=False)
                    await client.send(SessionMessage(message))
        except ValueError:
            return f"it sent a message of more than {MAX_MESSAGE_BYTES // 2**20} MiB"
        await self.end()
        last_words = clean(self._stderr.decode(errors="replace")).strip()
        return f"it exited with code {await self._tree.wait()}" + (f": {last_words}" if last_words else "")

    async def send(self, client: MemoryObjectReceiveStream[SessionMessage]) -> None:
        stdin = self._tree.stdin
        async for each in client:
            if not stdin.is_closing():
                stdin.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                with suppress(ConnectionError):  # `receive` reports why.
                    await stdin.drain()

    async def watch(self) -> None:
        await asyncio.gather(self._keep_stderr(), self._end_with_command())

    async def end(self) -> None:
        """Close its input, which is a server's cue to leave in good order, and then end it."""
        self._tree.stdin.close()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._tree.wait(), 1)
        finally:
            await self._tree.end()

    async def _keep_stderr(self) -> None:
        while data := await self._tree.stderr.read(MAX_MESSAGE_BYTES):
            self._stderr = (self._stderr + data)[-_STDERR_BYTES:]

    async def _end_with_command(self) -> None:
        """End its descendants when it dies: they could hold its output open."""
        await self._tree.wait()
        await self._tree.end()


@asynccontextmanager
async def over_http(
    url: str, settings: McpServerSettings, given: Headers | None, on_lost: Callable[[str], None]
) -> AsyncIterator[Any]:
    """The headers that a request has `given` take the place of all that the settings name."""

    async def notice_refusal(response: httpx2.Response) -> None:
        # The SDK's error would not name the status.
        if response.status_code == 401:
            on_lost("it answered HTTP 401; check `token_env`" if given is None else REQUEST_REFUSED)

    headers = configured_headers(settings) if given is None else given
    timeout = httpx2.Timeout(settings.start_seconds, read=None)
    hooks = {"response": [notice_refusal]}

    def new_client() -> httpx2.AsyncClient:
        """Blocks while it reads the root certificates."""
        return httpx2.AsyncClient(
            headers=headers, timeout=timeout, event_hooks=hooks, **outbound.httpx_options(url)
        )

    async with (
        await asyncio.to_thread(new_client) as client,
        streamable_http_client(
            url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams
