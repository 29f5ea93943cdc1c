"""The transaction that every query takes, and the little that it needs of a driver."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, Protocol, TypeVar

from respool.history.keys import Caller

T = TypeVar("T")
Row = tuple[Any, ...]
# The types of event that each webhook wants, by its name.
Subscriptions = Mapping[str, frozenset[str]]

_ROWS_AT_ONCE = 200


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> list[Any]: ...


class Connection(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any], /) -> Cursor: ...


class Transaction:
    """One transaction, for one caller. A key's lookups find only what that key owns: see `owns`.

    `node` and `lease_id` are this server's, where several share the database.
    """

    dialect = "sqlite"
    node: str | None = None
    lease_id: int | None = None
    subscriptions: Subscriptions = {}  # only a write has them

    def __init__(self, connection: Connection, caller: Caller) -> None:
        self._connection = connection
        self.caller = caller
        self.notices: set[int] = set()
        self.woken_webhooks: set[str] = set()

    def owns(self, table: str) -> str:
        """A condition on the rows of a table that has owners. Its second half lets their partial indexes answer."""
        owner_id = self.caller.owner_id
        if owner_id is None:
            return "TRUE"
        return f"{table}.owner_id = {owner_id:d} AND {table}.owner_id != 0"

    def broadcast(self, **message: object) -> None:
        """Tell the other nodes, if there are any, once this is committed."""

    def notify(self, session_id: int) -> None:
        """Wake whoever waits on a session, once this is committed."""
        self.notices.add(session_id)

    def hint(self, index: str) -> str:
        """Behind a table's name, for where SQLite would choose a worse index."""
        return f"INDEXED BY {index}"

    def run(self, sql: str, *values: object) -> int:
        """Run a statement, and return how many rows it changed."""
        return self._connection.execute(sql, values).rowcount

    def rows(self, sql: str, *values: object) -> list[Row]:
        return self._connection.execute(sql, values).fetchall()

    def row(self, sql: str, *values: object) -> Row | None:
        rows = self.rows(sql, *values)
        return rows[0] if rows else None

    def find(self, make: Callable[..., T], sql: str, *values: object) -> T | None:
        """Call `make` with the columns of the first row, if there is one."""
        rows = self.rows(sql, *values)
        return make(*rows[0]) if rows else None

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *values)]

    def value(self, sql: str, *values: object) -> Any:
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def insert(self, table: str, **columns: object) -> int:
        """Add a row, and return its id."""
        # RETURNING would have SQLite open a temporary table, which costs as much as the insert.
        cursor: Any = self._connection.execute(insert_sql(table, *columns), tuple(columns.values()))
        return int(cursor.lastrowid)

    def insert_all(self, table: str, rows: Sequence[Row], on_conflict: str = "") -> None:
        """Add rows, many to a statement: after each statement, the writer must wait for the interpreter's lock."""
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            places = ", ".join([f"({marks(len(some[0]))})"] * len(some))
            self.run(f"INSERT INTO {table} VALUES {places} {on_conflict}", *chain.from_iterable(some))

    def update(self, table: str, row_id: int, **columns: object) -> None:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        self.run(f"UPDATE {table} SET {assignments} WHERE id = ?", *columns.values(), row_id)


@lru_cache(maxsize=256)
def insert_sql(table: str, *columns: str) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks(len(columns))})"


def marks(count: int) -> str:
    return ", ".join("?" * count)
