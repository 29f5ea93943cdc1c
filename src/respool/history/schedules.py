"""Schedules, which send an input at set times, and their firings, which record what became of each time."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import orjson

from respool.history.chats import Address
from respool.history.runs import Run, Status

PauseReason = Literal["requested", "failures", "session_deleted", "invalid_key"]
FiringOutcome = Literal["completed", "failed", "stopped", "interrupted", "skipped", "declined"]

MAX_FAILURES = 5

PAUSE_MESSAGES: dict[PauseReason, str] = {
    "requested": "It was paused on request.",
    "failures": f"It failed {MAX_FAILURES} times in a row.",
    "session_deleted": "Its session was deleted, and its input went with that.",
    "invalid_key": "Its key has been revoked, or has expired.",
}


@dataclass(frozen=True, slots=True)
class Schedule:
    """An input, and the times at which it is sent: those of `cron` in the zone `tz`, or else `once_at`.

    It goes to the session `session_id`, or else to a fresh one with `settings`.
    Two are equal unless somebody has changed what the schedule does, or paused it.
    """

    id: int
    uid: str
    owner_id: int
    created_at: int
    name: str | None = None
    cron: str | None = None
    once_at: int | None = None
    tz: str = "UTC"
    input: str = ""
    session_id: int | None = None
    settings: str | None = None
    node: str | None = None
    end_user: str | None = None
    limits: str | None = None
    deliver: str | None = None
    webhook: str | None = None
    check_command: str | None = None
    pause_reason: PauseReason | None = None
    next_at: int | None = field(default=None, compare=False)
    planned_at: int = field(default=0, compare=False)
    failures: int = field(default=0, compare=False)

    @property
    def ref(self) -> str:
        return f"sch_{self.uid}"

    @property
    def is_finished(self) -> bool:
        return self.next_at is None and self.pause_reason is None

    @property
    def chat(self) -> Address | None:
        return Address(**orjson.loads(self.deliver)) if self.deliver else None

    @property
    def workspace(self) -> str | None:
        """That of its fresh sessions."""
        workspace: str | None = orjson.loads(self.settings or "{}").get("workspace")
        return workspace

    def working_in(self, workspace: str) -> Self:
        settings = orjson.loads(self.settings or "{}") | {"workspace": workspace}
        return replace(self, settings=orjson.dumps(settings).decode())


@dataclass(frozen=True, slots=True)
class Firing:
    """One time of a schedule. While its run is unfinished, it is open and has no `outcome`.

    A skipped one met an open one, and a declined one had a check that said no.
    """

    id: int
    schedule_id: int
    due_at: int
    fired_at: int
    is_manual: bool = False
    outcome: FiringOutcome | None = None
    code: str | None = None
    detail: str | None = None
    session_id: int | None = None
    run_id: int | None = None
    is_reported: bool = False


def outcome_of(run: Run) -> FiringOutcome:
    """Of the firing whose run has ended. A run that a limit has stopped did not do its work."""
    if run.status is Status.FAILED or (run.code or "").endswith("_limit"):
        return "failed"
    if run.status is Status.INTERRUPTED:
        return "interrupted"
    return "completed" if run.status is Status.COMPLETED else "stopped"
