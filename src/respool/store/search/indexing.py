"""Brings the search index up to date. Words are split on a reader's thread, so the writer only inserts."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable
from respool.store.db.transaction import Transaction
from respool.store.search import index
from respool.store.tables import titles

T = TypeVar("T")


async def run_search(db: Database, work: Callable[[Transaction], T]) -> T:
    """Catch up, then read."""
    await catch_up(db)
    return await db.read_slowly(work)


async def catch_up(db: Database) -> bool:
    """Index all that is committed by now. False if the disk refused; a search then reads the rest itself."""
    try:
        indexed_id, newest_id = await db.read(lambda tx: (index.indexed_id(tx), index.newest_id(tx)))
        is_behind = indexed_id < newest_id
        while is_behind:
            is_behind = await _index_batch(db, newest_id)
    except StorageUnavailable:
        return False
    return True


async def follow(db: Database) -> bool:
    """Index whole batches, and leave the rest to the next search. False if the disk refused."""
    try:
        while not db.index_pause.is_on and await db.read(index.is_due):
            if not await _index_batch(db, await db.read(index.newest_id)):
                break
    except StorageUnavailable:
        return False
    return True


async def fold_titles(db: Database) -> bool:
    """Give each older title its folded copy. False if the disk refused; a search then reads those titles itself."""
    try:
        while rows := await db.read(titles.unfolded):
            await db.write(partial(titles.fill_in, rows=rows))
    except StorageUnavailable:
        return False
    return True


async def rebuild(db: Database) -> bool:
    await db.write(index.reset)
    return await catch_up(db)


async def _index_batch(db: Database, through_id: int) -> bool:
    """Returns whether there was one."""
    async with db.indexing:
        batch = await db.read(partial(index.next_batch, through_id=through_id))
        if batch.documents:
            await db.write(partial(index.add, batch=batch))
        return bool(batch.documents)
