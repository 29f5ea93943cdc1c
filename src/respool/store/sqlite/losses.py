"""Finds out whether a database's files have lost data, before SQLite may write to them.

SQLite takes an empty file for a new database and deletes its log. It takes half a log for a whole one.
The layouts that are read here are those of https://www.sqlite.org/fileformat2.html.
"""

import sqlite3
import struct
from contextlib import closing
from pathlib import Path

from respool.store.db.errors import DataMissing
from respool.store.sqlite import maintenance, witness
from respool.store.sqlite.witness import Generation, Record

_MAGIC = b"SQLite format 3\0"
_WRITE_VERSION_AT = 18
_WITHOUT_LOG = b"\x01"
_LOG_HEADER = struct.Struct(">16x8s8x")  # the salt
_FRAME_HEADER = struct.Struct(">I4x8s8x")  # the page's number, and the salt
# The page that holds this byte is never written.
_LOCK_BYTE = 2**30


def check(path: Path) -> Generation | None:
    """Raise `DataMissing`, or return the database's generation if the witness speaks of this database.

    It changes neither the file nor its log. Hold the folder's lock, and have no connection open:
    closing the file would drop SQLite's own locks.
    """
    record = witness.read(path)
    log = maintenance.log_of(path)
    if not size_of(path):
        if record or size_of(log):
            raise DataMissing(path, f"{path.name} {'is empty' if path.exists() else 'is gone'}")
        return None
    if not record and path.with_name(f"{path.name}-journal").exists():
        return None  # a first start was cut off while it turned the log on, and SQLite rolls that back
    was_restored = is_backup(path)
    if was_restored and size_of(log):
        raise DataMissing(path, f"{path.name} is a backup, and {log.name} is the log of another database")
    found = _inspect(path)
    if was_restored or not (record and found) or found.store != record.generation.store:
        return None
    lost = record.generation.number - found.number
    if lost <= 0:
        return found
    if _was_copied_before(record, log):
        return None
    cause = f"{log.name} is {'cut short or damaged' if size_of(log) else 'gone or empty'}"
    writes = "write" if lost == 1 else f"{lost:,} writes"
    raise DataMissing(path, f"{path.name} lacks its last {writes}, so {cause}, or the file is an older copy")


def is_backup(path: Path) -> bool:
    """Whether the file is a backup that has never been served. Only those are not in WAL mode."""
    with path.open("rb") as file:
        header = file.read(_WRITE_VERSION_AT + 1)
    return header.startswith(_MAGIC) and header[_WRITE_VERSION_AT:] == _WITHOUT_LOG


def connect_unchanging(path: Path, *, with_log: bool = True) -> sqlite3.Connection:
    """A connection that cannot write the log into the file, as others do when they close."""
    mode = "mode=ro" if with_log and size_of(maintenance.log_of(path)) else "immutable=1"
    return sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0)
    is_corrupt = code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    return is_corrupt or code == sqlite3.SQLITE_IOERR_SHORT_READ


def unreadable(path: Path, error: Exception) -> DataMissing:
    return DataMissing(path, f"{path.name} is cut short or damaged ({error})")


def size_of(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def _inspect(path: Path) -> Generation | None:
    try:
        with closing(connect_unchanging(path)) as connection:
            for pragma in maintenance.DURABLE_PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
            [(page_size,)] = connection.execute("PRAGMA page_size")
            [(pages,)] = connection.execute("PRAGMA page_count")
            found = witness.generation_of(connection)
    except sqlite3.DatabaseError as error:
        if is_damage(error):
            raise unreadable(path, error) from None
        raise
    # The file may end early, even within a page, as long as the log has the rest.
    size = size_of(path)
    beyond = set(range(size // page_size + 1, pages + 1)) - {_LOCK_BYTE // page_size + 1}
    if not pages or (beyond and beyond - _logged_pages(maintenance.log_of(path), page_size)):
        raise DataMissing(path, f"{path.name} is cut short, at {size:,} bytes")
    return found


def _logged_pages(log: Path, page_size: int) -> set[int]:
    pages: set[int] = set()
    size, frame_size = size_of(log), _FRAME_HEADER.size + page_size
    if size < _LOG_HEADER.size:
        return pages
    with log.open("rb") as file:
        (salt,) = _LOG_HEADER.unpack(file.read(_LOG_HEADER.size))
        for offset in range(_LOG_HEADER.size, size - frame_size + 1, frame_size):
            file.seek(offset)
            page, frame_salt = _FRAME_HEADER.unpack(file.read(_FRAME_HEADER.size))
            if frame_salt != salt:  # it is left from before the log started over
                break
            pages.add(page)
    return pages


def _was_copied_before(record: Record, log: Path) -> bool:
    """Whether this is a copy of a folder in use, which took the log first and the witness some commits later."""
    return record.is_copy and log.exists() and log.stat().st_mtime_ns < record.at_ns
