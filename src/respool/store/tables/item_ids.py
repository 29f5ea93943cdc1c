"""Where an item may be. Our own ids say so themselves, and those that a client sent are looked up."""

from respool.history import items
from respool.history.entries import Entry
from respool.store.db.transaction import Transaction
from respool.store.tables import entries


def candidates(tx: Transaction, item_id: str) -> list[Entry]:
    """Newest first. The caller checks which of them hold it."""
    ids = set(tx.column("SELECT entry_id FROM item_ids WHERE item_id = ?", item_id))
    found = [entries.find(tx, each) for each in {*ids, items.entry_of(item_id)}]
    if stem := items.run_stem_of(item_id):
        sql = "SELECT start_id, end_id FROM runs WHERE uid >= ? AND uid < ?"
        for start_id, end_id in tx.rows(sql, stem, f"{stem}g"):
            found += entries.path(tx, end_id, after=start_id)
    return sorted(filter(None, found), key=lambda entry: -entry.id)
