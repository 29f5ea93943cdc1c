"""Input that was acknowledged, and waits for its place in the tree."""

from collections.abc import Iterable

from respool.history.entries import UserMessage, decode, encode, shown_blobs
from respool.store.db.packing import pack, unpack
from respool.store.db.transaction import Transaction


def put(tx: Transaction, run_id: int, message: UserMessage) -> None:
    tx.insert("inbox", run_id=run_id, payload=packed(message))


def packed(message: UserMessage) -> bytes:
    """A row is one line of JSON and then the images, so it needs no blob to be kept for it."""
    return pack(b"".join([encode(message), b"\n", *(blob.read() for blob in shown_blobs(message))]))


def of(tx: Transaction, run_id: int, after_id: int = 0) -> dict[int, UserMessage]:
    sql = "SELECT id, payload FROM inbox WHERE run_id = ? AND id > ? ORDER BY id"
    return {row_id: unpacked(payload) for row_id, payload in tx.rows(sql, run_id, after_id)}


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


def unpacked(payload: bytes) -> UserMessage:
    line, _, images = unpack(payload).partition(b"\n")
    message = decode(line)
    offset = 0
    assert isinstance(message, UserMessage)
    for blob in shown_blobs(message):
        blob.data = images[offset : offset + blob.size]
        offset += blob.size
    return message
