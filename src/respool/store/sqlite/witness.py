"""The witness: a small file beside the database, which says how many commits that must hold.

It is written after a commit is durable, and never synced. So it may lag behind the database, but cannot be ahead.
"""

import os
import sqlite3
import struct
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from respool import durability
from respool.store.sqlite import maintenance

_RECORD = struct.Struct(">qqqQ")


@dataclass(frozen=True, slots=True)
class Generation:
    """A database's random name, and its count of commits."""

    store: int
    number: int


@dataclass(frozen=True, slots=True)
class Record:
    """What a witness says: the last commit and its time. `is_copy` if the file is not the one that we wrote."""

    generation: Generation
    at_ns: int
    is_copy: bool


def path_of(database: Path) -> Path:
    return database.with_name("generation")


def read(database: Path) -> Record | None:
    """None if there is no witness, or if a loss of power or a full disk has left it incomplete."""
    file = path_of(database)
    try:
        content = file.read_bytes()
    except FileNotFoundError:
        return None
    body = content[: _RECORD.size]
    if len(body) < _RECORD.size or content != _with_checksum(body):
        return None
    store, number, at_ns, inode = _RECORD.unpack(body)
    return Record(Generation(store, number), at_ns, is_copy=inode != file.stat().st_ino)


def forget(database: Path) -> None:
    """Remove the witness for good: if it came back after a loss of power, it would speak of other data."""
    try:
        path_of(database).unlink()
    except FileNotFoundError:
        return
    folder = os.open(database.parent, os.O_RDONLY)
    try:
        durability.sync(folder)
    finally:
        os.close(folder)


def generation_of(connection: sqlite3.Connection) -> Generation | None:
    """None for a database in a format that has no count."""
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'generation'").fetchall():
        return None
    rows = connection.execute("SELECT store, number FROM generation").fetchall()
    return Generation(*rows[0]) if rows else None


class Witness:
    """Commits on the writer's connection, and counts each commit in the database and then in the file."""

    def __init__(self, database: Path, connection: sqlite3.Connection, known: Generation | None) -> None:
        """`known` is the database's generation if the file already speaks of it. Otherwise it gets a new name."""
        self._connection = connection
        self._handle: int | None = None
        self._changes = 0
        self._store, self._number = (known.store, known.number) if known else (_random_name(), 0)
        # On a full disk, a server without a witness is more use than none. The next start tries again.
        with suppress(OSError, sqlite3.OperationalError):
            if known or self._save_name():
                self._handle = os.open(path_of(database), os.O_WRONLY | os.O_CREAT, 0o600)
                self._inode = os.fstat(self._handle).st_ino
        # A known database may show a commit that a killed server never synced, so its count waits for the next.
        if not known:
            self._write()

    def begin(self) -> None:
        self._connection.execute("BEGIN IMMEDIATE")
        self._changes = self._connection.total_changes

    def commit(self) -> None:
        # A transaction that changes nothing does not wait for the disk, and counting it would make it wait.
        has_changed = self._connection.total_changes != self._changes
        if has_changed:
            self._connection.execute("UPDATE generation SET number = ?", [self._number + 1])
        self._connection.execute("COMMIT")
        if has_changed:
            self._number += 1
            self._write()

    def close(self) -> None:
        if self._handle is not None:
            os.close(self._handle)
            self._handle = None

    def _save_name(self) -> bool:
        """Whether the name has reached the main file. A database that lost it with its log would pass for another."""
        self._connection.execute("UPDATE generation SET store = ?, number = 0", [self._store])
        return maintenance.empty_log(self._connection)

    def _write(self) -> None:
        if self._handle is not None:
            body = _RECORD.pack(self._store, self._number, time.time_ns(), self._inode)
            with suppress(OSError):  # the commit stands, and a witness may lag
                os.pwrite(self._handle, _with_checksum(body), 0)


def _random_name() -> int:
    return int.from_bytes(os.urandom(8), signed=True)


def _with_checksum(body: bytes) -> bytes:
    return body + zlib.crc32(body).to_bytes(4)
