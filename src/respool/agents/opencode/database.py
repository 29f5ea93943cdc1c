"""The database of a sandboxed OpenCode. All of this blocks.

The real one has every project's conversations, and accounts that it takes settings from. So the sandbox gets a
database with one conversation, and only conversations of its own workspace are copied back.
"""

import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from respool.agents.external.driver import Launch
from respool.safe_paths import open_real

NAME = "opencode.db"

_WHOLE = ("migration", "data_migration", "account", "account_state", "control_account", "credential")
# A conversation's tables, with what names a row in each. Its log of events is not needed to go on.
_KEYS = {
    "session": "id",
    "message": "id",
    "part": "id",
    "session_message": "id",
    "todo": "session_id || ' ' || position",
}
# These would make the OpenCode outside run, allow, upload or restore something.
_NOT_KEPT = {"commands", "permission", "revert", "share_url", "workspace_id"}
_FAMILY = """WITH RECURSIVE family(id) AS (SELECT ? UNION SELECT s.id FROM source.session s, family f
    WHERE s.parent_id = f.id) SELECT id FROM family"""
_SECONDS = 60


class PrivateDatabase:
    """Holds `session`, with its child agents', and what OpenCode adds."""

    def __init__(self, real: Path, launch: Launch, session: str | None) -> None:
        self._real = real
        self._launch = launch
        self._session = session
        self._stamps: list[tuple[int, int]] = []
        self._known: dict[str, dict[str, int]] = {}

    def bring(self, stand_in: Path) -> None:
        if not self._real.exists():
            self._create()
        with _opened(stand_in / NAME, self._real) as db:
            schema = "SELECT sql FROM source.sqlite_master WHERE sql NOT NULL AND name NOT LIKE 'sqlite%'"
            for (statement,) in db.execute(schema).fetchall():
                db.execute(statement)
            for table in filter(lambda each: _columns(db, "source", each), _WHOLE):
                db.execute(f"INSERT INTO main.{table} SELECT * FROM source.{table}")
            db.execute(f"CREATE TEMP TABLE ours AS {_FAMILY}", [self._session])
            for table in _KEYS:
                db.execute(f"INSERT INTO main.{table} SELECT * FROM source.{table} WHERE {_is_ours(table)}")
            projects = "SELECT project_id FROM main.session"
            db.execute(f"INSERT INTO main.project SELECT * FROM source.project WHERE id IN ({projects})")
            self._known = _versions(db, "main")

    def keep(self, stand_in: Path) -> None:
        """From a copy: SQLite maps a database's index into memory, and cutting that file short would kill us."""
        files = [stand_in / NAME, stand_in / f"{NAME}-wal"]
        stamps = _stamps(files)
        if stamps == self._stamps:
            return
        with tempfile.TemporaryDirectory() as folder:
            for file in files:
                with suppress(FileNotFoundError):
                    _copy(file, Path(folder, file.name))
            if _stamps(files) == stamps:  # otherwise it is still writing, and the next call comes soon
                with _opened(self._real, Path(folder, NAME)) as db:
                    known = self._take_changes(db)
                self._known, self._stamps = known, stamps

    def _take_changes(self, db: sqlite3.Connection) -> dict[str, dict[str, int]]:
        """Only what changed in the sandbox, since the user may have gone on in a terminal."""
        db.execute(
            """CREATE TEMP TABLE ours AS SELECT id FROM source.session s WHERE directory = ?1
            AND NOT EXISTS (SELECT 1 FROM main.session WHERE id = s.id AND directory != ?1)""",
            [str(self._launch.workspace)],
        )
        names = ", ".join(_kept_columns(db, "project"))
        projects = "SELECT project_id FROM source.session WHERE id IN temp.ours"
        db.execute(
            f"INSERT OR IGNORE INTO main.project ({names}) SELECT {names} FROM source.project WHERE id IN ({projects})"
        )
        versions = _versions(db, "source")
        for table, key in _KEYS.items():
            now, before, is_ours = versions[table], self._known[table], _is_ours(table)
            gone = [(row,) for row in before.keys() - now.keys()]
            db.executemany(f"DELETE FROM main.{table} WHERE {key} = ? AND {is_ours}", gone)
            columns = _kept_columns(db, table)
            names, values = ", ".join(columns), ", ".join(f"{each} = excluded.{each}" for each in columns)
            db.executemany(
                f"""INSERT INTO main.{table} ({names}) SELECT {names} FROM source.{table}
                WHERE {key} = ? AND {is_ours} ON CONFLICT DO UPDATE SET {values} WHERE {is_ours}""",
                [(row,) for row, version in now.items() if before.get(row) != version],
            )
        # It has dropped the messages that a revert in its own terminal had only marked.
        reverted = (
            "SELECT id FROM source.session WHERE revert IS NULL AND time_updated = main.session.time_updated"
        )
        db.execute(f"UPDATE main.session SET revert = NULL WHERE id IN temp.ours AND id IN ({reverted})")
        return versions

    def _create(self) -> None:
        """Its tables must come from OpenCode itself, and not out of a sandbox."""
        with suppress(subprocess.TimeoutExpired):  # the missing file is reported next
            subprocess.run(
                [*self._launch.command, "db", "path"],
                cwd="/",
                env=self._launch.environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_SECONDS,
            )
        self._real.stat()


@contextmanager
def _opened(target: Path, source: Path) -> Iterator[sqlite3.Connection]:
    """One transaction on `target`, as `main`. Raises `OSError`."""
    deadline = time.monotonic() + _SECONDS
    try:
        with closing(sqlite3.connect(target.as_uri(), uri=True, isolation_level=None)) as db:
            db.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
            db.execute("PRAGMA trusted_schema = OFF")
            db.execute("ATTACH ? AS source", [f"{source.as_uri()}?mode=ro"])
            db.execute("BEGIN IMMEDIATE")
            yield db
            db.execute("COMMIT")
    except sqlite3.Error as error:
        raise OSError(None, str(error), str(target)) from None


def _is_ours(table: str) -> str:
    return f"{'id' if table == 'session' else 'session_id'} IN temp.ours"


def _versions(db: sqlite3.Connection, schema: str) -> dict[str, dict[str, int]]:
    return {
        table: dict(db.execute(f"SELECT {key}, time_updated FROM {schema}.{table} WHERE {_is_ours(table)}"))
        for table, key in _KEYS.items()
    }


def _columns(db: sqlite3.Connection, schema: str, table: str) -> list[str]:
    return [row[1] for row in db.execute(f"PRAGMA {schema}.table_info({table})")]


def _kept_columns(db: sqlite3.Connection, table: str) -> list[str]:
    """A newer OpenCode may have migrated only the sandbox's database."""
    offered = set(_columns(db, "source", table)) - _NOT_KEPT
    return [f'"{name}"' for name in _columns(db, "main", table) if name in offered]


def _stamps(files: list[Path]) -> list[tuple[int, int]]:
    return [
        (status.st_size, status.st_mtime_ns) for status in (each.stat() for each in files if each.exists())
    ]


def _copy(source: Path, target: Path) -> None:
    descriptor = open_real(source, os.O_RDONLY | os.O_NONBLOCK)
    with os.fdopen(descriptor, "rb") as opened, target.open("wb") as copy:
        shutil.copyfileobj(opened, copy)
