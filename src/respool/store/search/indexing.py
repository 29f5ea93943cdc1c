"""Brings the search index up to date. Words are split on a reader's thread, so the writer only inserts."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

from respool.store.db.database import Database
from respool.store.db.errors import StorageUnavailable
from respool.store.db.transaction import Transaction
from respool.store.search import index

T = TypeVar("T")

SEARCHES_AT_ONCE = 2

# Without a lock, every waiting search would split the same batch.
_indexing: WeakKeyDictionary[Database, asyncio.Lock] = WeakKeyDictionary()
_searching: WeakKeyDictionary[Database, asyncio.Semaphore] = WeakKeyDictionary()


async def run_search(db: Database, work: Callable[[Transaction], T]) -> T:
    """Catch up, then read. Searches can be slow, so they queue, and leave a reader free for turns."""
    await catch_up(db)
    async with _searching.setdefault(db, asyncio.Semaphore(SEARCHES_AT_ONCE)):
        return await db.read(work)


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


async def rebuild(db: Database) -> bool:
    await db.write(index.reset)
    return await catch_up(db)


async def _index_batch(db: Database, through_id: int) -> bool:
    """Returns whether there was one."""
    async with _indexing.setdefault(db, asyncio.Lock()):
        batch = await db.read(partial(index.next_batch, through_id=through_id))
        if batch.documents:
            await db.write(partial(index.add, batch=batch))
        return bool(batch.documents)
