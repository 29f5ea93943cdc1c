"""Removes all that nothing reaches, and gives its space back. It can be cut off anywhere, and begun again."""

from collections.abc import Iterator, Sequence
from functools import partial

from respool.sessions.holds import folders_overlap
from respool.sessions.runtime import Runtime
from respool.store import idempotency, search, snapshots
from respool.store.collecting import files, history, references
from respool.store.database import Database
from respool.store.transaction import Transaction

_SESSIONS_A_STEP = 20


async def sweep(runtime: Runtime) -> bool:
    """Returns whether the space was given back. Until it is, the log may hold deleted text."""
    db, cleaning = runtime.db, runtime.cleaning
    cleaning.has_leftovers = True
    deleted = await db.read(history.erasable)
    await _empty_sessions(db, deleted)
    await _remove_entries(runtime)
    are_some_in_use = await _remove_snapshots(db)
    await _remove_blobs(db)
    await db.erase(idempotency.expire)
    while await db.erase(search.purge_step):
        pass
    if not await db.shrink():
        return False
    if deleted:
        await db.erase(partial(history.mark_erased, session_ids=deleted))
        await db.shrink()
    cleaning.has_leftovers = are_some_in_use or bool(await db.read(history.erasable))
    return True


async def _empty_sessions(db: Database, session_ids: list[int]) -> None:
    def step(tx: Transaction, some: Sequence[int]) -> Sequence[int]:
        """Returns those that are left. A large session ends the step."""
        for index, session_id in enumerate(some):
            if history.empty_session(tx, session_id):
                return some[index:]
        return []

    for some in _batches(session_ids, _SESSIONS_A_STEP):
        while some:
            some = await db.erase(partial(step, some=some))


async def _remove_entries(runtime: Runtime) -> None:
    has_more = True
    while has_more:
        removed, has_more = await runtime.db.erase(history.remove_loose)
        runtime.contexts.forget(removed)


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


async def _remove_blobs(db: Database) -> None:
    waiting = await db.read(files.unheld_blobs)
    while waiting:
        seen, freed = await db.erase(partial(files.remove_blobs, ids=waiting[: -history.STEP_ROWS - 1 : -1]))
        waiting[-seen:] = freed


def _batches(ids: list[int], size: int = history.STEP_ROWS) -> Iterator[Sequence[int]]:
    return (ids[start : start + size] for start in range(0, len(ids), size))
