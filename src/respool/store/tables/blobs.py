"""Content-addressed bytes. The same content is stored once, however many things refer to it.

A large one may be stored in pieces, which are blobs too: see `store/ahead.py`.
"""

import io
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from respool.history.ids import now
from respool.history.parts import Blob
from respool.store.db.packing import pack, pieces_in, unpack
from respool.store.db.transaction import Transaction, marks

_HASHES_AT_ONCE = 500


class BlobRow(NamedTuple):
    """A blob as it is stored."""

    hash: bytes
    size: int
    data: bytes


def put(tx: Transaction, blob: Blob) -> int:
    digest = bytes.fromhex(blob.hash)
    existing: int | None = tx.value("SELECT id FROM blobs WHERE hash = ?", digest)
    return existing or tx.insert("blobs", hash=digest, size=blob.size, data=pack(blob.read()))


def put_held(tx: Transaction, rows: Sequence[BlobRow], holder: int) -> dict[bytes, int]:
    """Store blobs, and keep them until `holder` lets go. Pieces come before their whole. Returns ids by hash."""
    ids = hold_stored(tx, [row.hash for row in rows], holder)
    new = {row.hash: row for row in rows if row.hash not in ids}
    tx.insert_all("blobs (hash, size, data)", list(new.values()))
    ids |= hold_stored(tx, list(new), holder)
    for row in new.values():
        piece_ids = ids_of(tx, pieces_in(row.data)).values()
        tx.insert_all("blob_pieces", [(ids[row.hash], piece_id) for piece_id in piece_ids])
    return ids


def hold_stored(tx: Transaction, hashes: Sequence[bytes], holder: int) -> dict[bytes, int]:
    """Keep those that are stored already until `holder` lets go. Returns their ids by hash."""
    ids = ids_of(tx, hashes)
    tx.insert_all("blob_holds", [(each, holder, now()) for each in ids.values()], "ON CONFLICT DO NOTHING")
    return ids


def ids_of(tx: Transaction, hashes: Sequence[bytes]) -> dict[bytes, int]:
    """Of those that are stored."""
    ids: dict[bytes, int] = {}
    for start in range(0, len(hashes), _HASHES_AT_ONCE):
        some = hashes[start : start + _HASHES_AT_ONCE]
        ids.update(tx.rows(f"SELECT hash, id FROM blobs WHERE hash IN ({marks(len(some))})", *some))
    return ids


def get(tx: Transaction, blob_id: int) -> bytes:
    return content(tx, tx.value("SELECT data FROM blobs WHERE id = ?", blob_id))


def fill(tx: Transaction, blobs: Iterable[Blob]) -> None:
    """Load the data of each blob that lacks it."""
    loaded: dict[str, bytes] = {}
    for blob in blobs:
        if blob.data is None:
            if blob.hash not in loaded:
                loaded[blob.hash] = content(tx, _stored(tx, bytes.fromhex(blob.hash)))
            blob.data = loaded[blob.hash]


def content(tx: Transaction, stored: bytes) -> bytes:
    """The bytes that a column holds, whether they are packed into it or it lists their pieces."""
    pieces = pieces_in(stored)
    if not pieces:
        return unpack(stored)
    whole = io.BytesIO()  # joining a list would need twice the memory
    for digest in pieces:
        whole.write(unpack(_stored(tx, digest)))
    return whole.getvalue()


def _stored(tx: Transaction, digest: bytes) -> bytes:
    stored: bytes = tx.value("SELECT data FROM blobs WHERE hash = ?", digest)
    return stored
