"""Which sessions and model calls are here already, so that an import does not add them again."""

import hashlib

from respool.history.ids import now
from respool.store.db.transaction import Transaction


def note_driven(tx: Transaction, agent: str, native_id: str, since: int) -> None:
    """Note that Respool billed the calls that an agent made in one of its sessions, from `since` until now.

    `native_id` is the id in the agent's own files: Pi's `sessionId`, Codex's thread id, OpenCode's `ses_…` or
    Claude Code's session id. A driver calls this in each transaction that bills a call, and in the one that
    ends a turn or a compaction, with the time at which that began. Repeating a `since` extends its stretch.

    After a fork or a rollback that makes a new native session, call it for the new id with `since=0`: what
    that session holds so far is a copy.

    This goes by time and not by call, because no agent tells a driver the id of every call that it makes.
    """
    extend = "ON CONFLICT (native_digest, since) DO UPDATE SET until = excluded.until"
    tx.run(f"INSERT INTO driven_times VALUES (?, ?, ?) {extend}", digest(agent, native_id), since, now())


def was_driven(tx: Transaction, agent: str, native_id: str, at: int) -> bool:
    sql = "SELECT 1 FROM driven_times WHERE native_digest = ? AND since <= ? AND until >= ? LIMIT 1"
    return tx.row(sql, digest(agent, native_id), at, at) is not None


def was_ever_driven(tx: Transaction, agent: str, native_id: str) -> bool:
    return (
        tx.row("SELECT 1 FROM driven_times WHERE native_digest = ? LIMIT 1", digest(agent, native_id))
        is not None
    )


def sessions_of(tx: Transaction, source: bytes) -> dict[int, int | None]:
    """Each session that a source's has become, with the head that the last import gave it."""
    sql = "SELECT session_id, head_id FROM imported_sessions WHERE digest = ? ORDER BY 1"
    return dict(tx.rows(sql, source))


def note_session(tx: Transaction, source: bytes, session_id: int, head_id: int | None) -> None:
    sql = "INSERT INTO imported_sessions VALUES (?, ?, ?) ON CONFLICT (digest, session_id) DO UPDATE SET head_id = ?"
    tx.run(sql, source, session_id, head_id, head_id)


def digest(*names: str) -> bytes:
    return hashlib.blake2b("\0".join(names).encode(), digest_size=16).digest()
