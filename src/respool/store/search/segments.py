"""Merging the segments of the FTS5 index, which is the only way to erase a word from it.

A deletion adds a marker, which itself spells out the word. Markers are dropped only by a merge into the
index's last level, and FTS5 does not say whether a merge is one. Its structure record does.

Public commands alone are no cheaper (about 60 ms of CPU for 50,000 entries) and cannot count levels, so on SQLite
3.40 they corrupt the index after about 1,000 erasures, while a rebuild costs 3.6 s each time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from respool.store.db.transaction import Transaction

# SQLite 3.40 adds levels with every full merge, and takes an index with over 2,000 of them for corrupt.
MAX_LEVELS = 1500

_STRUCTURE_ID = 10
_COOKIE_BYTES = 4
_NUMBERS_PER_SEGMENT = 3


@dataclass(frozen=True, slots=True)
class _Level:
    merging: int
    segments: int


def start_full_merge(tx: Transaction) -> bool:
    """Returns whether the merge will drop every marker. If not, only emptying the index will."""
    # A savepoint makes FTS5 write out what it still holds in memory.
    tx.run("SAVEPOINT flush")
    tx.run("RELEASE flush")
    tx.run("INSERT INTO search (search, rank) VALUES ('merge', -1)")
    levels = _levels(tx)
    return 0 < len(levels) <= MAX_LEVELS and levels[-1].segments > 0


def merge(tx: Transaction, pages: int) -> bool:
    """Write about `pages` pages. Returns whether a merge is still under way."""
    tx.run("INSERT INTO search (search, rank) VALUES ('merge', ?)", pages)
    return any(level.merging for level in _levels(tx))


def _levels(tx: Transaction) -> list[_Level]:
    record = tx.value("SELECT block FROM search_data WHERE id = ?", _STRUCTURE_ID)
    numbers = _varints(record[_COOKIE_BYTES:])
    level_count, _segment_count, _write_count = islice(numbers, 3)
    levels = []
    for _ in range(level_count):
        levels.append(_Level(*islice(numbers, 2)))
        list(islice(numbers, levels[-1].segments * _NUMBERS_PER_SEGMENT))
    return levels


def _varints(data: bytes) -> Iterator[int]:
    number = 0
    for byte in data:
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            yield number
            number = 0
