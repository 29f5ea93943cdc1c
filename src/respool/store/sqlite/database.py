"""The SQLite backend: its connections, and what it does on a full disk."""

import asyncio
import os
import queue
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from respool.errors import SetupError
from respool.history.keys import OPERATOR, Caller
from respool.store.db.database import READERS, Database, Footprint
from respool.store.db.errors import Damaged, DatabaseLocked, StorageUnavailable, how_to_recover
from respool.store.db.transaction import Transaction
from respool.store.migrations.migrate import bundled_scripts, migrate
from respool.store.sqlite import losses, maintenance, witness

T = TypeVar("T")

_WAL_TRIES = 10
_WAL_PAUSE_SECONDS = 0.1
# AUTOINCREMENT, because caches and clients hold ids: one that was deleted must never name something else.
TYPES = {"id": "INTEGER PRIMARY KEY AUTOINCREMENT", "bytes": "BLOB", "clustered": "WITHOUT ROWID"}

_WRITER_PRAGMAS = (
    *maintenance.DURABLE_PRAGMAS,
    "auto_vacuum = INCREMENTAL",  # takes effect only before the first table is made
    "journal_mode = WAL",
    "foreign_keys = ON",
    "secure_delete = ON",  # what is deleted is overwritten
    "journal_size_limit = 8388608",
)
_READER_PRAGMAS = (*maintenance.DURABLE_PRAGMAS, "query_only = ON")
_ENVIRONMENT_FAULTS = {
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
}
RESERVE_BYTES = 2 * 2**20
MAX_REBUILT_BYTES = 32 * 10**6


class SqliteDatabase(Database):
    """A database in one file, with one writer and a pool of readers."""

    def __init__(self, path: Path) -> None:
        with opening(path):
            known = losses.check(path)
            if not known:
                witness.forget(path)
            self._write_connection = _open_migrated(path)
        counter = witness.Witness(path, self._write_connection, known)
        super().__init__(_WriteConnection(self._write_connection, counter, _DiskReserve(path.parent)))
        self._path = path
        self.files = maintenance.files_of(path)
        # Last in, first out: a quiet server keeps using the one connection whose cache is warm.
        self._readers: queue.LifoQueue[sqlite3.Connection] = queue.LifoQueue()
        for _ in range(READERS):
            self._readers.put(connect(path, writer=False))

    async def erase(self, work: Callable[[Transaction], T]) -> T:
        """Write work that deletes, even on a full disk. No file holds what it deleted once `shrink` has succeeded."""
        try:
            return await self.write(work, is_vital=True)
        except StorageUnavailable:
            await self._alone(maintenance.empty_log)
            result: T = await self._alone(maintenance.without_overwriting, self.caller, work)
            await self.shrink()
            return result

    async def shrink(self) -> bool:
        """Give free space back to the file system, in short steps. False if a long read stands in the way."""
        while await self._alone(maintenance.give_back_pages):
            pass
        for _ in range(_WAL_TRIES):
            if await self._alone(maintenance.empty_log):
                return True
            await asyncio.sleep(_WAL_PAUSE_SECONDS)
        return False

    async def rebuild(self) -> bool:
        """When SQLite moves a row to another page, it may leave a copy in the unused middle of the first.

        `secure_delete` never reaches that. Writers wait for a rebuild, so only a small database gets one.
        """
        if (await self.footprint()).used > MAX_REBUILT_BYTES:
            return False
        try:
            await self._alone(maintenance.rebuild)
        except StorageUnavailable:
            return False
        return True

    async def footprint(self) -> Footprint:
        return await self.read(lambda tx: maintenance.footprint(tx, self._path))

    async def faults(self) -> list[str]:
        found = [f"Data is missing: {file.name} is gone." for file in self.files if not file.exists()]
        if self._path.exists() and not losses.size_of(self._path):
            found.append(f"Data is missing: {self._path.name} is empty.")
        found += await self.read(maintenance.faults)
        advice = f"If a server is running, stop it. {how_to_recover(self._path.parent)}"
        return [*found, advice] if found else []

    async def copy_to(self, target: Path) -> None:
        await asyncio.to_thread(maintenance.copy, self._path, target)

    def close(self) -> None:
        self._pool.shutdown()
        while not self._readers.empty():  # before the writer, which can then remove the log
            self._readers.get().close()
        super().close()

    def _alone(self, work: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        return self._writer.alone(lambda: work(self._write_connection, *arguments))

    def _read(self, work: Callable[[Transaction], T], caller: Caller) -> T:
        connection = self._readers.get()
        try:
            connection.execute("BEGIN")
            return work(Transaction(connection, caller))
        except sqlite3.DatabaseError as error:
            raise translate(error) from None
        finally:
            connection.rollback()
            self._readers.put(connection)


class _DiskReserve:
    """Disk space set aside, so that runs can still be stopped and sessions deleted when the disk is full.

    It is a file without a name, which the system takes back when the server ends.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: ExitStack | None = None
        self._is_released = False
        with suppress(OSError):  # a server on a nearly full disk is more use than none
            self._take()

    def release(self) -> bool:
        """Give the space to the file system. False if there is none to give."""
        if self._file is None:
            return False
        self._file.close()
        self._file = None
        self._is_released = True
        return True

    def restore(self) -> None:
        """New work has to wait until space that was released can be set aside again."""
        if self._is_released:
            try:
                self._take()
            except OSError as error:
                raise StorageUnavailable(error.strerror) from None

    def _take(self) -> None:
        with ExitStack() as stack:
            file = stack.enter_context(tempfile.TemporaryFile(dir=self._folder))
            file.write(os.urandom(RESERVE_BYTES))  # zeros would take no room where files are compressed
            file.flush()
            self._file = stack.pop_all()
            self._is_released = False


class _WriteConnection:
    """The writer's connection. On a full disk, it lets vital work use the reserve."""

    def __init__(
        self, connection: sqlite3.Connection, counter: witness.Witness, reserve: _DiskReserve
    ) -> None:
        self._connection = connection
        self._counter = counter
        self._reserve = reserve

    def begin(self, caller: Caller, *, is_vital: bool) -> Transaction:
        if not is_vital:
            self._reserve.restore()
        self._counter.begin()
        return Transaction(self._connection, caller)

    def commit(self, tx: Transaction) -> None:
        self._counter.commit()

    def abort(self, error: Exception) -> Exception:
        self._connection.rollback()
        return translate(error)

    def may_retry(self, error: Exception, *, is_vital: bool) -> bool:
        return is_vital and isinstance(error, StorageUnavailable) and self._reserve.release()

    def close(self) -> None:
        self._connection.close()
        self._counter.close()
        self._reserve.release()


def connect(path: Path, *, writer: bool) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False, cached_statements=256)
    try:
        for pragma in _WRITER_PRAGMAS if writer else _READER_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def translate(error: Exception) -> Exception:
    """Tell a fault of the disk, which may pass, from a fault of ours."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_BUSY:
        return DatabaseLocked(error)
    if losses.is_damage(error):
        return Damaged(error)
    if code in _ENVIRONMENT_FAULTS:
        return StorageUnavailable(error)
    return error


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Turns a failure to open the database into advice that fits its cause."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        if losses.is_damage(error):
            raise losses.unreadable(path, error) from None
        reason = error.strerror if isinstance(error, OSError) else error
        raise SetupError(
            f"Cannot open {path}: {reason}. Check that the folder is writable and the disk has room, "
            "or use another --data folder."
        ) from error


def _open_migrated(path: Path) -> sqlite3.Connection:
    # SQLite would make the file readable by all.
    os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
    connection = connect(path, writer=True)
    try:
        connection.execute("BEGIN IMMEDIATE")
        migrate(Transaction(connection, OPERATOR), bundled_scripts(), TYPES)
        connection.execute("COMMIT")
    except BaseException:
        connection.close()
        raise
    return connection
