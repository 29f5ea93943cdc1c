"""Bridges: who runs each, what its key was last granted, and why it last stopped."""

from dataclasses import dataclass

from respool.history.ids import now
from respool.store.db.transaction import Transaction

_IS_ABANDONED = "holder IS NOT NULL AND (lease_id IS NULL OR lease_id NOT IN (SELECT id FROM leases))"
_SELECT = """
SELECT name, CASE WHEN held_until > ? AND (lease_id IS NULL OR lease_id IN (SELECT id FROM leases)) THEN holder END,
    bot, problem, key_id, granted
FROM bridges"""


@dataclass(frozen=True, slots=True)
class Bridge:
    """`holder` is whoever runs it now. `granted` is what its config last asked for the key `key_id`."""

    name: str
    holder: str | None = None
    bot: str | None = None
    problem: str | None = None
    key_id: int | None = None
    granted: str | None = None


def get(tx: Transaction, name: str) -> Bridge:
    return tx.find(Bridge, f"{_SELECT} WHERE name = ?", now(), name) or Bridge(name)


def names(tx: Transaction) -> list[str]:
    """Those that have run, or have been addressed."""
    return tx.column("SELECT name FROM bridges UNION SELECT bridge FROM deliveries")


def update(tx: Transaction, name: str, **columns: str | int | None) -> None:
    tx.run("INSERT INTO bridges (name) VALUES (?) ON CONFLICT DO NOTHING", name)
    assignments = ", ".join(f"{column} = ?" for column in columns)
    tx.run(f"UPDATE bridges SET {assignments} WHERE name = ?", *columns.values(), name)


def hold(tx: Transaction, name: str, holder: str, until: int) -> None:
    update(tx, name, holder=holder, held_until=until, lease_id=tx.lease_id)


def release(tx: Transaction, name: str, holder: str, until: int | None = None) -> None:
    """With `until`, only if it has not been renewed since."""
    sql = "UPDATE bridges SET holder = NULL WHERE name = ? AND holder = ? AND held_until <= ?"
    tx.run(sql, name, holder, until or 2**62)


def any_abandoned(tx: Transaction) -> bool:
    """Ask at a server's start, when a hold without a living node's lease can only be an earlier server's."""
    return tx.row(f"SELECT 1 FROM bridges WHERE {_IS_ABANDONED}") is not None


def release_abandoned(tx: Transaction) -> None:
    tx.run(f"UPDATE bridges SET holder = NULL WHERE {_IS_ABANDONED}")
