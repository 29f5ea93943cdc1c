"""Queries on the browsers that are signed in to the page. An owner is a key's id, or 0 for the server's token."""

from respool.history.ids import now
from respool.store.db.transaction import Transaction

MAX_PER_OWNER = 100


def add(tx: Transaction, cookie_hash: bytes, owner_id: int, expires_at: int) -> None:
    """Also removes those that have expired, and the owner's oldest if it has too many."""
    tx.run("DELETE FROM sign_ins WHERE expires_at <= ?", now())
    tx.insert("sign_ins", hash=cookie_hash, owner_id=owner_id, expires_at=expires_at)
    newest = "SELECT id FROM sign_ins WHERE owner_id = ? ORDER BY id DESC LIMIT ?"
    sql = f"DELETE FROM sign_ins WHERE owner_id = ? AND id NOT IN ({newest})"
    tx.run(sql, owner_id, owner_id, MAX_PER_OWNER)


def owner_of(tx: Transaction, cookie_hash: bytes) -> int | None:
    return tx.find(int, "SELECT owner_id FROM sign_ins WHERE hash = ? AND expires_at > ?", cookie_hash, now())


def remove(tx: Transaction, cookie_hash: bytes) -> None:
    tx.run("DELETE FROM sign_ins WHERE hash = ?", cookie_hash)


def remove_all_of(tx: Transaction, owner_id: int) -> None:
    tx.run("DELETE FROM sign_ins WHERE owner_id = ?", owner_id)
