"""Which entries hold a word: FTS5 on SQLite, and arrays under a GIN index on PostgreSQL.

A document is its words with spaces between. No word holds a space or a quote.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

import orjson

from respool.store.db.transaction import Transaction

# For each word of a query, the ways in which an entry may hold it. Each way is keys that must all be there.
Wanted = Sequence[Sequence[Sequence[str]]]

_HOLDS = "words @> string_to_array(?, ' ')"


class WordIndex(Protocol):
    """The index from words to entries, as each backend provides it."""

    def add(self, documents: Mapping[int, str]) -> None:
        """By their entries' ids, oldest first."""

    def remove(self, entry_id: int, document: str) -> None: ...

    def clear(self) -> None: ...

    def matches(self, wanted: Wanted, before: int, limit: int) -> list[int]:
        """Newest first."""

    def size(self) -> int: ...

    def check(self) -> None:
        """Raises if it is damaged. It changes nothing, but counts as a write."""


def of(tx: Transaction) -> WordIndex:
    return _Fts5(tx) if tx.dialect == "sqlite" else _Gin(tx)


def _as_json(documents: Mapping[int, str]) -> str:
    return orjson.dumps(documents, option=orjson.OPT_NON_STR_KEYS).decode()


class _Fts5:
    """SQLite's index. Removed words stay in its pages until `segments` merges them away."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    def add(self, documents: Mapping[int, str]) -> None:
        # In one statement, since FTS5 starts a new segment for each one that has several rows.
        sql = "INSERT INTO search (rowid, words) SELECT CAST(key AS INTEGER), value FROM json_each(?)"
        self._tx.run(sql, _as_json(documents))

    def remove(self, entry_id: int, document: str) -> None:
        self._tx.run("INSERT INTO search (search, rowid, words) VALUES ('delete', ?, ?)", entry_id, document)

    def clear(self) -> None:
        self._tx.run("INSERT INTO search (search) VALUES ('delete-all')")

    def matches(self, wanted: Wanted, before: int, limit: int) -> list[int]:
        either = (" OR ".join(f"""("{'" AND "'.join(keys)}")""" for keys in ways) for ways in wanted)
        sql = "SELECT rowid FROM search WHERE search MATCH ? AND rowid < ? ORDER BY rowid DESC LIMIT ?"
        return self._tx.column(sql, " AND ".join(f"({each})" for each in either), before, limit)

    def size(self) -> int:
        return self._tx.value("SELECT SUM(LENGTH(block)) FROM search_data") or 0

    def check(self) -> None:
        self._tx.run("INSERT INTO search (search) VALUES ('integrity-check')")


class _Gin:
    """PostgreSQL's index. Dead rows and their pages are for its own vacuum."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    def add(self, documents: Mapping[int, str]) -> None:
        rows = "SELECT CAST(key AS BIGINT), string_to_array(value, ' ') FROM json_each_text(CAST(? AS JSON))"
        self._tx.run(f"INSERT INTO search {rows}", _as_json(documents))

    def remove(self, entry_id: int, document: str) -> None:
        self._tx.run("DELETE FROM search WHERE id = ?", entry_id)

    def clear(self) -> None:
        self._tx.run("DELETE FROM search")

    def matches(self, wanted: Wanted, before: int, limit: int) -> list[int]:
        tests = " AND ".join(f"({' OR '.join([_HOLDS] * len(ways))})" for ways in wanted)
        documents = [" ".join(keys) for ways in wanted for keys in ways]
        sql = f"SELECT id FROM search WHERE {tests} AND id < ? ORDER BY id DESC LIMIT ?"
        return self._tx.column(sql, *documents, before, limit)

    def size(self) -> int:
        return self._tx.value("SELECT SUM(pg_column_size(words)) FROM search") or 0

    def check(self) -> None: ...
