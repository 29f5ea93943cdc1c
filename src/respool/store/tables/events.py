"""The event log of each session. An event is written in the transaction that makes the change which it reports."""

from collections.abc import Sequence

import orjson

from respool.history.entries import Entry
from respool.history.events import Event, EventType
from respool.store.db.transaction import Transaction

# Every turn has four of these, and their names would be half of their rows. Older rows have them in full.
_SHORT_TYPES: dict[EventType, str] = {"run.started": "s", "entry.added": "e", "run.finished": "f"}
_FULL_TYPES = {short: full for full, short in _SHORT_TYPES.items()}

_LATEST = "SELECT COALESCE(MAX(seq), 0) FROM events WHERE session_id = ?"
_INSERT = f"INSERT INTO events VALUES (?, ({_LATEST}) + 1, ?, ?, ?, ?)"


def add(
    tx: Transaction, session_id: int, type: EventType, run_id: int | None = None, /, **data: object
) -> None:
    stored = orjson.dumps(data).decode() if data else None
    tx.run(_INSERT, session_id, session_id, _SHORT_TYPES.get(type, type), run_id, None, stored)
    tx.notify(session_id)


def announce(tx: Transaction, session_id: int, added: Sequence[Entry]) -> None:
    if added:
        numbered = enumerate(added, latest(tx, session_id) + 1)
        type = _SHORT_TYPES["entry.added"]
        rows = [(session_id, seq, type, entry.run_id, entry.id, None) for seq, entry in numbered]
        tx.insert_all("events", rows)
        tx.notify(session_id)


def latest(tx: Transaction, session_id: int) -> int:
    """The session's cursor: the number of its last event, or 0."""
    return int(tx.value(_LATEST, session_id))


def after(tx: Transaction, session_id: int, cursor: int, limit: int) -> list[Event]:
    sql = "SELECT seq, type, run_id, entry_id, data FROM events WHERE session_id = ? AND seq > ? ORDER BY seq LIMIT ?"
    return [
        Event(seq, _FULL_TYPES.get(type) or type, run_id, entry_id, orjson.loads(data or "{}"))
        for seq, type, run_id, entry_id, data in tx.rows(sql, session_id, cursor, limit)
    ]
