"""The database as the rest of Respool sees it: transactions that run off the event loop."""

import asyncio
import queue
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from respool.errors import SetupError
from respool.store import sqlite
from respool.store.migrate import bundled_scripts, migrate
from respool.store.reserve import Reserve
from respool.store.transaction import Transaction
from respool.store.writer import Writer

T = TypeVar("T")

READERS = 4


class Database:
    def __init__(self, path: Path) -> None:
        try:
            writing = _open_migrated(path)
        except sqlite3.Error as error:
            raise SetupError(
                f"Cannot open {path}: {error}. Check that the folder is writable and the disk has room, "
                "or use another --data folder."
            ) from error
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
        except sqlite3.OperationalError as error:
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
