"""What a retention policy chooses from, and the two ways in which it takes from a session that stays."""

from collections.abc import Sequence
from dataclasses import dataclass

from respool.store.db.transaction import Transaction, marks
from respool.store.gc import references
from respool.store.gc.history import AT_WORK
from respool.store.gc.references import DROPPED
from respool.store.tables import checkpoints, entries, sessions

_IDLE = f"""
SELECT id, updated_at, archived_at IS NOT NULL, snapshot_id IS NOT NULL FROM sessions
WHERE deleted_at IS NULL AND is_pinned = 0 AND worktree IS NULL AND active_run_id IS NULL AND NOT {AT_WORK}
AND NOT EXISTS (SELECT 1 FROM schedules WHERE session_id = sessions.id AND next_at IS NOT NULL)
AND child_of_id IS NULL AND NOT EXISTS (
    SELECT 1 FROM sessions c WHERE c.child_of_id = sessions.id AND c.is_pinned = 1 AND c.deleted_at IS NULL)"""

_LAST_UNDO = "SELECT undo_checkpoint_id FROM rewinds WHERE session_id = ? ORDER BY id DESC LIMIT 1"
_IN_OWN_RUN = "SELECT 1 FROM entries JOIN runs ON runs.id = run_id WHERE entries.id = ? AND session_id = ?"


@dataclass(frozen=True, slots=True)
class IdleSession:
    """A session that is neither pinned nor at work, and has no worktree. Its children go or stay with it."""

    id: int
    updated_at: int
    is_archived: bool
    has_files: bool


def idle_sessions(tx: Transaction) -> list[IdleSession]:
    """Those that were used longest ago come first."""
    return [IdleSession(*row) for row in tx.rows(f"{_IDLE} ORDER BY updated_at, id")]


def is_unchanged(tx: Transaction, seen: IdleSession) -> bool:
    row = tx.row(f"{_IDLE} AND id = ?", seen.id)
    return row is not None and row[1:3] == (seen.updated_at, seen.is_archived)


def count_sessions(tx: Transaction) -> int:
    return int(tx.value("SELECT COUNT(*) FROM sessions WHERE deleted_at IS NULL AND child_of_id IS NULL"))


def with_more_checkpoints(tx: Transaction, cap: int) -> set[int]:
    return set(tx.column("SELECT session_id FROM checkpoints GROUP BY 1 HAVING COUNT(*) > ?", cap))


def excess_checkpoints(tx: Transaction, session_id: int, cap: int) -> list[int]:
    """Those before the newest `cap`, but for labelled ones, the latest undo, and any that alone keeps a branch."""
    path = entries.ancestry(tx, sessions.get(tx, session_id).head_id)
    undo_id = tx.value(_LAST_UNDO, session_id)

    def is_kept_anyway(entry_id: int | None) -> bool:
        return path.holds(tx, entry_id) or tx.row(_IN_OWN_RUN, entry_id, session_id) is not None

    return [
        each.id
        for each in checkpoints.of(tx, session_id)[:-cap]
        if not each.label
        and each.id != undo_id
        and all(map(is_kept_anyway, (each.entry_id, each.compaction_id)))
    ]


def trim(tx: Transaction, session_id: int, checkpoint_ids: Sequence[int]) -> list[int]:
    """Returns those that went. One may have been labelled since it was chosen."""
    unlabelled = f"SELECT id FROM checkpoints WHERE label IS NULL AND id IN ({marks(len(checkpoint_ids))})"
    ids = tx.column(unlabelled, *checkpoint_ids)
    if ids:
        sql = f"UPDATE runs SET checkpoint_id = NULL WHERE session_id = ? AND checkpoint_id IN ({marks(len(ids))})"
        tx.run(sql, session_id, *ids)
        references.remove(tx, "checkpoints", ids)
    return ids


def drop_files(tx: Transaction, session_id: int) -> None:
    """Its checkpoints still rewind the conversation. Its spans are needless now, unless a fork inherited them."""
    tx.update("sessions", session_id, snapshot_id=None)
    tx.run("UPDATE checkpoints SET snapshot_id = NULL WHERE session_id = ?", session_id)
    sql = "UPDATE rewinds SET before_id = ?, after_id = ? WHERE session_id = ? AND before_id IS NOT NULL"
    tx.run(sql, DROPPED, DROPPED, session_id)
