"""Events: what happened in a session, in order. They point at runs and entries, and copy neither."""

from dataclasses import dataclass
from typing import Literal

from respool.safe_json import JsonObject

EventType = Literal[
    "run.queued",
    "run.started",
    "run.finished",
    "entry.added",
    "approval.requested",
    "approval.answered",
    "session.updated",
    "session.rewound",
    "session.deleted",
]


@dataclass(frozen=True, slots=True)
class Event:
    seq: int
    type: EventType
    run_id: int | None
    entry_id: int | None
    data: JsonObject
