"""Runs, and the one table of the states that they pass through."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from respool.history.ids import new_uid, now
from respool.history.immutable import immutable, replace

HoldReason = Literal["stopped", "interrupted", "failed", "rewound"]


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    STOPPED = "stopped"
    INTERRUPTED = "interrupted"
    FAILED = "failed"

    @property
    def is_final(self) -> bool:
        return not TRANSITIONS[self]


TRANSITIONS: dict[Status, frozenset[Status]] = {
    Status.QUEUED: frozenset({Status.RUNNING, Status.STOPPED}),
    Status.RUNNING: frozenset(
        {Status.WAITING, Status.COMPLETED, Status.STOPPED, Status.INTERRUPTED, Status.FAILED}
    ),
    Status.WAITING: frozenset({Status.RUNNING, Status.STOPPED, Status.INTERRUPTED, Status.FAILED}),
    Status.COMPLETED: frozenset(),
    Status.STOPPED: frozenset(),
    Status.INTERRUPTED: frozenset(),
    Status.FAILED: frozenset(),
}


_RESPONSE_STATUSES = {
    Status.QUEUED: "queued",
    Status.RUNNING: "in_progress",
    Status.COMPLETED: "completed",
    Status.STOPPED: "cancelled",
    Status.INTERRUPTED: "failed",
    Status.FAILED: "failed",
}


@immutable
class Ending:
    """How a run ended. Unless it simply completed, `code` says why for programs and `message` for people."""

    status: Status
    code: str | None = None
    message: str | None = None


STOPPED = Ending(Status.STOPPED, "stopped", "The run was stopped.")
WITHDRAWN = Ending(Status.STOPPED, "withdrawn", "The run was withdrawn before it started.")
SUPERSEDED = Ending(Status.STOPPED, "superseded", "New input interrupted the run.")
MERGED = Ending(Status.COMPLETED, "merged", "A fork was merged into the session.")
CLIENT_LEFT = Ending(Status.STOPPED, "client_disconnected", "The client disconnected.")
INTERRUPTED = Ending(Status.INTERRUPTED, "server_stopped", "The server stopped before this run had finished.")


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that did not stop a run, and that its caller should know."""

    code: str
    message: str


# The code of the notice that a run's model has failed, and another has answered.
FALLBACK_USED = "fallback_used"

LEFT_SANDBOX = Notice(
    "left_sandbox",
    "A command was allowed to run outside the sandbox. A rewind cannot take back what it did outside the workspace.",
)
NOT_RECORDED = Notice(
    "not_recorded", "Respool was not recording during this turn, so what it did to files cannot be rewound."
)


@immutable
class Run:
    """One turn. Its entries are the path from behind `start_id` to `end_id`.

    A queued run with a `hold_reason` waits until someone sends it. An attended run is one that a person sent.
    """

    id: int
    uid: str
    session_id: int
    status: Status
    model: str
    is_response: bool
    created_at: int
    start_id: int | None = None
    end_id: int | None = None
    finished_at: int | None = None
    code: str | None = None
    message: str | None = None
    checkpoint_id: int | None = None
    limits: str | None = None
    hold_reason: HoldReason | None = None
    end_user: str | None = None  # whom a native run is billed to, in place of its session's
    is_attended: bool = False
    is_recorded: bool = False  # its agent works in a terminal of its own
    is_planning: bool = False  # it may change nothing, until a person accepts its plan
    is_command: bool = False  # it calls no model: its input is a person's own shell command
    warnings: tuple[Notice, ...] = ()

    @property
    def visible_status(self) -> str:
        """Its status, or `held` for a queued run that will not start by itself."""
        return "held" if self.status is Status.QUEUED and self.hold_reason else self.status.value

    @property
    def response_status(self) -> str:
        """Its status in the words of the Responses API."""
        if (self.code or "").endswith("_limit"):
            return "failed"
        return (
            "incomplete" if self.status is Status.COMPLETED and self.code else _RESPONSE_STATUSES[self.status]
        )

    def ended(self, ending: Ending) -> "Run":
        return replace(
            self, status=ending.status, code=ending.code, message=ending.message, finished_at=now()
        )


def new_queued_run(session_id: int, limits: str | None, *, is_attended: bool = False) -> Run:
    """Its model and its place in the tree are settled when it starts."""
    return Run(
        0, new_uid(), session_id, Status.QUEUED, "", False, now(), limits=limits, is_attended=is_attended
    )


def successor_of(run: Run, *, is_attended: bool) -> Run:
    """A queued run that goes on with the work of `run`, under the same limits and in the same mode."""
    queued = new_queued_run(run.session_id, run.limits, is_attended=is_attended)
    return replace(queued, is_planning=run.is_planning, end_user=run.end_user)


def new_response_run(model: str, tip_id: int | None) -> Run:
    """It has no id and no session until it is stored."""
    return Run(0, new_uid(), 0, Status.RUNNING, model, True, now(), start_id=tip_id, end_id=tip_id)
