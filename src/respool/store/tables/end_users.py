"""The names of end users, by the digests that the ledger holds."""

from respool.history.users import digest_of, stored_name
from respool.store.db.transaction import Transaction


def note(tx: Transaction, name: str, owner_id: int) -> bytes:
    """Returns its digest."""
    digest = digest_of(name)
    tx.run(
        "INSERT INTO end_users VALUES (?, ?, ?) ON CONFLICT DO NOTHING", digest, owner_id, stored_name(name)
    )
    return digest


def forget(tx: Transaction, name: str) -> bool:
    """False if the caller knew no such user."""
    return bool(tx.run(f"DELETE FROM end_users WHERE digest = ? AND {tx.owns('end_users')}", digest_of(name)))
