"""Pairings: the senders who wait to be let in to a bridge, and those who have been."""

from dataclasses import astuple

from respool.history.chats import Pairing
from respool.history.ids import now
from respool.store.db.transaction import Transaction

CODE_LIFETIME_MS = 60 * 60 * 1000

_SELECT = """
SELECT bridge, sender, name, code, created_at, paired_at FROM pairings
WHERE (paired_at IS NOT NULL OR created_at > ?)"""


def add(tx: Transaction, pairing: Pairing) -> None:
    tx.run("INSERT INTO pairings VALUES (?, ?, ?, ?, ?, ?)", *astuple(pairing))


def find(tx: Transaction, bridge: str, sender: str) -> Pairing | None:
    return tx.find(Pairing, f"{_SELECT} AND bridge = ? AND sender = ?", _oldest_code(), bridge, sender)


def with_code(tx: Transaction, code: str) -> Pairing | None:
    return tx.find(Pairing, f"{_SELECT} AND code = ?", _oldest_code(), code)


def every(tx: Transaction) -> list[Pairing]:
    return [Pairing(*row) for row in tx.rows(f"{_SELECT} ORDER BY created_at, sender", _oldest_code())]


def count_pending(tx: Transaction, bridge: str) -> int:
    sql = "SELECT COUNT(*) FROM pairings WHERE bridge = ? AND paired_at IS NULL AND created_at > ?"
    return int(tx.value(sql, bridge, _oldest_code()))


def confirm(tx: Transaction, code: str, paired_at: int) -> None:
    tx.run("UPDATE pairings SET code = NULL, paired_at = ? WHERE code = ?", paired_at, code)


def remove(tx: Transaction, bridge: str, sender: str) -> None:
    tx.run("DELETE FROM pairings WHERE bridge = ? AND sender = ?", bridge, sender)


def expire(tx: Transaction) -> None:
    tx.run("DELETE FROM pairings WHERE paired_at IS NULL AND created_at <= ?", _oldest_code())


def _oldest_code() -> int:
    return now() - CODE_LIFETIME_MS
