"""The event log of each session. An event is written in the transaction that makes the change which it reports."""

from collections.abc import Sequence

import orjson

from respool.history.entries import Entry
from respool.history.events import Event, EventType
from respool.store.db.transaction import Transaction

_LATEST = "SELECT COALESCE(MAX(seq), 0) FROM events WHERE session_id = ?"
_INSERT = f"INSERT INTO events VALUES (?, ({_LATEST}) + 1, ?, ?, ?, ?)"


def add(
    tx: Transaction, session_id: int, type: EventType, run_id: int | None = None, /, **data: object
) -> None:
    tx.run(_INSERT, session_id, session_id, type, run_id, None, orjson.dumps(data).decode() if data else None)
    tx.notify(session_id)


def announce(tx: Transaction, session_id: int, added: Sequence[Entry]) -> None:
    if added:
        numbered = enumerate(added, latest(tx, session_id) + 1)
        rows = [(session_id, seq, "entry.added", entry.run_id, entry.id, None) for seq, entry in numbered]
        tx.insert_all("events", rows)
        tx.notify(session_id)


def latest(tx: Transaction, session_id: int) -> int:
    """The session's cursor: the number of its last event, or 0."""
    return int(tx.value(_LATEST, session_id))


def after(tx: Transaction, session_id: int, cursor: int, limit: int) -> list[Event]:
    sql = "SELECT seq, type, run_id, entry_id, data FROM events WHERE session_id = ? AND seq > ? ORDER BY seq LIMIT ?"
    return [
        Event(seq, type, run_id, entry_id, orjson.loads(data or "{}"))
        for seq, type, run_id, entry_id, data in tx.rows(sql, session_id, cursor, limit)
    ]
