"""The stored responses whose answers a client has copied into a conversation."""

from respool.history.sessions import Session
from respool.store.db.transaction import Transaction

# A client copies an answer as soon as it has it.
_RECENT_RUNS = 2000
_MAX_CANDIDATES = 100

_CANDIDATES = f"""
SELECT r.id, r.end_id FROM runs r JOIN sessions s ON s.id = r.session_id
WHERE r.id > (SELECT MAX(id) FROM runs) - {_RECENT_RUNS} AND r.digest IS NOT NULL AND r.created_at >= ?
    AND s.owner_id = ? AND s.deleted_at IS NULL AND NOT EXISTS (SELECT 1 FROM copied_answers WHERE run_id = r.id)
ORDER BY r.id DESC LIMIT {_MAX_CANDIDATES}"""

_WITH_FAILED = """
SELECT run_id FROM copied_answers WHERE session_id = ?
UNION
SELECT id FROM runs WHERE is_response = 1 AND finished_at IS NOT NULL AND status != 'completed' AND session_id IN (
    SELECT runs.session_id FROM copied_answers c JOIN runs ON runs.id = c.run_id WHERE c.session_id = ?
)"""


def candidates(tx: Transaction, conversation: Session) -> list[tuple[int, int]]:
    """The id and the last entry of the newest responses to a whole history, made since the conversation was."""
    return tx.rows(_CANDIDATES, conversation.created_at, conversation.owner_id)


def record(tx: Transaction, run_id: int, session_id: int, entry_id: int) -> bool:
    """False if another conversation has claimed that response."""
    sql = "INSERT INTO copied_answers VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    return bool(tx.run(sql, run_id, session_id, entry_id))


def of(tx: Transaction, session_id: int) -> list[int]:
    """The runs that a conversation has copied, and the tries that failed between them."""
    return tx.column(_WITH_FAILED, session_id, session_id)


def first_from(tx: Transaction, session_id: int, entry_id: int) -> list[int]:
    """The run, if any, that has an entry of a conversation as its input or its answer."""
    sql = "SELECT run_id FROM copied_answers WHERE session_id = ? AND entry_id >= ? ORDER BY entry_id LIMIT 1"
    return tx.column(sql, session_id, entry_id)
