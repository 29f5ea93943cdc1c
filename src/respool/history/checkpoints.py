"""Checkpoints: pointers to states that a session can go back to."""

from dataclasses import dataclass
from typing import Literal

Reason = Literal["start", "turn", "manual", "compaction", "rewind"]


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """`compaction_id` is the compaction that this is the state before. Its details live on that entry."""

    id: int
    session_id: int
    reason: Reason
    created_at: int
    entry_id: int | None = None
    span_id: int | None = None
    snapshot_id: int | None = None
    position: str | None = None
    compaction_id: int | None = None
    label: str | None = None
