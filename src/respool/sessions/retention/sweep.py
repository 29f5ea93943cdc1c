"""Removes all that nothing reaches, and gives its space back. It can be cut off anywhere, and begun again."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from respool.sessions.core.contexts import ContextCache
from respool.sessions.core.locks import folders_overlap
from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable
from respool.store.db.transaction import Transaction
from respool.store.gc import files, history, references
from respool.store.search import index
from respool.store.tables import budgets, chats, deliveries, idempotency, leases, pairings, snapshots
from respool.store.tables.files import remove_expired
from respool.tasks import Bell

log = logging.getLogger(__name__)

_SESSIONS_A_STEP = 20
_PAUSE_SECONDS = 0.25


class Sweeper:
    """Sweeps the store. Losing its state loses nothing: what is left to do is in the database.

    `has_leftovers` means that a sweep is owed: something was deleted, or the last one could not finish.
    """

    def __init__(self, db: Database, contexts: ContextCache) -> None:
        self.bell = Bell()
        self.has_leftovers = False
        self._db = db
        self._contexts = contexts
        self._one_at_a_time = asyncio.Lock()

    @property
    def is_busy(self) -> bool:
        return self._one_at_a_time.locked()

    def soon(self) -> None:
        self.has_leftovers = True
        self.bell.ring()

    @asynccontextmanager
    async def exclusively(self) -> AsyncIterator[None]:
        """One clean-up at a time, on this node and among all. The claim ends with the node's lease too."""
        db = self._db
        async with self._one_at_a_time:
            while db.node and not await db.write(leases.begin_cleaning):  # noqa: ASYNC110
                await asyncio.sleep(_PAUSE_SECONDS)
            try:
                yield
            finally:
                if db.node:
                    with suppress(StorageUnavailable):  # this node's next clean-up releases it
                        await db.write(leases.end_cleaning)

    async def sweep_if_owed(self) -> None:
        if self.has_leftovers:
            async with self.exclusively():
                await self.sweep()

    async def sweep(self) -> bool:
        """Returns whether the space was given back. Until it is, the log may hold deleted text."""
        db = self._db
        self.has_leftovers = True
        deleted = await db.read(history.erasable)
        await _empty_sessions(db, deleted)
        await self._remove_entries()
        are_some_in_use = await _remove_snapshots(db)
        await db.erase(remove_expired)
        await files.remove_all_blobs(db, await db.read(files.unheld_blobs))
        await db.erase(idempotency.expire)
        if undelivered := await db.erase(_expire_chats):
            log.warning("%d answers were dropped, since no bridge came for them in 30 days.", undelivered)
        while await db.erase(index.purge_step):
            pass
        if not await db.shrink():
            return False
        if deleted:
            await db.erase(partial(history.mark_erased, session_ids=deleted))
            await db.shrink()
        self.has_leftovers = are_some_in_use or bool(await db.read(history.erasable))
        return True

    async def _remove_entries(self) -> None:
        has_more = True
        while has_more:
            removed, has_more = await self._db.erase(history.remove_loose)
            self._contexts.forget(removed)


def _expire_chats(tx: Transaction) -> int:
    """Returns how many deliveries went."""
    budgets.remove_unused(tx)
    pairings.expire(tx)
    chats.expire(tx)
    return deliveries.expire(tx)


async def _empty_sessions(db: Database, session_ids: list[int]) -> None:
    def step(tx: Transaction, some: Sequence[int]) -> Sequence[int]:
        """Returns those that are left. A large session ends the step."""
        for position, session_id in enumerate(some):
            if history.empty_session(tx, session_id):
                return some[position:]
        return []

    for some in _batches(session_ids, _SESSIONS_A_STEP):
        while some:
            some = await db.erase(partial(step, some=some))


async def _remove_snapshots(db: Database) -> bool:
    """Returns whether some had to be left for later."""
    droppable, removable = await db.read(lambda tx: files.needless_spans(tx, folders_overlap))
    for some in _batches(droppable):
        await db.erase(partial(files.drop_spans, span_ids=some))
    for some in _batches(removable):
        await db.erase(partial(references.remove, table="spans", ids=some))
    await db.erase(snapshots.release_abandoned_holds)
    unused, are_some_in_use = await db.read(files.unused_snapshots)
    for some in _batches(unused):
        await db.erase(partial(files.remove_snapshots, ids=some))
    return are_some_in_use


def _batches(ids: list[int], size: int = history.STEP_ROWS) -> Iterator[Sequence[int]]:
    return (ids[start : start + size] for start in range(0, len(ids), size))
