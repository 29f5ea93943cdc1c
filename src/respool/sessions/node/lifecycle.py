"""Starting and stopping."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from respool.config import Settings
from respool.history.runs import INTERRUPTED
from respool.models.client import Models
from respool.models.embedded import EmbeddedModels
from respool.models.router import Router
from respool.sessions.core.contexts import ContextCache
from respool.sessions.manage.search import keep_indexed
from respool.sessions.node.cluster import ClusterMember
from respool.sessions.node.node import Runtime
from respool.sessions.node.recovery import recover
from respool.sessions.retention.background import finish_deletions, keep_clean
from respool.sessions.runs.scheduler import Scheduler
from respool.store.db.database import Database, SharedDatabase
from respool.tools.mcp import McpServers
from respool.workspace.snapshots import Snapshots

_DRAIN_POLL_SECONDS = 0.05


@asynccontextmanager
async def open_runtime(
    settings: Settings, db: Database, router: Router, embedded: EmbeddedModels, *, runs: bool = True
) -> AsyncIterator[Runtime]:
    """Without `runs`, as for a single command, nothing that is queued or waiting goes on."""
    async with AsyncExitStack() as stack:
        stack.push_async_callback(db.finish_writing)
        models = Models(settings, router, embedded)
        stack.push_async_callback(models.close)
        runtime = Runtime(
            settings, db, models, ContextCache(db), Snapshots(db, settings), McpServers(settings)
        )
        runtime.scheduler = Scheduler(runtime)
        if not runs:
            runtime.scheduler.close()
        db.listen(runtime.feeds.notify)
        stack.push_async_callback(runtime.snapshots.close)
        stack.push_async_callback(runtime.mcp.close)
        stack.push_async_callback(runtime.processes.close)
        stack.push_async_callback(runtime.drivers.close)
        stack.push_async_callback(runtime.chores.close)
        stack.push_async_callback(_interrupt_all, runtime)
        if not isinstance(db, SharedDatabase):
            await recover(runtime)
        elif runs:
            await ClusterMember(runtime, db).start()
        runtime.chores.start(keep_indexed(runtime))
        if runs:
            runtime.chores.start(keep_clean(runtime))
        else:
            stack.push_async_callback(finish_deletions, runtime)
        yield runtime


async def drain(runtime: Runtime) -> None:
    """Start no more runs, give those at work a while to finish, then interrupt them."""
    runtime.scheduler.close()
    with suppress(TimeoutError):
        async with asyncio.timeout(runtime.settings.drain_seconds):
            while any(not (live.is_settled or live.journal.is_parked) for live in runtime.live.values()):  # noqa: ASYNC110
                await asyncio.sleep(_DRAIN_POLL_SECONDS)
    await _interrupt_all(runtime)
    runtime.feeds.close()


async def _interrupt_all(runtime: Runtime) -> None:
    """A run that waits for an approval loses nothing by a restart, so it is left as it is."""
    runtime.scheduler.close()
    ending = list(runtime.live.values())
    for live in ending:
        if live.journal.is_parked:
            live.suspend()
        else:
            live.stop(INTERRUPTED)
    for live in ending:
        await live.settled()
