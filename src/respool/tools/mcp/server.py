"""One MCP server, which is connected again when it is needed after a loss, and its tools."""

import asyncio
import base64
import json
import time
from contextlib import suppress
from dataclasses import dataclass, field

import httpx2
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from respool import safe_json
from respool.config import Settings
from respool.history.images import image_of
from respool.history.parts import Image
from respool.safe_json import JsonObject
from respool.text import abridge, clean
from respool.tools.base import Effect, OutcomeUnknown, Output, ToolError
from respool.tools.mcp.connection import McpConnection, reason
from respool.tools.mcp.credentials import Headers, redacted
from respool.tools.mcp.instructions import ServedTool, introduced
from respool.tools.mcp.names import tool_name

_PATIENCE_SECONDS = 5  # how long a run waits for a server that has failed before


@dataclass(frozen=True, slots=True)
class RemoteTool(ServedTool):
    """A tool that an MCP server offers."""

    name: str
    description: str
    parameters: JsonObject
    remote_name: str
    host: "McpServer" = field(repr=False)
    # A server's hint that a tool only reads is its own claim, so it does not spare the approval.
    effect: Effect = "execute"

    @property
    def server(self) -> str:
        return self.host.name

    async def run(self, arguments: JsonObject, output: Output) -> None:
        await self.host.call(self.remote_name, arguments, output)


class McpServer:
    """Lists and calls one server's tools, and connects again after a loss.

    With headers that a request has `given`, it serves that request alone.
    """

    def __init__(self, name: str, settings: Settings, given: Headers | None = None) -> None:
        self.name = name
        self._settings = settings
        self._own = settings.mcp[name]
        self._given = given
        self._connection: McpConnection | None = None
        self._is_closed = False

    @property
    def problem(self) -> str | None:
        return self._connection.problem if self._connection else None

    async def tools(self) -> list[RemoteTool]:
        connection = self._current()
        if not connection.problem:
            await connection.settled()
        elif not connection.tools and connection.starts_at <= time.monotonic():
            await connection.settled(_PATIENCE_SECONDS)
        instructions = introduced(self.name, redacted(connection.instructions, self._own, self._given))
        return [self._tool(listed, instructions) for listed in connection.tools]

    async def call(self, tool: str, arguments: JsonObject, output: Output) -> None:
        connection = self._current()
        if connection.starts_at < time.monotonic() + _PATIENCE_SECONDS:
            await connection.settled()
        if connection.client is None:
            raise self._not_run(connection)
        result = await self._send(connection, connection.client, tool, arguments)
        text, images = await asyncio.to_thread(_parts_of, result)
        output.write(redacted(text, self._own, self._given))
        for image in images:
            output.attach(image)
        if result.is_error:
            raise ToolError("The tool reported an error.")

    async def disconnect(self) -> None:
        """End the connection. The next call makes a new one."""
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def close(self) -> None:
        self._is_closed = True
        if self._connection:
            await self._connection.close()

    def _current(self) -> McpConnection:
        if self._connection is None or (self._connection.is_lost and not self._is_closed):
            self._connection = McpConnection(self.name, self._settings, self._given, self._connection)
        return self._connection

    def _tool(self, listed: types.Tool, instructions: str | None) -> RemoteTool:
        # Some providers refuse a schema that lacks these two.
        schema = {"type": "object", "properties": {}} | safe_json.cleaned(listed.input_schema)
        description = clean(
            redacted(listed.description or listed.title or listed.name, self._own, self._given)
        )
        name = tool_name(self.name, listed.name)
        return RemoteTool(name, description, schema, listed.name, self, server_instructions=instructions)

    async def _send(
        self, connection: McpConnection, client: Client, tool: str, arguments: JsonObject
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

    def _not_run(self, connection: McpConnection) -> ToolError:
        why = connection.problem or "we are shutting down"
        return ToolError(f"The call did not run. The MCP server {self.name} is not available: {why}")

    def _unknown(self, why: str) -> OutcomeUnknown:
        return OutcomeUnknown(
            "The outcome of this call is unknown: check whether it took effect before you repeat it. "
            f"The MCP server {self.name} failed: {self._fit(why)}"
        )

    def _fit(self, text: str) -> str:
        return abridge(clean(redacted(text, self._own, self._given)), 2000)


def _parts_of(result: types.CallToolResult) -> tuple[str, list[Image]]:
    """The result of a call, as text and images."""
    parts = [_part(block) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    images = [part for part in parts if isinstance(part, Image)]
    if result.structured_content is not None and not _is_repeated(result.structured_content, texts):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(texts) or ("" if images else "(no output)"), images


def _part(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent(text=text):
            return text
        case types.ImageContent() | types.AudioContent():
            return _binary(block.data, block.mime_type)
        case types.ResourceLink():
            return f"[Resource {block.name}: {block.uri}]"
        case types.EmbeddedResource(resource=resource):
            if isinstance(resource, types.TextResourceContents):
                return f"[Resource {resource.uri}]\n{resource.text}"
            return _binary(resource.blob, resource.mime_type or "application/octet-stream")


def _binary(encoded: str, media_type: str) -> str | Image:
    with suppress(ValueError):
        image = image_of(base64.b64decode(encoded), media_type)
        if image.pixels:
            return image
    return f"[Content of type {media_type}, which cannot be shown]"


def _is_repeated(structured: object, texts: list[str]) -> bool:
    """Whether the texts already hold the structured result, as with most servers. It should cost tokens once."""
    values = [_value(text) for text in texts]
    spellings: list[object] = [*values, *texts, values, texts]
    # The SDKs wrap a result that is not an object.
    return any(structured in (each, {"result": each}) for each in spellings)


def _value(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
