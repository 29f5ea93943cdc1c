"""One clean-up at a time, on this node and among all."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from respool.sessions.runtime import Runtime
from respool.store import leases
from respool.store.errors import StorageUnavailable

_PAUSE_SECONDS = 0.25


@asynccontextmanager
async def exclusively(runtime: Runtime) -> AsyncIterator[None]:
    """The claim is on the node's lease, so it ends with that too."""
    db = runtime.db
    async with runtime.cleaning.one_at_a_time:
        while db.node and not await db.write(leases.begin_cleaning):  # noqa: ASYNC110
            await asyncio.sleep(_PAUSE_SECONDS)
        try:
            yield
        finally:
            if db.node:
                with suppress(StorageUnavailable):  # this node's next clean-up releases it
                    await db.write(leases.end_cleaning)
