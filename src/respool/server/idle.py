"""Notices that a server which a command started in the background is no longer needed."""

import asyncio
import time

from starlette.types import ASGIApp, Receive, Scope, Send

from respool.sessions.node.node import Node
from respool.store.folder import DataFolder

_POLL_SECONDS = 0.25


class IdleWatch:
    """The server is in use while it has a request, a run at work or a visiting command."""

    def __init__(self, app: ASGIApp, node: Node, folder: DataFolder) -> None:
        self._app = app
        self._node = node
        self._folder = folder
        self._requests = 0
        self._last_used = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._requests += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._requests -= 1
            self._last_used = time.monotonic()

    async def unused_for(self, seconds: float) -> None:
        """Returns with the address withdrawn, so no command can find a server that is about to exit."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with self._folder.without_visitors() as is_alone:
                has_work = self._node.live.are_at_work or self._node.sweeper.is_busy
                if self._requests or has_work or not is_alone:
                    self._last_used = time.monotonic()
                elif time.monotonic() - self._last_used >= seconds:
                    return self._folder.withdraw()
