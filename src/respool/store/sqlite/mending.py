"""Makes a whole store of the rows that were saved from a damaged file, by letting go of what rests on lost ones."""

from collections.abc import Sequence

from respool.history.entries import all_blobs, decode
from respool.history.parts import Blob
from respool.store.db.packing import DAMAGE, pieces_in
from respool.store.db.transaction import Transaction
from respool.store.gc.references import DROPPED, REFERENCES, Reference
from respool.store.tables import blobs, checkpoints, inbox, snapshots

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
    _drop_damaged_input(tx)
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
    for blob_id, digest in tx.rows("SELECT id, hash FROM blobs"):
        try:
            snapshots.read_blob(tx, digest)
        except snapshots.DamagedBlob:
            tx.run("DELETE FROM blobs WHERE hash = ?", digest)
            continue
        for piece_id in _needed_by(tx, tx.value("SELECT data FROM blobs WHERE id = ?", blob_id)) or ():
            tx.run("INSERT OR IGNORE INTO blob_pieces VALUES (?, ?)", blob_id, piece_id)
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


def _drop_damaged_input(tx: Transaction) -> None:
    for row_id, payload in tx.rows("SELECT id, payload FROM inbox"):
        try:
            named = all_blobs(inbox.parsed(tx, payload))
            blob_ids = _needed_by(tx, payload, [blob for blob in named if blob.data is None])
        except DAMAGE:
            blob_ids = None
        if blob_ids is None:
            inbox.remove(tx, [row_id])
        for blob_id in blob_ids or ():
            tx.run("INSERT OR IGNORE INTO inbox_blobs VALUES (?, ?)", row_id, blob_id)


def _blobs_of(tx: Transaction, entry_id: int) -> list[int] | None:
    """None if the entry cannot be read, or has lost one of them."""
    payload = tx.value("SELECT payload FROM entries WHERE id = ?", entry_id)
    try:
        body = decode(blobs.content(tx, payload))
    except DAMAGE:
        return None
    return _needed_by(tx, payload, all_blobs(body))


def _needed_by(tx: Transaction, stored: bytes, named: Sequence[Blob] = ()) -> list[int] | None:
    """The ids of a value's pieces and of the blobs that it names. None if one is lost."""
    hashes = {*pieces_in(stored), *(bytes.fromhex(blob.hash) for blob in named)}
    ids = blobs.ids_of(tx, list(hashes))
    return list(ids.values()) if len(ids) == len(hashes) else None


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
