"""MCP over streamable HTTP."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

from respool.config.tools import McpServerSettings
from respool.errors import SetupError
from respool.tools.mcp.secrets import secret
from respool.tools.mcp.stdio import MAX_MESSAGE_BYTES


@asynccontextmanager
async def over_http(
    url: str, settings: McpServerSettings, on_lost: Callable[[str], None]
) -> AsyncIterator[Any]:
    async def notice_refusal(response: httpx2.Response) -> None:
        # The SDK's error would not name the status.
        if response.status_code == 401:
            on_lost("it answered HTTP 401; check `token_env`")

    timeout = httpx2.Timeout(settings.start_seconds, read=None)
    hooks = {"response": [notice_refusal]}
    async with (
        httpx2.AsyncClient(headers=_headers(settings), timeout=timeout, event_hooks=hooks) as client,
        streamable_http_client(
            url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


def _headers(settings: McpServerSettings) -> dict[str, str]:
    headers = settings.headers | {name: secret(variable) for name, variable in settings.header_env.items()}
    if settings.token_env:
        headers["Authorization"] = f"Bearer {secret(settings.token_env)}"
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise SetupError(f"the header {name} must be one line of ASCII")
    return headers
