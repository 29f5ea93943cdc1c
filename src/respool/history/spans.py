"""Spans: the stretches of a run in which changes to its workspace count as the run's."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Span:
    """`before_id` and `after_id` are snapshots. `parent_id` is the span that the session's files were at before."""

    id: int
    parent_id: int | None
    session_id: int
    run_id: int
    workspace: str
    before_id: int
    after_id: int | None
    opened_at: int
    closed_at: int | None
