"""Content-addressed bytes. The same content is stored once, however many things refer to it."""

from collections.abc import Iterable

from respool.history.parts import Blob
from respool.store.db.packing import pack, unpack
from respool.store.db.transaction import Transaction


def put(tx: Transaction, blob: Blob, packed: bytes | None = None) -> int:
    digest = bytes.fromhex(blob.hash)
    existing: int | None = tx.value("SELECT id FROM blobs WHERE hash = ?", digest)
    return existing or tx.insert("blobs", hash=digest, size=blob.size, data=packed or pack(blob.read()))


def get(tx: Transaction, blob_id: int) -> bytes:
    return unpack(tx.value("SELECT data FROM blobs WHERE id = ?", blob_id))


def fill(tx: Transaction, blobs: Iterable[Blob]) -> None:
    """Load each blob's data."""
    loaded: dict[str, bytes] = {}
    for blob in blobs:
        if blob.hash not in loaded:
            packed = tx.value("SELECT data FROM blobs WHERE hash = ?", bytes.fromhex(blob.hash))
            loaded[blob.hash] = unpack(packed)
        blob.data = loaded[blob.hash]
