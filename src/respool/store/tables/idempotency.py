"""Idempotency keys. A key is claimed in the transaction that makes what it stands for."""

from dataclasses import dataclass
from typing import Any, TypeVar

import orjson
from pydantic import TypeAdapter

from respool.errors import Conflict
from respool.history.ids import now
from respool.store.db.transaction import Transaction

T = TypeVar("T")

LIFETIME_MS = 24 * 60 * 60 * 1000


@dataclass(frozen=True, slots=True)
class Key:
    """An idempotency key, as hashes of the key and of its request. Neither is stored as it was sent."""

    key_hash: bytes
    request_hash: bytes


def lookup(tx: Transaction, key: Key | None) -> str | None:
    """The id of what an earlier request with this key made."""
    if key is None:
        return None
    query = "SELECT request_hash, made FROM idempotency WHERE key_hash = ? AND created_at >= ?"
    row = tx.row(query, key.key_hash, now() - LIFETIME_MS)
    if row and row[0] != key.request_hash:
        message = "This Idempotency-Key was already used for a different request."
        raise Conflict(message, param="Idempotency-Key", code="idempotency_key_reused")
    return row[1] if row else None


def claim(tx: Transaction, key: Key | None, made: str, session_id: int | None = None) -> None:
    if key:
        expire(tx)
        sql = "INSERT INTO idempotency VALUES (?, ?, ?, ?, ?)"
        tx.run(sql, key.key_hash, key.request_hash, made, now(), session_id)


def expire(tx: Transaction) -> None:
    tx.run("DELETE FROM idempotency WHERE created_at < ?", now() - LIFETIME_MS)


def remember(tx: Transaction, key: Key | None, outcome: Any, session_id: int | None = None) -> None:
    """Claim a key for a dataclass of ids and figures, which `recall` gives back. It is erased with `session_id`."""
    claim(tx, key, orjson.dumps(outcome).decode(), session_id)


def recall(tx: Transaction, key: Key | None, kind: type[T]) -> T | None:
    made = lookup(tx, key)
    return TypeAdapter(kind).validate_json(made) if made else None


def release(tx: Transaction, key: Key | None, made: str) -> None:
    """Free a key, unless a later request has claimed it since."""
    if key:
        tx.run("DELETE FROM idempotency WHERE key_hash = ? AND made = ?", key.key_hash, made)
