"""Copies a SQLite store into an empty PostgreSQL one, in one transaction."""

import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg

from respool.errors import SetupError
from respool.history.keys import OPERATOR
from respool.store.db.transaction import Transaction
from respool.store.postgres.dialect import TAKE_LOCK, PostgresConnection, PostgresTransaction
from respool.store.postgres.lease import upgrade
from respool.store.sqlite import database

# Others refer to these by constraint, so they go first.
_FIRST = ("blobs", "entries", "sessions", "inbox")
# The search index is made anew from the entries.
_LEFT_OUT = ("migrations", "leases", "search", "search_state")


def move(source: Path, url: str, node: str) -> dict[str, int]:
    """Returns the rows of each table. The source is brought to the current format, and otherwise only read."""
    database.SqliteDatabase(source).close()
    with closing(database.connect(source, writer=False)) as old, closing(PostgresConnection(url)) as new:
        try:
            new.begin(f"BEGIN; {TAKE_LOCK}")
            tx = PostgresTransaction(new, OPERATOR, node, None)
            upgrade(tx)
            _require_empty(tx)
            counts = {table: _copy(old, new, tx, table) for table in _tables(tx)}
            tx.run("UPDATE sessions SET node = ? WHERE workspace IS NOT NULL", node)
            tx.run("UPDATE schedules SET node = ? WHERE jsonb_exists(settings::jsonb, 'workspace')", node)
            tx.run("ANALYZE")
            tx.run("COMMIT")
        except psycopg.Error as error:
            raise SetupError(f"Nothing was moved: {new.reason_of(error)}. Check --to.") from None
    return counts


def _require_empty(tx: Transaction) -> None:
    tables = ("sessions", "ledger", "api_keys", "budgets", "files", "schedules", "leases")
    if any(tx.row(f"SELECT 1 FROM {table} LIMIT 1") for table in tables):
        raise SetupError("That database has data, or a node is running on it. Name an empty one.")


def _tables(tx: Transaction) -> list[str]:
    names = tx.column("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    return [*_FIRST, *sorted(set(names) - {*_FIRST, *_LEFT_OUT})]


def _copy(old: sqlite3.Connection, new: PostgresConnection, tx: Transaction, table: str) -> int:
    if not old.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchall():
        return 0  # it is not one of ours
    tx.run(f"DELETE FROM {table}")
    rows = old.execute(f"SELECT * FROM {table}")
    columns = ", ".join(column[0] for column in rows.description)
    with new.raw.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
    # An id that was deleted must never name something else.
    for (last_id,) in old.execute("SELECT seq FROM sqlite_sequence WHERE name = ? AND seq > 0", [table]):
        tx.run("SELECT setval(pg_get_serial_sequence(?, 'id'), ?)", table, last_id)
    count: int = tx.value(f"SELECT COUNT(*) FROM {table}")
    if [(count,)] != old.execute(f"SELECT COUNT(*) FROM {table}").fetchall():
        raise SetupError(f"Nothing was moved: the copy of {table} lacks rows.")
    return count
