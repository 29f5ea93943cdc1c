"""How much of each kind of content the database holds, as stored: after compression."""

from dataclasses import dataclass

from respool.store.db.packing import list_of_pieces, pieces_in
from respool.store.db.transaction import Transaction
from respool.store.search import word_index

_BLOBS = """
SELECT CASE
    WHEN EXISTS (SELECT 1 FROM files WHERE blob_id = whole_id) THEN 'uploads'
    WHEN EXISTS (SELECT 1 FROM blob_refs WHERE child_id = whole_id)
        OR EXISTS (SELECT 1 FROM snapshots WHERE root_blob_id = whole_id) THEN 'snapshots'
    ELSE 'attachments' END, SUM(stored)
FROM (
    SELECT COALESCE((SELECT MIN(blob_id) FROM blob_pieces WHERE piece_id = id), id) AS whole_id, LENGTH(data) AS stored
    FROM blobs
) AS parts GROUP BY 1"""

_LISTS_OF_PIECES = """
SELECT payload FROM entries WHERE id IN (SELECT entry_id FROM entry_blobs) AND SUBSTR(payload, 1, 1) = ?"""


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
    pieces = {piece for each in tx.column(_LISTS_OF_PIECES, list_of_pieces([])) for piece in pieces_in(each)}
    text = sum(tx.value("SELECT LENGTH(data) FROM blobs WHERE hash = ?", piece) or 0 for piece in pieces)
    return Contents(
        history=int(tx.value("SELECT SUM(LENGTH(payload)) FROM entries") or 0) + text,
        attachments=max(blobs.get("attachments", 0) - text, 0),
        uploads=blobs.get("uploads", 0),
        snapshots=blobs.get("snapshots", 0),
        search=word_index.of(tx).size(),
    )
