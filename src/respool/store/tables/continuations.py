"""Where to go on from an entry that was compacted directly afterwards. This is what makes a compaction stick."""

from respool.store.db.transaction import Transaction


def follow(tx: Transaction, entry_id: int | None) -> int | None:
    """`entry_id`, or the last of the edits that are in force directly after it."""
    while edit_id := tx.value("SELECT edit_id FROM continuations WHERE entry_id = ?", entry_id):
        entry_id = edit_id
    return entry_id


def record(tx: Transaction, entry_id: int | None, edit_id: int) -> None:
    """The first edit at an entry stays in force: a chain may already have gone on through it."""
    if entry_id is not None:
        tx.run("INSERT INTO continuations VALUES (?, ?) ON CONFLICT DO NOTHING", entry_id, edit_id)


def drop(tx: Transaction, entry_id: int | None) -> None:
    """After a rewind to an entry, what was made directly behind it is no longer in force."""
    tx.run("DELETE FROM continuations WHERE entry_id = ?", entry_id)
