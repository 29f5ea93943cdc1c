"""The journal of rewinds."""

from dataclasses import asdict, dataclass

from respool.history.checkpoints import Checkpoint
from respool.store.db.packing import pack, unpack
from respool.store.db.transaction import Transaction


@dataclass(frozen=True, slots=True)
class RewindRow:
    """A rewind that left the files at `span_id`. Its two snapshots hold just the paths that it moved, if any."""

    span_id: int | None
    before_id: int | None
    after_id: int | None
    git_moves: str | None = None


@dataclass(frozen=True, slots=True)
class Unfinished:
    """A rewind whose file moves are journalled, but not known to be done."""

    id: int
    session_id: int
    workspace: str
    moves: bytes
    git_moves: str | None


def begin(
    tx: Transaction, session_id: int, undo_checkpoint_id: int, rewind: RewindRow, moves: bytes | None
) -> int:
    columns = asdict(rewind) | {"moves": moves and pack(moves)}
    return tx.insert("rewinds", session_id=session_id, undo_checkpoint_id=undo_checkpoint_id, **columns)


def finish(tx: Transaction, rewind_id: int) -> None:
    tx.update("rewinds", rewind_id, moves=None)


def keep_unfinished(tx: Transaction, rewind_id: int) -> None:
    """A write that changes no value. Once it is committed, no earlier attempt to `finish` can still count."""
    tx.run("UPDATE rewinds SET moves = moves WHERE id = ?", rewind_id)


def remove(tx: Transaction, rewind_id: int) -> None:
    tx.run("DELETE FROM rewinds WHERE id = ?", rewind_id)


def unfinished(tx: Transaction) -> list[Unfinished]:
    """Those in this node's folders."""
    sql = (
        "SELECT r.id, s.id, s.workspace, r.moves, r.git_moves FROM rewinds r JOIN sessions s ON s.id = r.session_id "
        "WHERE r.moves IS NOT NULL AND COALESCE(s.node, '') = ?"
    )
    rows = tx.rows(sql, tx.node or "")
    return [
        Unfinished(rewind_id, session_id, workspace, unpack(moves), git)
        for rewind_id, session_id, workspace, moves, git in rows
    ]


def last_leaving(tx: Transaction, checkpoint: Checkpoint) -> RewindRow | None:
    """The last rewind that took the files, or a branch, away from a checkpoint's state."""
    sql = """
    SELECT span_id, before_id, after_id, git_moves FROM rewinds WHERE undo_checkpoint_id = ? AND moves IS NULL
    AND (COALESCE(span_id, 0) != ? OR git_moves IS NOT NULL) ORDER BY id DESC LIMIT 1"""
    return tx.find(RewindRow, sql, checkpoint.id, checkpoint.span_id or 0)


def destinations_since(tx: Transaction, checkpoint: Checkpoint) -> list[int | None]:
    """The spans that its session was rewound to, after the last rewind that left a checkpoint."""
    sql = """
    SELECT DISTINCT span_id FROM rewinds WHERE session_id = ? AND moves IS NULL
    AND id > (SELECT MAX(id) FROM rewinds WHERE undo_checkpoint_id = ?)"""
    return [span_id for (span_id,) in tx.rows(sql, checkpoint.session_id, checkpoint.id)]


def latest_id(tx: Transaction, session_id: int) -> int:
    return int(tx.value("SELECT COALESCE(MAX(id), 0) FROM rewinds WHERE session_id = ?", session_id))


def after(tx: Transaction, session_id: int, rewind_id: int) -> list[tuple[int, RewindRow]]:
    """A session's later rewinds, oldest first, each behind the id of the checkpoint that it left."""
    columns = "undo_checkpoint_id, span_id, before_id, after_id, git_moves"
    sql = f"SELECT {columns} FROM rewinds WHERE session_id = ? AND id > ? AND moves IS NULL ORDER BY id"
    return [(left_id, RewindRow(*row)) for left_id, *row in tx.rows(sql, session_id, rewind_id)]
