"""A run as its caller sees it. What can be derived, such as whether it was rolled back, is derived here."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from respool.errors import Conflict, InvalidRequest
from respool.history.approvals import Approval
from respool.history.entries import AssistantMessage, ToolResult, UserMessage, text_of
from respool.history.runs import WITHDRAWN, Run, Status
from respool.history.sessions import Session
from respool.sessions.core.feeds import Feeds
from respool.sessions.core.lookups import run_named, session_named
from respool.sessions.runs.live import LiveRuns
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import entries, inbox, open_calls, runs, sessions


@dataclass(frozen=True, slots=True)
class RunView:
    """A run with what is derived of it. `waiting_input` is what was sent to it and has no entry yet."""

    run: Run
    session: Session
    is_rolled_back: bool
    output_text: str
    waiting_input: list[UserMessage]
    approvals: list[Approval]

    @property
    def is_held(self) -> bool:
        return self.run.status is Status.QUEUED and self.run.hold_reason is not None

    @property
    def needs_caller(self) -> bool:
        """Whether nothing more will happen unless somebody acts."""
        return self.run.status.is_final or self.run.status is Status.WAITING or self.is_held


async def get_run(db: Database, live: LiveRuns, run_uid: str) -> RunView:
    return _current(live, await db.read(lambda tx: _view(tx, run_named(tx, run_uid))))


async def get_found_run(db: Database, live: LiveRuns, find: Callable[[Transaction], Run]) -> RunView:
    """For a caller whose right to see a run comes from elsewhere than owning it, which `find` has to check."""
    return _current(live, await db.read(lambda tx: _view(tx, find(tx))))


async def wait_for_run(db: Database, live: LiveRuns, feeds: Feeds, run_uid: str) -> RunView:
    async def probe() -> RunView | None:
        view = await get_run(db, live, run_uid)
        return view if view.needs_caller else None

    run = await db.read(lambda tx: run_named(tx, run_uid))
    return await feeds.until(run.session_id, probe)


async def list_runs(
    db: Database, live: LiveRuns, session_uid: str, after_uid: str | None, limit: int
) -> list[RunView]:
    """Newest first."""

    def read(tx: Transaction) -> list[RunView]:
        session = session_named(tx, session_uid)
        after = run_named(tx, after_uid, "after") if after_uid else None
        if after and after.session_id != session.id:
            raise InvalidRequest("This run is not one of the session's.", param="after")
        return [_view(tx, run) for run in runs.newest(tx, session.id, after.id if after else None, limit)]

    return [_current(live, view) for view in await db.read(read)]


async def pending_input(db: Database, run_uid: str) -> UserMessage:
    return await db.read(lambda tx: inbox.joined(tx, run_named(tx, run_uid).id))


def queued_run(tx: Transaction, run_uid: str) -> Run:
    """The run, if it is still waiting to start."""
    run = run_named(tx, run_uid)
    if run.status is not Status.QUEUED:
        fate = "been withdrawn" if run.code == WITHDRAWN.code else "started"
        raise Conflict(f"This message has already {fate}.", code="run_not_queued")
    return run


def _current(live_runs: LiveRuns, view: RunView) -> RunView:
    """While the disk is full, a run may have ended without our being able to write that down."""
    live = live_runs.get(view.run.uid)
    if live and live.is_settled and not view.run.status.is_final:
        return replace(view, run=live.run, approvals=[])
    return view


def _view(tx: Transaction, run: Run) -> RunView:
    session = sessions.get(tx, run.session_id)
    waiting = inbox.without_blobs(tx, run.id)
    is_rolled_back = _was_on_the_path(run) and not entries.ancestry(tx, session.head_id).holds(tx, run.end_id)
    output = _printed(tx, run) if run.is_command else _last_words(tx, run)
    return RunView(run, session, is_rolled_back, output, waiting, open_calls.pending(tx, run.id))


def _was_on_the_path(run: Run) -> bool:
    return run.end_id != run.start_id and (run.status is Status.COMPLETED or not run.is_response)


def _printed(tx: Transaction, run: Run) -> str:
    """The result of a person's own command, once it has one."""
    last = entries.path(tx, run.end_id, after=run.start_id, limit=1)
    return "".join(text_of(entry.body) for entry in last if isinstance(entry.body, ToolResult))


def _last_words(tx: Transaction, run: Run) -> str:
    """The text of the run's last step that has any."""
    tip_id, stride = run.end_id, 1
    while found := entries.path(tx, tip_id, after=run.start_id, limit=stride):
        for entry in reversed(found):
            if isinstance(entry.body, AssistantMessage) and entry.body.route and text_of(entry.body):
                return text_of(entry.body)
        tip_id, stride = found[0].parent_id, stride * 4
    return ""
