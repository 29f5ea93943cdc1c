"""Queries on API keys: their grants, and what each has spent."""

import hashlib
from functools import lru_cache
from typing import Any

from respool.history.ids import now
from respool.history.keys import GRANTS, ApiKey, Grants
from respool.store.db.transaction import Transaction
from respool.store.tables.ledger_totals import dollars

_SELECT = """
SELECT id, name, grants, created_at, revoked_at, spent_micro_usd, spent_pico_usd, rotated_at, grace_until
FROM api_keys"""


def create(tx: Transaction, name: str, secret: str, grants: Grants) -> ApiKey:
    stored = GRANTS.dump_json(grants).decode()
    return get(tx, tx.insert("api_keys", name=name, hash=_hash(secret), grants=stored, created_at=now()))


def get(tx: Transaction, key_id: int) -> ApiKey:
    return _key(*tx.rows(f"{_SELECT} WHERE id = ?", key_id)[0])


def named(tx: Transaction, name: str) -> ApiKey | None:
    return tx.find(_key, f"{_SELECT} WHERE name = ?", name)


def with_secret(tx: Transaction, secret: str) -> ApiKey | None:
    """The key that is not revoked and has this secret, or had it until a rotation whose grace time still lasts."""
    sql = f"{_SELECT} WHERE (hash = ? OR (old_hash = ? AND grace_until > ?)) AND revoked_at IS NULL"
    return tx.find(_key, sql, _hash(secret), _hash(secret), now())


def with_old_secret(tx: Transaction, secret: str) -> ApiKey | None:
    """The key that had this secret before its last rotation."""
    return tx.find(_key, f"{_SELECT} WHERE old_hash = ?", _hash(secret))


def every(tx: Transaction) -> list[ApiKey]:
    return [_key(*row) for row in tx.rows(f"{_SELECT} ORDER BY id")]


def set_grants(tx: Transaction, key_id: int, grants: Grants) -> None:
    tx.update("api_keys", key_id, grants=GRANTS.dump_json(grants).decode())


def rotate(tx: Transaction, key_id: int, secret: str, grace_ms: int) -> None:
    sql = "UPDATE api_keys SET old_hash = hash, hash = ?, rotated_at = ?, grace_until = ? WHERE id = ?"
    rotated_at = now()
    # No time is stored for no grace, since another node's clock may be behind ours.
    tx.run(sql, _hash(secret), rotated_at, rotated_at + grace_ms if grace_ms else None, key_id)


def revoke(tx: Transaction, key_id: int) -> None:
    tx.run("UPDATE api_keys SET revoked_at = ? WHERE id = ? AND revoked_at IS NULL", now(), key_id)


def spend(tx: Transaction, key_id: int, pico_usd: int) -> None:
    sql = "UPDATE api_keys SET spent_micro_usd = spent_micro_usd + ?, spent_pico_usd = spent_pico_usd + ? WHERE id = ?"
    tx.run(sql, *divmod(pico_usd, 1_000_000), key_id)


def busy_sessions(tx: Transaction, key_id: int) -> set[int]:
    """Those with a run in progress, or about to start."""
    sql = """
    SELECT s.id FROM sessions s
    WHERE s.id IN (SELECT session_id FROM runs WHERE finished_at IS NULL AND hold_reason IS NULL)
    AND s.owner_id + 0 = ? AND s.child_of_id IS NULL"""
    return set(tx.column(sql, key_id))


def _hash(secret: str) -> bytes:
    """A secret is 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).digest()


@lru_cache(maxsize=1024)
def _grants(stored: str) -> Grants:
    return GRANTS.validate_json(stored)


def _key(*row: Any) -> ApiKey:
    key_id, name, grants, created_at, revoked_at, micro_usd, pico_usd, *rotation = row
    spent = dollars(micro_usd, pico_usd)
    return ApiKey(key_id, name, _grants(grants), created_at, revoked_at, spent, *rotation)
