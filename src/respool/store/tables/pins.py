"""The entries that a session carries through every compaction."""

from respool.store.db.transaction import Transaction


def of(tx: Transaction, session_id: int) -> list[int]:
    return tx.column("SELECT entry_id FROM pins WHERE session_id = ? ORDER BY 1", session_id)


def add(tx: Transaction, session_id: int, entry_id: int) -> None:
    tx.run("INSERT INTO pins VALUES (?, ?) ON CONFLICT DO NOTHING", session_id, entry_id)


def remove(tx: Transaction, session_id: int, entry_id: int) -> None:
    tx.run("DELETE FROM pins WHERE session_id = ? AND entry_id = ?", session_id, entry_id)


def inherit(tx: Transaction, session_id: int, source_id: int) -> None:
    tx.run("INSERT INTO pins SELECT ?, entry_id FROM pins WHERE session_id = ?", session_id, source_id)
