"""A real MCP server, over stdio or, given a listening socket's descriptor, over HTTP."""

import asyncio
import base64
import os
import subprocess
import sys
from pathlib import Path

import uvicorn
from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("test", instructions=os.environ.get("INSTRUCTIONS"), log_level="CRITICAL")


def note(path, word):
    with Path(path).open("a") as file:
        file.write(f"{word}\n")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="files/list.all")
def oddly_named() -> str:
    return "odd"


@server.tool()
def repeat(text: str, times: int) -> str:
    return text * times


@server.tool()
def report(image: str) -> types.CallToolResult:
    content = [
        types.TextContent(text="Here it is."),
        types.ImageContent(data=image, mime_type="image/png"),
        types.AudioContent(data=base64.b64encode(b"RIFF").decode(), mime_type="audio/wav"),
    ]
    return types.CallToolResult(content=content, structured_content={"rows": 3})


@server.tool()
def fail() -> str:
    raise ToolError("no such city")


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers.get(name, "unset")


@server.tool()
def pids() -> str:
    """Its own, and that of a child which holds its output open."""
    return f"{os.getpid()} {subprocess.Popen(['sleep', '300']).pid}"


@server.tool()
def crash(log: str) -> str:
    note(log, "ran")
    os._exit(7)


@server.tool()
async def hang(log: str) -> str:
    note(log, "started")
    try:
        return await asyncio.sleep(300, "late")
    finally:
        note(log, "cancelled")


def guarded(app):
    async def check(scope, receive, send):
        if scope["type"] == "http" and (b"authorization", b"Bearer dummy-token") not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, send)

    return check


if len(sys.argv) > 1:
    uvicorn.run(guarded(server.streamable_http_app()), fd=int(sys.argv[1]), log_level="critical")
else:
    print("A banner that is not JSON", flush=True)
    server.run()
