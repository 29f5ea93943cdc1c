"""Every column that names a row of another table, and what that means for clean-up.

A new column of this kind needs a line here. Removing a row and checking the references both go by this list.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from respool.store.db.transaction import Transaction, marks

# In place of a snapshot's id, where NULL would mean that there never was one.
DROPPED = -1


class Reference(NamedTuple):
    """A column that names a row: it `holds` (keeps) that row, `follows` it when it goes, or only `names` it."""

    table: str
    column: str
    role: Literal["holds", "follows", "names"]


REFERENCES: dict[str, list[Reference]] = {
    # A session's own row always stays. What follows it goes when the session is erased.
    "sessions": [
        Reference("events", "session_id", "follows"),
        Reference("pins", "session_id", "follows"),
        Reference("copied_answers", "session_id", "follows"),
        Reference("written_paths", "session_id", "follows"),
        Reference("idempotency", "session_id", "follows"),
        Reference("deliveries", "session_id", "follows"),
        Reference("chats", "session_id", "follows"),
        Reference("imported_files", "session_id", "follows"),
        Reference("rewinds", "session_id", "follows"),
        Reference("checkpoints", "session_id", "follows"),
        Reference("runs", "session_id", "follows"),
        Reference("spans", "session_id", "holds"),
        Reference("spans", "merged_session_id", "names"),
        Reference("sessions", "parent_id", "names"),
        Reference("sessions", "successor_id", "names"),
        Reference("sessions", "reset_to_id", "names"),
        Reference("sessions", "child_of_id", "names"),
        Reference("ledger", "session_id", "names"),
        Reference("ledger_sums", "session_id", "names"),
        Reference("imported_sessions", "session_id", "names"),
        Reference("recordings", "session_id", "names"),
        Reference("schedules", "session_id", "names"),
        Reference("firings", "session_id", "names"),
    ],
    "runs": [
        Reference("inbox", "run_id", "follows"),
        Reference("copied_answers", "run_id", "follows"),
        Reference("open_calls", "run_id", "follows"),
        Reference("resumable", "run_id", "follows"),
        Reference("deliveries", "run_id", "follows"),
        Reference("sessions", "active_run_id", "holds"),
        Reference("sessions", "child_of_run_id", "names"),
        Reference("entries", "run_id", "names"),
        Reference("events", "run_id", "names"),
        Reference("spans", "run_id", "names"),
        Reference("ledger", "run_id", "names"),
        Reference("recordings", "run_id", "names"),
        Reference("firings", "run_id", "names"),
    ],
    "schedules": [Reference("firings", "schedule_id", "follows")],
    "inbox": [Reference("inbox_blobs", "inbox_id", "follows")],
    "checkpoints": [
        Reference("rewinds", "undo_checkpoint_id", "follows"),
        Reference("runs", "checkpoint_id", "names"),
    ],
    "entries": [
        Reference("sessions", "head_id", "holds"),
        Reference("runs", "end_id", "holds"),
        Reference("checkpoints", "entry_id", "holds"),
        Reference("checkpoints", "compaction_id", "holds"),
        Reference("entries", "parent_id", "holds"),
        Reference("entry_blobs", "entry_id", "follows"),
        Reference("continuations", "entry_id", "follows"),
        Reference("continuations", "edit_id", "follows"),
        Reference("pins", "entry_id", "follows"),
        Reference("item_ids", "entry_id", "follows"),
        Reference("erased_entries", "entry_id", "follows"),
        Reference("loose_entries", "entry_id", "follows"),
        # These are always on the path to one that is held.
        Reference("entries", "line_id", "names"),
        Reference("entries", "through_id", "names"),
        Reference("runs", "start_id", "names"),
        Reference("events", "entry_id", "names"),
        Reference("copied_answers", "entry_id", "names"),
        Reference("imported_sessions", "head_id", "names"),
        Reference("imported_files", "head_id", "names"),
        Reference("imported_files", "entry_id", "names"),
    ],
    # What keeps a span is that it lies between two of these: see `files.py`.
    "spans": [
        Reference("spans", "parent_id", "names"),
        Reference("sessions", "span_id", "names"),
        Reference("checkpoints", "span_id", "names"),
        Reference("rewinds", "span_id", "names"),
    ],
    "snapshots": [
        Reference("checkpoints", "snapshot_id", "holds"),
        Reference("sessions", "snapshot_id", "holds"),
        Reference("spans", "before_id", "holds"),
        Reference("spans", "after_id", "holds"),
        Reference("spans", "merged_snapshot_id", "holds"),
        Reference("rewinds", "before_id", "holds"),
        Reference("rewinds", "after_id", "holds"),
    ],
    "blobs": [
        Reference("blob_refs", "child_id", "holds"),
        Reference("entry_blobs", "blob_id", "holds"),
        Reference("snapshots", "root_blob_id", "holds"),
        Reference("blob_holds", "blob_id", "holds"),
        Reference("files", "blob_id", "holds"),
        Reference("sessions", "instructions_blob_id", "holds"),
        Reference("runs", "instructions_blob_id", "holds"),
        Reference("runs", "tools_blob_id", "holds"),
        Reference("blob_pieces", "piece_id", "holds"),
        Reference("inbox_blobs", "blob_id", "holds"),
        Reference("resumable", "request_blob_id", "holds"),
        Reference("blob_refs", "parent_id", "follows"),
        Reference("blob_pieces", "blob_id", "follows"),
    ],
}


def to(target: str, role: str) -> list[Reference]:
    return [each for each in REFERENCES.get(target, ()) if each.role == role]


def unheld(target: str) -> str:
    """A condition on a row of `target`: no row of another table holds it."""
    return " AND ".join(
        f"NOT EXISTS (SELECT 1 FROM {each.table} WHERE {each.table}.{each.column} = {target}.id)"
        for each in to(target, "holds")
        if each.table != target
    )


def remove(tx: Transaction, table: str, ids: Sequence[int]) -> None:
    """Remove rows and what follows them. The entries that they held become loose."""
    if not ids:
        return
    among = f"IN ({marks(len(ids))})"
    if table != "entries":
        loosen(tx, table, ids)
    for each in to(table, "follows"):
        tx.run(f"DELETE FROM {each.table} WHERE {each.column} {among}", *ids)
    tx.run(f"DELETE FROM {table} WHERE id {among}", *ids)


def loosen(tx: Transaction, table: str, ids: Sequence[int]) -> None:
    """Note the entries that these rows hold, before they let go."""
    for each in to("entries", "holds"):
        if each.table == table:
            held = f"SELECT {each.column} FROM {table} WHERE id IN ({marks(len(ids))}) AND {each.column} IS NOT NULL"
            tx.run(f"INSERT INTO loose_entries {held} ON CONFLICT DO NOTHING", *ids)


def note_loose(tx: Transaction, entry_id: int) -> None:
    tx.run("INSERT INTO loose_entries VALUES (?) ON CONFLICT DO NOTHING", entry_id)
