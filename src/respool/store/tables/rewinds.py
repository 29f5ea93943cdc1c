"""The journal of rewinds."""

from dataclasses import dataclass

from respool.history.checkpoints import Checkpoint
from respool.store.db.packing import pack, unpack
from respool.store.db.transaction import Transaction


@dataclass(frozen=True, slots=True)
class RewindRow:
    """It left the files at `span_id`. The two snapshots hold just the paths that it moved, if there were any."""

    span_id: int | None
    before_id: int | None
    after_id: int | None


@dataclass(frozen=True, slots=True)
class Unfinished:
    id: int
    workspace: str
    moves: bytes


def begin(
    tx: Transaction, session_id: int, undo_checkpoint_id: int, rewind: RewindRow, moves: bytes | None
) -> int:
    return tx.insert(
        "rewinds",
        session_id=session_id,
        undo_checkpoint_id=undo_checkpoint_id,
        span_id=rewind.span_id,
        before_id=rewind.before_id,
        after_id=rewind.after_id,
        moves=moves and pack(moves),
    )


def finish(tx: Transaction, rewind_id: int) -> None:
    tx.update("rewinds", rewind_id, moves=None)


def remove(tx: Transaction, rewind_id: int) -> None:
    tx.run("DELETE FROM rewinds WHERE id = ?", rewind_id)


def unfinished(tx: Transaction) -> list[Unfinished]:
    """Those in this node's folders."""
    sql = (
        "SELECT r.id, s.workspace, r.moves FROM rewinds r JOIN sessions s ON s.id = r.session_id "
        "WHERE r.moves IS NOT NULL AND COALESCE(s.node, '') = ?"
    )
    return [
        Unfinished(rewind_id, workspace, unpack(moves))
        for rewind_id, workspace, moves in tx.rows(sql, tx.node or "")
    ]


def last_leaving(tx: Transaction, checkpoint: Checkpoint) -> RewindRow | None:
    """The last rewind that took the files away from a checkpoint's state."""
    sql = """
    SELECT span_id, before_id, after_id FROM rewinds
    WHERE undo_checkpoint_id = ? AND moves IS NULL AND COALESCE(span_id, 0) != ? ORDER BY id DESC LIMIT 1"""
    return tx.find(RewindRow, sql, checkpoint.id, checkpoint.span_id or 0)
