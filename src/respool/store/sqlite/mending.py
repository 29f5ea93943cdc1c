"""Makes a whole store of the rows that were saved from a damaged file, by letting go of what rests on lost ones."""

from respool.history.entries import all_blobs, decode
from respool.store.db.packing import DAMAGE, unpack
from respool.store.db.transaction import Transaction
from respool.store.gc.references import DROPPED, REFERENCES, Reference
from respool.store.tables import checkpoints, snapshots

# These only name an entry, and are read as if it were there.
_NEED_THEIR_ENTRY = {("runs", "start_id"), ("events", "entry_id"), ("copied_answers", "entry_id")}

# Only where a turn ended does every tool call have its outcome.
_LAST_WHOLE_TURN = """(
SELECT entries.id FROM checkpoints JOIN entries ON entries.id = entry_id
WHERE session_id = sessions.id ORDER BY checkpoints.id DESC LIMIT 1)"""

_WITHOUT_CHECKPOINTS = """
SELECT id, head_id FROM sessions WHERE deleted_at IS NULL AND id NOT IN (SELECT session_id FROM checkpoints)"""

_LISTS_A_LOST_BLOB = "id IN (SELECT parent_id FROM blob_refs WHERE child_id NOT IN (SELECT id FROM blobs))"


def mend(tx: Transaction) -> None:
    _drop_damaged_blobs(tx)
    _drop_damaged_entries(tx)
    changes = None
    while changes != tx.value("SELECT total_changes()"):
        changes = tx.value("SELECT total_changes()")
        for target, references in REFERENCES.items():
            for each in references:
                if each.role != "names" or (each.table, each.column) in _NEED_THEIR_ENTRY:
                    _let_go(tx, each, target)
    for session_id, head_id in tx.rows(_WITHOUT_CHECKPOINTS):
        checkpoints.mark(tx, session_id, "start", head_id)


def _drop_damaged_blobs(tx: Transaction) -> None:
    for digest in tx.column("SELECT hash FROM blobs"):
        try:
            snapshots.read_blob(tx, digest)
        except snapshots.DamagedBlob:
            tx.run("DELETE FROM blobs WHERE hash = ?", digest)
    while tx.row(f"SELECT 1 FROM blobs WHERE {_LISTS_A_LOST_BLOB}"):
        tx.run(f"DELETE FROM blobs WHERE {_LISTS_A_LOST_BLOB}")


def _drop_damaged_entries(tx: Transaction) -> None:
    """An entry goes with its parent, which always has a lower id."""
    kept: set[int | None] = {None}
    for entry_id, parent_id in tx.rows("SELECT id, parent_id FROM entries ORDER BY id"):
        blob_ids = _blobs_of(tx, entry_id) if parent_id in kept else None
        if blob_ids is None:
            tx.run("DELETE FROM entries WHERE id = ?", entry_id)
            continue
        kept.add(entry_id)
        for blob_id in blob_ids:  # the link may be lost, and clean-up would then take the blob
            tx.run("INSERT OR IGNORE INTO entry_blobs VALUES (?, ?)", entry_id, blob_id)


def _blobs_of(tx: Transaction, entry_id: int) -> list[int] | None:
    """None if the entry cannot be read, or has lost one of them."""
    try:
        body = decode(unpack(tx.value("SELECT payload FROM entries WHERE id = ?", entry_id)))
    except DAMAGE:
        return None
    ids = [
        tx.value("SELECT id FROM blobs WHERE hash = ?", bytes.fromhex(blob.hash)) for blob in all_blobs(body)
    ]
    return None if None in ids else ids


def _let_go(tx: Transaction, reference: Reference, target: str) -> None:
    table, column, _ = reference
    is_lost = f"{column} != {DROPPED} AND {column} NOT IN (SELECT id FROM {target})"
    if target == "snapshots" and column in ("before_id", "after_id"):
        tx.run(f"UPDATE {table} SET before_id = {DROPPED}, after_id = {DROPPED} WHERE {is_lost}")
    elif target == "snapshots" or table == "sessions":
        value = _LAST_WHOLE_TURN if column == "head_id" else "NULL"
        tx.run(f"UPDATE {table} SET {column} = {value} WHERE {is_lost}")
    else:
        tx.run(f"DELETE FROM {table} WHERE {is_lost}")
