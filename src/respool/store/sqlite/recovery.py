"""Replaces a damaged database with a backup, or with the rows that can still be read. The old files are kept."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from respool import durability
from respool.errors import SetupError
from respool.history.keys import OPERATOR
from respool.store.db.errors import DataMissing
from respool.store.db.transaction import Transaction
from respool.store.migrations.migrate import bundled_scripts, migrate
from respool.store.sqlite import losses, witness
from respool.store.sqlite.database import TYPES
from respool.store.sqlite.mending import mend

# A new database has its own, and the search index is made anew from the entries.
_TABLES_TO_COPY = """
SELECT name FROM sqlite_master
WHERE type = 'table' AND name NOT IN ('migrations', 'generation') AND name NOT LIKE 'search%'
ORDER BY name = 'sqlite_sequence'"""


@contextmanager
def draft_for(database: Path) -> Iterator[Path]:
    """An empty file for the new database, which is gone after the block unless `replace` took it."""
    try:
        with tempfile.TemporaryDirectory(prefix=".respool-", dir=database.parent) as folder:
            draft = Path(folder, database.name)
            draft.touch(0o600)
            yield draft
    except (OSError, sqlite3.Error) as error:
        raise SetupError(f"Cannot recover {database}: {error}.") from None


def copy_backup(backup: Path, draft: Path) -> None:
    if not losses.size_of(backup):
        raise SetupError(f"There is no backup in {backup.parent}.")
    try:
        losses.check(backup)
    except DataMissing:
        raise SetupError(f"The backup in {backup.parent} has lost data too. Name another.") from None
    with closing(losses.connect_unchanging(backup)) as connection:
        connection.execute("VACUUM INTO ?", [str(draft)])


def salvage(database: Path, draft: Path) -> None:
    """Fill `draft` with each table's rows up to the first that cannot be read, less those that need lost ones."""
    if not losses.size_of(database):
        return
    with_log = not losses.is_backup(database)
    # Half a log would undo what a checkpoint has already put into the file.
    with_log = with_log and _commits(database, with_log=True) >= _commits(database, with_log=False)
    with closing(_connect(database, with_log=with_log)) as old, closing(sqlite3.connect(draft)) as new:
        formats = [number for (number,) in _readable(old, "SELECT format FROM migrations")]
        if not formats:
            return
        scripts = bundled_scripts()
        if max(formats) > len(scripts):
            raise SetupError("A newer Respool wrote this data. Upgrade Respool, then try again.")
        new.execute("PRAGMA auto_vacuum = INCREMENTAL")
        new.execute("BEGIN")
        tx = Transaction(new, OPERATOR)
        migrate(tx, scripts[: max(formats)], TYPES)
        for (table,) in new.execute(_TABLES_TO_COPY).fetchall():
            _copy_rows(old, new, table)
        migrate(tx, scripts, TYPES)
        mend(tx)
        new.commit()


def contents(draft: Path) -> tuple[int, int]:
    """How many sessions and entries a draft has."""
    if not losses.size_of(draft):
        return 0, 0
    counts = "SELECT (SELECT COUNT(*) FROM sessions), (SELECT COUNT(*) FROM entries)"
    with closing(losses.connect_unchanging(draft)) as connection:
        [(sessions, entries)] = connection.execute(counts)
    return sessions, entries


def replace(database: Path, draft: Path, aside: Path) -> bool:
    """Move the old files to `aside`, and put the draft in their place. False if there were none."""
    files = [database.with_name(database.name + suffix) for suffix in ("", "-wal", "-shm", "-journal")]
    old = [file for file in files if file.exists()]
    if old:
        try:
            aside.mkdir(mode=0o700, parents=True)
        except OSError as error:
            raise SetupError(
                f"Cannot make {aside}: {error.strerror}. Name a new folder with --aside."
            ) from None
    _sync(draft)
    for file in old:
        _sync(Path(shutil.move(file, aside)))
    draft.replace(database)
    # Last, so that a recovery that is cut off leaves a folder that is still refused.
    witness.forget(database)
    return bool(old)


def _connect(database: Path, *, with_log: bool) -> sqlite3.Connection:
    connection = losses.connect_unchanging(database, with_log=with_log)
    connection.execute("PRAGMA writable_schema = ON")  # or SQLite reads nothing of a file that is cut short
    return connection


def _commits(database: Path, *, with_log: bool) -> int:
    with closing(_connect(database, with_log=with_log)) as connection:
        return max(
            (int(number) for (number,) in _readable(connection, "SELECT number FROM generation")), default=0
        )


def _copy_rows(old: sqlite3.Connection, new: sqlite3.Connection, table: str) -> None:
    columns = [name for _, name, *_ in new.execute(f"PRAGMA table_info({table})")]
    rows = _readable(old, f"SELECT {', '.join(columns)} FROM {table} NOT INDEXED")
    # Where a migration has put a row, the old one takes its place.
    first = next(rows, None)
    if first is not None:
        new.execute(f"DELETE FROM {table}")
        insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(columns))})"
        new.executemany(insert, chain([first], rows))


def _readable(connection: sqlite3.Connection, query: str) -> Iterator[Any]:
    """A query's rows, until it meets damage. A fault of the disk is raised, since that may pass."""
    try:
        yield from connection.execute(query)
    except sqlite3.DatabaseError as error:
        # A plain error is a table whose definition was lost, or text that is no longer UTF-8.
        is_plain = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) == sqlite3.SQLITE_ERROR
        if not (is_plain or losses.is_damage(error)):
            raise


def _sync(file: Path) -> None:
    with file.open("rb") as opened:
        durability.sync(opened.fileno())
