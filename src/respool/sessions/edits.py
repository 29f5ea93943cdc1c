"""Writing a compaction or a mask, and all that must change with it."""

from respool.history.entries import Compaction, Edit, Entry
from respool.store import checkpoints, continuations, entries, events
from respool.store.transaction import Transaction


def append_edit(
    tx: Transaction, session_id: int, tip_id: int | None, run_id: int | None, edit: Edit
) -> Entry:
    [entry] = entries.append(tx, tip_id, run_id, [edit])
    events.announce(tx, session_id, [entry])
    continuations.record(tx, tip_id, entry.id)
    if isinstance(edit, Compaction):
        checkpoints.note_compaction(tx, checkpoints.mark(tx, session_id, "compaction", tip_id), entry.id)
    return entry
