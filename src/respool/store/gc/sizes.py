"""How much of each kind of content the database holds, as stored: after compression."""

from dataclasses import dataclass

from respool.store.db.transaction import Transaction
from respool.store.search import word_index

_BLOBS = """
SELECT CASE
    WHEN EXISTS (SELECT 1 FROM files WHERE blob_id = blobs.id) THEN 'uploads'
    WHEN EXISTS (SELECT 1 FROM blob_refs WHERE child_id = blobs.id)
        OR EXISTS (SELECT 1 FROM snapshots WHERE root_blob_id = blobs.id) THEN 'snapshots'
    ELSE 'attachments' END, SUM(LENGTH(data))
FROM blobs GROUP BY 1"""


@dataclass(frozen=True, slots=True)
class Contents:
    """The stored bytes of each kind of content."""

    history: int
    attachments: int
    uploads: int
    snapshots: int
    search: int


def contents(tx: Transaction) -> Contents:
    blobs = {kind: int(size) for kind, size in tx.rows(_BLOBS)}
    return Contents(
        history=int(tx.value("SELECT SUM(LENGTH(payload)) FROM entries") or 0),
        attachments=blobs.get("attachments", 0),
        uploads=blobs.get("uploads", 0),
        snapshots=blobs.get("snapshots", 0),
        search=word_index.of(tx).size(),
    )
