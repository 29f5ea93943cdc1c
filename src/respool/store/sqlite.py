"""Everything that is particular to SQLite."""

import sqlite3
from pathlib import Path

from respool.errors import RespoolError, Unavailable

# AUTOINCREMENT, because caches and clients hold ids: one that was deleted must never name something else.
TYPES = {"id": "INTEGER PRIMARY KEY AUTOINCREMENT", "bytes": "BLOB", "clustered": "WITHOUT ROWID"}

_WRITER_PRAGMAS = (
    "auto_vacuum = INCREMENTAL",  # takes effect only before the first table is made
    "journal_mode = WAL",
    "synchronous = FULL",
    "foreign_keys = ON",
    "secure_delete = ON",  # what is deleted is overwritten
    "journal_size_limit = 8388608",
)
_ENVIRONMENT_FAULTS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
}


class StorageUnavailable(Unavailable):
    """The disk is full or failing. The transaction was not committed."""

    def __init__(self, cause: object) -> None:
        message = f"The data folder cannot be written ({cause}). Free some disk space, then try again."
        super().__init__(message, code="storage_unavailable")


class Damaged(RespoolError):
    def __init__(self, cause: object) -> None:
        message = f"The database is damaged ({cause}). `respool doctor` says where."
        super().__init__(message, code="storage_damaged")


def connect(path: Path, *, writer: bool) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False, cached_statements=256)
    try:
        for pragma in _WRITER_PRAGMAS if writer else ("query_only = ON",):
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def translate(error: Exception) -> Exception:
    """Tell a fault of the disk, which may pass, from a fault of ours."""
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in _ENVIRONMENT_FAULTS:
        return StorageUnavailable(error)
    if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_CORRUPT:
        return Damaged(error)
    return error
