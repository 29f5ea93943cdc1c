"""Starting and stopping: what a crash left behind is settled before any new work begins."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from respool.config import Settings
from respool.history.runs import Ending, Status
from respool.history.usage import Charge
from respool.models.client import Models
from respool.models.embedded import EmbeddedModels
from respool.models.router import Router
from respool.sessions.contexts import Contexts
from respool.sessions.runtime import Runtime
from respool.store import ledger, runs, sessions
from respool.store.database import Database
from respool.store.transaction import Transaction

INTERRUPTED = Ending(Status.INTERRUPTED, "server_stopped", "The server stopped before this run had finished.")


@asynccontextmanager
async def open_runtime(
    settings: Settings, db: Database, router: Router, embedded: EmbeddedModels
) -> AsyncIterator[Runtime]:
    async with AsyncExitStack() as stack:
        models = Models(settings, router, embedded)
        stack.push_async_callback(models.close)
        await db.write(_recover)
        runtime = Runtime(settings, db, models, Contexts(db))
        stack.push_async_callback(_interrupt_all, runtime)
        yield runtime


async def drain(runtime: Runtime) -> None:
    """Give the runs in progress a while to finish, then interrupt them."""
    with suppress(TimeoutError):
        async with asyncio.timeout(runtime.settings.drain_seconds):
            await _all_settled(runtime)
    await _interrupt_all(runtime)


async def _interrupt_all(runtime: Runtime) -> None:
    for live in runtime.live.values():
        live.stop(INTERRUPTED)
    await _all_settled(runtime)


async def _all_settled(runtime: Runtime) -> None:
    for live in list(runtime.live.values()):
        await live.settled()


def _recover(tx: Transaction) -> None:
    for run in runs.unfinished(tx):
        # Its model call was under way, and what that used was never reported.
        ledger.record(tx, [Charge(run.model)], run.session_id, run.id)
        runs.finish(tx, run, run.end_id, INTERRUPTED)
        sessions.advance(tx, run.session_id, run.id, sessions.get(tx, run.session_id).head_id, release=True)
