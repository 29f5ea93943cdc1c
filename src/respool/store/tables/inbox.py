"""Input that was acknowledged, and waits for its place in the tree. It is stored as its entry will be."""

from collections.abc import Iterable, Mapping

from respool.history.entries import UserMessage, decode, shown_blobs
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs, entries

# Messages by their row's id and payload, of which an erasure changes only the second.
Loaded = Mapping[tuple[int, bytes], UserMessage]


def put(tx: Transaction, run_id: int, message: UserMessage) -> None:
    payload, blob_ids = entries.packed(tx, message)
    row_id = tx.insert("inbox", run_id=run_id, payload=payload)
    tx.insert_all("inbox_blobs", [(row_id, blob_id) for blob_id in blob_ids])


def rewrite(tx: Transaction, row_id: int, message: UserMessage) -> None:
    """For an erasure. The next sweep removes the blobs that the row lets go of."""
    payload, blob_ids = entries.packed(tx, message)
    if tx.run("UPDATE inbox SET payload = ? WHERE id = ?", payload, row_id):
        tx.run("DELETE FROM inbox_blobs WHERE inbox_id = ?", row_id)
        tx.insert_all("inbox_blobs", [(row_id, blob_id) for blob_id in blob_ids])


def of(
    tx: Transaction, run_id: int, after_id: int = 0, loaded: Loaded | None = None
) -> dict[int, UserMessage]:
    """By their rows' ids. One that was `loaded` earlier, and has not changed, is not unpacked again."""
    known = loaded or {}
    return {row[0]: known.get(row) or unpacked(tx, row[1]) for row in _rows(tx, run_id, after_id)}


def load(tx: Transaction, run_id: int) -> Loaded:
    """The slow half of `of`, for a reader to do ahead of a write."""
    return {row: unpacked(tx, row[1]) for row in _rows(tx, run_id)}


def without_blobs(tx: Transaction, run_id: int) -> list[UserMessage]:
    return [parsed(tx, payload) for _, payload in _rows(tx, run_id)]


def joined(tx: Transaction, run_id: int) -> UserMessage:
    """All that waits for a run, as one message. Only steering that came too late makes more than one."""
    return UserMessage(tuple(part for message in of(tx, run_id).values() for part in message.parts))


def count(tx: Transaction, run_id: int) -> int:
    return int(tx.value("SELECT COUNT(*) FROM inbox WHERE run_id = ?", run_id))


def remove(tx: Transaction, row_ids: Iterable[int]) -> None:
    for row_id in row_ids:
        tx.run("DELETE FROM inbox WHERE id = ?", row_id)


def clear(tx: Transaction, run_id: int) -> None:
    tx.run("DELETE FROM inbox WHERE run_id = ?", run_id)


def hand_over(tx: Transaction, from_run_id: int, to_run_id: int) -> None:
    tx.run("UPDATE inbox SET run_id = ? WHERE run_id = ?", to_run_id, from_run_id)


def unpacked(tx: Transaction, payload: bytes) -> UserMessage:
    message = parsed(tx, payload)
    blobs.fill(tx, shown_blobs(message))
    return message


def parsed(tx: Transaction, payload: bytes) -> UserMessage:
    """Its blobs are not loaded, unless the row is from before format 20, and has them behind its line of JSON."""
    line, has_blobs, data = blobs.content(tx, payload).partition(b"\n")
    message = decode(line)
    assert isinstance(message, UserMessage)
    offset = 0
    for blob in shown_blobs(message) if has_blobs else ():
        blob.data = data[offset : offset + blob.size]
        offset += blob.size
    return message


def _rows(tx: Transaction, run_id: int, after_id: int = 0) -> list[tuple[int, bytes]]:
    return tx.rows("SELECT id, payload FROM inbox WHERE run_id = ? AND id > ? ORDER BY id", run_id, after_id)
