"""Starting and stopping a node."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from respool.config import Settings
from respool.history.keys import OPERATOR
from respool.history.runs import INTERRUPTED
from respool.models.client import Models
from respool.models.embedded import EmbeddedModels
from respool.models.router import Router
from respool.sessions.manage.relocate import identify_folders
from respool.sessions.manage.search import keep_indexed
from respool.sessions.node.cluster import ClusterMember
from respool.sessions.node.node import Node
from respool.sessions.node.recovery import recover
from respool.sessions.responses.background import BackgroundTurn
from respool.sessions.responses.resume import NewListener, Resumer
from respool.sessions.retention.background import CleanupSchedule
from respool.store.db.database import Database, SharedDatabase
from respool.store.tables import bridges, budget_holds

_DRAIN_POLL_SECONDS = 0.05


@asynccontextmanager
async def open_node(
    settings: Settings,
    db: Database,
    router: Router,
    embedded: EmbeddedModels,
    new_listener: NewListener,
    *,
    runs: bool = True,
    is_temporary: bool = False,
) -> AsyncIterator[Node]:
    """Without `runs`, as for a single command, nothing that is queued, waiting or handed over goes on.

    It `is_temporary` if a command started it in the background.
    """
    async with AsyncExitStack() as stack:
        stack.push_async_callback(db.finish_writing)
        models = Models(settings, router, embedded)
        stack.push_async_callback(models.close)
        node, own_db = Node(settings, db, models), db.acting_for(OPERATOR)
        if not runs:
            node.scheduler.close()
        for part in (
            node.workspaces.snapshots,
            node.builtin.mcp,
            node.sandboxes,
            node.processes,
            node.external.pool,
            node.tasks,
        ):
            stack.push_async_callback(part.close)
        stack.push_async_callback(_interrupt_all, node)
        if await own_db.read(budget_holds.any_abandoned):
            await own_db.write(budget_holds.release_abandoned, is_vital=True)
        if await own_db.read(bridges.any_abandoned):
            await own_db.write(bridges.release_abandoned, is_vital=True)
        await node.webhooks.start(node.tasks, is_temporary=is_temporary or not runs, sends=runs)
        resumer = Resumer(node.responder, node.sealing, new_listener)
        if not isinstance(own_db, SharedDatabase):
            await recover(own_db, node, resumer)
        elif runs:
            await ClusterMember(own_db, node, resumer).start()
        if runs and not is_temporary:  # a temporary server may lack the operator's config, roots and secrets
            node.schedules.timer.start()
            stack.push_async_callback(node.schedules.timer.close)
        if runs:
            node.tasks.start(keep_indexed(own_db))
            node.tasks.start(keep_clean(node))
            node.tasks.start(identify_folders(own_db))
        else:  # a single command has no background to leave its deletions to
            stack.push_async_callback(node.sweeper.sweep_if_owed)
        yield node


async def keep_clean(node: Node) -> None:
    await CleanupSchedule(node.cleaner, node.settings.retention).run()


async def drain(node: Node) -> None:
    """Start no more runs, give those at work a while to finish, then interrupt them.

    A background response finishes only its model call or tool, and is handed over to the next server.
    """
    node.scheduler.close()
    await node.schedules.timer.close()
    for live in node.live:
        if isinstance(live.turn, BackgroundTurn):
            live.turn.leave_soon()
    with suppress(TimeoutError):
        async with asyncio.timeout(node.settings.drain_seconds):
            while node.live.are_at_work:  # noqa: ASYNC110
                await asyncio.sleep(_DRAIN_POLL_SECONDS)
    await _interrupt_all(node)
    node.feeds.close()


async def _interrupt_all(node: Node) -> None:
    """A run that waits for an approval loses nothing by a restart, so it is left as it is."""
    node.scheduler.close()
    ending = list(node.live)
    for live in ending:
        if live.turn.is_parked:
            live.suspend()
        else:
            live.stop(INTERRUPTED)
    for live in ending:
        await live.settled()
