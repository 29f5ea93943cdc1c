"""The entries that may match a query, newest first."""

import heapq
from collections.abc import Callable, Iterator
from functools import partial

from respool.history import words
from respool.history.entries import Entry
from respool.history.query import Query
from respool.store.db.transaction import Transaction
from respool.store.search import index, word_index
from respool.store.search.word_index import Wanted
from respool.store.tables import entries
from respool.store.tables.entries import Ancestry

# A phrase of common words can have any number of candidates that do not match. A page of hits ends after this long.
PAGE_SECONDS = 10

_PAGE_ROWS = 64


def candidates(tx: Transaction, query: Query, within: Ancestry | None, before: int | None) -> Iterator[Entry]:
    """Each comes with all of its text loaded."""
    if query.words:
        for entry_id in _ids(tx, _wanted(query), within, before or index.newest_id(tx) + 1):
            yield index.load_whole(tx, *entries.get_all(tx, [entry_id]))


def _wanted(query: Query) -> Wanted:
    """A word that an entry may hold as common words alone rules none out."""
    wanted = []
    for word in query.words:
        ways = [[key for key in keys if key not in index.COMMON_WORDS] for keys in words.alternatives(word)]
        if all(ways):
            wanted.append([*ways, [index.ANY_WORD]])
    return wanted


def _ids(tx: Transaction, wanted: Wanted, within: Ancestry | None, before: int) -> Iterator[int]:
    # With nothing to ask the index, it is as good as empty.
    watermark = index.indexed_id(tx) if wanted or within is not None else 0
    matches = word_index.of(tx).matches
    for entry_id in _descending(partial(_unindexed, tx, watermark), before):
        if within is None or within.holds(tx, entry_id):
            yield entry_id
    if not watermark:
        return
    if within is None:
        yield from _descending(partial(matches, wanted), before)
        return
    lines = (
        _descending(partial(matches, [[[index.line_key(line_id)]], *wanted]), min(last_id + 1, before))
        for line_id, last_id in within.reach.items()
    )
    yield from heapq.merge(*lines, reverse=True)


def _unindexed(tx: Transaction, watermark: int, before: int, limit: int) -> list[int]:
    sql = "SELECT id FROM entries WHERE id > ? AND id < ? ORDER BY id DESC LIMIT ?"
    return tx.column(sql, watermark, before, limit)


def _descending(page: Callable[[int, int], list[int]], before: int) -> Iterator[int]:
    while True:
        ids = page(before, _PAGE_ROWS)
        yield from ids
        if len(ids) < _PAGE_ROWS:
            return
        before = ids[-1]
