"""Deliveries: what the bridges have yet to show in their chats. Each is written with what it reports."""

from dataclasses import asdict
from typing import Any

from respool.errors import OverLimit
from respool.history.chats import Address, Delivery
from respool.history.ids import now
from respool.history.runs import Run
from respool.store.db.transaction import Transaction

MAX_WAITING = 10_000
LIFETIME_MS = 30 * 24 * 60 * 60 * 1000
# Those who wait for a delivery watch this in place of a session's id. No session has it.
FEED = -1

_SELECT = """
SELECT id, bridge, kind, chat, thread, reply_to, run_id, notice, state, created_at FROM deliveries
WHERE NOT EXISTS (SELECT 1 FROM sessions s WHERE s.id = deliveries.session_id AND deleted_at IS NOT NULL)"""


def add(tx: Transaction, to: Address, *, run: Run | None = None, text: str | None = None) -> int:
    """Queue a run's answer, or a notice. Raises `OverLimit` if the bridge has as many waiting as it may."""
    if count(tx, to.bridge) >= MAX_WAITING:
        message = f"{MAX_WAITING} answers are waiting for the bridge {to.bridge}. Check that it is running."
        raise OverLimit(message, param="deliver", code="too_many_deliveries")
    tx.notify(FEED)
    of_run = {"run_id": run.id, "session_id": run.session_id} if run else {}
    return tx.insert("deliveries", **asdict(to), **of_run, notice=text, created_at=now())


def find(tx: Transaction, delivery_id: int) -> Delivery | None:
    return tx.find(_delivery, f"{_SELECT} AND id = ?", delivery_id)


def of_run(tx: Transaction, run_id: int) -> Delivery | None:
    return tx.find(_delivery, f"{_SELECT} AND run_id = ?", run_id)


def waiting(tx: Transaction, bridge: str, after_id: int, limit: int) -> list[Delivery]:
    sql = f"{_SELECT} AND bridge = ? AND id > ? ORDER BY id LIMIT ?"
    return [_delivery(*row) for row in tx.rows(sql, bridge, after_id, limit)]


def count(tx: Transaction, bridge: str) -> int:
    return int(tx.value("SELECT COUNT(*) FROM deliveries WHERE bridge = ?", bridge))


def set_state(tx: Transaction, delivery_id: int, state: str | None) -> None:
    tx.update("deliveries", delivery_id, state=state)


def hand_on(tx: Transaction, run: Run, successor: Run) -> None:
    """The answer that a chat still waits for will be that of the run which goes on with the work."""
    tx.run("UPDATE deliveries SET run_id = ? WHERE run_id = ?", successor.id, run.id)


def notices(tx: Transaction) -> list[Delivery]:
    return [_delivery(*row) for row in tx.rows(f"{_SELECT} AND notice IS NOT NULL ORDER BY id")]


def set_notice(tx: Transaction, delivery_id: int, text: str) -> None:
    tx.update("deliveries", delivery_id, notice=text)


def remove(tx: Transaction, delivery_id: int) -> None:
    tx.run("DELETE FROM deliveries WHERE id = ?", delivery_id)


def remove_of_run(tx: Transaction, run_id: int) -> None:
    tx.run("DELETE FROM deliveries WHERE run_id = ?", run_id)


def remove_direct(tx: Transaction, bridge: str, chat: str) -> None:
    tx.run("DELETE FROM deliveries WHERE bridge = ? AND kind = 'direct' AND chat = ?", bridge, chat)


def expire(tx: Transaction) -> int:
    """Drop those that no bridge came for. Returns how many."""
    return tx.run("DELETE FROM deliveries WHERE created_at < ?", now() - LIFETIME_MS)


def _delivery(delivery_id: int, *row: Any) -> Delivery:
    *address, run_id, notice, state, created_at = row
    return Delivery(delivery_id, Address(*address), run_id, notice, state, created_at)
