"""Queries on checkpoints, the points to which a session can be rewound."""

from collections.abc import Iterator
from dataclasses import fields

import orjson

from respool.history.checkpoints import Checkpoint, Reason, Rewinding
from respool.history.ids import now
from respool.history.runs import Run
from respool.store.db.transaction import Transaction

_FIELDS = [field.name for field in fields(Checkpoint)]
_SELECT = f"SELECT {', '.join(_FIELDS)} FROM checkpoints"

_STATE_AND_LAST = """
SELECT s.span_id, s.snapshot_id, s.position, c.entry_id, c.span_id, c.snapshot_id, c.position, c.id
FROM sessions s LEFT JOIN checkpoints c ON c.id = (SELECT MAX(id) FROM checkpoints WHERE session_id = s.id)
WHERE s.id = ?"""

_OPENING = """
WITH RECURSIVE opening (id, kind, depth) AS (
    SELECT id, kind, 1 FROM entries WHERE {parent} AND run_id = ?
    UNION ALL
    SELECT e.id, e.kind, depth + 1 FROM opening JOIN entries e ON e.parent_id = opening.id
    WHERE e.run_id = ? AND depth < 8
)
SELECT id FROM opening WHERE kind = 'user' ORDER BY id"""

_WRITER_BEFORE = """
SELECT spans.id, run_id FROM spans JOIN runs ON runs.id = run_id
WHERE spans.session_id = ? AND spans.id < ? AND closed_at IS NOT NULL AND COALESCE(start_id, 0) < ?
ORDER BY spans.id DESC LIMIT 1"""


def mark(tx: Transaction, session_id: int, reason: Reason, entry_id: int | None) -> int:
    """The id of a checkpoint at this state: the last one if nothing has changed since, or else a new one."""
    *rest, last_id = tx.rows(_STATE_AND_LAST, session_id)[0]
    state = (entry_id, *rest[:3])
    if last_id and state == tuple(rest[3:]):
        return int(last_id)
    columns = dict(zip(("entry_id", "span_id", "snapshot_id", "position"), state, strict=True))
    return tx.insert("checkpoints", session_id=session_id, reason=reason, created_at=now(), **columns)


def find(tx: Transaction, checkpoint_id: int | None) -> Checkpoint | None:
    return tx.find(Checkpoint, f"{_SELECT} WHERE id = ?", checkpoint_id)


def first(tx: Transaction, session_id: int) -> Checkpoint:
    return Checkpoint(*tx.rows(f"{_SELECT} WHERE session_id = ? ORDER BY id LIMIT 1", session_id)[0])


def amend_first(tx: Transaction, session_id: int, **columns: int | str | None) -> None:
    """Correct the start of a session that is being imported."""
    tx.update("checkpoints", first(tx, session_id).id, **columns)


def last_at(tx: Transaction, session_id: int, entry_id: int | None) -> Checkpoint | None:
    sql = f"{_SELECT} WHERE session_id = ? AND COALESCE(entry_id, 0) = ? ORDER BY id DESC LIMIT 1"
    return tx.find(Checkpoint, sql, session_id, entry_id or 0)


def standing_at(tx: Transaction, session_id: int, entry_id: int | None, moment: int) -> int | None:
    """The id of the last checkpoint that the session had at an entry by `moment` or, failing that, ever."""
    select = "SELECT id, created_at FROM checkpoints WHERE"
    if entry_id is None:
        found = tx.rows(f"{select} session_id = ? AND entry_id IS NULL", session_id)
    else:  # adding 0 keeps the index of sessions out of it, which would read all of a long session's rows
        found = tx.rows(f"{select} session_id + 0 = ? AND entry_id = ?", session_id, entry_id)
    in_time = [row for row in found if row[1] <= moment]
    return max((row[0] for row in in_time or found), default=None)


def run_at(tx: Transaction, entry_id: int | None) -> int | None:
    """The id of the run that made an entry."""
    run_id: int | None = tx.value("SELECT run_id FROM entries WHERE id = ?", entry_id)
    return run_id


def writing_runs(tx: Transaction, session_id: int, tip_id: int | None) -> Iterator[int]:
    """The ids of a session's runs that changed files and began before an entry, newest first, read one by one."""
    span_id = 2**62
    while row := tx.row(_WRITER_BEFORE, session_id, span_id, tip_id or 0):
        span_id, run_id = row
        yield run_id


def rewinds_of(tx: Transaction, session_id: int) -> list[Rewinding]:
    """A session's rewinds, oldest first, as its events tell them."""
    sql = "SELECT data FROM events WHERE session_id = ? AND type = 'session.rewound' ORDER BY seq"
    found = []
    for told in map(orjson.loads, tx.column(sql, session_id)):
        created_at = told["created_at"] * 1000 if "created_at" in told else None
        found.append(Rewinding(told["checkpoint_id"], told["undo_checkpoint_id"], told["scope"], created_at))
    return found


def opening_of(tx: Transaction, run: Run) -> list[int]:
    """The ids of the messages from the user among a run's first few entries."""
    parent = "parent_id = ?" if run.start_id else "parent_id IS NULL AND ? = 0"
    return tx.column(_OPENING.format(parent=parent), run.start_id or 0, run.id, run.id)


def label(tx: Transaction, checkpoint_id: int, text: str) -> None:
    tx.update("checkpoints", checkpoint_id, label=text)


def of(tx: Transaction, session_id: int) -> list[Checkpoint]:
    return [Checkpoint(*row) for row in tx.rows(f"{_SELECT} WHERE session_id = ? ORDER BY id", session_id)]


def newest(tx: Transaction, session_id: int, before_id: int | None, limit: int) -> list[Checkpoint]:
    sql = f"{_SELECT} WHERE session_id = ? AND id < ? ORDER BY id DESC LIMIT ?"
    return [Checkpoint(*row) for row in tx.rows(sql, session_id, before_id or 2**62, limit)]


def note_compaction(tx: Transaction, checkpoint_id: int, compaction_id: int) -> None:
    tx.update("checkpoints", checkpoint_id, compaction_id=compaction_id)


def set_files(tx: Transaction, checkpoint_id: int, span_id: int | None, snapshot_id: int | None) -> None:
    tx.update("checkpoints", checkpoint_id, span_id=span_id, snapshot_id=snapshot_id)


def same_as(tx: Transaction, checkpoint: Checkpoint) -> Checkpoint | None:
    """The stored checkpoint that an imported one stands for."""
    session_id, entry_id = checkpoint.session_id, checkpoint.entry_id
    place = "entry_id = ?" if entry_id else "entry_id IS NULL AND ? = 0"
    index = tx.hint("checkpoints_at_entry") if entry_id else ""
    same = f"session_id = ? AND {place} AND (? OR reason = ? AND created_at = ?)"
    sql = f"{_SELECT} {index} WHERE {same} ORDER BY id LIMIT 1"
    is_start = checkpoint.reason == "start" and not entry_id
    return tx.find(
        Checkpoint, sql, session_id, entry_id or 0, is_start, checkpoint.reason, checkpoint.created_at
    )


def restore(tx: Transaction, checkpoint: Checkpoint) -> bool:
    """Add an imported checkpoint, or bring the one that is there up to date. Returns whether it is new."""
    session_id, entry_id = checkpoint.session_id, checkpoint.entry_id
    found = same_as(tx, checkpoint)
    if found is None:
        columns = {name: getattr(checkpoint, name) for name in _FIELDS if name != "id"}
        made = tx.insert("checkpoints", **columns)
        ended = f"UPDATE runs {tx.hint('runs_by_end')} SET checkpoint_id = ?"
        where = "end_id = ? AND session_id = ? AND checkpoint_id IS NULL"
        tx.run(f"{ended} WHERE {where}", made, entry_id, session_id)
    elif checkpoint.label:
        label(tx, found.id, checkpoint.label)
    return found is None
