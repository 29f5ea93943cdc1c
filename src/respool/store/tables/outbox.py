"""The outbox: events that wait to be sent to webhooks. Each is written in the transaction of what it reports."""

from dataclasses import dataclass

import orjson

from respool.config.webhooks import WebhookEvent
from respool.history.ids import new_uid, now
from respool.safe_json import JsonObject
from respool.store.db.transaction import Subscriptions, Transaction
from respool.store.tables.leases import DATABASE_NOW

# Stands for a webhook that wants no event, and so hears only from the schedules that name it.
_NO_EVENT = ""


@dataclass(frozen=True, slots=True)
class Delivery:
    """An event that this node has claimed for one webhook. `age` is in milliseconds."""

    id: int
    event_id: str
    body: str
    failures: int
    age: int


def is_wanted(tx: Transaction, type: WebhookEvent) -> bool:
    """For a caller whose data costs a query. This costs none."""
    return any(type in wanted for wanted in tx.subscriptions.values())


def add(
    tx: Transaction,
    type: WebhookEvent,
    data: JsonObject,
    *,
    to: str | None = None,
    uid: str | None = None,
    delay: float = 0,
) -> None:
    """Queue an event for each webhook that wants it, and for the one called `to`.

    `data` holds ids and statuses, never content or a user's name.
    One that has a `uid` and waits for `delay` seconds can be withdrawn meanwhile.
    """
    names = {name for name, wanted in tx.subscriptions.items() if type in wanted} | ({to} if to else set())
    if not names:
        return
    event_id, at = _event_id(uid or new_uid()), _clock(tx)
    body = orjson.dumps(
        {"id": event_id, "object": "event", "created_at": at // 1000, "type": type, "data": data}
    )
    sql = """
    INSERT INTO outbox (webhook, event_id, body, created_at, due_at) VALUES (?, ?, ?, ?, ?)
    ON CONFLICT DO NOTHING"""
    for name in names:
        tx.run(sql, name, event_id, body.decode(), at, at + round(delay * 1000))
    tx.woken_webhooks.update(names)


def withdraw(tx: Transaction, uid: str) -> None:
    for name in tx.subscriptions:
        tx.run("DELETE FROM outbox WHERE webhook = ? AND event_id = ?", name, _event_id(uid))


def seconds_until_due(tx: Transaction, name: str) -> float | None:
    due_at: int | None = tx.value("SELECT MIN(due_at) FROM outbox WHERE webhook = ?", name)
    return None if due_at is None else (due_at - _clock(tx)) / 1000


def claim(tx: Transaction, name: str, limit: int, seconds: float) -> list[Delivery]:
    """Take events that are due. No other node takes them for `seconds`."""
    at = _clock(tx)
    sql = """
    UPDATE outbox SET due_at = ?, claimed_by = ?
    WHERE id IN (SELECT id FROM outbox WHERE webhook = ? AND due_at <= ? ORDER BY due_at, id LIMIT ?)
    RETURNING id, event_id, body, failures, ? - created_at"""
    return [
        Delivery(*row) for row in tx.rows(sql, at + round(seconds * 1000), _node(tx), name, at, limit, at)
    ]


def remove(tx: Transaction, delivery: Delivery) -> None:
    tx.run("DELETE FROM outbox WHERE id = ?", delivery.id)


def postpone(tx: Transaction, delivery: Delivery, seconds: float, error: str) -> None:
    """Note a failure, unless the claim has run out and another node has the event."""
    sql = """
    UPDATE outbox SET due_at = ?, claimed_by = NULL, failures = failures + 1, last_error = ?
    WHERE id = ? AND claimed_by = ?"""
    tx.run(sql, _clock(tx) + round(seconds * 1000), error, delivery.id, _node(tx))


def make_due(tx: Transaction, name: str) -> None:
    """For a node that starts: what it had claimed before, and what has failed, is worth trying at once."""
    sql = """
    UPDATE outbox SET due_at = created_at, claimed_by = NULL
    WHERE webhook = ? AND (claimed_by = ? OR claimed_by IS NULL AND failures > 0)"""
    tx.run(sql, name, _node(tx))


def count(tx: Transaction, name: str) -> int:
    return int(tx.value("SELECT COUNT(*) FROM outbox WHERE webhook = ?", name))


def trim(tx: Transaction, name: str, keep: int) -> int:
    """Drop the oldest events beyond `keep`. Returns how many."""
    oldest = "SELECT id FROM outbox WHERE webhook = ? ORDER BY created_at, id LIMIT ?"
    return tx.run(f"DELETE FROM outbox WHERE id IN ({oldest})", name, max(0, count(tx, name) - keep))


def expire(tx: Transaction, name: str, seconds: float) -> int:
    """Drop the events that are older than `seconds`. Returns how many."""
    sql = "DELETE FROM outbox WHERE webhook = ? AND created_at < ?"
    return tx.run(sql, name, _clock(tx) - round(seconds * 1000))


def names(tx: Transaction) -> list[str]:
    """The webhooks that have events waiting."""
    return tx.column("SELECT DISTINCT webhook FROM outbox")


def oldest_at(tx: Transaction, name: str) -> int | None:
    created_at: int | None = tx.value("SELECT MIN(created_at) FROM outbox WHERE webhook = ?", name)
    return created_at


def last_error(tx: Transaction, name: str) -> str | None:
    """Of the newest event that has failed and still waits."""
    sql = "SELECT last_error FROM outbox WHERE webhook = ? AND failures > 0 ORDER BY created_at DESC LIMIT 1"
    error: str | None = tx.value(sql, name)
    return error


def stored_subscriptions(tx: Transaction) -> Subscriptions:
    found: dict[str, frozenset[str]] = {}
    for name, event in tx.rows("SELECT name, event FROM webhooks"):
        found[name] = found.get(name, frozenset()) | ({event} - {_NO_EVENT})
    return found


def store_subscriptions(tx: Transaction, subscriptions: Subscriptions) -> None:
    tx.run("DELETE FROM webhooks")
    for name, wanted in subscriptions.items():
        for event in wanted or [_NO_EVENT]:
            tx.run("INSERT INTO webhooks VALUES (?, ?)", name, event)


def _event_id(uid: str) -> str:
    return f"evt_{uid}"


def _node(tx: Transaction) -> str:
    return tx.node or ""


def _clock(tx: Transaction) -> int:
    """Nodes' clocks may differ, so claims go by their database's."""
    return int(tx.value(f"SELECT {DATABASE_NOW}")) if tx.dialect == "postgres" else now()
