"""What the caller's sessions have done in some folders on this node, whichever session it was."""

from collections.abc import Collection
from dataclasses import fields

from respool.history.checkpoints import Span
from respool.history.sessions import Session
from respool.store.db.transaction import Transaction, marks
from respool.store.tables import sessions

# When a span that is still open counts as closed.
NEVER = 2**62

_SPAN = ", ".join(f"spans.{field.name}" for field in fields(Span))


def sessions_in(tx: Transaction, folders: Collection[str]) -> list[Session]:
    """The first surviving session of each folder that has one. If a folder was made for a fork, that is the fork."""
    sql = f"""
    SELECT MIN(id) FROM sessions s WHERE workspace IN ({marks(len(folders))}) AND deleted_at IS NULL AND {_mine(tx)}
    GROUP BY workspace"""
    return [sessions.get(tx, each) for each in tx.column(sql, *folders, tx.node or "")]


def spans_in(tx: Transaction, folders: Collection[str], before: tuple[int, int], limit: int) -> list[Span]:
    """Those that come before a time of closing and an id, newest first. Deleted sessions' spans are among them."""
    closed = f"COALESCE(closed_at, {NEVER})"
    sql = f"""
    SELECT {_SPAN} FROM spans JOIN sessions s ON s.id = spans.session_id
    WHERE spans.workspace IN ({marks(len(folders))}) AND {_mine(tx)} AND ({closed}, spans.id) < (?, ?)
    ORDER BY {closed} DESC, spans.id DESC LIMIT ?"""
    return [Span(*row) for row in tx.rows(sql, *folders, tx.node or "", *before, limit)]


def rewound_to(tx: Transaction, folders: Collection[str], limit: int) -> list[tuple[str, int]]:
    """For the newest rewinds that moved files: the folder, and the snapshot of what they put there."""
    sql = f"""
    SELECT workspace, after_id FROM rewinds JOIN sessions s ON s.id = rewinds.session_id
    WHERE workspace IN ({marks(len(folders))}) AND {_mine(tx)} AND after_id > 0 ORDER BY rewinds.id DESC LIMIT ?"""
    return [(folder, after_id) for folder, after_id in tx.rows(sql, *folders, tx.node or "", limit)]


def merged_by(tx: Transaction, span_id: int) -> tuple[Session, int | None] | None:
    """If a span is a merge: the fork, and the snapshot of its files, unless clean-up has dropped that."""
    fork_id, snapshot_id = tx.rows(
        "SELECT merged_session_id, merged_snapshot_id FROM spans WHERE id = ?", span_id
    )[0]
    return (sessions.get(tx, fork_id), snapshot_id) if fork_id else None


def has_deleted_sessions(tx: Transaction) -> bool:
    """Whether any that could have had a folder was deleted. Which folder is erased with it."""
    sql = f"""
    SELECT 1 FROM sessions s WHERE deleted_at IS NOT NULL AND origin = 'native'
    AND {tx.owns("s")} LIMIT 1"""
    return tx.row(sql) is not None


def _mine(tx: Transaction) -> str:
    return f"{tx.owns('s')} AND COALESCE(s.node, '') = ?"
