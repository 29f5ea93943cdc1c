"""Spans: the stretches of a run in which changes to its workspace count as the run's."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of a run between two snapshots, `before_id` and `after_id`."""

    id: int
    parent_id: int | None  # the span that the session's files were at before
    session_id: int
    run_id: int
    workspace: str
    before_id: int
    after_id: int | None
    opened_at: int
    closed_at: int | None
