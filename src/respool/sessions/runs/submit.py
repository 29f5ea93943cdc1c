"""Giving a session input. It is stored before it is acknowledged, so nothing sent is dropped."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from respool.config.limits import Limits
from respool.context.budget import Meter, refuse_what_cannot_fit
from respool.context.view import Context
from respool.errors import Conflict, InvalidRequest, OverLimit
from respool.history.entries import UserMessage, files, images, text_of
from respool.history.parts import Text
from respool.history.runs import SUPERSEDED, Run, Status, new_queued_run
from respool.history.sessions import BUILTIN, Session
from respool.sessions.compaction.window import budget_for
from respool.sessions.core import access
from respool.sessions.core.lookups import run_named, session_named
from respool.sessions.node.node import Runtime
from respool.sessions.runs.execute import builtin_setup
from respool.store.db.transaction import Transaction
from respool.store.tables import entries, idempotency, inbox, runs, sessions
from respool.tasks import uninterrupted
from respool.text import is_blank

Mode = Literal["queue", "steer", "interrupt"]

MAX_WAITING_INPUTS = 100

# A caller hears "running" if the run starts this soon, and otherwise "queued".
_START_SECONDS = 0.5

_GO_ON = UserMessage((Text("Your last turn was cut short. Go on from where it ended."),), "developer")


@dataclass(frozen=True, slots=True)
class Input:
    message: UserMessage
    mode: Mode = "queue"
    limits: Limits | None = None
    key: idempotency.Key | None = None


@dataclass(frozen=True, slots=True)
class _Accepted:
    """`run` will take the input, once `superseded` is out of its way."""

    run: Run
    superseded: Run | None = None


async def submit(runtime: Runtime, session_uid: str, given: Input) -> Run:
    """Returns the run that takes the input: a new one or, for steering, the one in progress."""
    session = await runtime.db.read(lambda tx: session_named(tx, session_uid))
    access.require_here(session, runtime.db.node)
    runtime.require_capacity()
    await _refuse_what_cannot_run(runtime, session, given.message)

    async def accept() -> Run:
        accepted = await runtime.db.write(
            lambda tx: _accept(tx, runtime, session_named(tx, session_uid), given)
        )
        if accepted.superseded and (live := runtime.live.get(accepted.superseded.uid)):
            live.stop(SUPERSEDED)
        await _start_soon(runtime, session.id)
        return accepted.run

    return await uninterrupted(accept())


async def resume(runtime: Runtime, run_uid: str, key: idempotency.Key | None) -> Run:
    """Let a held queue go on. For a run that was cut short, a new run first carries on from where it ended."""

    def write(tx: Transaction) -> Run:
        run = run_named(tx, idempotency.lookup(tx, key) or run_uid)
        if idempotency.lookup(tx, key):
            return run
        session = sessions.get(tx, run.session_id)
        access.require_here(session, tx.node)
        access.require_room(tx, session.id, runtime.unstored)
        if run.status is not Status.QUEUED:
            _require_resumable(tx, session, run)
            run = _enqueue(tx, session, _GO_ON, run.limits, is_urgent=True)
        sessions.set_held(tx, session.id, False)
        idempotency.claim(tx, key, run.uid)
        return run

    run = await runtime.db.write(write)
    await _start_soon(runtime, run.session_id)
    return run


async def _start_soon(runtime: Runtime, session_id: int) -> None:
    await asyncio.wait([runtime.scheduler.wake(session_id)], timeout=_START_SECONDS)


async def _refuse_what_cannot_run(runtime: Runtime, session: Session, message: UserMessage) -> None:
    if is_blank(text_of(message)) and not (images(message) or files(message)):
        raise InvalidRequest("`input` is empty.", param="input", code="empty_input")
    if session.agent != BUILTIN:
        access.require_agent(session.agent)
        return
    profile = await runtime.models.profiles.of(runtime.models.router.resolve(session.model))
    if profile.stated_window:
        budget = budget_for(
            await builtin_setup(runtime, session), profile.stated_window, runtime.settings.compaction
        )
        refuse_what_cannot_fit(Meter(Context().staging([message]), budget))


def _accept(tx: Transaction, runtime: Runtime, session: Session, given: Input) -> _Accepted:
    if made := idempotency.lookup(tx, given.key):
        return _Accepted(run_named(tx, made))
    access.require_room(tx, session.id, runtime.unstored)
    active = runs.get(tx, session.active_run_id) if session.active_run_id else None
    if given.mode == "interrupt" and active:
        runs.ask_to_stop(tx, active.id, SUPERSEDED)
    if given.mode == "steer" and active and not active.is_response:
        _require_room(inbox.count(tx, active.id))
        inbox.put(tx, active.id, given.message)
        run = active
    else:
        limits = given.limits.stored() if given.limits else None
        run = _enqueue(tx, session, given.message, limits, is_urgent=given.mode != "queue")
    sessions.set_held(tx, session.id, False)
    idempotency.claim(tx, given.key, run.uid)
    return _Accepted(run, active if given.mode == "interrupt" else None)


def _enqueue(
    tx: Transaction, session: Session, message: UserMessage, limits: str | None, *, is_urgent: bool
) -> Run:
    if session.archived_at:
        raise Conflict(
            "The session is archived. Set `archived` to false to go on in it.", code="session_archived"
        )
    _require_room(len(runs.queued(tx, session.id)))
    run = runs.create(tx, new_queued_run(session.id, limits), is_urgent=is_urgent)
    inbox.put(tx, run.id, message)
    return run


def _require_room(waiting: int) -> None:
    if waiting >= MAX_WAITING_INPUTS:
        message = f"{MAX_WAITING_INPUTS} inputs are already waiting in this session. Let some run, or withdraw them."
        raise OverLimit(message, code="queue_full")


def _require_resumable(tx: Transaction, session: Session, run: Run) -> None:
    if not run.status.is_final or (run.status is Status.COMPLETED and not run.code) or run.is_response:
        raise Conflict(
            "Only a native run that was cut short or is held can be resumed.", code="run_not_resumable"
        )
    last = entries.find(tx, session.head_id)
    if session.active_run_id or last is None or last.run_id != run.id:
        raise Conflict(
            "The session has moved on since this run. Send it new input.", code="run_not_resumable"
        )
