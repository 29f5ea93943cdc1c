"""Clean-up of workspace files: spans that no rewind can pass, then snapshots and blobs that nothing holds.

Each kind is found by a read, which may be slow, and removed by short writes.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from respool.history.ids import now
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction, marks
from respool.store.gc import references
from respool.store.gc.history import STEP_BYTES, STEP_ROWS
from respool.store.gc.references import DROPPED
from respool.store.tables import entries, sessions, snapshots

_UNHELD_BLOB = references.unheld("blobs")
_UNREFERENCED_SNAPSHOT = references.unheld("snapshots")
# One that failed has no blob to be held by.
_NOT_IN_USE = """
NOT EXISTS (SELECT 1 FROM blob_holds WHERE blob_id = root_blob_id) AND (root_blob_id IS NOT NULL OR taken_at < ?)"""

_POSITIONS = """
SELECT c.session_id, c.id, c.span_id, COALESCE(e.line_id, e.id), e.id
FROM checkpoints c JOIN sessions s ON s.id = c.session_id LEFT JOIN entries e ON e.id = c.entry_id
WHERE s.workspace IS NOT NULL OR s.deleted_at IS NOT NULL ORDER BY c.id"""

_OF_DELETED = """
SELECT spans.id, spans.workspace, opened_at, closed_at FROM spans JOIN sessions s ON s.id = session_id
WHERE s.deleted_at IS NOT NULL AND closed_at IS NOT NULL"""

_SURVIVING_SINCE = """
SELECT spans.workspace, opened_at, COALESCE(closed_at, ?) FROM spans JOIN sessions s ON s.id = session_id
WHERE s.deleted_at IS NULL AND COALESCE(closed_at, ?) > ? ORDER BY 3"""

_NEVER = 2**62


class _Position(NamedTuple):
    """Where a checkpoint is in the tree of spans and in the history."""

    checkpoint_id: int
    span_id: int | None
    line_id: int | None
    entry_id: int | None


def needed_spans(tx: Transaction, without: Collection[int] = ()) -> Iterator[tuple[int, set[int]]]:
    """For each session that has files, the spans that its rewinds may pass, were the checkpoints `without` gone.

    A new session, run or rewind needs no span that was not needed before, so the answer is safe to act on later.
    """
    parents: dict[int, int | None] = dict(tx.rows("SELECT id, parent_id FROM spans"))
    positions: dict[int, list[_Position]] = defaultdict(list)
    for session_id, *position in tx.rows(_POSITIONS):
        if position[0] not in without:
            positions[session_id].append(_Position(*position))
    left_at: dict[int, list[int | None]] = defaultdict(list)
    rewinds = tx.rows("SELECT session_id, undo_checkpoint_id, span_id FROM rewinds")
    for session_id, undo_id, span_id in rewinds:
        if undo_id not in without:
            left_at[session_id].append(span_id)
    with_files = "SELECT id, span_id FROM sessions WHERE snapshot_id IS NOT NULL AND deleted_at IS NULL"
    for session_id, span_id in tx.rows(with_files):
        reachable = _reachable(tx, session_id, positions)
        ends = {span_id, *left_at[session_id], *(each.span_id for each in reachable)}
        yield session_id, _between(parents, {each or 0 for each in ends})


def needless_spans(
    tx: Transaction, folders_overlap: Callable[[str, str], bool]
) -> tuple[list[int], list[int]]:
    """The spans whose snapshots can be dropped, and those whose rows can go."""
    needed = {span_id for _, some in needed_spans(tx) for span_id in some}
    holding = tx.column(f"SELECT id FROM spans WHERE closed_at IS NOT NULL AND before_id != {DROPPED}")
    return [each for each in holding if each not in needed], _forgettable(tx, needed, folders_overlap)


def drop_spans(tx: Transaction, span_ids: Sequence[int]) -> None:
    for span_id in span_ids:
        tx.update("spans", span_id, before_id=DROPPED, after_id=DROPPED, merged_snapshot_id=None)


def unused_snapshots(tx: Transaction) -> tuple[list[int], bool]:
    """Those that can go, and whether others will once whoever took them is done."""
    sql = f"SELECT id, {_NOT_IN_USE}, root_blob_id FROM snapshots WHERE {_UNREFERENCED_SNAPSHOT}"
    found = tx.rows(sql, now() - snapshots.GRACE_MS)
    is_more_to_come = any(root and not is_free for _, is_free, root in found)
    return [each for each, is_free, _ in found if is_free], is_more_to_come


def remove_snapshots(tx: Transaction, ids: Sequence[int]) -> int:
    sql = f"DELETE FROM snapshots WHERE id IN ({marks(len(ids))}) AND {_UNREFERENCED_SNAPSHOT} AND {_NOT_IN_USE}"
    return tx.run(sql, *ids, now() - snapshots.GRACE_MS)


def unheld_blobs(tx: Transaction) -> list[int]:
    return tx.column(f"SELECT id FROM blobs WHERE {_UNHELD_BLOB}")


def unheld_among(tx: Transaction, ids: Sequence[int]) -> list[int]:
    found = []
    for start in range(0, len(ids), STEP_ROWS):
        some = ids[start : start + STEP_ROWS]
        found += tx.column(f"SELECT id FROM blobs WHERE id IN ({marks(len(some))}) AND {_UNHELD_BLOB}", *some)
    return found


async def remove_all_blobs(db: Database, ids: Sequence[int]) -> None:
    """Remove those that nothing holds, and then what only they held."""
    waiting = list(ids)
    while waiting:
        seen, freed = await db.erase(partial(remove_blobs, ids=waiting[: -STEP_ROWS - 1 : -1]))
        waiting[-seen:] = freed


def remove_blobs(tx: Transaction, ids: Sequence[int]) -> tuple[int, list[int]]:
    """Remove the first few, unless they are held again. Returns how many it saw to, and the blobs that they held."""
    seen = size = 0
    freed = []
    for blob_id in ids[:STEP_ROWS]:
        seen += 1
        if stored := tx.value(f"SELECT LENGTH(data) FROM blobs WHERE id = ? AND {_UNHELD_BLOB}", blob_id):
            freed += tx.column("SELECT child_id FROM blob_refs WHERE parent_id = ?", blob_id)
            freed += tx.column("SELECT piece_id FROM blob_pieces WHERE blob_id = ?", blob_id)
            references.remove(tx, "blobs", [blob_id])
            size += stored
            if size > STEP_BYTES:
                break
    return seen, freed


def _reachable(tx: Transaction, session_id: int, positions: dict[int, list[_Position]]) -> list[_Position]:
    """A session's own checkpoints, and those of the history that it was forked with."""
    own = positions[session_id]
    ancestors = sessions.ancestors(tx, sessions.get(tx, session_id))
    older = [each for ancestor in ancestors for each in positions[ancestor.id]]
    reach = entries.ancestry(tx, own[0].entry_id).reach if own and older else {}
    return own + [each for each in older if (each.entry_id or 0) <= reach.get(each.line_id or 0, 0)]


def _between(parents: dict[int, int | None], ends: set[int]) -> set[int]:
    """The spans on the way between any two `ends`. A child's id is higher than its parent's, and the root is 0."""
    front = sorted(-end for end in ends)
    passed = set()
    while len(front) > 1:
        span_id = -heapq.heappop(front)
        passed.add(span_id)
        if (parent_id := parents.get(span_id) or 0) not in ends:
            ends.add(parent_id)
            heapq.heappush(front, -parent_id)
    return passed


def _forgettable(tx: Transaction, needed: set[int], folders_overlap: Callable[[str, str], bool]) -> list[int]:
    """A deleted session's span stays if another session ran in its folder meanwhile: that one's rewind must know."""
    spans = [row for row in tx.rows(_OF_DELETED) if row[0] not in needed]
    times: dict[str, list[tuple[int, int]]] = defaultdict(list)
    since = min((row[2] for row in spans), default=_NEVER)
    for workspace, start, end in tx.rows(_SURVIVING_SINCE, _NEVER, _NEVER, since):
        times[workspace].append((start, end))
    nearby = {
        ours: [time for theirs, some in times.items() if folders_overlap(ours, theirs) for time in some]
        for ours in {row[1] for row in spans}
    }
    return [
        span_id
        for span_id, workspace, opened_at, closed_at in spans
        if not any(start < closed_at and end > opened_at for start, end in nearby[workspace])
    ]
