"""Queries on entries, the nodes of the history tree."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from respool.history import items
from respool.history.entries import Body, Compaction, Entry, Message, all_blobs, decode, encode
from respool.history.ids import now
from respool.store.db.errors import Damaged
from respool.store.db.packing import pack
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs

_SELECT = "SELECT id, parent_id, run_id, created_at, payload FROM entries"

_INSERT = """
INSERT INTO entries (parent_id, line_id, run_id, kind, through_id, created_at, payload) VALUES (?, (
    SELECT COALESCE(parent.line_id, parent.id) FROM entries parent
    WHERE parent.id = ? AND NOT EXISTS (SELECT 1 FROM entries child WHERE child.parent_id = parent.id)
), ?, ?, ?, ?, ?) RETURNING id, COALESCE(line_id, id)"""

_PATH = """
WITH RECURSIVE path (id, parent_id, length) AS (
    SELECT id, parent_id, 1 FROM entries WHERE id = ?
    UNION ALL
    SELECT e.id, e.parent_id, path.length + 1 FROM path JOIN entries e ON e.id = path.parent_id
    WHERE e.id > ? AND path.length < ?
)"""
_WALK = f"{_PATH} {_SELECT} WHERE id IN (SELECT id FROM path) ORDER BY id"
_KINDS = f"{_PATH} SELECT id, parent_id, kind FROM entries WHERE id IN (SELECT id FROM path) ORDER BY id DESC"

_UNCOMPACTED = """
WITH RECURSIVE path (id, parent_id, through_id) AS (
    SELECT id, parent_id, through_id FROM entries WHERE id = ?
    UNION ALL
    SELECT e.id, e.parent_id, COALESCE(path.through_id, e.through_id)
    FROM path JOIN entries e ON e.id = path.parent_id WHERE e.id > COALESCE(path.through_id, 0) AND e.id < path.id
)"""
_WALK_UNCOMPACTED = f"{_UNCOMPACTED} {_SELECT} WHERE id IN (SELECT id FROM path) ORDER BY id"

_LINES = """
WITH RECURSIVE lines (first_id, last_id) AS (
    SELECT COALESCE(line_id, id), id FROM entries WHERE id = ?
    UNION ALL
    SELECT COALESCE(fork.line_id, fork.id), fork.id
    FROM lines JOIN entries first ON first.id = lines.first_id JOIN entries fork ON fork.id = first.parent_id
)
SELECT first_id, last_id FROM lines"""

_OUTLINE = """
WITH RECURSIVE line (id, parent_id, run_id) AS (
    SELECT id, parent_id, run_id FROM entries WHERE id = ?
    UNION ALL
    SELECT e.id, e.parent_id, e.run_id FROM line JOIN entries e ON e.id = line.parent_id WHERE e.id >= ?
)
SELECT id, parent_id, run_id FROM line"""

_OF_KIND = """
WITH RECURSIVE path (id, parent_id, kind) AS (
    SELECT id, parent_id, kind FROM entries WHERE id = ?
    UNION ALL
    SELECT e.id, e.parent_id, e.kind FROM path JOIN entries e ON e.id = path.parent_id WHERE e.id > ?
)
SELECT id FROM path WHERE id > ? AND kind = ? ORDER BY id"""

_NO_LIMIT = 2**62
_STRIDE = 64
_COLUMNS = "id, parent_id, line_id, run_id, kind, through_id, created_at, payload"
_NEW_IDS = (
    "SELECT nextval(pg_get_serial_sequence('entries', 'id')) FROM generate_series(1, CAST(? AS BIGINT))"
)


@dataclass(frozen=True, slots=True)
class Ancestry:
    """The path to a tip, as how far it follows each line. Its size is the number of forks on the way."""

    reach: dict[int, int]

    def holds(self, tx: Transaction, entry_id: int | None) -> bool:
        """Whether an entry is the tip or one of its ancestors. None, the empty history, always is."""
        if entry_id is None:
            return True
        line_id = tx.value("SELECT COALESCE(line_id, id) FROM entries WHERE id = ?", entry_id)
        return entry_id <= self.reach.get(line_id, -1)


class Packed(NamedTuple):
    """A body as it is stored, with the blobs that it needs: those that it names, and its own pieces."""

    payload: bytes
    blob_ids: set[int]


def set_packed(message: Message, ready: Packed | None) -> None:
    """Tell a message how it is stored, for as long as its blobs are held."""
    object.__setattr__(message, "packed", ready)


def packed(tx: Transaction, body: Body) -> Packed:
    """Stores its blobs, unless that was done ahead."""
    ready: Packed | None = getattr(body, "packed", None)
    return ready or Packed(pack(encode(body)), {blobs.put(tx, blob) for blob in all_blobs(body)})


def append(
    tx: Transaction, parent_id: int | None, run_id: int | None, bodies: Iterable[Body], at: int | None = None
) -> list[Entry]:
    """Add `bodies` below `parent_id`, each the child of the one before."""
    created_at = now() if at is None else at
    return append_timed(tx, parent_id, run_id, [(created_at, body) for body in bodies])


def append_timed(
    tx: Transaction, parent_id: int | None, run_id: int | None, bodies: Iterable[tuple[int, Body]]
) -> list[Entry]:
    """The same, for bodies that each have a time of their own."""
    given = [(created_at, body, packed(tx, body)) for created_at, body in bodies]
    rows = [
        (
            run_id,
            body.kind,
            body.through_id if isinstance(body, Compaction) else None,
            created_at,
            stored.payload,
        )
        for created_at, body, stored in given
    ]
    added, item_ids, links = [], [], []
    run_uid = cache(lambda: tx.value("SELECT uid FROM runs WHERE id = ?", run_id) or "")
    for entry_id, (created_at, body, stored) in zip(_insert_line(tx, parent_id, rows), given, strict=True):
        links += [(entry_id, blob_id) for blob_id in stored.blob_ids]
        item_ids += [(entry_id, item_id) for item_id in _given_ids(body, run_uid)]
        added.append(Entry(entry_id, parent_id, run_id, created_at, body))
        parent_id = entry_id
    tx.insert_all("entry_blobs", links)
    tx.insert_all("item_ids", item_ids)
    return added


def _insert_line(tx: Transaction, parent_id: int | None, rows: Sequence[tuple[object, ...]]) -> list[int]:
    """Returns the ids. Only the first row can begin a line, so all the others' columns are known beforehand."""
    if not rows:
        return []
    first_id, line_id = tx.rows(_INSERT, parent_id, parent_id, *rows[0])[0]
    if first_id == parent_id:  # it took a lost entry's id, and every walk from it would go round for ever
        raise Damaged("an entry of this history is missing")
    count = len(rows) - 1
    if count and tx.dialect != "sqlite":
        ids = [first_id, *sorted(tx.column(_NEW_IDS, count))]
    else:
        ids = list(range(first_id, first_id + count + 1))
    later = zip(ids[1:], ids, rows[1:], strict=False)
    tx.insert_all(f"entries ({_COLUMNS})", [(own, parent, line_id, *row) for own, parent, row in later])
    return ids


def find(tx: Transaction, entry_id: int | None) -> Entry | None:
    return tx.find(partial(_entry, tx), f"{_SELECT} WHERE id = ?", entry_id)


def children_at(tx: Transaction, parent_id: int | None, created_at: int) -> list[Entry]:
    parent = "parent_id = ?" if parent_id else "parent_id IS NULL AND ? = 0"
    index = "" if parent_id else tx.hint("roots_by_age")
    sql = f"{_SELECT} {index} WHERE {parent} AND created_at = ?"
    return [_entry(tx, *row) for row in tx.rows(sql, parent_id or 0, created_at)]


def outline(tx: Transaction, held: Ancestry) -> list[tuple[int, int | None, int | None]]:
    """The id, the parent and the run of every entry on some paths, oldest first."""
    lines = held.reach.items()
    return sorted(row for first_id, last_id in lines for row in tx.rows(_OUTLINE, last_id, first_id))


def exists(tx: Transaction, entry_id: int | None) -> bool:
    """None, the empty history, always does."""
    return entry_id is None or tx.row("SELECT 1 FROM entries WHERE id = ?", entry_id) is not None


def get_all(tx: Transaction, entry_ids: Iterable[int]) -> list[Entry]:
    return [_entry(tx, *tx.rows(f"{_SELECT} WHERE id = ?", entry_id)[0]) for entry_id in entry_ids]


def path(
    tx: Transaction, tip_id: int | None, *, after: int | None = None, limit: int = _NO_LIMIT
) -> list[Entry]:
    """The last `limit` entries on the way from behind `after` to `tip_id`, oldest first."""
    if tip_id is None or tip_id == after:
        return []
    return [_entry(tx, *row) for row in tx.rows(_WALK, tip_id, after or 0, limit)]


def backwards(tx: Transaction, tip_id: int | None) -> Iterator[Entry]:
    """The path to `tip_id`, newest first. An entry is unpacked only when it is taken."""
    while tip_id:
        rows = tx.rows(_WALK, tip_id, 0, _STRIDE)
        yield from (_entry(tx, *row) for row in reversed(rows))
        tip_id = rows[0][1] if rows else None


def kinds_backwards(tx: Transaction, tip_id: int | None) -> Iterator[tuple[int, str]]:
    """The id and the kind of each entry on the path to `tip_id`, newest first."""
    while tip_id:
        rows = tx.rows(_KINDS, tip_id, 0, _STRIDE)
        yield from ((entry_id, kind) for entry_id, _, kind in rows)
        tip_id = rows[-1][1] if rows else None


def uncompacted_path(tx: Transaction, tip_id: int) -> list[Entry]:
    """The path to `tip_id`, without what its last compaction stands in for.

    Raises `Damaged` if it ends early, at an entry that the database has lost.
    """
    found = [_entry(tx, *row) for row in tx.rows(_WALK_UNCOMPACTED, tip_id)]
    if not found or (found[0].parent_id or 0) >= found[0].id or not exists(tx, found[0].parent_id):
        raise Damaged("an entry of this history is missing")
    return found


def ancestry(tx: Transaction, tip_id: int | None) -> Ancestry:
    return Ancestry(dict(tx.rows(_LINES, tip_id)))


def began_at(tx: Transaction, tip_id: int) -> int:
    """When the first entry on the path to a tip was made."""
    return int(tx.value("SELECT created_at FROM entries WHERE id = ?", min(ancestry(tx, tip_id).reach)))


def _given_ids(body: Body, run_uid: Callable[[], str]) -> list[str]:
    """The ids in a message that do not say where it is: all but those that its own run made."""
    ids = items.ids_in(body) if isinstance(body, Message) else []
    return [each for each in ids if not run_uid().startswith(items.run_stem_of(each) or "-")]


def _entry(
    tx: Transaction, row_id: int, parent_id: int | None, run_id: int | None, created_at: int, payload: bytes
) -> Entry:
    return Entry(row_id, parent_id, run_id, created_at, decode(blobs.content(tx, payload)))


def line_of(tx: Transaction, entry_id: int) -> int:
    """The first entry of the unbranched stretch that holds an entry."""
    return int(tx.value("SELECT COALESCE(line_id, id) FROM entries WHERE id = ?", entry_id))


def left_behind(tx: Transaction, tip_id: int | None, kept_id: int | None, kind: str) -> list[int]:
    """The entries of one kind on the path to `tip_id` that are not on the path to `kept_id`, oldest first."""
    reach, kept = ancestry(tx, tip_id).reach, ancestry(tx, kept_id).reach
    shared_id = max((min(reach[line], kept[line]) for line in reach.keys() & kept.keys()), default=0)
    return tx.column(_OF_KIND, tip_id, shared_id, shared_id, kind)
