"""Reading another program's SQLite database, which may be in use, without changing it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from respool.safe_json import JsonObject
from respool.text import clean
from respool.transcripts.source import Source, Unreadable


class ForeignDatabase:
    """Another program's database. Rows come as dicts, so a column that an older version lacks is merely missing."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.tables = {
            row["name"] for row in self.rows("SELECT name FROM sqlite_master WHERE type = 'table'")
        }

    def rows(self, sql: str, *values: object) -> Iterator[JsonObject]:
        cursor = self._connection.execute(sql, values)
        names = [column[0] for column in cursor.description]
        return (dict(zip(names, row, strict=True)) for row in cursor)

    def rows_if_any(self, table: str, condition: str = "TRUE", *values: object) -> Iterator[JsonObject]:
        if table in self.tables:
            return self.rows(f"SELECT * FROM {table} WHERE {condition}", *values)
        return iter(())


def has_tables(source: Source, *names: str) -> bool:
    if not source.start.startswith(b"SQLite format 3\0"):
        return False
    with opened(source.path) as database:
        return database.tables.issuperset(names)


@contextmanager
def opened(path: Path) -> Iterator[ForeignDatabase]:
    # Even a reader would leave a log and its index behind, where there were none.
    mode = "mode=ro" if Path(f"{path.resolve()}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as connection:
            connection.text_factory = lambda data: clean(data.decode(errors="replace"))
            connection.execute("PRAGMA trusted_schema = OFF")
            connection.execute("BEGIN")
            yield ForeignDatabase(connection)
    except sqlite3.Error as error:
        raise Unreadable(f"the database cannot be read: {error}") from None
