"""Checkpoints."""

from dataclasses import fields

from respool.history.checkpoints import Checkpoint, Reason
from respool.history.ids import now
from respool.store.transaction import Transaction

_SELECT = f"SELECT {', '.join(field.name for field in fields(Checkpoint))} FROM checkpoints"


def mark(tx: Transaction, session_id: int, reason: Reason, entry_id: int | None) -> int:
    """The id of a checkpoint at this state: the last one if nothing has changed since, or else a new one."""
    row = tx.row(f"{_SELECT} WHERE session_id = ? ORDER BY id DESC LIMIT 1", session_id)
    if row and (last := Checkpoint(*row)).entry_id == entry_id:
        return last.id
    return tx.insert("checkpoints", session_id=session_id, reason=reason, created_at=now(), entry_id=entry_id)


def of(tx: Transaction, session_id: int) -> list[Checkpoint]:
    return [Checkpoint(*row) for row in tx.rows(f"{_SELECT} WHERE session_id = ? ORDER BY id", session_id)]


def note_compaction(tx: Transaction, checkpoint_id: int, compaction_id: int) -> None:
    tx.update("checkpoints", checkpoint_id, compaction_id=compaction_id)
