"""The history tree."""

from collections.abc import Iterable

from respool.history.entries import Body, Entry, decode, encode, image_blobs
from respool.history.ids import now
from respool.store import blobs
from respool.store.packing import pack, unpack
from respool.store.transaction import Row, Transaction

_COLUMNS = "e.id, e.parent_id, e.run_id, e.created_at, e.payload"

_INSERT = """
INSERT INTO entries (parent_id, line_id, run_id, kind, created_at, payload) VALUES (?, (
    SELECT COALESCE(parent.line_id, parent.id) FROM entries parent
    WHERE parent.id = ? AND NOT EXISTS (SELECT 1 FROM entries child WHERE child.parent_id = parent.id)
), ?, ?, ?, ?) RETURNING id"""

_WALK = f"""
WITH RECURSIVE path (id, parent_id, length) AS (
    SELECT id, parent_id, 1 FROM entries WHERE id = ?
    UNION ALL
    SELECT e.id, e.parent_id, path.length + 1 FROM path JOIN entries e ON e.id = path.parent_id
    WHERE e.id > ? AND path.length < ?
)
SELECT {_COLUMNS} FROM entries e WHERE e.id IN (SELECT id FROM path) ORDER BY e.id"""

_NO_LIMIT = 2**62


def append(tx: Transaction, parent_id: int | None, run_id: int | None, bodies: Iterable[Body]) -> list[Entry]:
    """Add `bodies` below `parent_id`, each the child of the one before."""
    added = []
    created_at = now()
    for body in bodies:
        entry_id = tx.value(_INSERT, parent_id, parent_id, run_id, body.kind, created_at, pack(encode(body)))
        for blob_id in {blobs.put(tx, blob) for blob in image_blobs(body)}:
            tx.run("INSERT INTO entry_blobs VALUES (?, ?)", entry_id, blob_id)
        added.append(Entry(entry_id, parent_id, run_id, created_at, body))
        parent_id = entry_id
    return added


def path(
    tx: Transaction, tip_id: int | None, *, after: int | None = None, limit: int = _NO_LIMIT
) -> list[Entry]:
    """The last `limit` entries on the way from behind `after` to `tip_id`, oldest first."""
    if tip_id is None or tip_id == after:
        return []
    return [_entry(row) for row in tx.rows(_WALK, tip_id, after or 0, limit)]


def _entry(row: Row) -> Entry:
    entry_id, parent_id, run_id, created_at, payload = row
    return Entry(entry_id, parent_id, run_id, created_at, decode(unpack(payload)))
