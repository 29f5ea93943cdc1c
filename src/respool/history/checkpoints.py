"""Checkpoints, which point at states that a session can go back to, and the spans between their files."""

from dataclasses import dataclass
from typing import Literal

Reason = Literal["start", "turn", "manual", "compaction", "rewind"]

# The label of a checkpoint at which a rewind has left files and conversation apart.
AFTER_A_REWIND = "After a rewind"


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


@dataclass(frozen=True, slots=True)
class Rewinding:
    """A rewind that took place: from the checkpoint `undo_id` to `target_id`."""

    target_id: int
    undo_id: int
    scope: str
    created_at: int | None


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of a run between two snapshots, in which changes to its workspace count as the run's."""

    id: int
    parent_id: int | None  # the span that the session's files were at before
    session_id: int
    run_id: int
    workspace: str
    before_id: int
    after_id: int | None
    opened_at: int
    closed_at: int | None
    # JSON lists of paths: what changed beside the workspace, and what may have changed after the server died.
    outside: str | None = None
    doubtful: str | None = None
