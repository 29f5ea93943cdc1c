"""How much of each kind of content the database holds, as stored: after compression."""

from dataclasses import dataclass

from respool.store.db.transaction import Transaction
from respool.store.search import word_index

_BLOBS = """
SELECT EXISTS (SELECT 1 FROM blob_refs WHERE child_id = blobs.id)
    OR EXISTS (SELECT 1 FROM snapshots WHERE root_blob_id = blobs.id), SUM(LENGTH(data))
FROM blobs GROUP BY 1"""


@dataclass(frozen=True, slots=True)
class Contents:
    """The stored bytes of each kind of content."""

    history: int
    attachments: int
    snapshots: int
    search: int


def contents(tx: Transaction) -> Contents:
    in_snapshots = {bool(is_file): int(size) for is_file, size in tx.rows(_BLOBS)}
    return Contents(
        history=int(tx.value("SELECT SUM(LENGTH(payload)) FROM entries") or 0),
        attachments=in_snapshots.get(False, 0),
        snapshots=in_snapshots.get(True, 0),
        search=word_index.of(tx).size(),
    )
