"""Writing a compaction or a mask, and all that must change with it."""

from respool.history.entries import Compaction, Edit, Entry
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, continuations, entries, events, sessions


def append_edit(
    tx: Transaction, session_id: int, tip_id: int | None, run_id: int | None, edit: Edit
) -> Entry:
    [entry] = entries.append(tx, tip_id, run_id, [edit])
    events.announce(tx, session_id, [entry])
    if run_id is not None or _holds_the_chain(tx, session_id, tip_id):
        continuations.record(tx, tip_id, entry.id)
    if isinstance(edit, Compaction):
        checkpoints.note_compaction(tx, checkpoints.mark(tx, session_id, "compaction", tip_id), entry.id)
    return entry


def _holds_the_chain(tx: Transaction, session_id: int, tip_id: int | None) -> bool:
    """A fork that is compacted by hand must not change how its parent's responses are continued."""
    holder = sessions.idle_at(tx, tip_id) if tip_id else None
    return holder is not None and holder.id == session_id
