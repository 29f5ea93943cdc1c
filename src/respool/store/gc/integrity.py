"""Looks for damage: references that lead nowhere, and bytes that are not what was stored. It only reads."""

from collections.abc import Callable
from typing import Protocol

from respool.history.entries import all_blobs, decode
from respool.store.db.packing import DAMAGE, pieces_in
from respool.store.db.transaction import Transaction
from respool.store.gc.references import DROPPED, REFERENCES
from respool.store.tables import blobs, snapshots

PAGE_ROWS = 200


class Scan(Protocol):
    def __call__(self, tx: Transaction, after: int) -> tuple[int | None, list[str]]:
        """Checks the next few rows. Returns the id of the last, or None if there were none, and the damage."""


def broken_references(tx: Transaction) -> list[str]:
    found = []
    for target, references in REFERENCES.items():
        for table, column, role in references:
            missing = f"NOT EXISTS (SELECT 1 FROM {target} t WHERE t.id = r.{column})"
            sql = f"SELECT COUNT(*) FROM {table} r WHERE r.{column} != {DROPPED} AND {missing}"
            if role != "names" and (count := tx.value(sql)):
                found.append(
                    f"{count} of the rows of {table} name a {column} that is not among the {target}."
                )
    return found


def damaged_blobs(
    tx: Transaction, after: int, path_of: Callable[[Transaction, bytes], str | None]
) -> tuple[int | None, list[str]]:
    ids = _next_ids(tx, "blobs", after)
    found = []
    for blob_id in ids:
        digest = tx.value("SELECT hash FROM blobs WHERE id = ?", blob_id)
        try:
            snapshots.read_blob(tx, digest)
        except snapshots.DamagedBlob:
            path = path_of(tx, digest)
            use = f" It is a stored copy of {path}." if path else ""
            found.append(f"The blob {digest.hex()[:12]} does not hold the bytes that it is named for.{use}")
    return max(ids, default=None), found


def damaged_entries(tx: Transaction, after: int) -> tuple[int | None, list[str]]:
    ids = _next_ids(tx, "entries", after)
    found = []
    linked = "SELECT hash FROM entry_blobs JOIN blobs ON blobs.id = blob_id WHERE entry_id = ?"
    for entry_id in ids:
        payload = tx.value("SELECT payload FROM entries WHERE id = ?", entry_id)
        try:
            body = decode(blobs.content(tx, payload))
        except DAMAGE:
            found.append(f"The entry e{entry_id} cannot be read.")
            continue
        needed = {blob.hash for blob in all_blobs(body)} | {piece.hex() for piece in pieces_in(payload)}
        if needed and needed - {digest.hex() for digest in tx.column(linked, entry_id)}:
            found.append(f"The entry e{entry_id} has lost an image or a tool's output.")
    return max(ids, default=None), found


def _next_ids(tx: Transaction, table: str, after: int) -> list[int]:
    return tx.column(f"SELECT id FROM {table} WHERE id > ? ORDER BY id LIMIT ?", after, PAGE_ROWS)
