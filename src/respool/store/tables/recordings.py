"""Which session each recorded conversation of an agent is."""

from dataclasses import asdict, dataclass, fields

import orjson

from respool.store.db.transaction import Transaction, marks


@dataclass(frozen=True, slots=True)
class Recording:
    """A conversation that an agent keeps itself. Several may be one session, since a rewind makes a copy."""

    agent: str
    native_id: str
    session_id: int
    since: int = 0
    told_rewind_id: int = 0
    source: bytes | None = None
    run_id: int | None = None
    pid: int | None = None


_SELECT = f"SELECT {', '.join(field.name for field in fields(Recording))} FROM recordings"

_HOLDER = """
SELECT MAX(id) FROM sessions s WHERE workspace = ? AND agent = ? AND deleted_at IS NULL AND (
    SUBSTR(position, 1, CAST(? AS INTEGER)) = ?
    OR EXISTS (SELECT 1 FROM checkpoints c WHERE session_id = s.id AND SUBSTR(c.position, 1, CAST(? AS INTEGER)) = ?)
)"""


def find(tx: Transaction, agent: str, native_id: str) -> Recording | None:
    return tx.find(Recording, f"{_SELECT} WHERE agent = ? AND native_id = ?", agent, native_id)


def of_source(tx: Transaction, source: bytes) -> Recording | None:
    return tx.find(Recording, f"{_SELECT} WHERE source = ?", source)


def of_run(tx: Transaction, session_id: int, run_id: int) -> Recording | None:
    return tx.find(Recording, f"{_SELECT} WHERE session_id = ? AND run_id = ?", session_id, run_id)


def put(tx: Transaction, recording: Recording) -> Recording:
    tx.run("DELETE FROM recordings WHERE agent = ? AND native_id = ?", recording.agent, recording.native_id)
    values = asdict(recording)
    tx.run(f"INSERT INTO recordings ({', '.join(values)}) VALUES ({marks(len(values))})", *values.values())
    return recording


def update(tx: Transaction, recording: Recording, **columns: int | bytes | None) -> None:
    assignments = ", ".join(f"{column} = ?" for column in columns)
    sql = f"UPDATE recordings SET {assignments} WHERE agent = ? AND native_id = ?"
    tx.run(sql, *columns.values(), recording.agent, recording.native_id)


def holder_of(tx: Transaction, agent: str, native_id: str, workspace: str) -> int | None:
    """The session in a folder that has been at a position in this conversation, by driving it or by a rewind."""
    start = orjson.dumps({"session": native_id}).decode().removesuffix("}")
    session_id: int | None = tx.value(_HOLDER, workspace, agent, len(start), start, len(start), start)
    return session_id
