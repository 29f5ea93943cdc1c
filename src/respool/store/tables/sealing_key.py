"""The key that seals what clients hold for us."""

import secrets

from respool.store.db.transaction import Transaction


def find(tx: Transaction) -> bytes | None:
    secret: bytes | None = tx.value("SELECT secret FROM sealing_key")
    return secret


def make(tx: Transaction) -> bytes:
    tx.run("INSERT INTO sealing_key VALUES (1, ?) ON CONFLICT DO NOTHING", secrets.token_bytes(64))
    return bytes(tx.value("SELECT secret FROM sealing_key"))
