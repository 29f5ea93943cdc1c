"""Notices that a server which a command started in the background is no longer needed."""

import asyncio
import time

from starlette.types import ASGIApp, Receive, Scope, Send

from respool.sessions.node.node import Runtime
from respool.store.folder import DataFolder

_POLL_SECONDS = 0.25


class IdleWatch:
    """The server is in use while it has a request, a run at work or a visiting command."""

    def __init__(self, app: ASGIApp, runtime: Runtime, folder: DataFolder) -> None:
        self._app = app
        self._runtime = runtime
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
                if self._requests or self._has_work() or not is_alone:
                    self._last_used = time.monotonic()
                elif time.monotonic() - self._last_used >= seconds:
                    return self._folder.withdraw()

    def _has_work(self) -> bool:
        """A run that waits for an approval is still there for the next server."""
        at_work = (not (live.is_settled or live.journal.is_parked) for live in self._runtime.live.values())
        return any(at_work) or self._runtime.cleaning.one_at_a_time.locked()
