"""Erasing deleted sessions: first their own rows, then the entries that only they held, from the tips inwards.

An entry goes only if it has no child and nothing points at it, in the transaction that tests this. So whatever
can still be reached has all of its ancestors at every moment.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from respool.history.ids import now
from respool.store.db.packing import DAMAGE
from respool.store.db.transaction import Transaction
from respool.store.gc import references
from respool.store.search import index
from respool.store.tables import entries, holders, ledger_totals

STEP_ROWS = 200
STEP_BYTES = 256 * 1024
_STEP_EVENTS = 2000

# A condition on a row of `sessions`.
AT_WORK = """(
    EXISTS (SELECT 1 FROM runs WHERE runs.session_id = sessions.id AND finished_at IS NULL)
    OR EXISTS (SELECT 1 FROM rewinds WHERE rewinds.session_id = sessions.id AND moves IS NOT NULL))"""

_UNERASED = "deleted_at IS NOT NULL AND erased_at IS NULL"
_ERASED_COLUMNS = (
    "end_user",
    "model",
    "end_user",
    "workspace",
    "folder_id",
    "worktree",
    "position",
    "limits",
    "head_id",
    "span_id",
    "snapshot_id",
    "child_of_run_id",
)

_UNHELD_ENTRY = f"""
SELECT parent_id, LENGTH(payload) + (
    SELECT COALESCE(SUM(size), 0) FROM entry_blobs JOIN blobs ON blobs.id = blob_id WHERE entry_id = entries.id
) FROM entries WHERE id = ? AND {references.unheld("entries")}"""


@dataclass(frozen=True, slots=True)
class _Inherited:
    """Conditions on the rows of a deleted session: that a surviving fork has them in its history."""

    heirs: list[holders.Heir]

    def holds(self, entry_column: str) -> str:
        lines = {line for heir in self.heirs for line in heir.path.reach.items()}
        if not lines:
            return "FALSE"
        reach = ", ".join(f"({line_id:d}, {last_id:d})" for line_id, last_id in lines)
        on_path = "reach.column1 = COALESCE(e.line_id, e.id) AND e.id <= reach.column2"
        held = f"entries e JOIN (VALUES {reach}) AS reach ON {on_path}"
        return f"EXISTS (SELECT 1 FROM {held} WHERE e.id = {entry_column})"

    def holds_checkpoint(self) -> str:
        last_id = max((heir.first_checkpoint_id for heir in self.heirs if heir.path.reach), default=0)
        return f"id < {last_id:d} AND (entry_id IS NULL OR {self.holds('checkpoints.entry_id')})"


def erasable(tx: Transaction) -> list[int]:
    """The deleted sessions that are not erased yet. One with an unfinished run or rewind has to wait."""
    return sorted(tx.column(f"SELECT id FROM sessions WHERE {_UNERASED} AND NOT {AT_WORK}"))


def waiting(tx: Transaction) -> int:
    return int(tx.value(f"SELECT COUNT(*) FROM sessions WHERE {_UNERASED} AND {AT_WORK}"))


def empty_session(tx: Transaction, session_id: int) -> bool:
    """Remove some of a deleted session's rows. Returns whether there may be more.

    The runs and checkpoints that its forks inherited stay, without their words, for as long as such a fork does.
    """
    # Events go first, so that a watcher never gets one whose subject is gone. The last tells it of the deletion.
    some = "SELECT seq FROM events WHERE session_id = ? AND type != 'session.deleted' ORDER BY seq LIMIT ?"
    sql = f"DELETE FROM events WHERE session_id = ? AND seq IN ({some})"
    if tx.run(sql, session_id, session_id, _STEP_EVENTS) == _STEP_EVENTS:
        return True
    inherited = _Inherited(holders.heirs(tx, session_id))
    kept = {"runs": inherited.holds("runs.end_id"), "checkpoints": inherited.holds_checkpoint()}
    for table, is_kept in kept.items():
        found = tx.column(
            f"SELECT id FROM {table} WHERE session_id = ? AND NOT ({is_kept}) LIMIT ?", session_id, STEP_ROWS
        )
        references.remove(tx, table, found)
        if len(found) == STEP_ROWS:
            return True
    for each in references.to("sessions", "follows"):
        if each.table not in ("events", *kept):
            tx.run(f"DELETE FROM {each.table} WHERE {each.column} = ?", session_id)
    _strip_inherited(tx, session_id, inherited)
    references.loosen(tx, "sessions", [session_id])
    ledger_totals.keep_workspace(tx, session_id)
    tx.update("sessions", session_id, **dict.fromkeys(_ERASED_COLUMNS))
    return False


def remove_loose(tx: Transaction) -> tuple[list[int], bool]:
    """Look at some loose entries. Returns those that were removed, and whether there may be more."""
    doomed: dict[int, None] = {}
    size = 0
    for _ in range(STEP_ROWS):
        # The highest first, so that an entry's children have been decided.
        entry_id = tx.value("SELECT MAX(entry_id) FROM loose_entries")
        if entry_id is None or size > STEP_BYTES:
            break
        tx.run("DELETE FROM loose_entries WHERE entry_id = ?", entry_id)
        children = tx.column("SELECT id FROM entries WHERE parent_id = ? LIMIT ?", entry_id, len(doomed) + 1)
        if all(child in doomed for child in children) and (row := tx.row(_UNHELD_ENTRY, entry_id)):
            parent_id, entry_size = row
            doomed[entry_id] = None
            size += entry_size
            if parent_id:
                references.note_loose(tx, parent_id)
    if doomed:
        _unindex(tx, list(doomed))
        references.remove(tx, "entries", list(doomed))
        tx.broadcast(removed=list(doomed))
    return list(doomed), entry_id is not None


def mark_erased(tx: Transaction, session_ids: list[int]) -> None:
    for session_id in session_ids:
        tx.update("sessions", session_id, erased_at=now())


def erase_again(tx: Transaction, session_ids: Iterable[int]) -> None:
    """For deleted sessions that may have kept rows for a fork, once that fork is deleted too."""
    has_rows = "EXISTS (SELECT 1 FROM checkpoints WHERE session_id = sessions.id)"
    for session_id in session_ids:
        tx.run(f"UPDATE sessions SET erased_at = NULL WHERE id = ? AND {has_rows}", session_id)


def _strip_inherited(tx: Transaction, session_id: int, inherited: _Inherited) -> None:
    own_words = (
        "instructions_blob_id",
        "tools_blob_id",
        "options",
        "cuts",
        "digest",
        "message",
        "warnings",
        "limits",
        "end_user",
    )
    cleared = ", ".join(f"{column} = NULL" for column in own_words)
    tx.run(f"UPDATE runs SET is_response = 0, {cleared} WHERE session_id = ?", session_id)
    tx.run("UPDATE checkpoints SET label = NULL WHERE session_id = ?", session_id)
    later = f"session_id = ? AND compaction_id IS NOT NULL AND NOT ({inherited.holds('checkpoints.compaction_id')})"
    for compaction_id in tx.column(f"SELECT compaction_id FROM checkpoints WHERE {later}", session_id):
        references.note_loose(tx, compaction_id)
    tx.run(f"UPDATE checkpoints SET compaction_id = NULL WHERE {later}", session_id)


def _unindex(tx: Transaction, entry_ids: list[int]) -> None:
    try:
        index.forget(tx, entries.get_all(tx, entry_ids))
    except DAMAGE:  # its words cannot be told, and deleting a damaged session has to work
        index.reset(tx)
