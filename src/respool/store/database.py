"""The database as the rest of Respool sees it: transactions that run off the event loop."""

import asyncio
import queue
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from respool.errors import SetupError
from respool.store import sqlite, upkeep
from respool.store.migrate import bundled_scripts, migrate
from respool.store.reserve import Reserve
from respool.store.transaction import Transaction
from respool.store.writer import Writer

T = TypeVar("T")

READERS = 4

_LOG_TRIES = 10
_LOG_PAUSE_SECONDS = 0.1


class Database:
    def __init__(self, path: Path) -> None:
        try:
            writing = _open_migrated(path)
        except sqlite3.Error as error:
            raise SetupError(
                f"Cannot open {path}: {error}. Check that the folder is writable and the disk has room, "
                "or use another --data folder."
            ) from error
        self._path = path
        self.files = upkeep.files_of(path)
        self._writer = Writer(writing, Reserve(path.parent))
        self._pool = ThreadPoolExecutor(READERS, thread_name_prefix="store-reader")
        # Last in, first out: a quiet server keeps using the one connection whose cache is warm.
        self._readers: queue.LifoQueue[sqlite3.Connection] = queue.LifoQueue()
        for _ in range(READERS):
            self._readers.put(sqlite.connect(path, writer=False))

    def write(self, work: Callable[[Transaction], T], *, is_vital: bool = False) -> asyncio.Future[T]:
        """Run `work` atomically and durably. It may run twice, so it must change nothing but the database.

        Vital work ends or removes something. On a full disk, it may use the space that is kept in reserve.
        """
        return self._writer.submit(work, is_vital)

    def listen(self, on_notice: Callable[[int], None]) -> None:
        """Hear of each session that a commit notified."""
        self._writer.on_notice = on_notice

    def read(self, work: Callable[[Transaction], T]) -> asyncio.Future[T]:
        """Run `work` on one consistent view of what has been committed."""
        return asyncio.get_running_loop().run_in_executor(self._pool, self._read, work)

    async def erase(self, work: Callable[[Transaction], T]) -> T:
        """Write work that deletes, even on a full disk. No file holds what it deleted once `shrink` has succeeded."""
        try:
            return await self.write(work, is_vital=True)
        except sqlite.StorageUnavailable:
            await self._writer.alone(upkeep.empty_log)
            result = await self._writer.alone(lambda connection: upkeep.without_overwriting(connection, work))
            await self.shrink()
            return result

    async def shrink(self) -> bool:
        """Give free space back to the file system, in short steps. False if a long read stands in the way."""
        while await self._writer.alone(upkeep.give_back_pages):
            pass
        for _ in range(_LOG_TRIES):
            if await self._writer.alone(upkeep.empty_log):
                return True
            await asyncio.sleep(_LOG_PAUSE_SECONDS)
        return False

    async def footprint(self) -> upkeep.Footprint:
        return await self.read(lambda tx: upkeep.footprint(tx, self._path))

    async def faults(self) -> list[str]:
        """What is wrong with the database's own structure."""
        return await self.read(upkeep.faults)

    async def copy_to(self, target: Path) -> None:
        await asyncio.to_thread(upkeep.copy, self._path, target)

    def close(self) -> None:
        self._pool.shutdown()
        while not self._readers.empty():
            self._readers.get().close()
        self._writer.close()

    def _read(self, work: Callable[[Transaction], T]) -> T:
        connection = self._readers.get()
        try:
            connection.execute("BEGIN")
            return work(Transaction(connection))
        except sqlite3.DatabaseError as error:
            raise sqlite.translate(error) from None
        finally:
            connection.rollback()
            self._readers.put(connection)


def _open_migrated(path: Path) -> sqlite3.Connection:
    connection = sqlite.connect(path, writer=True)
    try:
        connection.execute("BEGIN IMMEDIATE")
        migrate(Transaction(connection), bundled_scripts(), sqlite.TYPES)
        connection.execute("COMMIT")
    except BaseException:
        connection.close()
        raise
    return connection
