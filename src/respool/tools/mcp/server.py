"""One MCP server, which is connected again when it is needed after a loss, and its tools."""

import asyncio
import time
from dataclasses import dataclass, field

import httpx2
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from respool import safe_json
from respool.config import Settings
from respool.safe_json import JsonObject
from respool.text import abridge, clean
from respool.tools.base import Effect, OutcomeUnknown, Output, ToolError
from respool.tools.mcp.connection import Connection, reason
from respool.tools.mcp.names import tool_name
from respool.tools.mcp.results import parts_of
from respool.tools.mcp.secrets import redacted

_PATIENCE_SECONDS = 5  # how long a run waits for a server that has failed before


@dataclass(frozen=True, slots=True)
class McpTool:
    """A tool that an MCP server offers."""

    name: str
    description: str
    parameters: JsonObject
    remote_name: str
    _host: "McpServer" = field(repr=False)
    # A server's hint that a tool only reads is its own claim, so it does not spare the approval.
    effect: Effect = "execute"

    @property
    def server(self) -> str:
        return self._host.name

    async def run(self, arguments: JsonObject, output: Output) -> None:
        await self._host.call(self.remote_name, arguments, output)


class McpServer:
    """Lists and calls one server's tools, and connects again after a loss."""

    def __init__(self, name: str, settings: Settings) -> None:
        self.name = name
        self._settings = settings
        self._own = settings.mcp[name]
        self._connection = Connection(name, settings, None)
        self._is_closed = False

    @property
    def problem(self) -> str | None:
        return self._connection.problem

    async def tools(self) -> list[McpTool]:
        connection = self._current()
        if not connection.problem:
            await connection.settled()
        elif not connection.tools and connection.starts_at <= time.monotonic():
            await connection.settled(_PATIENCE_SECONDS)
        return [self._tool(listed) for listed in connection.tools]

    async def call(self, tool: str, arguments: JsonObject, output: Output) -> None:
        connection = self._current()
        if connection.starts_at < time.monotonic() + _PATIENCE_SECONDS:
            await connection.settled()
        if connection.client is None:
            raise self._not_run(connection)
        result = await self._send(connection, connection.client, tool, arguments)
        text, images = await asyncio.to_thread(parts_of, result)
        output.write(redacted(text, self._own))
        for image in images:
            output.attach(image)
        if result.is_error:
            raise ToolError("The tool reported an error.")

    async def close(self) -> None:
        self._is_closed = True
        await self._connection.close()

    def _current(self) -> Connection:
        if self._connection.is_lost and not self._is_closed:
            self._connection = Connection(self.name, self._settings, self._connection)
        return self._connection

    def _tool(self, listed: types.Tool) -> McpTool:
        # Some providers refuse a schema that lacks these two.
        schema = {"type": "object", "properties": {}} | safe_json.cleaned(listed.input_schema)
        description = clean(listed.description or listed.title or listed.name)
        return McpTool(tool_name(self.name, listed.name), description, schema, listed.name, self)

    async def _send(
        self, connection: Connection, client: Client, tool: str, arguments: JsonObject
    ) -> types.CallToolResult:
        try:
            async with asyncio.timeout(self._own.call_seconds):
                return await client.call_tool(tool, arguments)
        except TimeoutError:
            raise self._unknown(f"it did not answer within {self._own.call_seconds:g} s") from None
        except SessionNotFoundError:
            connection.lose("it has forgotten our session, and the next call starts a new one")
            raise self._not_run(connection) from None
        except ConnectionClosedError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                connection.lose(reason(error))
                raise self._not_run(connection) from None
            raise self._unknown(connection.problem or reason(error)) from None
        except MCPError as error:
            said = self._fit(connection.problem or reason(error))
            raise ToolError(f"The MCP server {self.name} answered with an error: {said}") from None
        except (ValidationError, RuntimeError) as error:
            raise self._unknown(f"its answer cannot be used: {reason(error)}") from None

    def _not_run(self, connection: Connection) -> ToolError:
        why = connection.problem or "we are shutting down"
        return ToolError(f"The call did not run. The MCP server {self.name} is not available: {why}")

    def _unknown(self, why: str) -> OutcomeUnknown:
        return OutcomeUnknown(
            "The outcome of this call is unknown: check whether it took effect before you repeat it. "
            f"The MCP server {self.name} failed: {self._fit(why)}"
        )

    def _fit(self, text: str) -> str:
        return abridge(clean(redacted(text, self._own)), 2000)
