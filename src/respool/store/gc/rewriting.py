"""The only change that is ever made to an entry: an erasure gives it a body with less in it."""

from collections.abc import Mapping

from respool.history.entries import AssistantMessage, Body
from respool.history.parts import ToolCall
from respool.store.db.transaction import Transaction
from respool.store.search import index
from respool.store.tables import entries, erasures


def rewrite(tx: Transaction, bodies: Mapping[int, Body]) -> None:
    """Give entries new bodies. The next sweep removes the blobs that they let go of, and purges the index."""
    ids = [each for each in sorted(bodies) if entries.exists(tx, each)]
    if not ids:
        return
    before = entries.get_all(tx, ids)
    index.forget(tx, before)
    for entry in before:
        entry_id = entry.id
        if _words_of(entry.body) != _words_of(
            bodies[entry_id]
        ):  # a stream is replayed by the lengths of its deltas
            tx.run("UPDATE runs SET cuts = NULL WHERE id = ?", entry.run_id)
        payload, blob_ids = entries.packed(tx, bodies[entry_id])
        tx.update("entries", entry_id, payload=payload)
        tx.run("DELETE FROM entry_blobs WHERE entry_id = ?", entry_id)
        tx.insert_all("entry_blobs", [(entry_id, blob_id) for blob_id in blob_ids])
        erasures.mark_entry(tx, entry_id)
    index.add_again(tx, entries.get_all(tx, ids))


def _words_of(body: Body) -> list[str]:
    parts = body.parts if isinstance(body, AssistantMessage) else ()
    return [part.arguments if isinstance(part, ToolCall) else part.text for part in parts]
