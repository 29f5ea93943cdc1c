"""About how many bytes each step of a plan would free, worked out without taking any.

Data is shared, so each piece counts for the step that takes its last holder.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from respool.store.db.transaction import Transaction
from respool.store.gc import files, references
from respool.store.tables.files import held_blobs

# The step before all others, which takes what nothing holds.
UNREFERENCED = -1

_NEVER = 2**62
_PAGE_ROWS = 5000
# What a row takes besides its content, with its indexes and events. Text also has a share of the search index.
_ENTRY_BYTES, _RUN_BYTES, _BLOB_BYTES, _TEXT_FACTOR = 100, 300, 110, 1.2

_IN_USE = """
SELECT blob_id FROM blob_holds UNION SELECT blob_id FROM inbox_blobs UNION SELECT request_blob_id FROM resumable"""


@dataclass(slots=True)
class RemovalOrder:
    """The number of the step at which each session goes, its files go, its checkpoints are trimmed."""

    sessions: dict[int, int] = field(default_factory=dict)
    files: dict[int, int] = field(default_factory=dict)
    trims: dict[int, int] = field(default_factory=dict)
    trimmed: set[int] = field(default_factory=set)

    def of_text(self, session_id: int) -> int:
        return self.sessions.get(session_id, _NEVER)

    def of_files(self, session_id: int, checkpoint_id: int | None = None) -> int:
        trim = self.trims[session_id] if checkpoint_id in self.trimmed else _NEVER
        return min(self.files.get(session_id, _NEVER), self.of_text(session_id), trim)


class _FreedAt(dict[int, int]):
    """For each row, the step that takes its last holder."""

    def hold(self, step: int, *row_ids: int | None) -> None:
        for row_id in filter(None, row_ids):
            self[row_id] = max(step, self.get(row_id, step))


def freed_by(tx: Transaction, steps: RemovalOrder) -> Counter[int]:
    freed: Counter[int] = Counter()
    blobs = _FreedAt()
    _count_history(tx, steps, freed, blobs)
    snapshots = _snapshots(tx, steps)
    for snapshot_id, root_id in tx.rows("SELECT id, root_blob_id FROM snapshots"):
        blobs.hold(snapshots.get(snapshot_id, UNREFERENCED), root_id)
    blobs.hold(_NEVER, *tx.column(_IN_USE))
    blobs.hold(_NEVER, *held_blobs(tx))
    _hold_children(tx, blobs)
    for blob_id, piece_id in tx.rows("SELECT blob_id, piece_id FROM blob_pieces"):
        blobs.hold(blobs.get(blob_id, UNREFERENCED), piece_id)
    for blob_id, size in _descending(tx, "SELECT id, LENGTH(data) FROM blobs"):
        freed[blobs.get(blob_id, UNREFERENCED)] += size + _BLOB_BYTES
    return freed


def _count_history(tx: Transaction, steps: RemovalOrder, freed: Counter[int], blobs: _FreedAt) -> None:
    entries = _FreedAt()
    for target, last in (("entries", entries), ("blobs", blobs)):
        for table, column, _ in references.to(target, "holds"):
            if owner := {"sessions": "id", "runs": "session_id", "checkpoints": "session_id"}.get(table):
                sql = f"SELECT DISTINCT {owner}, {column} FROM {table} WHERE {column} IS NOT NULL"
                for session_id, row_id in tx.rows(sql):
                    last.hold(steps.of_text(session_id), row_id)
    sql = "SELECT session_id, COUNT(*), COALESCE(SUM(LENGTH(options)), 0) FROM runs GROUP BY 1"
    for session_id, count, size in tx.rows(sql):
        freed[steps.of_text(session_id)] += count * _RUN_BYTES + size
    attached: dict[int, list[int]] = defaultdict(list)
    for entry_id, blob_id in tx.rows("SELECT entry_id, blob_id FROM entry_blobs"):
        attached[entry_id].append(blob_id)
    for entry_id, parent_id, size in _descending(tx, "SELECT id, parent_id, LENGTH(payload) FROM entries"):
        step = entries.pop(entry_id, UNREFERENCED)
        entries.hold(step, parent_id)
        blobs.hold(step, *attached.get(entry_id, ()))
        freed[step] += round(size * _TEXT_FACTOR) + _ENTRY_BYTES


def _snapshots(tx: Transaction, steps: RemovalOrder) -> _FreedAt:
    spans, snapshots = _FreedAt(), _FreedAt()
    for session_id, needed in files.needed_spans(tx, steps.trimmed):
        spans.hold(steps.of_files(session_id), *needed)
    for span_id, session_id, *ends in tx.rows("SELECT id, session_id, before_id, after_id FROM spans"):
        let_go = steps.trims.get(session_id, steps.sessions.get(session_id, UNREFERENCED))
        step = spans.get(span_id, min(let_go, steps.of_files(session_id)))
        snapshots.hold(step if ends[1] else _NEVER, *ends)
    for sql in (
        "SELECT id, NULL, snapshot_id FROM sessions WHERE snapshot_id IS NOT NULL",
        "SELECT session_id, id, snapshot_id FROM checkpoints WHERE snapshot_id IS NOT NULL",
        "SELECT session_id, undo_checkpoint_id, before_id, after_id FROM rewinds",
    ):
        for session_id, checkpoint_id, *held in tx.rows(sql):
            snapshots.hold(steps.of_files(session_id, checkpoint_id), *held)
    return snapshots


def _hold_children(tx: Transaction, blobs: _FreedAt) -> None:
    """From each listing to all that is in it. The longest held go first, so no listing is read twice."""
    listings = set(tx.column("SELECT DISTINCT parent_id FROM blob_refs"))
    for top in sorted(blobs.keys() & listings, key=blobs.__getitem__, reverse=True):
        waiting = [top]
        while waiting:
            if (blob_id := waiting.pop()) in listings:
                listings.remove(blob_id)
                children = tx.column("SELECT child_id FROM blob_refs WHERE parent_id = ?", blob_id)
                blobs.hold(blobs[blob_id], *children)
                waiting += children


def _descending(tx: Transaction, select: str) -> Iterable[tuple[int, ...]]:
    before = _NEVER
    while rows := tx.rows(f"{select} WHERE id < ? ORDER BY id DESC LIMIT ?", before, _PAGE_ROWS):
        yield from rows
        before = rows[-1][0]
