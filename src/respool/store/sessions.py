"""Sessions."""

from dataclasses import fields

from respool.errors import Conflict
from respool.history.ids import new_uid, now
from respool.history.sessions import Origin, Session
from respool.store import pins
from respool.store.transaction import Row, Transaction

_SELECT = f"SELECT {', '.join(field.name for field in fields(Session))} FROM sessions"


def create(tx: Transaction, origin: Origin, **settings: object) -> Session:
    created_at = now()
    session_id = tx.insert(
        "sessions", uid=new_uid(), origin=origin, created_at=created_at, updated_at=created_at, **settings
    )
    return get(tx, session_id)


def branch(tx: Transaction, source: Session, head_id: int | None, **changes: object) -> Session:
    """A new session with the settings and pins of `source`. It shares entries, and copies none."""
    inherited = {"title": source.title, "model": source.model, "head_id": head_id, "parent_id": source.id}
    session = create(tx, source.origin, **inherited | changes)
    pins.inherit(tx, session.id, source.id)
    return session


def get(tx: Transaction, session_id: int) -> Session:
    return _session(tx.rows(f"{_SELECT} WHERE id = ?", session_id)[0])


def find(tx: Transaction, uid: str) -> Session | None:
    row = tx.row(f"{_SELECT} WHERE uid = ?", uid)
    return _session(row) if row else None


def idle_at(tx: Transaction, head_id: int) -> Session | None:
    """The oldest chain of responses that ends at `head_id`, with nothing running in it."""
    conditions = "head_id = ? AND active_run_id IS NULL AND successor_id IS NULL AND origin = 'response'"
    row = tx.row(f"{_SELECT} WHERE {conditions} ORDER BY id LIMIT 1", head_id)
    return _session(row) if row else None


def update(tx: Transaction, session_id: int, **changes: object) -> None:
    tx.update("sessions", session_id, updated_at=now(), **changes)


def name_if_untitled(tx: Transaction, session_id: int, title: str | None) -> None:
    tx.run("UPDATE sessions SET title = ? WHERE id = ? AND title IS NULL", title, session_id)


def advance(tx: Transaction, session_id: int, run_id: int, head_id: int | None, *, release: bool) -> None:
    """Move the head for the run that holds the session. Any other writer's whole transaction is refused."""
    moved = tx.run(
        "UPDATE sessions SET head_id = ?, active_run_id = ?, updated_at = ? WHERE id = ? AND active_run_id = ?",
        *(head_id, None if release else run_id, now(), session_id, run_id),
    )
    if not moved:
        raise Conflict("The run no longer holds its session.", code="session_lost")


def remove_if_unused(tx: Transaction, session_id: int) -> None:
    """Take back a session that was made for a run, once that run is gone."""
    uses = "SELECT 1 FROM runs WHERE session_id = ? UNION ALL SELECT 1 FROM checkpoints WHERE session_id = ? LIMIT 1"
    if not tx.row(uses, session_id, session_id):
        tx.run("DELETE FROM pins WHERE session_id = ?", session_id)
        tx.run("DELETE FROM sessions WHERE id = ?", session_id)


def _session(row: Row) -> Session:
    return Session(*row)
