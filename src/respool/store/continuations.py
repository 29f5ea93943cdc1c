"""Where to go on from an entry that was compacted directly afterwards. This is what makes a compaction stick."""

from respool.store.transaction import Transaction


def follow(tx: Transaction, entry_id: int | None) -> int | None:
    """`entry_id`, or the last of the edits that are in force directly after it."""
    while edit_id := tx.value("SELECT edit_id FROM continuations WHERE entry_id = ?", entry_id):
        entry_id = edit_id
    return entry_id


def record(tx: Transaction, entry_id: int | None, edit_id: int) -> None:
    if entry_id is not None:
        sql = "INSERT INTO continuations VALUES (?, ?) ON CONFLICT (entry_id) DO UPDATE SET edit_id = excluded.edit_id"
        tx.run(sql, entry_id, edit_id)
