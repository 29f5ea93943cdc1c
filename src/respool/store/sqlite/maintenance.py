"""Maintenance of SQLite's files: size, free pages, the write-ahead log, integrity checks and backups."""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from respool.errors import RespoolError
from respool.history.keys import OPERATOR, Caller
from respool.store.db.database import Footprint
from respool.store.db.transaction import Transaction

T = TypeVar("T")

# For every connection, since the last one to close writes the log into the database.
# On macOS a plain `fsync` leaves a commit in the drive's cache. Other systems ignore the last two.
DURABLE_PRAGMAS = ("synchronous = FULL", "fullfsync = ON", "checkpoint_fullfsync = ON")

# Moving pages writes them to the log first, and a step has to fit into the reserve of a full disk.
_STEP_PAGES = 128
_WAIT_FOR_READERS_MS = 50
_USUAL_WAIT_MS = 5000
_MAX_FAULTS = 15


def log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def files_of(path: Path) -> list[Path]:
    return [path, log_of(path)]


def footprint(tx: Transaction, path: Path) -> Footprint:
    pages = tx.value("PRAGMA page_count") - tx.value("PRAGMA freelist_count")
    used = pages * tx.value("PRAGMA page_size")
    stored = 0
    for file in files_of(path):
        with suppress(FileNotFoundError):
            stored += file.stat().st_size
    return Footprint(max(stored, used), used)


def give_back_pages(connection: sqlite3.Connection) -> bool:
    """Cut some free pages off the file. Returns whether more are left."""
    before = _free_pages(connection)
    if before:
        # This lets the log start over, and the file shrink, before the step needs room.
        connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        connection.executescript(f"PRAGMA incremental_vacuum({_STEP_PAGES})")
    return 0 < _free_pages(connection) < before


def rebuild(connection: sqlite3.Connection) -> None:
    connection.execute("VACUUM")


def empty_log(connection: sqlite3.Connection) -> bool:
    """False if a reader still needs the log. Writers wait meanwhile, so this does not wait long."""
    connection.execute(f"PRAGMA busy_timeout = {_WAIT_FOR_READERS_MS}")
    try:
        return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
    finally:
        connection.execute(f"PRAGMA busy_timeout = {_USUAL_WAIT_MS}")


def without_overwriting(
    connection: sqlite3.Connection, caller: Caller, work: Callable[[Transaction], T]
) -> T:
    """Overwriting what is deleted takes as much room in the log as it frees. Giving the pages back erases them too."""
    connection.execute("PRAGMA secure_delete = FAST")
    try:
        connection.execute("BEGIN IMMEDIATE")
        result = work(Transaction(connection, caller))
        connection.execute("COMMIT")
        return result
    finally:
        connection.rollback()
        connection.execute("PRAGMA secure_delete = ON")


def faults(tx: Transaction) -> list[str]:
    try:
        tx.run("PRAGMA shrink_memory")  # cached pages would hide what the files have lost
        found = tx.column(f"PRAGMA integrity_check({_MAX_FAULTS})")
    except sqlite3.DatabaseError as error:
        return [str(error)]
    lines = (line for each in found for line in each.splitlines())
    return [line for line in lines if line != "ok" and not line.startswith("***")][:_MAX_FAULTS]


def copy(source: Path, target: Path) -> None:
    """Write one moment of a database, which may be in use, into an empty file. Only what is live is copied."""
    try:
        with closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=rw", uri=True)) as connection:
            for pragma in DURABLE_PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
            connection.execute("VACUUM INTO ?", [str(target.absolute())])
    except sqlite3.Error as error:
        raise RespoolError(f"The database cannot be copied: {error}.", code="backup_failed") from None


def _free_pages(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA freelist_count").fetchall()[0][0])


def read_copy(path: Path, work: Callable[[Transaction], T]) -> T:
    """Run `work` on a backup."""
    with closing(sqlite3.connect(path)) as connection:
        return work(Transaction(connection, OPERATOR))
