"""The index of models' answers, by the digest of the conversation that each of them ends."""

from dataclasses import dataclass

from respool.store.db.transaction import Transaction

# Many conversations may have gone the same way. Only the newest are told apart.
MAX_TWINS = 256

_WITH_DIGEST = f"""
SELECT r.end_id, s.id, s.parent_id, s.head_id = r.end_id AND s.active_run_id IS NULL, b.hash
FROM runs r JOIN sessions s ON s.id = r.session_id LEFT JOIN blobs b ON b.id = r.instructions_blob_id
WHERE r.digest = ? AND s.deleted_at IS NULL AND {{owned}} ORDER BY r.id DESC LIMIT {MAX_TWINS}"""


@dataclass(frozen=True, slots=True)
class Answer:
    """An answer's entry and session. `is_last` says that the session ends there, and has no run."""

    entry_id: int
    session_id: int
    parent_session_id: int | None
    is_last: bool
    instructions_hash: str | None


def record(tx: Transaction, run_id: int, digest: bytes) -> None:
    tx.update("runs", run_id, digest=digest)


def with_digest(tx: Transaction, digest: bytes) -> list[Answer]:
    """Newest first."""
    rows = tx.rows(_WITH_DIGEST.format(owned=tx.owns("s")), digest)
    return [Answer(row[0], row[1], row[2], bool(row[3]), row[4] and row[4].hex()) for row in rows]
