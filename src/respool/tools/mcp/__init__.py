"""The tools of the MCP servers in the settings. The `mcp` package is imported when one is first needed."""

import asyncio
import importlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

from respool.config import Settings
from respool.tasks import BackgroundTasks, uninterrupted
from respool.tools.mcp.credentials import Headers

if TYPE_CHECKING:
    from respool.tools.mcp.server import McpServer, RemoteTool


class McpServers:
    """The configured MCP servers, each connected when its tools are first wanted."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._servers: dict[str, McpServer] = {}
        self._is_closed = False
        self._releases = BackgroundTasks()

    @property
    def problems(self) -> dict[str, str]:
        """The servers that could not be reached or were lost, and why."""
        return {name: server.problem for name, server in self._servers.items() if server.problem}

    async def tools(self, names: Iterable[str] | None = None) -> "list[RemoteTool]":
        """The tools of the named servers, or of all, sorted by name. A server that is down keeps its tools."""
        configured = self._settings.mcp.keys()
        wanted = configured if names is None else configured & set(names)
        if wanted and not self._servers:
            await _import_sdk()
        if self._is_closed:
            return []
        lists = await asyncio.gather(*(self._server(name).tools() for name in sorted(wanted)))
        by_name = {tool.name: tool for tools in lists for tool in tools}
        return [by_name[name] for name in sorted(by_name)]

    async def private_tools(self, name: str, given: Headers) -> "tuple[list[RemoteTool], str | None]":
        """The tools that a server offers to a request with its own headers, and the server's problem, if any.

        They share nothing with any other request. Their first call connects them, and `release` ends that.
        """
        await _import_sdk()
        from respool.tools.mcp.server import McpServer

        server = McpServer(name, self._settings, given)
        try:
            return sorted(await server.tools(), key=lambda tool: tool.name), server.problem
        finally:
            await uninterrupted(server.disconnect())  # the request may yet be refused, and never run

    def release(self, private: "Iterable[RemoteTool]") -> None:
        """End the connections of tools from `private_tools`. Nobody has to wait for that."""

        async def close(server: "McpServer") -> None:
            await uninterrupted(server.close())

        for server in {tool.host for tool in private}:
            self._releases.start(close(server))

    async def close(self) -> None:
        self._is_closed = True
        await asyncio.gather(self._releases.close(), *(server.close() for server in self._servers.values()))

    def _server(self, name: str) -> "McpServer":
        from respool.tools.mcp.server import McpServer

        if name not in self._servers:
            self._servers[name] = McpServer(name, self._settings)
        return self._servers[name]


async def _import_sdk() -> None:
    await asyncio.to_thread(importlib.import_module, "respool.tools.mcp.server")
