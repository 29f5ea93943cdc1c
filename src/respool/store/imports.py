"""Which model calls the ledger has already, so that an import does not count them again."""

import hashlib

from respool.history.ids import now
from respool.store.transaction import Transaction


def note_driven(tx: Transaction, agent: str, native_id: str, since: int) -> None:
    """Note that Respool billed the calls that an agent made in one of its sessions, from `since` until now.

    `native_id` is the id in the agent's own files: Pi's `sessionId`, Codex's thread id, OpenCode's `ses_…` or
    Claude Code's session id. A driver calls this in each transaction that bills a call, and in the one that
    ends a turn or a compaction, with the time at which that began. Repeating a `since` extends its stretch.

    After a fork or a rollback that makes a new native session, call it for the new id with `since=0`: what
    that session holds so far is a copy.

    This goes by time and not by call, because no agent tells a driver the id of every call that it makes.
    """
    tx.run(
        "INSERT INTO driven_times VALUES (?, ?, ?)"
        " ON CONFLICT (native_digest, since) DO UPDATE SET until = excluded.until",
        *(digest(agent, native_id), since, now()),
    )


def was_driven(tx: Transaction, agent: str, native_id: str, at: int) -> bool:
    sql = "SELECT 1 FROM driven_times WHERE native_digest = ? AND since <= ? AND until >= ? LIMIT 1"
    return tx.row(sql, digest(agent, native_id), at, at) is not None


def digest(*names: str) -> bytes:
    return hashlib.blake2b("\0".join(names).encode(), digest_size=16).digest()
