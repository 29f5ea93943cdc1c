"""What an erasure looks through, and the marks that it leaves so that no import undoes it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from respool.store.db.transaction import Transaction
from respool.store.tables import entries, runs
from respool.store.tables.entries import Ancestry
from respool.store.tables.holders import HOLDS_BELOW

_BELOW = """
WITH RECURSIVE below (id, parent_id, run_id, kind) AS (
    SELECT id, parent_id, run_id, kind FROM entries WHERE id = ?
    UNION ALL
    SELECT e.id, e.parent_id, e.run_id, e.kind FROM below JOIN entries e ON e.parent_id = below.id
)"""

_HOLDERS = f"""{_BELOW}
SELECT id FROM sessions WHERE deleted_at IS NULL AND {HOLDS_BELOW}"""

_RUNS_OF_USER = """
SELECT runs.id FROM runs JOIN sessions s ON s.id = runs.session_id WHERE {owned} AND runs.id IN (
    SELECT run_id FROM ledger WHERE user_digest = ? UNION ALL SELECT id FROM runs WHERE guest_digest = ?
) AND (s.deleted_at IS NOT NULL OR COALESCE(s.end_user, '') != ?) ORDER BY 1"""

_LINES_ERASED = """
SELECT 1 FROM erased_entries JOIN entries e ON e.id = entry_id
WHERE entry_id >= ? AND entry_id <= ? AND COALESCE(e.line_id, e.id) = ? LIMIT 1"""

# Which rows of a table are a session's.
_OF_SESSION = {
    "sessions": "id = ?",
    "runs": "session_id = ?",
    "checkpoints": "session_id = ?",
    "inbox": "run_id IN (SELECT id FROM runs WHERE session_id = ? AND finished_at IS NULL)",
    "schedules": """id IN (
        SELECT id FROM (SELECT id, session_id FROM schedules UNION ALL SELECT schedule_id, session_id FROM firings)
        AS feeding WHERE session_id = ?)""",
}


class Place(NamedTuple):
    """An entry without its body."""

    id: int
    parent_id: int | None
    run_id: int | None
    kind: str


def below(tx: Transaction, top_ids: Iterable[int]) -> tuple[list[Place], list[int]]:
    """Some entries with all their descendants, oldest first, and the sessions of any owner that hold them."""
    found: dict[int, Place] = {}
    session_ids: set[int] = set()
    for top_id in sorted(top_ids):
        if top_id not in found:
            found |= {row[0]: Place(*row) for row in tx.rows(f"{_BELOW} SELECT * FROM below", top_id)}
            session_ids.update(tx.column(_HOLDERS, top_id))
    return sorted(found.values()), sorted(session_ids)


def roots_of(tx: Transaction, held: Ancestry) -> list[int]:
    sql = "SELECT 1 FROM entries WHERE id = ? AND parent_id IS NULL"
    return [first_id for first_id in held.reach if tx.row(sql, first_id)]


def values_of(tx: Transaction, session_id: int, table: str, column: str) -> list[tuple[int, Any]]:
    """The id of each of a session's rows in a table, with what it has in one column."""
    sql = f"SELECT id, {column} FROM {table} WHERE {_OF_SESSION[table]} AND {column} IS NOT NULL ORDER BY id"
    return tx.rows(sql, session_id)


def set_value(tx: Transaction, table: str, row_id: int, column: str, value: object) -> None:
    tx.update(table, row_id, **{column: value})


def uploads_holding(tx: Transaction, hashes: Iterable[str]) -> list[str]:
    """The uids of the caller's uploaded files that have these bytes."""
    sql = f"SELECT uid FROM files JOIN blobs ON blobs.id = blob_id WHERE hash = ? AND {tx.owns('files')}"
    return [uid for each in hashes for uid in tx.column(sql, bytes.fromhex(each))]


def forget_requests(tx: Transaction, session_ids: Iterable[int], made: Iterable[str]) -> None:
    """A guess could be tested against a request's hash. The keys stay taken, so that a retry stores nothing anew."""
    for session_id in session_ids:
        tx.run("UPDATE idempotency SET request_hash = ?, made = '-' WHERE session_id = ?", b"", session_id)
    uids = set(made)
    for key_hash, uid in tx.rows("SELECT key_hash, made FROM idempotency WHERE session_id IS NULL"):
        if uid in uids:
            tx.run("UPDATE idempotency SET request_hash = ? WHERE key_hash = ?", b"", key_hash)


def sessions_of_user(tx: Transaction, name: str) -> list[int]:
    sql = f"SELECT id FROM sessions WHERE end_user = ? AND deleted_at IS NULL AND {tx.owns('sessions')}"
    return sorted(tx.column(sql, name))


def runs_of_user(tx: Transaction, name: str, digest: bytes) -> list[int]:
    """An end user's turns outside the sessions that are theirs."""
    return tx.column(_RUNS_OF_USER.format(owned=tx.owns("s")), digest, digest, name)


def knows_user(tx: Transaction, digest: bytes) -> bool:
    return tx.row(f"SELECT 1 FROM end_users WHERE digest = ? AND {tx.owns('end_users')}", digest) is not None


def note_guest(tx: Transaction, run_id: int, digest: bytes) -> None:
    """The ledger does not know the end user of a turn that never reaches a model."""
    tx.update("runs", run_id, guest_digest=digest)


def delete_response(tx: Transaction, run_id: int) -> None:
    runs.forget_response(tx, run_id)
    tx.update("runs", run_id, is_deleted=1, digest=None, message=None, warnings=None, end_user=None)


def is_deleted(tx: Transaction, run_id: int | None) -> bool:
    return bool(tx.value("SELECT is_deleted FROM runs WHERE id = ?", run_id))


def has_only_deleted_runs(tx: Transaction, session_id: int) -> bool:
    return bool(tx.value("SELECT MIN(is_deleted) FROM runs WHERE session_id = ?", session_id))


def mark_entry(tx: Transaction, entry_id: int) -> None:
    tx.run("INSERT INTO erased_entries VALUES (?) ON CONFLICT DO NOTHING", entry_id)


def was_changed(tx: Transaction, entry_id: int) -> bool:
    return tx.row("SELECT 1 FROM erased_entries WHERE entry_id = ?", entry_id) is not None


def any_up_to(tx: Transaction, tip_id: int | None) -> bool:
    """Whether an erasure has changed an entry on the path to `tip_id`."""
    lines = entries.ancestry(tx, tip_id).reach.items()
    return any(tx.row(_LINES_ERASED, first_id, last_id, first_id) for first_id, last_id in lines)


def count(tx: Transaction) -> int:
    """Rises whenever an erasure changes entries, on any node."""
    return int(tx.value("SELECT erasures FROM search_state"))


def mark_session(tx: Transaction, session_id: int) -> None:
    tx.update("sessions", session_id, has_erasures=1)


def has_any(tx: Transaction, session_id: int) -> bool:
    return bool(tx.value("SELECT has_erasures FROM sessions WHERE id = ?", session_id))


def is_gone_for_good(tx: Transaction, session_uid: str) -> bool:
    """Whether a session had an erasure, and was deleted."""
    sql = "SELECT 1 FROM sessions WHERE uid = ? AND has_erasures = 1 AND deleted_at IS NOT NULL"
    return tx.row(sql, session_uid) is not None


def mark_source(tx: Transaction, source: bytes) -> None:
    tx.run("INSERT INTO erased_sources VALUES (?) ON CONFLICT DO NOTHING", source)


def is_marked_source(tx: Transaction, source: bytes) -> bool:
    return tx.row("SELECT 1 FROM erased_sources WHERE digest = ?", source) is not None
