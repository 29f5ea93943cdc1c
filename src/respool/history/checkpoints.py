"""Checkpoints: pointers to states that a session can go back to."""

from dataclasses import dataclass
from typing import Literal

Reason = Literal["start", "turn", "manual", "compaction", "rewind"]


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A pointer to an entry, a workspace snapshot and an external agent's position."""

    id: int
    session_id: int
    reason: Reason
    created_at: int
    entry_id: int | None = None
    span_id: int | None = None
    snapshot_id: int | None = None
    position: str | None = None
    compaction_id: int | None = None  # the compaction that this is the state before; it has the details
    label: str | None = None
