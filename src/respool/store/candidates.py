"""The entries that may match a query, newest first."""

import heapq
from collections.abc import Iterator

from respool.history import words
from respool.history.entries import Entry
from respool.history.query import Query
from respool.store import entries, search
from respool.store.entries import Ancestry
from respool.store.transaction import Transaction

_STRIDE = 64

_UNINDEXED = "SELECT id FROM entries WHERE id > ? AND id < ? ORDER BY id DESC LIMIT ?"
_INDEXED = "SELECT rowid FROM search WHERE search MATCH ? AND rowid < ? ORDER BY rowid DESC LIMIT ?"


def candidates(tx: Transaction, query: Query, within: Ancestry | None, before: int | None) -> Iterator[Entry]:
    """Each comes with all of its text loaded."""
    if query.words:
        for entry_id in _ids(tx, _expression(query), within, before or search.newest_id(tx) + 1):
            yield search.load_whole(tx, *entries.get_all(tx, [entry_id]))


def _ids(tx: Transaction, expression: str, within: Ancestry | None, before: int) -> Iterator[int]:
    watermark = search.indexed_id(tx)
    for entry_id in _descending(tx, _UNINDEXED, watermark, before):
        if within is None or within.holds(tx, entry_id):
            yield entry_id
    if not watermark:
        return
    if within is None:
        yield from _descending(tx, _INDEXED, expression, before)
        return
    lines = (
        _descending(tx, _INDEXED, f'"{search.line_key(line_id)}" AND {expression}', min(last_id + 1, before))
        for line_id, last_id in within.reach.items()
    )
    yield from heapq.merge(*lines, reverse=True)


def _descending(tx: Transaction, sql: str, condition: object, before: int) -> Iterator[int]:
    while True:
        ids = [entry_id for (entry_id,) in tx.rows(sql, condition, before, _STRIDE)]
        yield from ids
        if len(ids) < _STRIDE:
            return
        before = ids[-1]


def _expression(query: Query) -> str:
    """A word holds no punctuation, so nothing in a query can end the quotes around it."""
    return " AND ".join(_whole_or_in_parts(word) for word in query.words)


def _whole_or_in_parts(word: str) -> str:
    whole, *parts = (f'"{words.key(each)}"' for each in (word, *words.parts(word)))
    return whole if len(parts) == 1 else f"({whole} OR ({' AND '.join(parts)}))"
