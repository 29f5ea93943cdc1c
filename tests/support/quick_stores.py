"""Makes the stores that a test opens in its own process cheap. A server in another process takes no shortcut."""

import os
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

from respool.store.sqlite import database

_connect = database.connect


@contextmanager
def quick_stores():
    """A new store begins as a copy of one that was migrated, sets little space aside, and waits for no disk."""
    migrated = _migrated()

    def connect(path, *, writer):
        if writer and path.exists() and not path.stat().st_size:
            path.write_bytes(migrated)
        connection = _connect(path, writer=writer)
        connection.execute("PRAGMA synchronous = OFF")
        return connection

    with (
        mock.patch.multiple(database, connect=connect, RESERVE_BYTES=4096),
        mock.patch.object(os, "fsync", lambda fd: None),
    ):
        yield


@cache
def _migrated():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "respool.db")
        database.SqliteDatabase(path).close()
        return path.read_bytes()
